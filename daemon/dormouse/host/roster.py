"""Notices that agents were added, changed or removed, at a cost that does not grow with their number."""

import sqlite3
from dataclasses import dataclass, replace

from dormouse.store import agents

AGENTS_PER_LOOK = 100


@dataclass(frozen=True, slots=True)
class Roster:
    outside_writes: int | None = None
    mark: object = None
    size: int = 0
    looks_spared: int = 0

    def look(self, db: sqlite3.Connection) -> tuple["Roster", list[sqlite3.Row] | None]:
        """Every agent's row, if any has changed. A command's change shows at once, and the daemon's own in turn."""
        writes = agents.outside_writes(db)
        if writes == self.outside_writes and (self.looks_spared + 1) * AGENTS_PER_LOOK < self.size:
            return replace(self, looks_spared=self.looks_spared + 1), None
        mark, rows = agents.revisions_if_changed(db, self.mark)
        return Roster(writes, mark, self.size if rows is None else len(rows)), rows
