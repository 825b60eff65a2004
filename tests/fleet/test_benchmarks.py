"""Each benchmark runs, at its smallest, and prints a table. No figure is judged."""

import re
import sys

import pytest

from tests.deploy.aids import ROOT, succeed
from tests.support.real.tools import tool


@pytest.mark.real
@pytest.mark.parametrize(
    ("command", "columns"),
    [
        ("speed --no-peer --no-release --starts=1 --rounds=1 --pings=1 --burst=30", 3),
        ("steps --pings=2", 4),
        ("fleet --agents=24 --idle-seconds=1 --busy-seconds=1", 1),
        ("stored --agents=2 --messages=200", 1),
        ("customers --customers=50", 1),
        ("soak --agents=3 --seconds=6", 6),
        ("looking --agents=3 --runs=1", 1),
        ("move --agents=4 --per-second=20 --history=5", 1),  # which fails if a message is lost or answered twice
    ],
    ids=["speed", "steps", "fleet", "stored", "customers", "soak", "looking", "move"],
)
def test_a_benchmark_prints_its_table(command, columns):
    tool("relays/bin/python")
    name, *options = command.split()
    printed = succeed([sys.executable, "-m", f"benchmarks.{name}", *options], cwd=ROOT)
    rows = [line.split("|")[2:-1] for line in printed.splitlines() if line.startswith("| ")][1:]
    assert len(rows) >= 5
    assert all(len(cells) == columns and re.fullmatch(r" [\d.,]+( s| ms| MiB|%)? ", cells[0]) for cells in rows)
