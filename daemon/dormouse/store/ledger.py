"""The append-only ledger, and each day's tally against the limits.

A row holds changes to three accounts: the wallet, what is owed to the operator, and what is reserved.
The agent's row keeps the running totals of the last two; its wallet figure comes from the wallet itself.
"""

from dataclasses import asdict, dataclass, fields
from enum import StrEnum

from dormouse.store.connection import Tx

TOTAL = "total"
STRANGERS = "strangers"


class EntryKind(StrEnum):
    OPENING = "opening"  # a balance whose rows are not here
    INCOME = "income"
    OUTFLOW = "outflow"  # paid from the wallet by someone other than the agent
    ZAP = "zap"  # says who sent an income; moves nothing
    RESERVE = "reserve"
    RELEASE = "release"
    THINKING = "thinking"
    WRITE_OFF = "write_off"


@dataclass(frozen=True, slots=True)
class Entry:
    at: int
    kind: str
    ref: str = ""  # a payment hash or a trigger's id
    wallet_msat: int = 0  # fee included
    fee_msat: int = 0
    owed_msat: int = 0
    reserved_msat: int = 0
    who: str = ""
    why: str = ""


@dataclass(frozen=True, slots=True)
class Spent:
    ticks: int = 0
    msat: int = 0


_COLUMNS = ", ".join(field.name for field in fields(Entry))


def append(tx: Tx, entry: Entry) -> bool:
    """Whether it was booked. A payment that is in the ledger already is not."""
    if not tx.append("ledger", asdict(entry), on_conflict="IGNORE"):
        return False
    if entry.owed_msat or entry.reserved_msat:
        tx.execute(
            "UPDATE agents SET owed_msat = owed_msat + :owed, reserved_msat = reserved_msat + :reserved "
            "WHERE id = :agent",
            owed=entry.owed_msat,
            reserved=entry.reserved_msat,
        )
    return True


def recent(tx: Tx, limit: int) -> list[Entry]:
    """Oldest first."""
    rows = tx.rows(f"SELECT {_COLUMNS} FROM ledger WHERE agent = :agent ORDER BY seq DESC LIMIT :n", n=limit)
    return [Entry(*row) for row in reversed(rows)]


def wallet_total_msat(tx: Tx) -> int:
    return int(tx.value("SELECT coalesce(sum(wallet_msat), 0) FROM ledger WHERE agent = :agent"))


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
