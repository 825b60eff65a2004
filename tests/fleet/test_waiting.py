import anyio

from dormouse.waiting import Signal
from tests.support.virtual_time import run_virtual


def test_a_wait_never_times_out_early_even_when_another_timer_is_a_hair_before_it():
    async def main():
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(anyio.sleep, 1 - 1e-7)
            assert not await Signal().wait(1)
            assert anyio.current_time() >= 1

    run_virtual(main)
