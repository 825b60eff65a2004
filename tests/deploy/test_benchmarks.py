import re
import sys

import pytest

from tests.deploy.aids import ROOT, succeed
from tests.support.real.tools import tool


@pytest.mark.real
def test_the_benchmarks_fill_every_cell_of_their_table():
    tool("relays/bin/python")
    printed = succeed([sys.executable, ROOT / "benchmarks/run.py", "--starts=1", "--pings=2", "--burst=30"])
    rows = [line for line in printed.splitlines() if line.startswith("| ")][1:]
    assert len(rows) == 11
    assert all(re.fullmatch(r"\| [^|]+( \| [\d.]+ (s|ms|MiB)){2} \|", row) for row in rows)
