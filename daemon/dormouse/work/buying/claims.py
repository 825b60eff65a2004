"""What sellers owe the agent. A claim is stored with the intent to pay, and ends when the asker has the result.

One with a `problem` is the memory of a seller who did not deliver. It stays until they do, or the owner forgives them.
"""

from collections.abc import Collection
from dataclasses import asdict, dataclass, fields
from typing import Any

from dormouse.base.errors import NotFoundError
from dormouse.books.payments import Purpose
from dormouse.config.sellers import Service, read_seller
from dormouse.config.senders import OPERATOR
from dormouse.store.connection import Tx

UNPAID_KEPT = 5  # of each seller, since a payment that failed may yet settle
PAID_LATE = "The payment was still on its way, so the result was not fetched."


@dataclass(frozen=True, slots=True, repr=False)
class Claim:
    id: str  # its payment's
    holder: str  # the step that waits for the result: at first the one that paid
    cause: str  # the holder's job
    sender: str  # whose words the inputs may hold
    seller: str
    target: str
    fingerprint: str  # of the service and the inputs
    inputs: str  # JSON, as the seller got them
    ticket: str  # the offer's `claim`; empty once it is erased
    amount_msat: int
    created_at: int
    result: str | None = None
    problem: str | None = None  # in our own words


_SELECT = f"SELECT {', '.join(field.name for field in fields(Claim))} FROM claims WHERE agent = :agent"
_PAYMENT = "SELECT 1 FROM payments WHERE payments.agent = :agent AND payments.id = claims.id"
_IS_UNPAID = f"EXISTS ({_PAYMENT} AND state = 'failed')"
_OWED_BY = "agent = :agent AND problem NOT NULL AND instr(seller || '/', :seller || '/') = 1"
_ERASE = "UPDATE claims SET target = seller, fingerprint = '', inputs = '{}', ticket = '', result = NULL"


def _select(tx: Tx, condition: str, **values: Any) -> list[Claim]:
    return [Claim(*row) for row in tx.rows(f"{_SELECT} AND {condition} ORDER BY created_at, id", **values)]


def add(tx: Tx, claim: Claim) -> None:
    """Failed payments cost a customer nothing, so their inputs must not pile up."""
    unpaid = _select(tx, f"seller = :seller AND {_IS_UNPAID}", seller=claim.seller)
    for old in unpaid[:-UNPAID_KEPT]:
        close(tx, old.id)
    tx.insert("claims", asdict(claim))


def get(tx: Tx, claim_id: str) -> Claim | None:
    return next(iter(_select(tx, "id = :id", id=claim_id)), None)


def held_by(tx: Tx, key: str) -> Claim | None:
    return next(iter(_select(tx, ":key IN (id, holder)", key=key)), None)


def unfinished(tx: Tx) -> list[Claim]:
    """Oldest first, without those whose payment failed."""
    return _select(tx, f"NOT {_IS_UNPAID}")


def left_behind(tx: Tx, fingerprint: str, purpose: Purpose, cause: str) -> Claim | None:
    """An earlier purchase of the same thing, for which no other job waits."""
    condition = (
        f"fingerprint = :fingerprint AND EXISTS ({_PAYMENT} AND state != 'failed' AND purpose = :purpose) "
        "AND (cause = :cause OR cause NOT IN (SELECT id FROM inbox WHERE agent = :agent))"
    )
    return next(iter(_select(tx, condition, fingerprint=fingerprint, purpose=purpose, cause=cause)), None)


def sender_of(tx: Tx, cause: str) -> str:
    """An approval and a command have no job, and are the owner's."""
    return str(tx.value("SELECT sender FROM inbox WHERE agent = :agent AND id = :id", id=cause) or OPERATOR)


def hand_to(tx: Tx, claim_id: str, holder: str, cause: str) -> None:
    _update(tx, "holder = :holder, cause = :cause", id=claim_id, holder=holder, cause=cause)


def note_result(tx: Tx, claim_id: str, result: str) -> None:
    _update(tx, "result = :result, problem = NULL", id=claim_id, result=result)


def note_problem(tx: Tx, claim_id: str, problem: str) -> None:
    _update(tx, "problem = iif(result IS NULL, :problem, NULL)", id=claim_id, problem=problem)
    tx.save(at_once=True)


def _update(tx: Tx, changes: str, **values: Any) -> None:
    tx.execute(f"UPDATE claims SET {changes} WHERE agent = :agent AND id = :id", **values)
    tx.save()


def close(tx: Tx, claim_id: str) -> None:
    tx.execute("DELETE FROM claims WHERE agent = :agent AND id = :id", id=claim_id)
    tx.save()


def undelivered_sellers(tx: Tx) -> set[str]:
    sql = f"SELECT seller FROM claims WHERE agent = :agent AND problem NOT NULL AND NOT {_IS_UNPAID}"
    return {seller for (seller,) in tx.rows(sql)}


def owes(tx: Tx, service: Service) -> bool:
    """Whether its seller was paid and did not deliver."""
    return any(map(service.is_sold_by, undelivered_sellers(tx)))


def is_only_to_fetch(tx: Tx, fingerprint: str, cause: str) -> bool:
    """Whether buying this would pay nothing, and fetch a result for which its seller has not been asked yet."""
    claim = left_behind(tx, fingerprint, Purpose.SERVICE, cause)
    return bool(claim and claim.problem == PAID_LATE)


def awaits_late_result(tx: Tx, sender: str) -> bool:
    """Whether a job of theirs gave up on a payment that has settled since."""
    is_settled = f"EXISTS ({_PAYMENT} AND state = 'settled')"
    return bool(_select(tx, f"sender = :sender AND problem = :late AND {is_settled}", sender=sender, late=PAID_LATE))


def held_against(tx: Tx, written: str) -> str:
    """The name of a seller who did not deliver, or of their site. Raises NotFoundError."""
    seller = read_seller(written)
    if not tx.value(f"SELECT 1 FROM claims WHERE {_OWED_BY}", seller=seller):
        raise NotFoundError(f"Nothing is held against {seller}. Name the seller as the list of purchases does.")
    return seller


def forgive(tx: Tx, written: str) -> str:
    """Gives up what a seller did not deliver, so that they may be paid again. Returns their name."""
    seller = held_against(tx, written)
    tx.execute(f"DELETE FROM claims WHERE {_OWED_BY}", seller=seller)
    tx.save(at_once=True)
    return seller


def forget(tx: Tx, people: Collection[str]) -> int:
    """Erases their inputs and results, and keeps who did not deliver. Returns of how many purchases."""
    sql = f"{_ERASE} WHERE agent = :agent AND sender = :person AND ticket != ''"
    return sum(tx.execute(sql, person=person).rowcount for person in people)


def prune(tx: Tx) -> None:
    """After the payments have been pruned."""
    tx.execute(f"UPDATE claims SET problem = NULL WHERE agent = :agent AND problem NOT NULL AND {_IS_UNPAID}")
    is_old = f"agent = :agent AND NOT EXISTS ({_PAYMENT})"
    tx.execute(f"DELETE FROM claims WHERE {is_old} AND problem IS NULL")
    tx.execute(f"{_ERASE} WHERE {is_old} AND ticket != ''")
