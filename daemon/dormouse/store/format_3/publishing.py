"""What the agent has written on Nostr."""

import sqlite3

from dormouse.store import saved_rows
from dormouse.store.schema import AGENT, run

_STATEMENTS = f"""
CREATE TABLE deeds (
    {AGENT},
    verb TEXT NOT NULL,
    target TEXT NOT NULL,
    at INTEGER NOT NULL,
    text TEXT NOT NULL,
    untrusted INTEGER NOT NULL,
    published_at INTEGER NOT NULL,
    PRIMARY KEY (agent, verb, target)
) WITHOUT ROWID
"""


def migrate(db: sqlite3.Connection) -> None:
    run(db, _STATEMENTS)
    saved_rows.track(db, "deeds")
