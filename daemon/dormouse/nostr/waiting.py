"""The two things that relay code waits on: a change of state, and the wall clock staying put."""

from collections.abc import Callable

import anyio

from dormouse.clock import Clock

# Routine corrections are far smaller, and a follower's overlap is far larger.
CLOCK_JUMP_SECONDS = 30


class Changes:
    """A condition variable whose `notify` is synchronous, so that a socket's reader never waits."""

    __slots__ = ("_event",)

    def __init__(self) -> None:
        self._event: anyio.Event | None = None

    def notify(self) -> None:
        if self._event is not None:
            self._event.set()
            self._event = None

    async def wait(self) -> None:
        if self._event is None:
            self._event = anyio.Event()
        await self._event.wait()

    async def wait_until(self, condition: Callable[[], object], seconds: float) -> bool:
        with anyio.move_on_after(seconds):
            while not condition():
                await self.wait()
        return bool(condition())


class ClockMark:
    """Ties the wall clock to loop time. They part when the clock is set or the machine is suspended."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.made_at = anyio.current_time()
        self._offset = clock() - self.made_at

    def has_jumped(self) -> bool:
        return abs(self._clock() - anyio.current_time() - self._offset) > CLOCK_JUMP_SECONDS

    def date_of(self, loop_time: float) -> int:
        return int(min(loop_time + self._offset, self._clock()))
