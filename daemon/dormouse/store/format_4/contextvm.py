"""Which requests over Nostr belong to one purchase. One that has led to no call stays out of snapshots."""

import sqlite3

from dormouse.store import saved_rows
from dormouse.store.schema import AGENT, run

_STATEMENTS = f"""
CREATE TABLE mcp_purchases (
    {AGENT},
    key TEXT NOT NULL,
    buyer TEXT NOT NULL,
    terms TEXT NOT NULL,
    number INTEGER NOT NULL,
    call TEXT NOT NULL,
    events TEXT NOT NULL,
    request_id TEXT NOT NULL,
    asked_at INTEGER NOT NULL,
    session TEXT NOT NULL,
    is_missed INTEGER NOT NULL,
    PRIMARY KEY (agent, key)
);
CREATE INDEX mcp_purchases_by_buyer ON mcp_purchases (agent, buyer, terms)
"""


def migrate(db: sqlite3.Connection) -> None:
    run(db, _STATEMENTS)
    saved_rows.track(db, "mcp_purchases", "new.call != ''")
