"""The row that an agent leaves when it is put away, and the dates on which it must be loaded."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from dormouse.base.clock import DAY, MINUTE
from dormouse.books import top_ups
from dormouse.channels.heartbeat import beat_for, next_deadline
from dormouse.config.parsing import Written, in_force
from dormouse.config.settings import Settings
from dormouse.jobs import inbox
from dormouse.lifecycle import LifecycleState
from dormouse.relays.taken import short_ids
from dormouse.store import agents
from dormouse.store.agents import AgentRow
from dormouse.store.connection import Tx
from dormouse.work.alerts import Told
from dormouse.work.mind import goals
from dormouse.work.mind.goals import Priority
from dormouse.work.survival import APPEALED_KEY, TOLD_KEY

RETRY_SECONDS = 15 * MINUTE  # for what a loaded agent would try again at each reading of its wallet

Cursor = tuple[int, str, str, int]
"""An agent, a relay, a stream, and how far it has been read."""


class Row(NamedTuple):
    revision: int
    files: int
    """Marks of its files, and of the settings that the environment gives."""
    setup: str
    """A digest of all else that a start depends on."""
    follows: str
    """JSON: its network policy, and each follow without the key. Most agents have the same."""
    places: str
    """JSON: for each follow, what is this agent's own."""
    report: str
    left_at: int
    beat_at: int | None
    """The first heartbeat that has a goal to work on."""
    due_at: float | None
    round_at: int
    is_saved: bool
    has_wallet: bool
    """One that has to be polled, which play money does not."""
    taken: bytes


_BRIEF = ", ".join("x''" if name == "taken" else name for name in Row._fields)


@lru_cache(maxsize=256)
def stored_settings(text: str) -> tuple[Written, Settings]:
    """Agents with the same settings share one copy."""
    written = json.loads(text)
    return written, in_force(written)


def add(tx: Tx, row: Row, settings: Settings, *, may_retry: bool) -> Row:
    """Returns it with the dates that the agent's tables give."""
    agent = agents.load(tx)
    beat_at = _beat_at(tx, agent, settings, row.left_at)
    dates = [row.due_at, beat_at, *_dates(tx, agent, settings, row.left_at, may_retry=may_retry)]
    row = row._replace(beat_at=beat_at, due_at=min(filter(None, dates), default=None))
    tx.insert("away", row._asdict(), on_conflict="REPLACE")
    return row


def take(tx: Tx) -> Row | None:
    found = tx.rows(f"DELETE FROM away WHERE agent = :agent RETURNING {', '.join(Row._fields)}")
    return Row(*found[0]) if found else None


def between(
    db: sqlite3.Connection, first: int, last: int
) -> tuple[dict[int, Row], dict[tuple[int, str, str], int], dict[int, int]]:
    """Of agents with such ids: their rows without `taken`, their cursors, and the horizons of those that may run."""
    ids = first, last
    rows = db.execute(f"SELECT agent, {_BRIEF} FROM away WHERE agent BETWEEN ? AND ?", ids)
    read = db.execute("SELECT agent, relay, stream, at FROM cursors WHERE agent BETWEEN ? AND ?", ids)
    here = db.execute("SELECT id, horizon FROM agents WHERE id BETWEEN ? AND ? AND stood_down IS NULL", ids)
    cursors = {(agent, url, name): at for agent, url, name, at in read}
    return {agent: Row(*rest) for agent, *rest in rows}, cursors, dict(map(tuple, here))


def taken_by(db: sqlite3.Connection, agent_ids: Sequence[int]) -> dict[int, set[str]]:
    sql = "SELECT agent, taken FROM away WHERE agent IN (SELECT value FROM json_each(?))"
    return {agent: short_ids(taken) for agent, taken in db.execute(sql, (json.dumps(agent_ids),))}


def move_cursors(db: sqlite3.Connection, cursors: Iterable[Cursor]) -> None:
    sql = "REPLACE INTO cursors (agent, relay, stream, at) SELECT agent, ?2, ?3, ?4 FROM away WHERE agent = ?1"
    db.executemany(sql, cursors)


def pass_idle_beats(tx: Tx, row: Row, now: int) -> None:
    """The heartbeats that had nothing to do are over."""
    agent = agents.load(tx)
    upcoming = next_deadline(agent.next_beat_at, stored_settings(agent.settings)[1].schedule.heartbeat_seconds, now)
    agents.update(tx, next_beat_at=min(upcoming, row.beat_at or upcoming))


def _beat_at(tx: Tx, agent: AgentRow, settings: Settings, now: int) -> int | None:
    if agents.is_paused(tx) or not (agent.state.is_awake or agent.state is LifecycleState.SPAWNING):
        return None
    is_frugal = agent.state is LifecycleState.LOW_BALANCE and settings.low_balance.drop_low_priority_goals
    kept = [goal for goal in goals.active(tx) if not (is_frugal and goal.priority == Priority.LOW)]
    dates = [goal.due_at for goal in kept if goal.is_due(goal.due_at)]
    return beat_for(min(dates), agent.next_beat_at or now, settings.schedule.heartbeat_seconds) if dates else None


def _dates(tx: Tx, agent: AgentRow, settings: Settings, now: int, *, may_retry: bool) -> Iterator[float]:
    """What a loaded agent would find to do at some reading of its wallet, or at midnight, and has no timer for."""
    retry_at = now + RETRY_SECONDS
    if may_retry or tx.value("SELECT 1 FROM zaps WHERE agent = :agent LIMIT 1"):
        yield retry_at
    if tx.value(f"SELECT 1 FROM inbox WHERE agent = :agent AND {inbox.IN_LINE} LIMIT 1"):
        yield (now // DAY + 1) * DAY  # limits begin afresh
    if agent.wallet_read_at is None:  # its first reading will have it loaded
        return
    if agent.state is LifecycleState.SPAWNING:
        yield max(agent.born_at + settings.runway.spawn_grace_seconds, now + MINUTE)
    elif (told := Told(**agents.get_value(tx, TOLD_KEY) or {})).believed != agent.state:
        yield max(told.given.get(agent.state, 0) + DAY, retry_at)
    if agent.state is LifecycleState.LOW_BALANCE and settings.low_balance.appeal and not agents.is_paused(tx):
        yield max((agents.get_value(tx, APPEALED_KEY) or 0) + settings.low_balance.appeal_seconds, now + MINUTE)
    if settings.wallet.max_sats and settings.wallet.sweep_to and not settings.play_money:
        from dormouse.work.sweeping import excess_sats

        if excess_sats(tx, settings, retry_at):
            yield retry_at
    if agent.balance_sats < settings.top_up.below_sats and not agents.is_paused(tx):
        yield now + (MINUTE if top_ups.is_arriving(tx, now) else RETRY_SECONDS)
