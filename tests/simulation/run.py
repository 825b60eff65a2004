"""One run of one scenario, from its seed to its report."""

import logging
import os
import tempfile
import traceback
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

import anyio

from dormouse.base.waiting import owned_tasks
from dormouse.testing.virtual_time import run_virtual
from tests.simulation import internals, scenarios, stories
from tests.simulation.chance import seeded
from tests.simulation.checks import CHECKS
from tests.simulation.checks.answers import answers_by_message
from tests.simulation.ecash import checks as ecash_checks
from tests.simulation.ecash.market import Market as EcashMarket
from tests.simulation.ecash.scenario import hours_of_trouble
from tests.simulation.lives import Crash, Fate
from tests.simulation.pace import quickened
from tests.simulation.prices import FLAT, PRICINGS
from tests.simulation.simulation import Report, Simulation
from tests.simulation.trade import checks as trade_checks
from tests.simulation.trade import scenario as trade_scenario
from tests.simulation.trade.market import Market
from tests.support.world import FaultyWorld

MEMORY_DISK = "/dev/shm"
SEEDS_TO_A_PLUGIN = 4  # shares no factor with the number of pricings, so it meets each
SEEDS_TO_A_WATCH = 2
IDLE_SECONDS = (None, None, 1, 3, 60)  # by the seed; five, so that each meets all of the above
KEPT, CUT, LOST, STALE = DISKS = ("kept", "cut", "lost", "stale")
LIGHTNING, CASHU = WALLETS = ("lightning", "cashu")


@dataclass(frozen=True)
class Case:
    """A long run; or a short story with a crash after `step` (0 for none)."""

    seed: int = 0
    days: int = 3
    real_timers: bool = False
    story: str | None = None
    step: int = 0
    disk: str = KEPT  # cut: it loses what was not synced; stale: lost, while relays took no snapshot
    pricing: str | None = None  # by default flat in a story, and else each in turn by the seed
    wallet: str = LIGHTNING
    market: bool = False  # two agents trade; a story of the market needs no such flag

    @property
    def is_market(self):
        return self.market or self.story in trade_scenario.STORIES

    @property
    def command(self):
        words = ["python -m tests.simulation --seed", self.seed]
        if self.wallet == CASHU:
            words += ["--wallet", CASHU, "--real-timers" * self.real_timers]
        elif self.story:
            words += ["--story", self.story, "--step", self.step, "--disk", self.disk]
        elif self.market:
            words += ["--market", "--real-timers" * self.real_timers]
        else:
            words += ["--days", self.days, "--real-timers" * self.real_timers]
        words += ["--pricing", self.pricing] if self.pricing else []
        return " ".join(str(word) for word in words if word != "")

    def explain(self, report):
        failures = "".join(f"\n  {rule}: {words}" for rule, words in report.failures[:10])
        return f"Seed {self.seed} failed.{failures}\n  Replay: {self.command} --trace"


def run(case):
    report = Report()
    with (
        tempfile.TemporaryDirectory(dir=MEMORY_DISK if os.access(MEMORY_DISK, os.W_OK) else None) as folder,
        seeded(case.seed),
        quickened(real_timers=case.real_timers),
    ):
        try:
            run_virtual(_run, case, Path(folder), report)
        except Exception:
            report.failures.append(("exception", traceback.format_exc()))
    return report


def sweep(story, disk, seed=0, pricing=None):
    """The story with a crash after each of its steps in turn."""
    case = Case(seed, story=story, disk=disk, pricing=pricing)
    return [replace(case, step=step) for step in range(1, run(case).counts[stories.STORY_STEPS] + 1)]


async def _run(case, folder, report):
    with ExitStack() as stack:
        async with owned_tasks() as tasks:
            is_flat = case.story or case.wallet == CASHU or case.market
            pricing = case.pricing or (FLAT if is_flat else PRICINGS[case.seed % len(PRICINGS)])
            sim = Simulation(FaultyWorld(folder, tasks), case.seed, pricing, report)
            market = Market(sim, case.seed, report) if case.is_market else None
            agents = market.agents if market else [sim]
            stack.enter_context(internals.watching_snapshots((market or sim.lives).note_snapshot))
            for each in agents:
                stack.enter_context(closing(each.lives))
                each.lives.idle_seconds = IDLE_SECONDS[case.seed % len(IDLE_SECONDS)]
            _listen_to_log(sim, report.note, stack)
            live = _trade if market else _live_on_ecash if case.wallet == CASHU else _live_on_lightning
            with sim.scope:
                await live(sim, case)
                for each in agents:
                    each.tell("ended")
            for each in agents:
                each.count("calls to the model", len(each.model.calls))
                each.count("commits", each.lives.commits)
            sim.count("virtual hours", int(anyio.current_time() // 3600))


def _set_crash(sim, case):
    fate = Fate(disk_lost=case.disk in (LOST, STALE), power_cut=case.disk == CUT)
    sim.lives.crash = Crash(case.step, fate) if case.step else None


async def _live_on_lightning(sim, case):
    sim.checks = [check(sim) for check in CHECKS]
    if case.story:
        _set_crash(sim, case)
        await stories.short_story(sim, case.story, stale=case.disk == STALE)
    else:
        if case.seed % SEEDS_TO_A_PLUGIN == SEEDS_TO_A_PLUGIN - 1:
            sim.run_the_plugin()
        await scenarios.days_of_trouble(sim, case.days, with_duties=case.seed % SEEDS_TO_A_WATCH == 0)
    await scenarios.calm_ending(sim)
    sim.answers = answers_by_message(sim)


async def _live_on_ecash(sim, case):
    sim.checks = [check(sim) for check in ecash_checks.CHECKS]
    sim.market = EcashMarket(sim, case.seed)
    await hours_of_trouble(sim)


async def _trade(sim, case):
    for each in sim.trade.agents:
        each.checks = [check(each) for check in trade_checks.CHECKS]
    if case.story:
        _set_crash(sim, case)
        await trade_scenario.short_story(sim.trade, case.story, stale=case.disk == STALE)
    else:
        await trade_scenario.day_of_trade(sim.trade)
    await trade_scenario.calm_ending(sim.trade)


def _listen_to_log(sim, note, stack):
    class Listener(logging.Handler):
        def emit(self, record):
            note(f"log: {record.getMessage()}")
            sim.tell("logged", record)

    log, listener = logging.getLogger("dormouse"), Listener()
    stack.callback(log.setLevel, log.level)
    stack.callback(setattr, log, "propagate", log.propagate)
    stack.callback(log.removeHandler, listener)
    log.setLevel(logging.INFO)
    log.propagate = False
    log.addHandler(listener)
