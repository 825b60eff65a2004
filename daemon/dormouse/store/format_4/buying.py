"""Services that are paid for and not yet in the hands of whoever asked, and the proof of each payment."""

import sqlite3

from dormouse.store import saved_rows
from dormouse.store.schema import AGENT, run

_STATEMENTS = f"""
CREATE TABLE claims (
    {AGENT},
    id TEXT NOT NULL,
    holder TEXT NOT NULL,
    cause TEXT NOT NULL,
    sender TEXT NOT NULL,
    seller TEXT NOT NULL,
    target TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    inputs TEXT NOT NULL,
    ticket TEXT NOT NULL,
    amount_msat INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    result TEXT,
    problem TEXT,
    PRIMARY KEY (agent, id)
);
ALTER TABLE payments ADD COLUMN preimage TEXT NOT NULL DEFAULT '';
ALTER TABLE cashu_payments ADD COLUMN preimage TEXT NOT NULL DEFAULT ''
"""


def migrate(db: sqlite3.Connection) -> None:
    run(db, _STATEMENTS)
    saved_rows.track(db, "claims")
