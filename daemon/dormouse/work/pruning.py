"""What is dropped as it ages. The ledger never is.

Forgetting an id would let its message be answered again, so the horizon rises past every id that is dropped,
and nothing older than the horizon is ever taken. It rises only to the date of a real message, never to the
clock's, so a clock that jumps ahead and back cannot leave the agent deaf. Nor does such a clock age
anything: a leap counts only once it has lasted a day.
"""

from collections.abc import Callable

from dormouse.base.clock import DAY, HOUR
from dormouse.base.scheduler import Routine, Tasks
from dormouse.books import invoices, ledger, payments
from dormouse.config.senders import NOBODY
from dormouse.config.settings import Settings
from dormouse.jobs import cursors, inbox, orders, stages
from dormouse.jobs.inbox import SEEN_SECONDS
from dormouse.store import agents, program_calls
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.work.buying import claims
from dormouse.work.handlers import state
from dormouse.work.mind import notes
from dormouse.work.mind.publishing import deeds

SEEN_IDS = 1_000_000  # a week of 100 messages a minute; past it the oldest go early
STRANGERS_WAIT_SECONDS = 30 * DAY
HISTORY_SECONDS = 30 * DAY
HISTORY_ROWS = 100_000
UNPAID_ZAP_SECONDS = DAY
ENDED_PAYMENT_SECONDS = 30 * DAY  # a payment can be stuck for two weeks, and settle after it "failed"
STRANGERS_NOTES = 5000
SUMMARIES = 2000
PEOPLE_KEPT = 10_000
TURN_CHARS = 8_000_000  # all conversations together; they travel in every snapshot
LEAP_SECONDS = 3 * DAY  # the most that daily pruning moves on from the date that it last believed

_DATES_KEY = "pruning_dates"


def prune(tx: Tx, settings: Settings, now: int) -> None:
    owner, lasted = settings.owner.pubkey or NOBODY, _lasted_date(tx, now)
    believed = min(now, lasted + LEAP_SECONDS)
    _prune_seen(tx, now, believed)
    waited = f"waited {STRANGERS_WAIT_SECONDS // DAY} days"
    old = f"sender != :owner AND {inbox.UNSTARTED} AND received_at < :line"
    for job in inbox.select(tx, old, owner=owner, line=believed - STRANGERS_WAIT_SECONDS):
        stages.drop(tx, job, settings, now, ("dropped", waited))
    inbox.give_up_missing(tx, believed - STRANGERS_WAIT_SECONDS)
    orders.lapse(tx, settings, lasted, now)
    _erase_expired(tx, settings, now, believed)
    _prune_money(tx, believed)
    _prune_notes(tx, owner, believed)
    state.prune(tx, owner)
    deeds.prune(tx, believed)
    program_calls.prune(tx, believed)
    tx.execute(
        "DELETE FROM history WHERE agent = :agent AND (at < :line OR seq <= "
        "(SELECT seq FROM history WHERE agent = :agent ORDER BY seq DESC LIMIT 1 OFFSET :keep))",
        line=believed - HISTORY_SECONDS,
        keep=HISTORY_ROWS,
    )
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


def _erase_expired(tx: Tx, settings: Settings, now: int, believed: int) -> None:
    """Disappearing messages (NIP-40). One that holds money is left for its tick to end, which gives that back."""
    expired = "agent = :agent AND expires_at <= :line"
    waiting = inbox.select(tx, f"expires_at <= :line AND {inbox.UNSTARTED}", line=believed)
    for job in waiting:
        stages.drop(tx, job, settings, now, ("dropped", "expired"))
    turns, noted = (
        tx.rows(f"DELETE FROM {table} WHERE {expired} RETURNING person", line=believed) for table in ("turns", "notes")
    )
    if noted:
        notes.purge_index(tx)
    for person in {person for (person,) in turns + noted} | {job.sender for job in waiting}:
        agents.erase_from_snapshots(tx, person)


def _prune_money(tx: Tx, now: int) -> None:
    payments.prune(tx, now - ENDED_PAYMENT_SECONDS)
    claims.prune(tx)
    invoices.prune(tx, now - DAY)
    ledger.prune_tallies(tx, now // DAY - 30)
    tx.execute("DELETE FROM approvals WHERE agent = :agent AND expires_at < :line", line=now - SEEN_SECONDS)


def _prune_notes(tx: Tx, owner: str, now: int) -> None:
    for table, order, keep in (("notes", "seq", STRANGERS_NOTES), ("summaries", "rowid", SUMMARIES)):
        tx.execute(
            f"DELETE FROM {table} WHERE rowid IN (SELECT rowid FROM {table} WHERE agent = :agent "
            f"AND person NOT IN ('', 'operator', :owner) ORDER BY {order} DESC LIMIT -1 OFFSET :keep)",
            owner=owner,
            keep=keep,
        )
    tx.execute("DELETE FROM chat WHERE agent = :agent AND at < :line", line=now - HISTORY_SECONDS)


def _lasted_date(tx: Tx, now: int) -> int:
    """A date that has certainly come, since the clock has run on from it for a day."""
    born_at = agents.load(tx).born_at
    lasted, latest = before = agents.get_value(tx, _DATES_KEY) or [born_at, born_at]
    if now >= latest + DAY:
        lasted, latest = latest, now
    dates = [min(lasted, now), min(latest, now)]
    if dates != before:
        agents.set_value(tx, _DATES_KEY, dates)
    return int(dates[0])


def _prune_seen(tx: Tx, now: int, believed: int) -> None:
    # Counted back from how far relays have been read, not from now: after a month's downtime, nothing is old yet.
    read_until = tx.value(
        "SELECT coalesce(min(at) FILTER (WHERE stream != :nutzaps), min(at)) "
        "FROM (SELECT stream, max(at) AS at FROM cursors WHERE agent = :agent AND at <= :now "
        "AND stream NOT LIKE :own || '%' GROUP BY stream)",
        nutzaps=cursors.NUTZAPS,
        own=cursors.OWN_REPLIES,
        now=now,
    )
    if read_until is None:
        return
    read_until = min(read_until, believed)
    sql = "SELECT created_at + 1 FROM seen WHERE agent = :agent ORDER BY created_at DESC LIMIT 1 OFFSET :keep"
    # However many there are, the last hour stays: a flood must not make the agent deaf to a slow clock.
    line = min(max(read_until - SEEN_SECONDS, tx.value(sql, keep=SEEN_IDS) or 0), read_until - HOUR)
    newest = tx.value("SELECT max(created_at) FROM seen WHERE agent = :agent AND created_at < :line", line=line)
    if newest is not None:
        tx.execute("DELETE FROM seen WHERE agent = :agent AND created_at < :line", line=line)
        tx.execute("UPDATE agents SET horizon = max(horizon, :next) WHERE id = :agent", next=newest + 1)


class DailyChores:
    def __init__(self, settings: Settings, store: AgentStore, tasks: Tasks, on_new_day: Callable[[], None]) -> None:
        self._settings = settings
        self._store = store
        self._on_new_day = on_new_day
        self._pacer = tasks.scheduler.chores
        self._routine = Routine(self._do_if_due, tasks, is_upkeep=True)
        self._day = self._pruned_day = -1
        self._has_turn = False

    def start(self, *, must_prune: bool | None = None) -> None:
        """For an agent that was put away, the host has found out whether it `must_prune`, and has paced that."""
        self._has_turn = bool(must_prune)
        if must_prune is False:
            self._pruned_day = self._store.now() // DAY
        self._routine.wake()

    async def _do_if_due(self) -> None:
        store, day = self._store, self._store.now() // DAY
        if day != self._day:
            self._day = day
            self._on_new_day()
        if day != self._pruned_day:
            if not (self._has_turn or self._routine.has_turn(self._pacer)):
                return
            self._pruned_day, self._has_turn = day, False
            await store.write(self._pacer.computing()(prune), self._settings, store.now())
        self._routine.wake_at((day + 1) * DAY)
