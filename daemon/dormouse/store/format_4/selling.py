"""Programs' calls of skills. Those that are free stay out of snapshots."""

import sqlite3

from dormouse.store import saved_rows
from dormouse.store.schema import AGENT, run

_STATEMENTS = f"""
CREATE TABLE program_calls (
    {AGENT},
    id TEXT NOT NULL,
    channel TEXT NOT NULL,
    buyer TEXT NOT NULL,
    skill TEXT NOT NULL,
    price_msat INTEGER NOT NULL,
    state TEXT NOT NULL,
    at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    size INTEGER NOT NULL,
    reference TEXT NOT NULL,
    job TEXT NOT NULL,
    failures INTEGER NOT NULL,
    invoice TEXT NOT NULL,
    error TEXT NOT NULL,
    addresses TEXT NOT NULL,
    inputs TEXT NOT NULL,
    outputs TEXT NOT NULL,
    PRIMARY KEY (agent, id)
);
CREATE INDEX program_calls_by_state ON program_calls (agent, state, price_msat, at, size);
CREATE INDEX program_calls_by_buyer ON program_calls (agent, buyer)
"""


def migrate(db: sqlite3.Connection) -> None:
    run(db, _STATEMENTS)
    saved_rows.track(db, "program_calls", "new.price_msat > 0")
