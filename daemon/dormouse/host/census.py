"""Figures of every agent of a home, a query for each sort, since a fleet is asked every few seconds."""

import json
import sqlite3
from collections.abc import Mapping
from typing import Any, NamedTuple

from dormouse.base.clock import DAY
from dormouse.books import ledger
from dormouse.books.limits import lifecycle_of
from dormouse.config.parsing import overridden
from dormouse.config.settings import Settings
from dormouse.jobs import inbox
from dormouse.lifecycle import LifecycleConfig
from dormouse.managed import PAUSED_KEY
from dormouse.store.agents import AgentRow

_COST_SECTIONS = ("runway", "schedule", "limits", "wallet", "model")


class Counts(NamedTuple):
    inbox: int
    parked: int
    outbox: int
    approvals: int
    payments: int  # with no outcome yet
    spent_today_msat: int
    is_paused: bool
    is_saved: bool  # a relay holds the latest snapshot


_QUERY = f"""SELECT id,
    (SELECT count(*) FROM inbox WHERE agent = me.id AND sender != '' AND {inbox.IN_LINE}),
    (SELECT count(*) FROM inbox WHERE agent = me.id AND stage = 'parked'),
    (SELECT count(*) FROM outbox WHERE agent = me.id),
    (SELECT count(*) FROM approvals WHERE agent = me.id AND state = 'waiting' AND expires_at > :now),
    (SELECT count(*) FROM payments WHERE agent = me.id AND state = 'open'),
    coalesce((SELECT msat FROM spending WHERE agent = me.id AND day = :day AND who = :total), 0),
    EXISTS (SELECT 1 FROM memory WHERE agent = me.id AND key = :paused AND value = 'true'),
    EXISTS (SELECT 1 FROM heads WHERE agent = me.id AND saved_at = me.saved_at)
FROM agents AS me"""


def take(db: sqlite3.Connection, now: int) -> dict[int, Counts]:
    rows = db.execute(_QUERY, {"now": now, "day": now // DAY, "total": ledger.TOTAL, "paused": PAUSED_KEY})
    return {agent_id: Counts(*counts) for agent_id, *counts in rows}


class Glance(NamedTuple):
    id: int
    name: str
    state: str
    stood_down: str | None
    is_paused: bool
    is_running: bool
    approvals: int


_GLANCES = """SELECT id, name, state, stood_down,
    EXISTS (SELECT 1 FROM memory WHERE agent = me.id AND key = :paused AND value = 'true'),
    json_extract(report, '$.running', '$.run_id') = json_array(json('true'), :run_id),
    (SELECT count(*) FROM approvals WHERE agent = me.id AND state = 'waiting' AND expires_at > :now)
FROM agents AS me ORDER BY name"""


def glances(db: sqlite3.Connection, run_id: str | None, now: int) -> list[Glance]:
    """By name. An agent runs if the daemon with that `run_id` has reported so."""
    rows = db.execute(_GLANCES, {"now": now, "paused": PAUSED_KEY, "run_id": run_id})
    rows.row_factory = None
    return list(map(Glance._make, rows))


class Costs:
    """What agents' stored settings say of their costs. Checking settings is slow, and most agents' costs are alike."""

    def __init__(self) -> None:
        self._settings: dict[str, Settings] = {}
        self._lifecycles: dict[tuple[int, int | None], LifecycleConfig] = {}

    def of(self, agent: AgentRow) -> tuple[Settings, LifecycleConfig]:
        """The settings have only the sections that bear on costs."""
        sections = cost_sections(json.loads(agent.settings))
        if (settings := self._settings.get(text := repr(sections))) is None:
            settings = self._settings[text] = Settings.model_construct(**dict(overridden(sections)))
        if (lifecycle := self._lifecycles.get(key := (id(settings), agent.average_tick_msat))) is None:
            lifecycle = self._lifecycles[key] = lifecycle_of(agent, settings)
        return settings, lifecycle


def cost_sections(written: Mapping[str, Any]) -> dict[str, Any]:
    return {name: written[name] for name in _COST_SECTIONS if name in written}
