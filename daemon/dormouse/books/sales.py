"""A sale is a price, a buyer and a job. The price comes out of the buyer's credit, and goes back unless it is earned.

Sales are outside the day's limits, but the day's loss on them is bounded, for all buyers and for each.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from enum import StrEnum
from typing import Any

from dormouse.books import credit, ledger, limits, payments, totals
from dormouse.books.limits import Refusal
from dormouse.config.settings import Settings
from dormouse.store.agents import AgentRow
from dormouse.store.connection import Tx


class State(StrEnum):
    INVOICED = "invoiced"
    PAID = "paid"  # the price has been taken, and the job is not done
    LAPSED = "lapsed"  # its job is gone; kept so that a late payer can be told


@dataclass(frozen=True, slots=True)
class Sale:
    job: str
    buyer: str
    price_msat: int
    state: str = State.PAID
    reference: str = ""  # of the payment that was asked for
    invoiced_at: int = 0
    item: str = ""
    bought_msat: int = 0  # the part of the price that bought credit has paid


@dataclass(frozen=True, slots=True)
class Delivered:
    """What the report shows a sale under."""

    channel: str
    item: str


_SELECT = f"SELECT {', '.join(field.name for field in fields(Sale))} FROM sales WHERE agent = :agent"
_PAYERS = (
    "SELECT who FROM ledger WHERE ledger.agent = :agent AND kind IN ('income', 'outflow') AND kind = 'income' "
    "AND ref IN (SELECT value FROM json_each(:paid))"
)
_CREDIT = "coalesce((SELECT msat FROM credits WHERE credits.agent = :agent AND pubkey = {}), 0)"


def _select(tx: Tx, condition: str, **values: Any) -> list[Sale]:
    return [Sale(*row) for row in tx.rows(f"{_SELECT} AND {condition}", **values)]


def save(tx: Tx, sale: Sale) -> None:
    tx.insert("sales", asdict(sale), on_conflict="REPLACE")
    tx.save()


def remove(tx: Tx, job: str) -> None:
    tx.execute("DELETE FROM sales WHERE agent = :agent AND job = :job", job=job)


def price_taken(tx: Tx, job: str) -> int:
    sql = "SELECT price_msat FROM sales WHERE agent = :agent AND job = :job AND state = 'paid'"
    return int(tx.value(sql, job=job) or 0)


def standing_of(tx: Tx, buyer: str) -> tuple[int, bool]:
    """Their credit, and whether they wait for something that they have paid for."""
    [(credit_msat, has_paid)] = tx.rows(
        f"SELECT {_CREDIT.format(':buyer')}, "
        "EXISTS (SELECT 1 FROM sales WHERE agent = :agent AND buyer = :buyer AND state = 'paid')",
        buyer=buyer,
    )
    return credit_msat, bool(has_paid)


def is_covered(tx: Tx, job: str, buyer: str, price_msat: int) -> bool:
    return bool(price_taken(tx, job)) or credit.of(tx, buyer) >= price_msat


def sell(tx: Tx, job: str, buyer: str, price_msat: int) -> None:
    """Takes the price, once. The caller has seen that the credit covers it."""
    if not price_taken(tx, job):
        save(tx, Sale(job, buyer, price_msat, bought_msat=credit.take(tx, buyer, price_msat)))


def close(tx: Tx, job: str, cost_msat: int, day: int, now: int, *, delivered: Delivered | None) -> None:
    """Whatever became of the job's sale, if it had one, is final."""
    for sale in _select(tx, "job = :job", job=job):
        if sale.state != State.PAID:
            save(tx, replace(sale, state=State.LAPSED))
            return
        remove(tx, job)
        if delivered:
            totals.add_sale(tx, now, delivered.channel, delivered.item, sale.price_msat, sale.bought_msat)
        else:
            credit.shift(tx, sale.buyer, sale.price_msat, sale.bought_msat, now)
        tally(tx, sale.buyer, cost_msat, sale.price_msat if delivered else 0, day, payments.spent_by(tx, job))


def book_missed(tx: Tx, buyer: str, price_msat: int, delivered: Delivered, now: int) -> None:
    """A sale that an earlier life made after its last snapshot.

    Credit may go below zero for a while: the payment that bought it may be just as new to this life.
    """
    totals.add_sale(tx, now, delivered.channel, delivered.item, price_msat, credit.take(tx, buyer, price_msat))


def cancel(tx: Tx, job: str, now: int) -> None:
    """As if the job had never been sold."""
    for sale in _select(tx, "job = :job AND state = 'paid'", job=job):
        credit.shift(tx, sale.buyer, sale.price_msat, sale.bought_msat, now)
    remove(tx, job)


def tally(tx: Tx, buyer: str, cost_msat: int, earned_msat: int, day: int, paid_out_msat: int = 0) -> None:
    """A gain makes up for the day's losses so far. A loss was the agent's own spending.

    What the job paid out counts towards the loss. The day's total has that already.
    """
    loss_msat = cost_msat + paid_out_msat - earned_msat
    if cost_msat:
        ledger.tally(tx, day, ledger.PAID_THINKING, ticks=1, msat=cost_msat)
    for who in (ledger.SALES_LOSS, _loss_on(buyer)):
        if loss_msat > 0 or ledger.spent(tx, day, who).msat:
            ledger.tally(tx, day, who, ticks=int(loss_msat > 0), msat=loss_msat)
    if cost_msat > earned_msat:
        ledger.tally(tx, day, ledger.TOTAL, ticks=0, msat=cost_msat - earned_msat)


def refusal_for(tx: Tx, buyer: str, price_msat: int, agent: AgentRow, settings: Settings, day: int) -> Refusal | None:
    """Why a tick may not be sold to them at this price today."""
    total, lost, on_buyer = (ledger.spent(tx, day, who) for who in (ledger.TOTAL, ledger.SALES_LOSS, _loss_on(buyer)))
    return limits.refusal_of_sale(agent, settings, price_msat, total.msat, lost.msat, on_buyer)


def _loss_on(buyer: str) -> str:
    return f"{ledger.SALES_LOSS} {buyer}"


def amount_due_msat(tx: Tx, buyer: str, price_msat: int) -> int:
    """Credit that an earlier order counts on is not counted again."""
    credit_msat = credit.of(tx, buyer)
    has_others = _select(tx, "buyer = :buyer AND state = 'invoiced' LIMIT 1", buyer=buyer)
    return price_msat - (min(0, credit_msat) if has_others else credit_msat)


def take_paid(tx: Tx, references: Sequence[str]) -> list[Sale]:
    """Closes the invoices that these new payments paid, or that credit has come to cover. Returns them as they stood.

    The price is taken here, so that nothing else that the buyer has waiting can use it first. If that has happened
    all the same, the sale is dropped, and its job will be invoiced for the rest.
    """
    covered = f"state = 'invoiced' AND price_msat <= {_CREDIT.format('buyer')}"
    paid = "state != 'paid' AND reference IN (SELECT value FROM json_each(:paid))" if references else "0"
    # A life whose disk was lost may have sent another invoice for the same order.
    late = (
        f"state = 'lapsed' AND buyer IN ({_PAYERS}) AND price_msat <= {_CREDIT.format('buyer')}" if references else "0"
    )
    taken = []
    for is_paid, condition in ((True, paid), (False, covered), (True, late)):
        for sale in _select(tx, f"{condition} ORDER BY invoiced_at, rowid", paid=json.dumps(references)):
            if sale.state == State.INVOICED and credit.of(tx, sale.buyer) >= sale.price_msat:
                sell(tx, sale.job, sale.buyer, sale.price_msat)
            elif is_paid:
                remove(tx, sale.job)
            else:
                continue
            taken.append(sale)
    return taken


def invoiced_before(tx: Tx, date: int) -> list[Sale]:
    return _select(tx, "state = 'invoiced' AND invoiced_at < :date", date=date)


def prune(tx: Tx, before: int, keep: int) -> None:
    tx.execute(
        "DELETE FROM sales WHERE agent = :agent AND state = 'lapsed' AND (invoiced_at < :before OR job IN "
        "(SELECT job FROM sales WHERE agent = :agent AND state = 'lapsed' ORDER BY invoiced_at DESC "
        "LIMIT -1 OFFSET :keep))",
        before=before,
        keep=keep,
    )
