"""The Cashu wallet. A snapshot holds all that leads to money, so a revival asks the mint only for the gap."""

import sqlite3

from dormouse.store import saved_rows
from dormouse.store.schema import AGENT, run

_STATEMENTS = f"""
CREATE TABLE cashu_mints (
    {AGENT},
    url TEXT NOT NULL,
    network TEXT,
    listed_msat INTEGER NOT NULL DEFAULT 0,
    audited_by TEXT NOT NULL DEFAULT '',
    audit_at INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (agent, url)
) WITHOUT ROWID;
CREATE TABLE cashu_counters (
    {AGENT},
    mint TEXT NOT NULL,
    keyset_id TEXT NOT NULL,
    next INTEGER NOT NULL DEFAULT 0,
    scan_from INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (agent, mint, keyset_id)
) WITHOUT ROWID;
CREATE TABLE cashu_proofs (
    {AGENT},
    y TEXT NOT NULL,
    mint TEXT NOT NULL,
    amount INTEGER NOT NULL,
    keyset_id TEXT NOT NULL,
    secret TEXT NOT NULL,
    signature TEXT NOT NULL,
    held_by TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (agent, y)
) WITHOUT ROWID;
CREATE TABLE cashu_operations (
    {AGENT},
    kind TEXT NOT NULL,
    reference TEXT NOT NULL,
    mint TEXT NOT NULL,
    keyset_id TEXT NOT NULL,
    amounts TEXT NOT NULL,
    started_at INTEGER NOT NULL,
    amount_msat INTEGER NOT NULL,
    memo TEXT NOT NULL,
    quote_id TEXT NOT NULL,
    locked_to TEXT,
    first_counter INTEGER NOT NULL,
    tries INTEGER NOT NULL,
    has_arrived INTEGER NOT NULL,
    failure TEXT,
    PRIMARY KEY (agent, kind, reference)
) WITHOUT ROWID;
CREATE TABLE cashu_quotes (
    {AGENT},
    payment_hash TEXT NOT NULL,
    mint TEXT NOT NULL,
    quote_id TEXT NOT NULL,
    sats INTEGER NOT NULL,
    memo TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    goes_first INTEGER NOT NULL,
    refusal TEXT,
    PRIMARY KEY (agent, payment_hash)
) WITHOUT ROWID;
CREATE TABLE cashu_takings (
    {AGENT},
    reference TEXT NOT NULL,
    mint TEXT NOT NULL,
    proofs TEXT,
    memo TEXT NOT NULL,
    rank INTEGER NOT NULL,
    queued_at INTEGER NOT NULL,
    due_at INTEGER NOT NULL,
    refusal TEXT,
    PRIMARY KEY (agent, reference)
);
CREATE TABLE cashu_tokens (
    {AGENT},
    reference TEXT NOT NULL,
    mint TEXT NOT NULL,
    proofs TEXT NOT NULL,
    is_locked INTEGER NOT NULL,
    made_at INTEGER NOT NULL,
    PRIMARY KEY (agent, reference)
);
CREATE TABLE cashu_payments (
    {AGENT},
    seq INTEGER NOT NULL,
    mint TEXT NOT NULL,
    reference TEXT NOT NULL,
    amount_msat INTEGER NOT NULL,
    fee_msat INTEGER NOT NULL,
    settled_at INTEGER NOT NULL,
    memo TEXT NOT NULL,
    PRIMARY KEY (agent, seq)
) WITHOUT ROWID;
CREATE UNIQUE INDEX cashu_payments_once ON cashu_payments (agent, reference, amount_msat > 0)
"""


def migrate(db: sqlite3.Connection) -> None:
    run(db, _STATEMENTS)
    for name in ("mints", "counters", "proofs", "operations", "quotes", "tokens", "payments"):
        saved_rows.track(db, f"cashu_{name}")
    saved_rows.track(db, "cashu_takings", "new.refusal IS NULL")
