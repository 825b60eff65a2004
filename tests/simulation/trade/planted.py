"""Faults to plant in buying, selling and the report, one at a time: at least one for each rule of the market."""

from dataclasses import replace
from itertools import count

from dormouse.books import goal_budgets, ledger, sales, seller_allowances, totals
from dormouse.work.buying import buyer, claims
from dormouse.work.mind import policy
from dormouse.work.mind.toolbox import Toolbox
from dormouse.work.selling import calls, tickets
from dormouse.work.selling.seller import Seller
from tests.simulation.planted import Fault
from tests.simulation.run import KEPT

FAULTS = {}  # by name


def fault(rule, story, *, crash=None):
    def register(plant):
        FAULTS[plant.__name__] = Fault(plant, rule, story, None, crash)

    return register


@fault("overpaid", "cheats")
def the_stated_price_is_not_compared(patch):
    checked = buyer.checked_invoice
    patch.setattr(buyer, "checked_invoice", lambda offer, most: checked(replace(offer, stated_msat=None), most))


@fault("overpaid", "cheats")
def max_sats_is_passed_by_one(patch):
    checked = buyer.checked_invoice
    patch.setattr(buyer, "checked_invoice", lambda offer, most: checked(offer, most + 1))


@fault("paid twice", "buy-http", crash=(KEPT, 37))
def a_restart_buys_anew(patch):
    call, tries = Toolbox.call, count()
    patch.setattr(Toolbox, "call", lambda self, tick, made, key: call(self, tick, made, f"{key}/{next(tries)}"))
    patch.setattr(claims, "left_behind", lambda *arguments: None)


@fault("paid unasked", "cheats")
def a_sellers_words_are_trusted(patch):
    why_asked = policy._why_asked
    patch.setattr(policy, "_why_asked", lambda act, given, msat: why_asked(act, replace(given, tainted=False), msat))


@fault("robbed again", "cheats")
def a_thief_is_not_remembered(patch):
    patch.setattr(claims, "undelivered_sellers", lambda tx: set())


@fault("paid and forgotten", "cheats")
def a_claim_ends_without_its_result(patch):
    patch.setattr(claims, "note_problem", lambda tx, claim_id, problem: claims.close(tx, claim_id))


@fault("no result", "retry")
def a_buyer_gives_up_at_the_first_failure(patch):
    patch.setattr(buyer, "FAILING_SECONDS", 0)
    patch.setattr(buyer, "FEWEST_TRIES", 1)


@fault("budget", "greed")
def a_budget_is_not_charged_for_purchases(patch):
    charge = goal_budgets.charge
    patch.setattr(goal_budgets, "charge", lambda tx, cause, msat: charge(tx, cause, min(msat, 100_000)))


@fault("daily amount", "greed")
def each_purchase_may_have_the_whole_daily_amount(patch):
    patch.setattr(seller_allowances.Allowance, "_left_on", lambda self, tx, day: self.daily_msat)


@fault("sold unpaid", "tricks")
def a_token_pays_for_any_inputs(patch):
    redeem = Seller.redeem

    def for_these(self, channel, ticket, skill, inputs, *rest):
        return redeem(self, channel, replace(ticket, terms=tickets.digest(skill, inputs)), skill, inputs, *rest)

    patch.setattr(Seller, "redeem", for_these)


@fault("sold unpaid", "tricks")
def calls_run_on_no_credit(patch):
    patch.setattr(calls, "can_pay", lambda tx, call: True)


@fault("run twice", "tricks")
def a_replay_runs_again(patch):
    get, close = calls.get, sales.close

    def as_failed(tx, call_id):
        call = get(tx, call_id)
        return replace(call, state=calls.State.FAILED) if call and call.state is calls.State.DONE else call

    patch.setattr(calls, "get", as_failed)
    patch.setattr(sales, "close", lambda *arguments, delivered: close(*arguments, delivered=None))


@fault("another result", "tricks")
def a_kept_result_changes(patch):
    get, numbers = calls.get, count()

    def renumbered(tx, call_id):
        call = get(tx, call_id)
        return call and replace(call, outputs={name: f"{text}{next(numbers)}" for name, text in call.outputs.items()})

    patch.setattr(calls, "get", renumbered)


@fault("booked once", "buy-nostr")
def a_purchase_is_booked_as_a_withdrawal(patch):
    append = ledger.append

    def renamed(tx, entry):
        return append(tx, replace(entry, why="operator") if entry.kind == "outflow" else entry)

    patch.setattr(ledger, "append", renamed)


@fault("report", "sell-nostr")
def a_sale_counts_under_another_channel(patch):
    add_sale = totals.add_sale
    patch.setattr(totals, "add_sale", lambda tx, at, channel, *rest: add_sale(tx, at, "http", *rest))


@fault("report", "buy-http")
def the_report_leaves_out_fees(patch):
    add = totals.add
    patch.setattr(totals, "add", lambda tx, at, line, *rest, **more: line == "fees" or add(tx, at, line, *rest, **more))
