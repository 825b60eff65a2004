"""Actions that wait for the owner's word."""

from dataclasses import asdict, dataclass, fields

from dormouse.store.connection import Tx

WAITING, APPROVED, DONE, DENIED = "waiting", "approved", "done", "denied"


@dataclass(frozen=True, slots=True, repr=False)
class Approval:
    id: str
    action: str  # JSON
    description: str
    created_at: int
    expires_at: int
    state: str = WAITING
    asker: str = ""  # the conversation that asked
    gist: str = ""  # how that conversation is reminded of it; never outside text
    goal: int = 0  # whose budget pays for it


_SELECT = f"SELECT {', '.join(field.name for field in fields(Approval))} FROM approvals WHERE agent = :agent"


def add(tx: Tx, approval: Approval) -> None:
    tx.insert("approvals", asdict(approval))
    tx.save(at_once=True)


def get(tx: Tx, approval_id: str) -> Approval | None:
    rows = tx.rows(f"{_SELECT} AND id = :id", id=approval_id)
    return Approval(*rows[0]) if rows else None


def waiting(tx: Tx, now: int) -> list[Approval]:
    rows = tx.rows(f"{_SELECT} AND state = 'waiting' AND expires_at > :now ORDER BY created_at", now=now)
    return [Approval(*row) for row in rows]


def decided(tx: Tx, now: int, limit: int) -> list[Approval]:
    """The latest requests that no longer wait, oldest first."""
    sql = f"{_SELECT} AND (state != 'waiting' OR expires_at <= :now) ORDER BY created_at DESC, id LIMIT :limit"
    return [Approval(*row) for row in reversed(tx.rows(sql, now=now, limit=limit))]


def latest_of(tx: Tx, asker: str, limit: int) -> list[Approval]:
    """Newest first."""
    sql = f"{_SELECT} AND asker = :asker ORDER BY created_at DESC LIMIT :limit"
    return [Approval(*row) for row in tx.rows(sql, asker=asker, limit=limit)]


def forget(tx: Tx, asker: str) -> int:
    """All but those that are being carried out. Returns how many there were."""
    sql = "DELETE FROM approvals WHERE agent = :agent AND asker = :asker AND state != 'approved'"
    return tx.execute(sql, asker=asker).rowcount


def set_state(tx: Tx, approval_id: str, state: str) -> None:
    tx.execute("UPDATE approvals SET state = :state WHERE agent = :agent AND id = :id", id=approval_id, state=state)
    tx.save()
