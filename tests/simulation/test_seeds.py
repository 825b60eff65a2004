"""The simulation itself: long runs, the sweep of crashes, and that a failure can be replayed."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.simulation.excuses import NODE_CUT_OFF
from tests.simulation.prices import PREPAID
from tests.simulation.run import CUT, KEPT, STALE, Case, run, sweep

SEEDS = 24
# `--sweep` runs every story on every kind of disk.
SWEEPS = [("talk", CUT), ("pay", KEPT), ("pay", STALE), ("earn", STALE)]


def passes(case):
    report = run(case)
    assert not report.failures, case.explain(report)
    return report


@pytest.mark.slow
def test_a_day_of_trouble():
    assert passes(Case(SEEDS, days=1)).counts["messages answered"] > 0


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(SEEDS))
def test_days_of_trouble(seed):
    assert passes(Case(seed, days=2)).counts["messages answered"] > 0


@pytest.mark.slow
def test_a_day_of_trouble_with_the_timers_as_they_ship():
    passes(Case(0, days=1, real_timers=True))


@pytest.mark.slow
@pytest.mark.parametrize(("story", "disk"), SWEEPS)
def test_a_crash_after_each_step_in_turn(story, disk):
    cases = sweep(story, disk)
    assert len(cases) > 30
    for case in cases:
        assert sum(count for what, count in passes(case).counts.items() if what.startswith("crashes")) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("story", "counts"),
    [
        ("talk", {"messages answered": 5}),
        ("pay", {"bills paid": 2}),
        ("approve", {"approvals asked": 1, "bills paid": 1}),
        ("earn", {"top-ups": 1, "zaps": 2, "replies paid from credit": 1}),
        ("sell", {"orders paid for": 3, "skills sold": 2, "orders never paid for": 1}),
        ("think", {"messages answered": 2, "calls to the model": 3}),
        ("hold", {"skills sold": 2, "clock faults": 1, "payers told that their order had lapsed": 1}),
        ("abuse", {"messages answered": 6, "absurd token counts": 1, "skills sold": 1, "revivals": 1}),
        ("handle", {"messages answered": 5, "tips that a handler paid": 1, "calls to the model": 4}),
        ("watch", {"notes and POSTs handled": 3, "reposts by a watch": 2, "POSTs that the owner heard of": 1}),
        ("flood", {"notes and POSTs handled": 4, "POSTs that the owner heard of": 1}),
        ("plan", {"bills paid": 1, "approvals asked": 1, "calls to the model": 7, "reminders on time": 1}),
        ("weather", {"messages": 3, "revivals": 1, "old homes started": 1}),
    ],
)
def test_each_story_does_what_it_says(story, counts):
    assert counts.items() <= passes(Case(story=story)).counts.items()


@pytest.mark.slow
def test_prepaid_thinking_buys_credit():
    """The owner's first step is quoted above `model.top_up_sats`, so it buys just enough, and the second buys again."""
    assert passes(Case(story="think", pricing=PREPAID)).counts["purchases of provider credit"] == 2


@pytest.mark.slow
def test_a_provider_that_keeps_overcharging_is_cut_off():
    assert passes(Case(story="cheat", pricing=PREPAID)).excuses[NODE_CUT_OFF]


def test_only_two_files_import_the_core():
    core = re.compile(r"\bdormouse(\.| import )(agent|channels|work|state|jobs|books|store|host)\b")
    users = {path.name for path in Path(__file__).parent.rglob("*.py") if core.search(path.read_text())}
    assert users == {"internals.py", "planted.py"}


@pytest.mark.slow
def test_the_printed_command_replays_every_event_in_another_process():
    case = Case(5, days=1)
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
