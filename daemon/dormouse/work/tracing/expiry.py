"""How long traces are kept, and how much of them."""

from dormouse.base.clock import DAY
from dormouse.store import traces
from dormouse.store.connection import Tx

KEPT_SECONDS = 7 * DAY  # after a trace's last entry
MAX_TRACES = 10_000
MAX_BYTES = 50_000_000  # of one agent's traces together
MAX_TRACE_BYTES = 2_000_000

IS_KEPT = f"NOT erased AND updated_at > :now - {KEPT_SECONDS} AND coalesce(expires_at > :now, 1)"
"""SQL on a row of `traces`. While the daemon is stopped nothing sweeps, so readers must ask."""


def sweep(tx: Tx, now: int) -> int | None:
    """Returns when the next trace expires."""
    traces.erase(tx, "erased OR expires_at <= :now", now=now)
    tx.execute(
        "DELETE FROM traces WHERE id IN (SELECT id FROM (SELECT id, updated_at, row_number() OVER newer AS place, "
        "sum(size) OVER newer AS bytes FROM traces WHERE agent = :agent AND NOT erased "
        "WINDOW newer AS (ORDER BY updated_at DESC, id DESC)) "
        "WHERE updated_at <= :line OR place > :most OR bytes > :most_bytes)",
        line=now - KEPT_SECONDS,
        most=MAX_TRACES,
        most_bytes=MAX_BYTES,
    )
    next_at: int | None = tx.value(
        "SELECT min(min(updated_at + :kept, coalesce(expires_at, updated_at + :kept))) FROM traces "
        "WHERE agent = :agent AND NOT erased",
        kept=KEPT_SECONDS,
    )
    return next_at


def first_to_disappear(tx: Tx, job_id: str, person: str, owner: str | None, now: int) -> int | None:
    """Of what expires (NIP-40) and could be in the job's prompt: its conversation, the owner's notes, its batch."""
    expires_at: int | None = tx.value(
        "SELECT min(expires_at) FROM (SELECT expires_at FROM turns WHERE agent = :agent AND person = :person UNION ALL "
        "SELECT expires_at FROM notes WHERE agent = :agent AND person IN (:person, :owner) UNION ALL "
        "SELECT json_extract(item, '$.expires_at') FROM watch_items WHERE agent = :agent AND job = :job"
        ") WHERE expires_at > :now",
        job=job_id,
        person=person,
        owner=owner,
        now=now,
    )
    return expires_at
