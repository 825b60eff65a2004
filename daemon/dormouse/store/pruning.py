"""What is dropped as it ages. The ledger never is.

Forgetting an id would let its message be answered again, so the horizon rises past every id that is dropped,
and nothing older than the horizon is ever taken. It rises only to the date of a real message, never to the
clock's, so a clock that jumps ahead and back cannot leave the agent deaf.
"""

from dormouse.clock import DAY
from dormouse.store import history
from dormouse.store.connection import Tx
from dormouse.store.history import Happening

SEEN_SECONDS = 7 * DAY  # also how long one relay may be down before what only it holds is given up
STRANGERS_WAIT_SECONDS = 30 * DAY
HISTORY_SECONDS = 30 * DAY
HISTORY_ROWS = 100_000
UNPAID_ZAP_SECONDS = DAY
PEOPLE_KEPT = 10_000
TURN_CHARS = 8_000_000  # all conversations together; they travel in every snapshot


def prune(tx: Tx, owner: str, now: int) -> None:
    _prune_seen(tx, now)
    _expire_waiting(tx, owner, now)
    tx.execute(
        "DELETE FROM history WHERE agent = :agent AND (at < :line OR seq <= "
        "(SELECT seq FROM history WHERE agent = :agent ORDER BY seq DESC LIMIT 1 OFFSET :keep))",
        line=now - HISTORY_SECONDS,
        keep=HISTORY_ROWS,
    )
    tx.execute("DELETE FROM spending WHERE agent = :agent AND day < :day", day=now // DAY - 30)
    tx.execute(
        "DELETE FROM zaps WHERE agent = :agent "
        "AND received_at < (SELECT wallet_read_at FROM agents WHERE id = :agent) - :wait",
        wait=UNPAID_ZAP_SECONDS,
    )
    tx.execute(
        "DELETE FROM people WHERE agent = :agent AND pubkey IN (SELECT pubkey FROM people WHERE agent = :agent "
        "AND pubkey != :owner ORDER BY wrote_at DESC LIMIT -1 OFFSET :keep)",
        owner=owner,
        keep=PEOPLE_KEPT,
    )
    tx.execute(
        "DELETE FROM turns WHERE agent = :agent AND seq IN (SELECT seq FROM "
        "(SELECT seq, sum(length(text)) OVER (ORDER BY seq DESC) AS newer "
        "FROM turns WHERE agent = :agent AND person != :owner) WHERE newer > :keep)",
        owner=owner,
        keep=TURN_CHARS,
    )


def _prune_seen(tx: Tx, now: int) -> None:
    # Counted back from how far relays have been read, not from now: after a month's downtime, nothing is old yet.
    read_until = tx.value(
        "SELECT min(at) FROM (SELECT max(at) AS at FROM cursors WHERE agent = :agent AND at <= :now "
        "AND stream != 'recall' GROUP BY stream)",
        now=now,
    )
    if read_until is None:
        return
    line = read_until - SEEN_SECONDS
    newest = tx.value("SELECT max(created_at) FROM seen WHERE agent = :agent AND created_at < :line", line=line)
    if newest is not None:
        tx.execute("DELETE FROM seen WHERE agent = :agent AND created_at < :line", line=line)
        tx.execute("UPDATE agents SET horizon = max(horizon, :next) WHERE id = :agent", next=newest + 1)


def _expire_waiting(tx: Tx, owner: str, now: int) -> None:
    expired = tx.rows(
        "DELETE FROM inbox WHERE agent = :agent AND sender != :owner AND reserved_msat IS NULL "
        "AND received_at < :line RETURNING kind, sender",
        owner=owner,
        line=now - STRANGERS_WAIT_SECONDS,
    )
    for kind, sender in expired:
        history.add(tx, Happening(now, kind, sender, "dropped", f"waited {STRANGERS_WAIT_SECONDS // DAY} days"))
