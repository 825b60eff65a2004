"""Each UTC day's sum for each line of the report. A day's lines add up to what the ledger's rows of that day moved.

Snapshots hold all of these and only the ledger's latest rows, so they are what a report is made from.
"""

from dataclasses import dataclass
from enum import StrEnum

from dormouse.base.clock import DAY
from dormouse.store.connection import Tx

REPLIES = "(replies)"  # in place of a skill's name
UNKNOWN_ITEM = "(unknown)"
EARLIER = "earlier"  # in place of the channel, for what was sold before sales were recorded


class Line(StrEnum):
    """Stored under these names. An amount is above zero if it raised the balance."""

    SALE = "sale"  # followed by a channel and a skill. It moves no money: what was prepaid is now earned
    ZAPS = "zaps"
    OTHER_INCOME = "other_income"
    THINKING = "thinking"
    PURCHASES = "purchases"
    FEES = "fees"
    PROVIDER_LOSSES = "provider_losses"
    PREPAID = "prepaid"
    REFUNDS = "refunds"
    PAID_BY_HAND = "paid_by_hand"  # the refunds among those that the operator paid some other way
    FUNDS = "funds"
    TOP_UPS = "top_ups"
    UNATTRIBUTED = "unattributed"  # may be the operator's own deposit, so it is no revenue
    FOUND = "found"  # in a wallet when it was first read
    WRITTEN_OFF = "written_off"
    WITHDRAWN = "withdrawn"
    SWEPT = "swept"
    UNDER_WAY = "under_way"  # a debt's payment or a purchase of provider credit, which ends at zero
    UNKNOWN = "unknown"  # rows that a snapshot without totals had summed up
    PLAY_ENDED = "play_ended"  # only marks the day


@dataclass(frozen=True, slots=True)
class Total:
    line: str
    msat: int
    count: int  # of sales
    courtesy_msat: int  # the part of their prices that no bought credit paid


def add(tx: Tx, at: int, line: str, msat: int, *, count: int = 0, courtesy_msat: int = 0) -> None:
    if msat or count:
        tx.execute(
            "INSERT INTO totals VALUES (:agent, :day, :line, :msat, :count, :courtesy) ON CONFLICT DO UPDATE "
            "SET msat = msat + :msat, count = count + :count, courtesy_msat = courtesy_msat + :courtesy",
            day=at // DAY,
            line=line,
            msat=msat,
            count=count,
            courtesy=courtesy_msat,
        )


def move(tx: Tx, at: int, msat: int, source: Line, target: Line) -> None:
    add(tx, at, source, -msat)
    add(tx, at, target, msat)


def add_sale(tx: Tx, at: int, channel: str, item: str, price_msat: int, bought_msat: int) -> None:
    add(tx, at, f"{Line.SALE} {channel} {item}", bought_msat, count=1, courtesy_msat=price_msat - bought_msat)


def between(tx: Tx, first_day: int, last_day: int) -> list[Total]:
    rows = tx.rows(
        "SELECT line, sum(msat), sum(count), sum(courtesy_msat) FROM totals "
        "WHERE agent = :agent AND day BETWEEN :first AND :last GROUP BY line",
        first=first_day,
        last=last_day,
    )
    return [Total(*row) for row in rows]


def first_day(tx: Tx) -> int | None:
    day: int | None = tx.value("SELECT min(day) FROM totals WHERE agent = :agent")
    return day


def last_day_of(tx: Tx, line: str) -> int | None:
    day: int | None = tx.value("SELECT max(day) FROM totals WHERE agent = :agent AND line = :line", line=line)
    return day
