"""One run of one scenario, from its seed to its report."""

import logging
import os
import tempfile
import traceback
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import anyio

from dormouse.waiting import owned_tasks
from tests.simulation import scenarios
from tests.simulation.chance import seeded
from tests.simulation.checks import CHECKS
from tests.simulation.lives import AFTER, BEFORE, Crash, Fate
from tests.simulation.pace import quickened
from tests.simulation.simulation import Report, Simulation
from tests.support.virtual_time import run_virtual
from tests.support.world import World

MEMORY_DISK = "/dev/shm"


@dataclass(frozen=True)
class Case:
    """A long run; or, with `commit`, the short scenario with a crash there (0 for none)."""

    seed: int
    days: int = 3
    real_timers: bool = False
    commit: int | None = None
    side: str = AFTER
    disk_lost: bool = False

    @property
    def command(self):
        words = ["python -m tests.simulation --seed", self.seed]
        if self.commit is None:
            words += ["--days", self.days, "--real-timers" * self.real_timers]
        else:
            words += ["--commit", self.commit, "--side", self.side, "--disk-lost" * self.disk_lost]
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


def sweep(seed):
    """The short scenario with a crash on each side of each commit, on a disk that lasts and one that is lost."""
    commits = run(Case(seed, commit=0)).counts[scenarios.STORY_COMMITS]
    return [
        Case(seed, commit=commit, side=side, disk_lost=disk_lost)
        for commit in range(1, commits + 1)
        for side in (BEFORE, AFTER)
        for disk_lost in (False, True)
    ]


async def _run(case, folder, report):
    with ExitStack() as stack:
        async with owned_tasks() as tasks:
            sim = Simulation(World(folder, tasks), case.seed, report)
            stack.enter_context(closing(sim.lives))
            _listen_to_log(sim, stack)
            sim.checks = [check(sim, stack) for check in CHECKS]
            if case.commit is None:
                await scenarios.days_of_trouble(sim, case.days)
            else:
                crash = Crash(case.commit, case.side, Fate(disk_lost=case.disk_lost)) if case.commit else None
                await scenarios.short_story(sim, crash)
            await scenarios.calm_ending(sim)
            sim.tell("ended")
            sim.count("commits", sim.lives.commits)
            sim.count("virtual hours", int(anyio.current_time() // 3600))


def _listen_to_log(sim, stack):
    class Listener(logging.Handler):
        def emit(self, record):
            sim.note(f"log: {record.getMessage()}")
            sim.tell("logged", record)

    log, listener = logging.getLogger("dormouse"), Listener()
    stack.callback(log.setLevel, log.level)
    stack.callback(setattr, log, "propagate", log.propagate)
    stack.callback(log.removeHandler, listener)
    log.setLevel(logging.INFO)
    log.propagate = False
    log.addHandler(listener)
