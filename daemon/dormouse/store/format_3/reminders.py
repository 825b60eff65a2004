"""Reminders."""

import sqlite3

from dormouse.store import saved_rows
from dormouse.store.schema import AGENT, run

_STATEMENTS = f"""
CREATE TABLE reminders (
    {AGENT},
    id INTEGER NOT NULL,
    text TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    schedule TEXT NOT NULL,
    due_at INTEGER,
    untrusted INTEGER NOT NULL,
    sent_at INTEGER,
    PRIMARY KEY (agent, id)
) WITHOUT ROWID
"""


def migrate(db: sqlite3.Connection) -> None:
    run(db, _STATEMENTS)
    saved_rows.track(db, "reminders")
