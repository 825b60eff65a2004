"""Lives on the Cashu wallet, and the faults that they must catch."""

import pytest

from dormouse.base.clock import DAY, HOUR, MINUTE
from dormouse.wallets.cashu import quotes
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


def test_an_invoice_from_a_clock_far_ahead_is_asked_after_only_once_a_minute():
    quote = quotes.Quote("hash", "mint", "id", 21, "", 2 * DAY, 2 * DAY + HOUR, goes_first=False)
    assert quotes.pause_seconds(quote, now=0) == MINUTE
