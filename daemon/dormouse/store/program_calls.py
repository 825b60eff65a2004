"""What every agent has to do about programs' calls. The rest is in `work/selling/`, which only sellers import."""

from dormouse.store.connection import Tx

UNANSWERED_SECONDS = 300  # for a request over Nostr that has led to no call

_ENDED = "agent = :agent AND NOT EXISTS (SELECT 1 FROM inbox WHERE inbox.agent = :agent AND inbox.id = job)"


def has_unfinished(tx: Tx) -> bool:
    """A job, or an invoice that may yet be paid."""
    return bool(
        tx.value(
            "SELECT EXISTS (SELECT 1 FROM inbox WHERE agent = :agent AND type = 'program call') "
            "OR EXISTS (SELECT 1 FROM program_calls WHERE agent = :agent AND state = 'invoiced')"
        )
    )


def has_any(tx: Tx) -> bool:
    return bool(tx.value("SELECT 1 FROM program_calls WHERE agent = :agent LIMIT 1"))


def prune(tx: Tx, now: int) -> None:
    if tx.execute(f"DELETE FROM program_calls WHERE {_ENDED} AND expires_at < :now", now=now).rowcount:
        tx.save()
    tx.execute(
        "DELETE FROM mcp_purchases WHERE agent = :agent AND (call != '' OR asked_at < :line) "
        "AND NOT EXISTS (SELECT 1 FROM program_calls WHERE program_calls.agent = :agent AND id = call)",
        line=now - UNANSWERED_SECONDS,
    )


def forget(tx: Tx, buyer: str) -> int:
    tx.execute("DELETE FROM mcp_purchases WHERE agent = :agent AND buyer = :buyer", buyer=buyer)
    return tx.execute(f"DELETE FROM program_calls WHERE {_ENDED} AND buyer = :buyer", buyer=buyer).rowcount
