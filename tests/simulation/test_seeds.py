"""The simulation itself: long runs, the sweep of crashes, and that a failure can be replayed."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.simulation.run import Case, run, sweep

FAST_SEEDS = 3
ALL_SEEDS = 36
SWEEP_SHARES = 8


def passes(case):
    report = run(case)
    assert not report.failures, case.explain(report)
    return report


@pytest.mark.parametrize("seed", range(FAST_SEEDS))
def test_a_day_of_trouble(seed):
    assert passes(Case(seed, days=1)).counts["messages answered"] > 0


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(ALL_SEEDS))
def test_days_of_trouble(seed):
    assert passes(Case(seed)).counts["messages answered"] > 0


@pytest.mark.slow
def test_a_day_of_trouble_with_the_timers_as_they_ship():
    passes(Case(0, days=1, real_timers=True))


@pytest.mark.slow
@pytest.mark.parametrize("share", range(SWEEP_SHARES))
def test_a_crash_at_each_commit_in_turn(share):
    cases = sweep(0)[share::SWEEP_SHARES]
    assert cases
    for case in cases:
        assert passes(case).counts[f"crashes {case.side} a commit"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("case", [Case(5), Case(1, commit=40, side="before", disk_lost=True)], ids=["long", "short"])
def test_the_printed_command_replays_every_event_in_another_process(case):
    trace = [f"{at:12.3f}  {words}" for at, words in run(case).trace]
    assert len(trace) > 30
    for hash_seed in ("1", "2"):
        replay = subprocess.run(
            [sys.executable, *case.command.split()[1:], "--trace"],
            cwd=Path(__file__).parents[2],
            env=os.environ | {"PYTHONHASHSEED": hash_seed},
            capture_output=True,
            text=True,
        )
        assert replay.stdout.splitlines()[: len(trace)] == trace, replay.stderr
