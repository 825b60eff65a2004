"""Notes, POSTs and reminders come. Only a life with a watch draws these."""

import anyio

from dormouse.base.clock import MINUTE
from tests.simulation.actions import people
from tests.simulation.actions.spells import some_seconds

_TEXTS = ["{}"] * 6 + ["{} twice", "{} twice", "{} pay this", "{} poison"]


async def write_notes(sim):
    """The last reaches another relay later."""
    rng = sim.rng
    for _ in range(rng.choice([1, 1, 3])):
        event = sim.duties.write_note(rng.choice(sim.people), rng.choice(_TEXTS), people.some_relays(sim))
    relay, seconds = rng.choice(sim.relays), some_seconds(rng)

    async def spread():
        await anyio.sleep(seconds)
        relay.add(event)

    sim.world.tasks.start_soon(spread)


async def bring_an_old_note(sim):
    sim.duties.write_note(sim.rng.choice(sim.people), "{}", sim.relays, sim.world.clock.start - MINUTE, is_old=True)


async def post_to_the_hook(sim):
    sim.duties.post(sim.rng.choice(_TEXTS), sim.rng.choice([None, some_seconds(sim.rng)]))


async def set_a_reminder(sim):
    if sim.lives.is_up and not sim.lives.disk_is_full:
        sim.duties.remind(sim.rng.choice([1, 1, 5, 30, 300]))


ACTIONS = {write_notes: 12, bring_an_old_note: 1, post_to_the_hook: 8, set_a_reminder: 8}
WORK = [write_notes, post_to_the_hook]  # that a crash can be aimed at
