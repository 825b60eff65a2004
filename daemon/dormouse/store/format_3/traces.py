"""Each job's trace, and the job that a line of the history is about. No snapshot holds either."""

import sqlite3

from dormouse.store.schema import AGENT, run

_TRACE = "trace INTEGER NOT NULL REFERENCES traces ON DELETE CASCADE"

_STATEMENTS = f"""
ALTER TABLE history ADD COLUMN job_id TEXT NOT NULL DEFAULT '';
ALTER TABLE history ADD COLUMN times INTEGER NOT NULL DEFAULT 1;
CREATE INDEX history_told_once ON history (agent, job_id) WHERE outcome IN ('ignored', 'delayed');
CREATE TABLE traces (
    id INTEGER PRIMARY KEY, {AGENT},
    job TEXT NOT NULL,
    kind TEXT NOT NULL,
    sender TEXT NOT NULL,
    own INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    expires_at INTEGER,
    size INTEGER NOT NULL DEFAULT 0,
    left_out INTEGER NOT NULL DEFAULT 0,
    erased INTEGER NOT NULL DEFAULT 0,
    UNIQUE (agent, job)
);
CREATE TABLE trace_entries (
    seq INTEGER PRIMARY KEY, {_TRACE},
    at REAL NOT NULL,
    type TEXT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX trace_entries_by_trace ON trace_entries (trace);
CREATE TABLE trace_people ({_TRACE}, npub TEXT NOT NULL, PRIMARY KEY (trace, npub)) WITHOUT ROWID;
CREATE INDEX trace_people_by_npub ON trace_people (npub)
"""


def migrate(db: sqlite3.Connection) -> None:
    run(db, _STATEMENTS)
