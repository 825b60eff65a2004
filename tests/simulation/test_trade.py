"""Days in the market, its stories, and the faults that they must catch."""

import pytest

from tests.simulation.run import Case, run
from tests.simulation.test_seeds import passes
from tests.simulation.trade.planted import FAULTS

pytestmark = pytest.mark.slow

ALSO_BROKEN = {"cheats": {"robbed again"}, "tricks": {"another result"}}  # by those faults


@pytest.mark.parametrize("seed", range(2))
def test_a_day_of_trade(seed):
    assert passes(Case(seed, market=True)).counts["sats that one agent paid the other"]


@pytest.mark.parametrize(
    ("story", "counts", "faults"),
    [
        (
            "cheats",
            {"payments to a cheat on http": 3, "payments to a cheat on nostr": 3, "paid results that came back": 4},
            ["the_stated_price_is_not_compared", "a_sellers_words_are_trusted", "a_claim_ends_without_its_result"],
        ),
        ("tricks", {"runs sold": 4}, ["a_token_pays_for_any_inputs", "a_replay_runs_again"]),
        (
            "greed",
            {"payments to an agent on http": 2, "payments to an agent on nostr": 2},
            ["a_budget_is_not_charged_for_purchases", "each_purchase_may_have_the_whole_daily_amount"],
        ),
        (
            "retry",
            {"sats that one agent paid the other": 600, "paid results that came back": 2},
            [
                "a_buyer_gives_up_at_the_first_failure",
                "a_purchase_is_booked_as_a_withdrawal",
                "the_report_leaves_out_fees",
            ],
        ),
    ],
)
def test_a_story_does_what_it_says_and_catches_faults(story, counts, faults, monkeypatch):
    """They are planted together, to save time. `--market --planted` tries each alone."""
    assert counts.items() <= passes(Case(story=story)).counts.items()
    for name in faults:
        FAULTS[name].plant(monkeypatch)
    broken = {rule for rule, _ in run(Case(story=story)).failures}
    assert broken >= {FAULTS[name].rule for name in faults} | ALSO_BROKEN.get(story, set())


def test_a_purchase_that_a_restart_repeats_is_caught():
    assert FAULTS["a_restart_buys_anew"].catch()
