"""Ecash on its way in, and nutzaps on their way out."""

import sqlite3

from dormouse.store import saved_rows
from dormouse.store.schema import AGENT, run

_STATEMENTS = f"""
CREATE TABLE tenders (
    {AGENT},
    reference TEXT NOT NULL,
    channel TEXT NOT NULL,
    sender TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    comment TEXT NOT NULL,
    token TEXT NOT NULL,
    PRIMARY KEY (agent, reference)
);
CREATE TABLE unsent_nutzaps (
    {AGENT},
    purchase TEXT NOT NULL,
    recipient TEXT NOT NULL,
    mint TEXT NOT NULL,
    relays TEXT NOT NULL,
    comment TEXT NOT NULL,
    note_id TEXT,
    note_kind INTEGER,
    created_at INTEGER NOT NULL,
    PRIMARY KEY (agent, purchase)
) WITHOUT ROWID
"""


def migrate(db: sqlite3.Connection) -> None:
    run(db, _STATEMENTS)
    saved_rows.track(db, "tenders", "new.channel != 'zap'")  # a nutzap that waits is read again from its relay
    saved_rows.track(db, "unsent_nutzaps")
