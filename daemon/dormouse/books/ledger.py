"""The append-only ledger, and each day's tally against the limits.

A row holds changes to four accounts: the wallet, what is owed to the operator, what is reserved, and credit
at the model's provider. The agent's row keeps their running totals. No amount is ever edited; an income may
later be given the name of its sender, once.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields
from enum import StrEnum

from dormouse.books import totals
from dormouse.books.payments import Purpose
from dormouse.books.totals import Line
from dormouse.store.connection import Tx

TOTAL = "total"
STRANGERS = "strangers"
SALES_LOSS = "loss"  # what sales cost beyond their price
PAID_THINKING = "paid"
CREDIT_BOUGHT = "credit"
TOP_UPS = "top-ups"
THANKS = "thanks"

FUNDS = "funds"  # why an income came, if it paid an invoice that the operator or the owner asked for
UNATTRIBUTED = "unattributed"
BACK_FROM_PROVIDER = "back from the provider"
NOT_BY_THE_AGENT = "not by the agent"
MINT_FEES = "mint fees"
EARLIER_ROWS = "earlier rows"  # why an opening row is there, if a snapshot left those out


class EntryKind(StrEnum):
    OPENING = "opening"  # a balance whose rows are not here
    INCOME = "income"
    OUTFLOW = "outflow"
    RESERVE = "reserve"
    RELEASE = "release"
    THINKING = "thinking"
    WRITE_OFF = "write_off"
    CREDIT = "credit"  # the provider holds other than the books said


@dataclass(frozen=True, slots=True)
class Entry:
    at: int
    kind: str
    ref: str = ""  # a payment's reference or a job's id
    wallet_msat: int = 0  # fee included
    fee_msat: int = 0
    owed_msat: int = 0
    reserved_msat: int = 0
    credit_msat: int = 0
    who: str = ""
    why: str = ""


@dataclass(frozen=True, slots=True)
class Spent:
    ticks: int = 0
    msat: int = 0


@dataclass(frozen=True, slots=True)
class Flow:
    earned_msat: int = 0
    spent_msat: int = 0
    change_msat: int = 0  # of the balance, whatever moved it


_LINE_BY_KIND: dict[str, Line] = {
    EntryKind.OPENING: Line.FOUND,
    EntryKind.INCOME: Line.OTHER_INCOME,  # `credit.buy` moves on what turns out to be a customer's
    EntryKind.OUTFLOW: Line.PURCHASES,
    EntryKind.RESERVE: Line.UNDER_WAY,
    EntryKind.RELEASE: Line.UNDER_WAY,
    EntryKind.THINKING: Line.THINKING,
    EntryKind.WRITE_OFF: Line.WRITTEN_OFF,
    EntryKind.CREDIT: Line.PROVIDER_LOSSES,
}
_LINE_BY_REASON: dict[tuple[str, str], Line] = {
    (EntryKind.INCOME, "zap"): Line.ZAPS,
    (EntryKind.INCOME, "anonymous zap"): Line.ZAPS,
    (EntryKind.INCOME, FUNDS): Line.FUNDS,
    (EntryKind.INCOME, UNATTRIBUTED): Line.UNATTRIBUTED,
    (EntryKind.INCOME, Purpose.TOP_UP): Line.TOP_UPS,
    (EntryKind.INCOME, BACK_FROM_PROVIDER): Line.PROVIDER_LOSSES,
    (EntryKind.OUTFLOW, Purpose.OPERATOR): Line.WITHDRAWN,
    (EntryKind.OUTFLOW, NOT_BY_THE_AGENT): Line.WITHDRAWN,
    (EntryKind.OUTFLOW, Purpose.SWEEP): Line.SWEPT,
    (EntryKind.OUTFLOW, Purpose.REFUND): Line.REFUNDS,
    (EntryKind.OUTFLOW, Purpose.SETTLE): Line.UNDER_WAY,
    (EntryKind.OUTFLOW, Purpose.CREDIT): Line.UNDER_WAY,
    (EntryKind.OUTFLOW, MINT_FEES): Line.FEES,
}

_EARNED = (
    f"total(wallet_msat) FILTER (WHERE kind = 'income' AND why NOT IN ('funds', 'top-up', '{BACK_FROM_PROVIDER}'))"
)
_SPENT = (
    "total(CASE WHEN kind = 'thinking' THEN owed_msat - credit_msat WHEN kind != 'outflow' THEN 0 "
    "WHEN why IN ('settle', 'credit', 'refund') THEN fee_msat "
    "WHEN why IN ('payment', 'service', 'operator-service') THEN -wallet_msat END)"
)
_COLUMNS = ", ".join(field.name for field in fields(Entry))
# The first test of the kind is the index's own condition, without which SQLite would not use it.
_PAYMENT = "agent = :agent AND kind IN ('income', 'outflow') AND kind = :kind AND ref = :ref"


def append(tx: Tx, entry: Entry) -> bool:
    """Whether it was booked. A payment that is in the ledger already is not."""
    if not tx.append("ledger", asdict(entry), on_conflict="IGNORE"):
        return False
    tx.execute(
        "UPDATE agents SET booked_msat = booked_msat + :wallet_msat, owed_msat = owed_msat + :owed_msat, "
        "reserved_msat = reserved_msat + :reserved_msat, credit_msat = credit_msat + :credit_msat WHERE id = :agent",
        **asdict(entry),
    )
    _add_to_totals(tx, entry)
    tx.save()
    return True


def _line_of(kind: str, why: str) -> Line:
    return _LINE_BY_REASON.get((kind, why)) or _LINE_BY_KIND[kind]


def _add_to_totals(tx: Tx, entry: Entry) -> None:
    if msat := entry.wallet_msat + entry.fee_msat + entry.credit_msat - entry.owed_msat:
        totals.add(tx, entry.at, _line_of(entry.kind, entry.why), msat)
    if entry.fee_msat:
        totals.add(tx, entry.at, Line.FEES, -entry.fee_msat)


def payment(tx: Tx, kind: EntryKind, payment_hash: str) -> Entry | None:
    rows = tx.rows(f"SELECT {_COLUMNS} FROM ledger WHERE {_PAYMENT}", kind=kind, ref=payment_hash)
    return Entry(*rows[0]) if rows else None


def credit_bought_after(tx: Tx, customer: str, at: int) -> int:
    sql = (
        "SELECT total(wallet_msat + fee_msat) FROM ledger WHERE agent = :agent AND kind IN ('income', 'outflow') "
        "AND at > :at AND kind = 'income' AND why = 'credit' AND who = :who"
    )
    return int(tx.value(sql, at=at, who=customer))


def attribute(tx: Tx, payment_hash: str, who: str, why: str) -> bool:
    """Whether the income had no sender yet."""
    if (income := payment(tx, EntryKind.INCOME, payment_hash)) is None or income.who:
        return False
    sql = f"UPDATE ledger SET who = :who, why = :why WHERE {_PAYMENT}"
    tx.execute(sql, kind=income.kind, ref=payment_hash, who=who, why=why)
    before, after = _line_of(income.kind, income.why), _line_of(income.kind, why)
    if before != after:
        totals.move(tx, income.at, income.wallet_msat + income.fee_msat, before, after)
    return True


def flow_since(tx: Tx, since: int) -> tuple[int, int]:
    """What the agent earned, and what it spent on thinking, payments and fees.

    What its operator puts in or takes out is neither. Settling and buying credit only move money.
    """
    sql = f"SELECT {_EARNED}, {_SPENT} FROM ledger WHERE agent = :agent AND at >= :since"
    [(income, spent)] = tx.rows(sql, since=since)
    return int(income), int(spent)


def flow_by_period(tx: Tx, since: int, seconds: int, periods: int) -> list[Flow]:
    """Oldest first. The last period also holds what a wallet's fast clock has dated later."""
    rows = tx.rows(
        f"SELECT min((at - :since) / :seconds, :last), {_EARNED}, {_SPENT}, "
        "total(wallet_msat + credit_msat - owed_msat - reserved_msat) "
        "FROM ledger WHERE agent = :agent AND at >= :since GROUP BY 1",
        since=since,
        seconds=seconds,
        last=periods - 1,
    )
    found = {number: Flow(*map(int, amounts)) for number, *amounts in rows}
    return [found.get(number, Flow()) for number in range(periods)]


def balance_before(tx: Tx, at: int) -> int:
    """The wallet and provider credit, less what was owed. Counted back from now, since early rows may be gone."""
    return int(
        tx.value(
            "SELECT booked_msat + credit_msat - owed_msat - "
            "(SELECT coalesce(sum(wallet_msat + credit_msat - owed_msat), 0) "
            "FROM ledger WHERE agent = :agent AND at >= :at) FROM agents WHERE id = :agent",
            at=at,
        )
    )


def summed_until(tx: Tx) -> int | None:
    """The date of the last row that a revival lost, if it lost any."""
    rows = tx.rows("SELECT at, kind, why FROM ledger WHERE agent = :agent ORDER BY seq LIMIT 1")
    return next((at for at, kind, why in rows if (kind, why) == (EntryKind.OPENING, EARLIER_ROWS)), None)


def recent(tx: Tx, limit: int, *, moves_only: bool = False, within: range | None = None) -> list[Entry]:
    """Oldest first. `within` holds the seconds that they may be dated."""
    condition = "AND kind NOT IN ('reserve', 'release')" if moves_only else ""
    rows = tx.rows(
        f"SELECT {_COLUMNS} FROM ledger WHERE agent = :agent {condition} {_dated(within)} ORDER BY seq DESC LIMIT :n",
        n=limit,
    )
    return [Entry(*row) for row in reversed(rows)]


def every(tx: Tx, within: range | None = None) -> Iterator[Entry]:
    """Oldest first. Read as it is used, so use it within the transaction."""
    sql = f"SELECT {_COLUMNS} FROM ledger WHERE agent = :agent {_dated(within)} ORDER BY seq"
    return (Entry(*row) for row in tx.execute(sql))


def _dated(within: range | None) -> str:
    return "" if within is None else f"AND at >= {within.start:d} AND at < {within.stop:d}"


def spent(tx: Tx, day: int, who: str) -> Spent:
    """`who` is TOTAL, STRANGERS or one stranger's pubkey."""
    rows = tx.rows(
        "SELECT ticks, msat FROM spending WHERE agent = :agent AND day = :day AND who = :who",
        day=day,
        who=who,
    )
    return Spent(*rows[0]) if rows else Spent()


def tally(tx: Tx, day: int, who: str, *, ticks: int, msat: int) -> None:
    tx.execute(
        "INSERT INTO spending VALUES (:agent, :day, :who, max(0, :ticks), max(0, :msat)) ON CONFLICT DO UPDATE "
        "SET ticks = max(0, ticks + :ticks), msat = max(0, msat + :msat)",
        day=day,
        who=who,
        ticks=ticks,
        msat=msat,
    )


def prune_tallies(tx: Tx, before_day: int) -> None:
    tx.execute("DELETE FROM spending WHERE agent = :agent AND day < :day", day=before_day)
