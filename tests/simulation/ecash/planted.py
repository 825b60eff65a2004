"""Faults to plant in the Cashu wallet and its cashier, one at a time: at least one for each rule of these lives."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import pytest

from dormouse.books import credit, ledger
from dormouse.channels.ecash.cashier import Cashier
from dormouse.wallets.base import PayState
from dormouse.wallets.cashu import audit, holdings, paying
from dormouse.work.mind import memory
from tests.simulation.run import CASHU, Case, run

FAULTS = {}  # by name
SEEDS_TO_TRY = 30


@dataclass(frozen=True)
class Fault:
    plant: Callable
    rule: str
    seed: int  # at which it was last caught

    def catch(self):
        """A life that breaks the rule with the fault and passes without it, or None."""
        for case in (Case(seed, wallet=CASHU) for seed in range(self.seed, self.seed + SEEDS_TO_TRY)):
            if self.rule in dict(self.run(case).failures) and not run(case).failures:
                return case
        return None

    def run(self, case):
        with pytest.MonkeyPatch.context() as patch:
            self.plant(patch)
            return run(case)


def fault(rule, seed=0):
    def register(plant):
        FAULTS[plant.__name__] = Fault(plant, rule, seed)

    return register


@fault("proof lost", seed=5)
def an_audit_does_not_scan(patch):
    async def skip(self, keyset_id):
        pass

    patch.setattr(audit.Auditor, "_scan", skip)


@fault("spent proof kept", seed=1)
def an_audit_keeps_spent_proofs(patch):
    patch.setattr(audit, "_note_states", lambda *arguments: None)


@fault("not restored")
def counters_leave_a_gap(patch):
    use = holdings.use_counters

    def skipping(tx, mint, keyset_id, end, *, are_scanned=False):
        use(tx, mint, keyset_id, end + 500 * (not are_scanned), are_scanned=are_scanned)

    patch.setattr(holdings, "use_counters", skipping)


@fault("proof tied up", seed=2)
def a_failed_request_keeps_its_proofs(patch):
    hold = holdings.hold
    patch.setattr(holdings, "hold", lambda tx, ys, held_by: held_by and hold(tx, ys, held_by))


@fault("balance", seed=14)
def the_change_of_a_melt_is_dropped(patch):
    finish = paying._finish_melt
    patch.setattr(paying, "_finish_melt", lambda tx, melt, signed, now: finish(tx, melt, [], now))


@fault("ledger", seed=17)
def the_books_miss_the_mints_fee(patch):
    listed = holdings.settled_since
    patch.setattr(holdings, "settled_since", lambda *given: [replace(each, fee_msat=0) for each in listed(*given)])


@fault("not collected")
def a_nutzap_is_read_and_dropped(patch):
    patch.setattr(Cashier, "take_nutzap", lambda *arguments: True)


@fault("credited twice")
def a_spent_token_gives_credit(patch):
    refuse = Cashier._refuse

    def and_grant(self, tx, tender, refusal, now):
        credit.grant(tx, tender.sender, 21_000)
        refuse(self, tx, tender, refusal, now)

    patch.setattr(Cashier, "_refuse", and_grant)


@fault("not credited")
def a_token_gives_no_credit(patch):
    patch.setattr(ledger, "attribute", lambda *arguments: False)


@fault("outcome")
def a_pending_melt_is_called_failed(patch):
    outcome_of = paying.outcome_of

    def hasty(tx, reference):
        outcome = outcome_of(tx, reference)
        return replace(outcome, state=PayState.FAILED) if outcome.state is PayState.PENDING else outcome

    patch.setattr(paying, "outcome_of", hasty)
    patch.setattr(holdings, "settled_since", _without_outflows(holdings.settled_since))


def _without_outflows(listed):
    return lambda *arguments: [each for each in listed(*arguments) if each.amount_msat > 0]


@fault("paid twice", seed=5)
def a_revival_pays_without_asking(patch):
    situation_of = memory.situation_of
    patch.setattr(memory, "situation_of", lambda *given: replace(situation_of(*given), may_be_repeat=False))
