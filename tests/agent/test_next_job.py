"""The dispatcher looks for a sender's next job only if there may be one, and must never be wrong about that."""

import anyio
from anyio.lowlevel import checkpoint

from dormouse.jobs import inbox
from dormouse.jobs.job import Channel, Command, Job
from tests.agent.aids import LEGACY, RICH, agent_of
from tests.support.world import in_world


async def store_ping(world, person, word, turns_later=0):
    store, sender = agent_of(world).store, person.pubkey
    job = Job(word + sender, Channel.DM, sender, store.now(), Command("ping", word), address={"dm_kind": LEGACY})
    for _ in range(turns_later):
        await checkpoint()
    await store.write(inbox.add, job, store.now())


@in_world
async def test_a_job_is_run_at_whatever_step_of_the_one_before_it_is_stored(world):
    await world.live(funds=RICH)
    for turns in range(16):
        alice = world.person()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(store_ping, world, alice, "first")
            tasks.start_soon(store_ping, world, alice, "second", turns)
        await anyio.sleep(1)
        assert alice.texts() == ["pong first", "pong second"], turns


@in_world
async def test_a_job_is_run_that_is_stored_just_as_the_one_before_gets_its_turn(world):
    await world.live(funds=RICH)
    for turns in range(8):
        has_room, alice = agent_of(world)._courier.has_room, world.person()
        has_room.set(False)
        await store_ping(world, alice, "first")
        await anyio.sleep(0.1)
        assert alice.texts() == []
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(store_ping, world, alice, "second")
            for _ in range(turns):
                await checkpoint()
            has_room.set(True)
        await anyio.sleep(0.5)
        assert alice.texts() == ["pong first", "pong second"], turns
