"""The agents that are put away. A row is deleted before its agent is loaded, and means nothing in another home.

Without the index, pruning one agent would read the chats of the whole fleet.
"""

import sqlite3

from dormouse.store.schema import AGENT, run

_STATEMENTS = f"""
CREATE TABLE away (
    {AGENT} PRIMARY KEY,
    revision INTEGER NOT NULL,
    files INTEGER NOT NULL,
    setup TEXT NOT NULL,
    follows TEXT NOT NULL,
    places TEXT NOT NULL,
    report TEXT NOT NULL,
    left_at INTEGER NOT NULL,
    beat_at INTEGER,
    due_at REAL,
    round_at INTEGER NOT NULL,
    is_saved INTEGER NOT NULL,
    has_wallet INTEGER NOT NULL,
    taken BLOB NOT NULL
);
CREATE INDEX chat_by_agent ON chat (agent)
"""


def migrate(db: sqlite3.Connection) -> None:
    run(db, _STATEMENTS)
