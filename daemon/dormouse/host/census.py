"""Figures of every agent of a home, a query for each sort, since a fleet is asked every few seconds."""

import json
import sqlite3
from collections.abc import Mapping
from typing import Any, NamedTuple

from pydantic import ValidationError

from dormouse.base.clock import DAY
from dormouse.base.errors import UsageError
from dormouse.books import ledger
from dormouse.books.limits import lifecycle_of
from dormouse.config.parsing import clean, overridden
from dormouse.config.settings import Sections, Settings
from dormouse.host.file_marks import FileMarks
from dormouse.host.home import Home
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


def unedited(db: sqlite3.Connection, home: Home) -> set[int]:
    """The agents that are put away, and whose files are as they were then. So their stored settings are the files'."""
    marks = FileMarks(home)
    rows = db.execute("SELECT id, name, files FROM away JOIN agents ON id = agent")
    return {agent_id for agent_id, name, files in rows if files == marks.of(name)}


class CheckedSections:
    """Makes whole settings, and checks each distinct section once. Most of a fleet's are alike."""

    def __init__(self) -> None:
        unwritten = overridden({})
        self._unwritten, self._overridden = dict(unwritten), unwritten.model_fields_set
        self._checked: dict[tuple[str, str], object] = {}

    def in_force(self, sections: Mapping[str, Any]) -> Settings | None:
        """None if they are at fault."""
        keys = {name: (name, repr(section)) for name, section in sections.items()}
        try:
            if new := {name: sections[name] for name, key in keys.items() if key not in self._checked}:
                checked = Sections.model_validate(self._unwritten | new)  # which spares it copying the defaults
                if self._overridden & new.keys():
                    checked = overridden(clean(new))
                self._checked |= {keys[name]: getattr(checked, name) for name in new}
            return Settings.model_validate(self._unwritten | {name: self._checked[key] for name, key in keys.items()})
        except (UsageError, ValidationError):
            return None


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
