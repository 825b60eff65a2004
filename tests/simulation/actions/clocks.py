"""The daemon's clock is wrong, jumps, or stops with its machine. Relays and the wallet keep the true time."""

from contextlib import contextmanager

import anyio

from dormouse.base.clock import DAY, HOUR, MINUTE
from dormouse.relays import pool
from tests.simulation.actions import people, sales
from tests.simulation.actions.spells import some_seconds
from tests.simulation.lives import Fate
from tests.simulation.troubles import BOTH, WRITING
from tests.support.relays import AUTH_SECONDS_OFF


def _jump(sim, seconds):
    day = int(sim.clock() // DAY)
    sim.clock.jump(seconds)
    sim.clock_jumps.append((anyio.current_time(), sim.clock()))
    sim.days_begun_early.update(range(int(sim.clock() // DAY) + 1, day + 1))


@contextmanager
def _off_by(sim, seconds):
    _jump(sim, seconds)
    yield
    _jump(sim, -seconds)


async def skew_the_clock(sim):
    """By as much as relays put up with, for up to two days."""
    seconds = sim.rng.choice([-1, 1]) * sim.rng.uniform(MINUTE, AUTH_SECONDS_OFF - 5)
    sim.for_a_while("clock", _off_by(sim, seconds), sim.rng.uniform(0, 2 * DAY), f"the clock is {seconds:+.0f} s off")
    sim.count("clock faults")


@contextmanager
def _thrown(sim, seconds):
    with (
        sim.troubles.hindering([relay for relay in sim.relays if relay.faults.auth], BOTH),
        sim.troubles.hindering(sim.relays if seconds > 0 else [], [WRITING]),
        _off_by(sim, seconds),
    ):
        yield


async def throw_the_clock(sim):
    """So far that relays refuse AUTH, and events too if it is ahead."""
    seconds = sim.rng.choice([-1, 1]) * sim.rng.uniform(0.5, 1) * sim.rng.choice([3 * HOUR, 2 * DAY])
    # Messages dated over a day ahead are passed over, and only a jump that is noticed has them read again.
    lasting = max(some_seconds(sim.rng), pool.CLOCK_CHECK_SECONDS + 1 if seconds < -DAY + HOUR else 0)
    sim.for_a_while("clock", _thrown(sim, seconds), lasting, f"the clock is {seconds:+.0f} s off")
    sim.count("clock faults")


def leap(sim):
    """Two days ahead for four seconds. The daemon starts again meanwhile, or it might not notice."""
    sim.for_a_while("clock", _thrown(sim, 2 * DAY), 4, "the clock is two days ahead")
    sim.count("clock faults")
    if sim.lives.is_up:
        sim.lives.kill(Fate())


async def leap_after_an_order(sim):
    await sales.order_a_skill(sim)
    await anyio.sleep(sim.rng.uniform(0.5, 5))
    leap(sim)


async def suspend(sim):
    """The date moves on while the daemon's timers stand still. Its sockets die, and someone writes meanwhile."""
    seconds = sim.rng.uniform(MINUTE, 4 * HOUR)
    sim.note(f"the machine is suspended for {seconds:.0f} s")
    sim.count("suspends")
    for relay in sim.world.network.relays.values():
        relay.strand_sockets()
    sim.troubles.note_instant(sim.relays)
    for clock in (sim.world.clock, sim.clock):
        clock.jump(seconds / 2)
    sim.clock_jumps.append((anyio.current_time(), sim.clock()))
    await people.write(sim)
    for clock in (sim.world.clock, sim.clock):
        clock.jump(seconds / 2)


ACTIONS = {skew_the_clock: 1, throw_the_clock: 1, leap_after_an_order: 1, suspend: 0.7}
