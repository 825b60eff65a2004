"""The owner's documents, and their text in passages."""

import sqlite3

from dormouse.store.schema import AGENT, run

_STATEMENTS = f"""
CREATE TABLE documents (
    {AGENT},
    source TEXT NOT NULL,
    public INTEGER NOT NULL,
    untrusted INTEGER NOT NULL,
    PRIMARY KEY (agent, source)
);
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
