"""What befalls the process and its disk, and what the operator does to them."""

from contextlib import contextmanager
from dataclasses import replace

import anyio

from dormouse.base.clock import MINUTE
from dormouse.nostr import kinds
from tests.simulation import excuses, internals
from tests.simulation.actions import duties, money, people, relays, sales
from tests.simulation.actions.spells import changed, some_seconds
from tests.simulation.lives import Crash, Fate
from tests.simulation.troubles import BOTH

STEPS_AHEAD = 10  # about what one message takes from arrival to its last receipt


def _fate(sim):
    return Fate(sim.rng.choice([1, some_seconds(sim.rng)]), disk_lost=sim.rng.random() < 0.35)


async def crash_at_a_step(sim):
    step = sim.lives.steps + sim.rng.randint(1, sim.rng.choice([STEPS_AHEAD, 3 * STEPS_AHEAD]))
    fate = _fate(sim)
    fate = replace(fate, power_cut=not fate.disk_lost and step % 2 == 0)
    sim.lives.crash = Crash(step, fate, before_commit=sim.rng.random() < 0.5)
    await _give_work(sim)


async def _give_work(sim):
    usual = [*[people.write, money.ask_for_a_payment] * 2, money.zap, sales.order_a_skill]
    await sim.rng.choice(sim.work or usual + duties.WORK * 2 * sim.duties.are_on)(sim)


async def lose_the_disk_behind_a_stale_snapshot(sim):
    """Relays take everything but the state, so the revival begins from before this work."""
    seconds = sim.rng.choice([5, 30])
    sim.for_a_while("state", sim.state_refused(), seconds + 1, "no relay takes the state")
    await _give_work(sim)
    await anyio.sleep(sim.rng.uniform(0, seconds))
    if sim.lives.is_up:
        sim.note("kill -9")
        sim.count("kills between steps")
        sim.lives.kill(Fate(sim.rng.choice([1, some_seconds(sim.rng)]), disk_lost=True))


async def kill(sim):
    if sim.lives.is_up:
        sim.note("kill -9")
        sim.count("kills between steps")
        sim.lives.kill(_fate(sim))


async def lose_the_disk_in_an_outage(sim):
    """The hardest revival: one relay missed the latest work, and then another may be missing itself."""
    before, after = (sim.rng.choice(sim.relays) for _ in range(2))
    relays.afflict(sim, before, {"down": True}, BOTH, 20)
    await _give_work(sim)
    await anyio.sleep(sim.rng.uniform(0, 19))
    if sim.lives.is_up:
        sim.note("kill -9")
        sim.count("kills between steps")
        sim.lives.kill(Fate(20, disk_lost=True))
        await anyio.sleep(19)
        relays.afflict(sim, after, {"down": True}, BOTH, some_seconds(sim.rng))


async def withdraw_after_a_revival(sim):
    """And then the owner writes."""
    if sim.lives.is_up:
        sim.note("kill -9")
        sim.count("kills between steps")
        sim.lives.kill(Fate(disk_lost=True))
        await anyio.sleep(sim.rng.choice([0, 30, 30 * MINUTE]))
        if sats := min(sim.bank.free_sats, sim.rng.choice([900, 25_000])):
            money.pay(sim, -sats)
        people.send(sim, sim.owner, kinds.LEGACY_DM, "{}", sim.relays)


async def stop(sim):
    if sim.lives.is_up:
        sim.note("a clean stop")
        sim.count("clean stops")
        sim.lives.stop(_fate(sim))


async def fill_the_disk(sim):
    @contextmanager
    def full():
        with sim.troubles.hindering(sim.relays, BOTH), changed(sim.lives, disk_is_full=True):
            yield

    sim.for_a_while("disk", full(), sim.rng.uniform(1, 2 * MINUTE), "the disk is full")
    sim.count("full disks")


async def pause(sim):
    def set_paused(paused):
        internals.set_paused(sim.lives.current.machine, paused)
        sim.lives.nudge()

    @contextmanager
    def paused():
        set_paused(True)
        yield
        set_paused(False)

    sim.for_a_while("pause", paused(), some_seconds(sim.rng), "the agent is paused")
    sim.count("pauses")


async def start_an_old_home(sim):
    """A disk that was given up turns out to work. Only while relays can tell it so: a split is a stated limit."""
    if len(sim.lives.all) < 2 or not sim.is_faultless:
        return
    old = sim.rng.choice(sim.lives.all[:-1])
    if not all((head := sim.head_on(relay)) and head.epoch > old.value(internals.POSITION) for relay in sim.relays):
        return
    before = _work_of(old)
    last_letter = old.value(internals.LAST_OUTBOX_SEQ)
    sim.note(f"life {old.number} starts again")
    sim.count("old homes started")
    old.machine.around_commit = lambda commit: commit()
    old.machine.start()
    await anyio.sleep(MINUTE)
    await old.machine.crash()
    sim.require(old.value(internals.HAS_STOOD_DOWN), "twin", f"life {old.number} did not stand down")
    if (after := _work_of(old)) != before:
        excuse = excuses.for_an_old_homes_work(sim, old, before, after, last_letter)
        sim.excuse(excuse, "twin", f"life {old.number} worked on")


def _work_of(life):
    queued = [row["seq"] for row in life.rows(internals.OUTBOX_AFTER, 0)]
    return [ref for (ref,) in life.rows("SELECT ref FROM ledger WHERE kind = 'reserve' ORDER BY seq")], queued


ACTIONS = {
    crash_at_a_step: 5,
    kill: 1,
    lose_the_disk_in_an_outage: 1.2,
    lose_the_disk_behind_a_stale_snapshot: 2,
    withdraw_after_a_revival: 0.8,
    stop: 1.2,
    fill_the_disk: 0.5,
    pause: 1.5,
    start_an_old_home: 1,
}
