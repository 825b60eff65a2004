"""Writes how the agents' connections are doing to their rows, where commands read it."""

import json
import sqlite3
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from dormouse.base.errors import StorageError
from dormouse.store.database import Database


class ReportWriter:
    def __init__(self, database: Database, run_id: str) -> None:
        self._database = database
        self._run_id = run_id
        self._written: dict[int, int] = {}  # hashes, since a fleet's texts would take more than its agents

    def forget(self, agent_id: int) -> None:
        self._written.pop(agent_id, None)

    async def write(self, reports: Mapping[int, Mapping[str, Any]]) -> None:
        texts = ((json.dumps({"run_id": self._run_id, **report}), agent_id) for agent_id, report in reports.items())
        changed = [(text, agent_id) for text, agent_id in texts if self._written.get(agent_id) != hash(text)]

        def write(db: sqlite3.Connection) -> None:
            db.executemany("UPDATE agents SET report = ? WHERE id = ?", changed)

        if changed:
            with suppress(StorageError):
                await self._database.run(write)
                self._written |= {agent_id: hash(text) for text, agent_id in changed}
