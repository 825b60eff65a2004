import re
import sys

import pytest

from tests.deploy.aids import ROOT, succeed
from tests.support.real.tools import tool


@pytest.mark.real
def test_the_benchmarks_fill_every_cell_of_their_table():
    tool("relays/bin/python")
    printed = succeed(
        [sys.executable, "-m", "benchmarks.speed", "--no-peer", "--starts=1", "--pings=2", "--burst=30"], cwd=ROOT
    )
    rows = [line for line in printed.splitlines() if line.startswith("| ")][1:]
    assert len(rows) == 14
    assert all(re.fullmatch(r"\| [^|]+( \| [\d.]+ (s|ms|MiB)){2} \|", row) for row in rows)
