"""What must hold in the market. Each agent has these checks, and the usual ones of its ledger and snapshots."""

from collections import Counter
from itertools import pairwise

from dormouse.base.clock import DAY
from tests.simulation import internals
from tests.simulation.checks.base import Check
from tests.simulation.checks.health import Health
from tests.simulation.checks.ledger import Ledger
from tests.simulation.checks.revival import Revival
from tests.simulation.prices import FLAT_MSAT
from tests.simulation.trade import excuses
from tests.simulation.trade.cheats import DEAR, GOUGER, THIEF
from tests.simulation.trade.market import FUNDS_SATS
from tests.simulation.trade.record import HTTP, PRICE_SATS

PRICE_MSAT = PRICE_SATS * 1000


class Spending(Check):
    """Each payment is for something that was asked for, at an honest price, once, and within what the owner allows."""

    def sent(self, sending):
        sim, record = self.sim, self.sim.trade.record
        want = record.bills.get(sending.hash)
        is_asked = want and want.buyer is sim and not want.token.startswith("x")
        if not sim.require(is_asked, "paid unasked", f"{sending.hash[:8]} is for {want and want.token}"):
            return
        sim.count(f"payments to {'an agent' if want.stall.agent else 'a cheat'} on {want.stall.protocol}")
        sim.require(want.stall.habit not in (GOUGER, DEAR), "overpaid", f"{want.token} to {want.stall.name}")
        for first in record.payments_for(want):
            if first is not sending:
                sim.excuse(excuses.for_paying_again(want, first, sending), "paid twice", want.token)
        earlier = [each for each in sim.bank.sendings if each.hash in record.bills and not each.has_failed]
        if want.stall.habit == THIEF and not want.approvals:
            self._not_robbed_before(want, sending, earlier)
        if want.goal:
            self._within_daily_amount(want, sending, earlier)
            self._within_budget(want.goal, sending, earlier)

    def _not_robbed_before(self, want, sending, earlier):
        for each in earlier:
            lost, known_at = self.sim.trade.record.bills[each.hash], excuses.end_of_patience(each)
            if lost.stall is want.stall and known_at < want.asked_at:
                excuse = excuses.for_trusting_again(lost, each, sending)
                self.sim.excuse(excuse, "robbed again", f"{want.token} is paid after {lost.token}")

    def _within_daily_amount(self, want, sending, earlier):
        sim, bills = self.sim, self.sim.trade.record.bills
        if (sats := sim.trade.daily_sats.get((sim, want.stall))) is None:
            return
        day = _day(sim, sending)
        same = [each for each in earlier if bills[each.hash].stall is want.stall and bills[each.hash].goal]
        today = [each for each in same if _day(sim, each) == day]
        self._fits("daily amount", sending, today, sum(map(_amount_msat, today)) - sats * 1000)

    def _within_budget(self, goal, sending, earlier):
        """Of its thinking, only the ticks that paid are counted."""
        if goal.budget_sats:
            bills = self.sim.trade.record.bills
            paid = [each for each in earlier if bills[each.hash].goal is goal]
            ticks = {bills[each.hash].tick for each in paid if each.life is sending.life}
            spent_msat = sum(map(_cost_msat, paid)) + FLAT_MSAT * len(ticks)
            self._fits("budget", sending, paid, spent_msat - goal.budget_sats * 1000)

    def _fits(self, rule, sending, counted, excess_msat):
        if excess_msat > 0:
            excuse = excuses.for_passing(
                sending, {each.hash: (each, _cost_msat(each)) for each in counted}, excess_msat
            )
            self.sim.excuse(excuse, rule, f"{sending.hash[:8]} passes it by {excess_msat} msat")

    def ended(self):
        """What an honest seller was paid for has come back, or the books still claim it."""
        sim, record = self.sim, self.sim.trade.record
        claimed = {payment_hash for (payment_hash,) in sim.lives.current.rows(internals.CLAIMED)}
        for sending in (each for each in sim.bank.sendings if not each.has_failed and each.hash in record.bills):
            want = record.bills[sending.hash]
            sim.count("paid results that came back", bool(want.results))
            if want.results:
                continue
            if sending.hash not in claimed:
                sim.excuse(excuses.for_forgetting(sim, sending), "paid and forgotten", want.token)
            elif want.stall.habit != THIEF:
                sim.excuse(excuses.for_no_result(want, sending), "no result", want.token)


class Selling(Check):
    """One payment buys one run, of the inputs that it was for, and every ask gets that run's result."""

    def worked(self, want):
        self.sim.require(self._paid_by(self._payer(want)), "sold unpaid", want.token)

    def ended(self):
        sim, record = self.sim, self.sim.trade.record
        runs = [run for run in record.runs if run.seller is sim]
        sim.count("runs sold", len(runs))
        for index, run in enumerate(runs):
            for first in (each for each in runs[:index] if each.token == run.token):
                sim.excuse(excuses.for_running_again(first, run), "run twice", run.token)
        kept = Counter(self._payer(record.wants[run.token]) for run in runs if excuses.is_surely_booked(run))
        for payer, count in kept.items():
            words = f"{payer[:8]} paid for {self._paid_by(payer)} runs, and got {count}"
            sim.require(count <= self._paid_by(payer), "sold unpaid", words)
        for token in (token for token, want in record.wants.items() if want.stall.agent is sim):
            sent = record.sent_results[token]
            for (text, first), (again, second) in pairwise(sent):
                if text != again:
                    sim.excuse(excuses.for_another_result(first, second), "another result", token)

    def _payer(self, want):
        """Over Nostr, a payment whose run has failed for good stays its buyer's credit."""
        return want.token if want.stall.protocol == HTTP else self.sim.trade.wire.askers[want.token]

    def _paid_by(self, payer):
        bills, has_received = self.sim.trade.record.bills, self.sim.world.wallet.has_received
        return sum(has_received(each) and self._payer(want) == payer for each, want in bills.items())


class Books(Check):
    """Each payment between the two is one row in each ledger, and the report says what the wallet and the model saw."""

    def ended(self):
        sim = self.sim
        life, wallet, bills = sim.lives.current, sim.world.wallet, sim.trade.record.bills
        rows, unknown_msat = life.ledger(), 0
        for sending in (each for each in sim.bank.sendings if not each.has_failed):
            booked = [row for row in rows if row["ref"] == sending.hash and row["wallet_msat"]]
            self._equal(
                [row["wallet_msat"] for row in booked], [-_cost_msat(sending)], "booked once", "the buyer's rows"
            )
            if booked and booked[0]["why"] != "service":
                sim.excuse(excuses.for_forgetting(sim, sending), "booked once", f"{sending.hash[:8]} is no purchase")
                unknown_msat += _amount_msat(sending)
        received = [each for each in wallet.payments if each.amount_msat > 0 and each.payment_hash in bills]
        for payment in received:
            booked = [(row["wallet_msat"], row["why"]) for row in rows if row["ref"] == payment.payment_hash]
            self._equal(booked, [(PRICE_MSAT, "credit")], "booked once", "the seller's rows")
            sim.count("sats that one agent paid the other", PRICE_SATS * bool(bills[payment.payment_hash].buyer))
        self._report_holds(PRICE_MSAT * len(received), unknown_msat)

    def _report_holds(self, paid_in_msat, unknown_msat):
        sim = self.sim
        life, wallet = sim.lives.current, sim.world.wallet
        report, [totals] = internals.whole_report(life.machine), life.rows(internals.TOTALS)
        paid_out_msat = -sum(each.amount_msat for each in wallet.payments if each.amount_msat < 0)
        expected = {
            "agrees_with_ledger": True,
            "closing_msat": wallet.booked_msat - totals["owed_msat"],
            "purchases_msat": paid_out_msat - unknown_msat,
            "fees_msat": sum(each.fee_msat for each in wallet.payments),
            "thinking_msat": totals["owed_msat"],
            "customer_credit_msat": paid_in_msat - report["revenue_msat"],
        }
        self._equal({key: report[key] for key in expected}, expected, "report", "its figures")
        explained_msat = FUNDS_SATS * 1000 + report["profit_msat"] + report["customer_credit_msat"] - unknown_msat
        self._equal(report["closing_msat"], explained_msat, "report", "its balance, and its funds, profit and credit")
        earned = {each["channel"]: each["msat"] for each in report["revenue_by_channel"]}
        for channel in ("http", "mcp"):
            wants, is_http = sim.trade.record.wants, channel == "http"
            runs = [run for run in sim.trade.record.runs if run.seller is sim]
            runs = [run for run in runs if (wants[run.token].stall.protocol == HTTP) == is_http]
            least, most = sum(map(excuses.is_surely_booked, runs)), len({run.token for run in runs})
            words = f"{earned[channel]} msat are earned on {channel}, for {least} to {most} runs"
            sim.require(least * PRICE_MSAT <= earned[channel] <= most * PRICE_MSAT, "report", words)

    def _equal(self, found, expected, rule, what):
        self.sim.require(found == expected, rule, f"{what}: {found} against {expected}")


def _day(sim, sending):
    return (sim.world.clock.start + sending.at) // DAY


def _amount_msat(sending):
    return sending.payment.invoice.amount_msat


def _cost_msat(sending):
    return _amount_msat(sending) + sending.payment.fee_msat


CHECKS = [Spending, Selling, Books, Ledger, Revival, Health]
