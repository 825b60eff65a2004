"""Watches and hooks, the items that wait for them, and the ids of those that they have had."""

import sqlite3

from dormouse.store import saved_rows
from dormouse.store.schema import AGENT, run

_STATEMENTS = f"""
CREATE TABLE watches (
    {AGENT},
    id INTEGER NOT NULL,
    kind TEXT NOT NULL,
    sources TEXT NOT NULL,
    instruction TEXT NOT NULL,
    skill TEXT NOT NULL,
    allow TEXT NOT NULL,
    every_seconds INTEGER NOT NULL,
    schedule TEXT NOT NULL,
    daily_msat INTEGER NOT NULL,
    token_hash TEXT NOT NULL,
    made_at INTEGER NOT NULL,
    horizon INTEGER NOT NULL,
    next_at INTEGER NOT NULL,
    spent_until INTEGER NOT NULL,
    has_baseline INTEGER NOT NULL,
    etag TEXT NOT NULL,
    modified TEXT NOT NULL,
    received INTEGER NOT NULL,
    handled INTEGER NOT NULL,
    last_skip TEXT NOT NULL,
    source_problem TEXT NOT NULL,
    PRIMARY KEY (agent, id)
);
CREATE TABLE watch_items (
    {AGENT},
    watch INTEGER NOT NULL,
    number INTEGER NOT NULL,
    job TEXT,
    at INTEGER NOT NULL,
    item TEXT NOT NULL,
    PRIMARY KEY (agent, watch, number)
);
CREATE TABLE watch_seen (
    {AGENT},
    watch INTEGER NOT NULL,
    id TEXT NOT NULL,
    at INTEGER NOT NULL,
    PRIMARY KEY (agent, watch, id)
) WITHOUT ROWID;
CREATE INDEX watch_seen_by_date ON watch_seen (agent, watch, at)
"""


def migrate(db: sqlite3.Connection) -> None:
    run(db, _STATEMENTS)
    for name in ("watches", "watch_items", "watch_seen"):
        saved_rows.track(db, name)
