"""What every agent has to do about programs' calls. The rest is in `work/market/`, which only sellers import."""

from dormouse.store.connection import Tx

_ENDED = "agent = :agent AND NOT EXISTS (SELECT 1 FROM inbox WHERE inbox.agent = :agent AND inbox.id = job)"


def has_jobs(tx: Tx) -> bool:
    return bool(tx.value("SELECT 1 FROM inbox WHERE agent = :agent AND type = 'program call' LIMIT 1"))


def prune(tx: Tx, now: int) -> None:
    if tx.execute(f"DELETE FROM program_calls WHERE {_ENDED} AND expires_at < :now", now=now).rowcount:
        tx.save()


def forget(tx: Tx, buyer: str) -> int:
    return tx.execute(f"DELETE FROM program_calls WHERE {_ENDED} AND buyer = :buyer", buyer=buyer).rowcount
