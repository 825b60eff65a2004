"""What each customer has paid in and not yet used. It is a tally, and not more money.

Bought credit is a debt until it is used. The rest is a courtesy: a zap's, which was revenue at once, or a gift.
Courtesy is spent first, so a customer's own money stays theirs the longest.
"""

from dataclasses import dataclass

from dormouse.books import totals
from dormouse.books.totals import Line
from dormouse.store.connection import Tx


@dataclass(frozen=True, slots=True)
class CreditAdded:
    customer: str


@dataclass(frozen=True, slots=True)
class Credit:
    customer: str
    msat: int = 0  # below zero if they have had what a payment has yet to cover
    bought_msat: int = 0  # part of that


def of(tx: Tx, customer: str) -> int:
    return int(tx.value("SELECT msat FROM credits WHERE agent = :agent AND pubkey = :key", key=customer) or 0)


def get(tx: Tx, customer: str) -> Credit:
    rows = tx.rows("SELECT msat, bought_msat FROM credits WHERE agent = :agent AND pubkey = :key", key=customer)
    return Credit(customer, *rows[0]) if rows else Credit(customer)


def every(tx: Tx) -> list[Credit]:
    """The largest first."""
    sql = "SELECT pubkey, msat, bought_msat FROM credits WHERE agent = :agent ORDER BY msat DESC, pubkey"
    return [Credit(*row) for row in tx.rows(sql)]


def grant(tx: Tx, customer: str, msat: int) -> None:
    """As a courtesy."""
    adjust(tx, customer, msat)
    tx.emit(CreditAdded(customer))


def buy(tx: Tx, customer: str, msat: int, paid_at: int) -> None:
    """For an income that the ledger has under that date. What only makes up for credit below zero is earned."""
    totals.move(tx, paid_at, adjust(tx, customer, msat, msat), Line.OTHER_INCOME, Line.PREPAID)
    tx.emit(CreditAdded(customer))


def take(tx: Tx, customer: str, msat: int) -> int:
    """Returns how much of it was bought."""
    return -adjust(tx, customer, -msat)


def shift(tx: Tx, customer: str, msat: int, bought_msat: int, now: int) -> None:
    """Gives back what a sale or a refund held; or, with amounts below zero, holds it for a refund."""
    # They differ only where the credit is or goes below zero, and then the agent gains or bears the difference.
    totals.move(tx, now, bought_msat - adjust(tx, customer, msat, bought_msat), Line.PREPAID, Line.OTHER_INCOME)


def adjust(tx: Tx, customer: str, msat: int, bought_msat: int = 0) -> int:
    """Returns the change of the bought part, which is never more than the whole. The caller books that."""
    old = get(tx, customer)
    new_msat = old.msat + msat
    new_bought_msat = max(0, min(old.bought_msat + bought_msat, new_msat))
    if new_msat:
        tx.execute(
            "INSERT INTO credits VALUES (:agent, :key, :msat, :bought) "
            "ON CONFLICT DO UPDATE SET msat = :msat, bought_msat = :bought",
            key=customer,
            msat=new_msat,
            bought=new_bought_msat,
        )
    else:
        tx.execute("DELETE FROM credits WHERE agent = :agent AND pubkey = :key", key=customer)
    tx.save()
    return new_bought_msat - old.bought_msat


def total_msat(tx: Tx) -> int:
    """All that customers can still claim: their credit, and the price of what they have not yet been given."""
    return int(
        tx.value(
            "SELECT (SELECT total(msat) FROM credits WHERE agent = :agent AND msat > 0) "
            "+ (SELECT total(price_msat) FROM sales WHERE agent = :agent AND state = 'paid')"
        )
    )


def prepaid_msat(tx: Tx) -> int:
    """The part of that which was bought, and so is not yet earned."""
    return int(
        tx.value(
            "SELECT (SELECT total(bought_msat) FROM credits WHERE agent = :agent) "
            "+ (SELECT total(bought_msat) FROM sales WHERE agent = :agent AND state = 'paid')"
        )
    )


def end_play(tx: Tx, now: int) -> None:
    """Play money must leave no claim on real sats."""
    rows = tx.rows("DELETE FROM credits WHERE agent = :agent RETURNING bought_msat")
    rows += tx.rows("SELECT bought_msat FROM sales WHERE agent = :agent AND bought_msat")
    tx.execute("UPDATE sales SET bought_msat = 0 WHERE agent = :agent AND bought_msat")
    totals.move(tx, now, sum(msat for (msat,) in rows), Line.PREPAID, Line.FOUND)
    totals.add(tx, now, Line.PLAY_ENDED, 0, count=1)
