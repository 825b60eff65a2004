"""Each payment that the agent has set out to make, recorded before the wallet hears of it."""

from dataclasses import asdict, dataclass, fields
from enum import StrEnum
from typing import Any

from dormouse.store.connection import Tx

OPEN, SETTLED, FAILED = "open", "settled", "failed"


class Purpose(StrEnum):
    AGENT = "payment"  # by the model or an approval, within the limits
    SERVICE = "service"  # bought by the agent, within the same limits
    OPERATOR = "operator"
    OPERATOR_SERVICE = "operator-service"  # bought with `dormouse buy`
    SETTLE = "settle"
    CREDIT = "credit"  # at the model's provider
    TOP_UP = "top-up"  # from the master wallet into the agent's
    REFUND = "refund"  # of bought credit. Its cause is the customer
    SWEEP = "sweep"  # what is above wallet.max_sats, to the owner


WITHIN_LIMITS = (Purpose.AGENT, Purpose.SERVICE)
SERVICES = (Purpose.SERVICE, Purpose.OPERATOR_SERVICE)


@dataclass(frozen=True, slots=True, repr=False)
class Intent:
    id: str  # the same each time that its cause runs
    purpose: str
    cause: str  # the job or approval, whose payments share one tick's limit
    payee: str
    payment_hash: str
    amount_msat: int
    reserve_msat: int  # the amount and the most that the fee may be
    day: int
    created_at: int
    state: str = OPEN
    fee_msat: int = 0
    ended_at: int | None = None
    words: str = ""
    awaited: str | None = None  # the provider's id of a top-up that has not shown there yet; a secret
    preimage: str = ""  # kept only for a service, whose seller wants it as proof


_SELECT = f"SELECT {', '.join(field.name for field in fields(Intent))} FROM payments WHERE agent = :agent"


def _select(tx: Tx, condition: str, **values: Any) -> list[Intent]:
    return [Intent(*row) for row in tx.rows(f"{_SELECT} AND {condition} ORDER BY created_at, rowid", **values)]


def save(tx: Tx, intent: Intent) -> None:
    tx.insert("payments", asdict(intent), on_conflict="REPLACE")
    tx.save()


def get(tx: Tx, intent_id: str) -> Intent | None:
    return next(iter(_select(tx, "id = :id", id=intent_id)), None)


def with_hash(tx: Tx, payment_hash: str) -> Intent | None:
    """The attempt that counts, if an invoice was tried more than once: one that has not failed, else the last."""
    found = _select(tx, "payment_hash = :hash", hash=payment_hash)
    return next((intent for intent in found if intent.state != FAILED), found[-1] if found else None)


def with_hash_like(tx: Tx, start: str) -> Intent | None:
    """None unless exactly one hash starts so."""
    hashes = {each.payment_hash for each in _select(tx, "instr(payment_hash, :start) = 1", start=start)}
    return with_hash(tx, hashes.pop()) if len(hashes) == 1 else None


def is_retry(tx: Tx, intent: Intent) -> bool:
    return len(_select(tx, "payment_hash = :hash", hash=intent.payment_hash)) > 1


def still_open(tx: Tx) -> list[Intent]:
    return _select(tx, "state = 'open'")


def of_services(tx: Tx) -> list[Intent]:
    return _select(tx, "purpose IN (:agents, :operators)", agents=Purpose.SERVICE, operators=Purpose.OPERATOR_SERVICE)


def awaited(tx: Tx) -> list[Intent]:
    return _select(tx, "awaited NOT NULL")


def latest(tx: Tx, purpose: Purpose) -> Intent | None:
    """An open one, else the last to change. Dates would not do: the clock may have been set back."""
    sql = f"{_SELECT} AND purpose = :purpose ORDER BY state = 'open' DESC, rowid DESC LIMIT 1"
    rows = tx.rows(sql, purpose=purpose)
    return Intent(*rows[0]) if rows else None


def spent_by(tx: Tx, cause: str) -> int:
    sql = (
        "SELECT total(CASE state WHEN 'open' THEN reserve_msat WHEN 'settled' THEN amount_msat + fee_msat END) "
        "FROM payments WHERE agent = :agent AND cause = :cause"
    )
    return int(tx.value(sql, cause=cause))


def prune(tx: Tx, before: int) -> None:
    """Those of a job that may still run again stay, or it would pay again."""
    tx.execute(
        "DELETE FROM payments WHERE agent = :agent AND ended_at < :line AND awaited IS NULL "
        "AND cause NOT IN (SELECT id FROM inbox WHERE agent = :agent)",
        line=before,
    )
