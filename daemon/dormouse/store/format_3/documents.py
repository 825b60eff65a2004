"""The owner's documents, and their text in passages. Snapshots hold only the list."""

import sqlite3

from dormouse.store import saved_rows
from dormouse.store.schema import AGENT, run

_STATEMENTS = f"""
CREATE TABLE documents (
    {AGENT},
    source TEXT NOT NULL,
    public INTEGER NOT NULL,
    untrusted INTEGER NOT NULL,
    name TEXT NOT NULL DEFAULT '',
    path TEXT NOT NULL DEFAULT '',
    digest TEXT NOT NULL DEFAULT '',
    passage_count INTEGER NOT NULL DEFAULT 0,
    added_at INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (agent, source)
);
CREATE INDEX documents_by_name ON documents (agent, name);
CREATE TABLE passages (
    id INTEGER PRIMARY KEY AUTOINCREMENT, {AGENT},
    source TEXT NOT NULL,
    place TEXT NOT NULL,
    text TEXT NOT NULL,
    FOREIGN KEY (agent, source) REFERENCES documents ON DELETE CASCADE
);
CREATE INDEX passages_by_document ON passages (agent, source)
"""


def migrate(db: sqlite3.Connection) -> None:
    run(db, _STATEMENTS)
    saved_rows.track(db, "documents")
