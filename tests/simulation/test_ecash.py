"""Lives on the Cashu wallet, and the faults that they must catch."""

import pytest

from tests.simulation.ecash.planted import FAULTS
from tests.simulation.run import CASHU, Case, run

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("seed", range(4))
def test_a_life_on_ecash(seed):
    report = run(case := Case(seed, wallet=CASHU))
    assert not report.failures, case.explain(report)
    assert report.counts["payments collected"] > 1


@pytest.mark.parametrize("name", ["an_audit_does_not_scan", "a_spent_token_gives_credit"])
def test_a_planted_fault_is_caught(name):
    """`--wallet cashu --planted` tries them all."""
    assert FAULTS[name].catch()
