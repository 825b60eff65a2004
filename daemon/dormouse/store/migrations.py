"""The database's formats. Step N takes format N - 1 to N, in one transaction. A released step never changes."""

import sqlite3
from collections.abc import Callable, Sequence
from importlib import import_module

from dormouse.base.errors import StorageError
from dormouse.store.schema import AGENT, run

_FORMAT_1 = f"""
CREATE TABLE agents (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    pubkey TEXT NOT NULL UNIQUE,
    settings TEXT NOT NULL,
    born_at INTEGER NOT NULL,
    horizon INTEGER NOT NULL,
    state TEXT NOT NULL DEFAULT 'spawning',
    state_since INTEGER NOT NULL,
    key_shown INTEGER NOT NULL DEFAULT 0,
    tick_count INTEGER NOT NULL DEFAULT 0,
    next_beat_at INTEGER NOT NULL DEFAULT 0,
    wallet_id TEXT,
    wallet_msat INTEGER NOT NULL DEFAULT 0,
    wallet_read_at INTEGER,
    wallet_listed_at INTEGER NOT NULL DEFAULT 0,
    wallet_listed_until INTEGER NOT NULL DEFAULT 0,
    wallet_horizon INTEGER NOT NULL,
    owed_msat INTEGER NOT NULL DEFAULT 0,
    reserved_msat INTEGER NOT NULL DEFAULT 0,
    paying_msat INTEGER NOT NULL DEFAULT 0,
    booked_msat INTEGER NOT NULL DEFAULT 0,
    drift_msat INTEGER NOT NULL DEFAULT 0,
    credit_msat INTEGER NOT NULL DEFAULT 0,
    average_tick_msat INTEGER,
    wallet_identity TEXT,
    revived_at INTEGER,
    high_day INTEGER NOT NULL DEFAULT 0,
    high_msat INTEGER NOT NULL DEFAULT 0,
    epoch INTEGER NOT NULL DEFAULT 0,
    writer TEXT NOT NULL,
    number INTEGER NOT NULL DEFAULT 0,
    saved_at INTEGER,
    scrub INTEGER NOT NULL DEFAULT 0,
    recall_since INTEGER,
    stood_down TEXT,
    leaving INTEGER NOT NULL DEFAULT 0,
    revision INTEGER NOT NULL DEFAULT 0,
    report TEXT NOT NULL DEFAULT '{{}}'
);
CREATE INDEX agents_by_wallet ON agents (wallet_identity);
CREATE INDEX agents_by_connection ON agents (wallet_id);
CREATE TABLE memory ({AGENT}, key TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (agent, key)) WITHOUT ROWID;
CREATE TABLE cursors (
    {AGENT}, relay TEXT NOT NULL, stream TEXT NOT NULL, at INTEGER NOT NULL, PRIMARY KEY (agent, relay, stream)
) WITHOUT ROWID;
CREATE TABLE seen ({AGENT}, id TEXT NOT NULL, created_at INTEGER NOT NULL, PRIMARY KEY (agent, id)) WITHOUT ROWID;
CREATE TABLE inbox (
    seq INTEGER PRIMARY KEY, {AGENT},
    id TEXT NOT NULL,
    kind TEXT NOT NULL,
    sender TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    received_at INTEGER NOT NULL,
    size INTEGER NOT NULL,
    dm_kind INTEGER,
    amount_msat INTEGER NOT NULL,
    skipped TEXT,
    errors INTEGER NOT NULL DEFAULT 0,
    parked TEXT,
    reserved_msat INTEGER,
    reserved_day INTEGER,
    spent_msat INTEGER,
    paid_msat INTEGER NOT NULL DEFAULT 0,
    automatic INTEGER NOT NULL DEFAULT 0,
    background TEXT,
    steps TEXT NOT NULL DEFAULT '[]',
    text TEXT NOT NULL,
    thread TEXT,
    skill TEXT,
    invoice_hash TEXT,
    UNIQUE (agent, id)
);
CREATE INDEX inbox_order ON inbox (agent, sender, created_at, seq, size);
CREATE TABLE outbox (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, {AGENT},
    reader TEXT NOT NULL,
    queued_at INTEGER NOT NULL,
    problem TEXT,
    event TEXT NOT NULL,
    own_copy TEXT,
    relays TEXT NOT NULL DEFAULT ''
);
CREATE INDEX outbox_order ON outbox (agent, reader);
CREATE TABLE ledger (
    {AGENT},
    seq INTEGER NOT NULL,
    at INTEGER NOT NULL,
    kind TEXT NOT NULL,
    ref TEXT NOT NULL,
    wallet_msat INTEGER NOT NULL,
    fee_msat INTEGER NOT NULL,
    owed_msat INTEGER NOT NULL,
    reserved_msat INTEGER NOT NULL,
    credit_msat INTEGER NOT NULL,
    who TEXT NOT NULL,
    why TEXT NOT NULL,
    PRIMARY KEY (agent, seq)
);
CREATE UNIQUE INDEX ledger_payments ON ledger (agent, ref, kind) WHERE kind IN ('income', 'outflow');
CREATE INDEX ledger_by_time ON ledger (agent, at);
CREATE TABLE spending (
    {AGENT}, day INTEGER NOT NULL, who TEXT NOT NULL, ticks INTEGER NOT NULL, msat INTEGER NOT NULL,
    PRIMARY KEY (agent, day, who)
) WITHOUT ROWID;
CREATE TABLE zaps (
    {AGENT},
    receipt_id TEXT NOT NULL,
    signer TEXT NOT NULL,
    payment_hash TEXT NOT NULL,
    amount_msat INTEGER NOT NULL,
    sender TEXT NOT NULL,
    comment TEXT NOT NULL,
    received_at INTEGER NOT NULL,
    request_id TEXT NOT NULL,
    requested_at INTEGER NOT NULL,
    PRIMARY KEY (agent, receipt_id)
);
CREATE TABLE people (
    {AGENT},
    pubkey TEXT NOT NULL,
    dm_kind INTEGER NOT NULL,
    wrote_at INTEGER NOT NULL,
    told TEXT,
    PRIMARY KEY (agent, pubkey)
) WITHOUT ROWID;
CREATE TABLE turns (
    {AGENT},
    seq INTEGER NOT NULL,
    person TEXT NOT NULL,
    public INTEGER NOT NULL,
    at INTEGER NOT NULL,
    role TEXT NOT NULL,
    untrusted INTEGER NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (agent, seq)
);
CREATE INDEX turns_order ON turns (agent, person, public, seq);
CREATE TABLE goals (
    {AGENT},
    id INTEGER NOT NULL,
    text TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    priority TEXT NOT NULL,
    status TEXT NOT NULL,
    progress TEXT NOT NULL,
    untrusted INTEGER NOT NULL,
    schedule TEXT,
    due_at INTEGER NOT NULL,
    worked_at INTEGER NOT NULL,
    PRIMARY KEY (agent, id)
);
CREATE TABLE summaries (
    {AGENT}, person TEXT NOT NULL, public INTEGER NOT NULL, untrusted INTEGER NOT NULL, text TEXT NOT NULL,
    PRIMARY KEY (agent, person, public)
);
CREATE TABLE notes (
    seq INTEGER PRIMARY KEY, {AGENT},
    person TEXT NOT NULL, public INTEGER NOT NULL, at INTEGER NOT NULL, untrusted INTEGER NOT NULL, text TEXT NOT NULL
);
CREATE INDEX notes_order ON notes (agent, person, public);
CREATE VIRTUAL TABLE notes_search USING fts5 (text, content = notes, content_rowid = seq, tokenize = porter);
CREATE TRIGGER notes_added AFTER INSERT ON notes BEGIN
    INSERT INTO notes_search (rowid, text) VALUES (new.seq, new.text); END;
CREATE TRIGGER notes_removed AFTER DELETE ON notes BEGIN
    INSERT INTO notes_search (notes_search, rowid, text) VALUES ('delete', old.seq, old.text); END;
CREATE TABLE approvals (
    {AGENT},
    id TEXT NOT NULL,
    action TEXT NOT NULL,
    description TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    state TEXT NOT NULL,
    asker TEXT NOT NULL,
    gist TEXT NOT NULL,
    PRIMARY KEY (agent, id)
);
CREATE TABLE chat (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, {AGENT}, at INTEGER NOT NULL, speaker TEXT NOT NULL, text TEXT NOT NULL
);
CREATE TABLE workspaces (
    {AGENT}, id TEXT NOT NULL, state TEXT NOT NULL, draft TEXT, run_id TEXT, revision INTEGER NOT NULL,
    PRIMARY KEY (agent, id)
);
CREATE TABLE payments (
    {AGENT},
    id TEXT NOT NULL,
    purpose TEXT NOT NULL,
    cause TEXT NOT NULL,
    payee TEXT NOT NULL,
    payment_hash TEXT NOT NULL,
    amount_msat INTEGER NOT NULL,
    reserve_msat INTEGER NOT NULL,
    day INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    state TEXT NOT NULL,
    fee_msat INTEGER NOT NULL,
    ended_at INTEGER,
    words TEXT NOT NULL,
    awaited TEXT,
    PRIMARY KEY (agent, id)
);
CREATE INDEX payments_by_hash ON payments (agent, payment_hash);
CREATE TABLE invoices (
    {AGENT},
    payment_hash TEXT NOT NULL,
    bolt11 TEXT NOT NULL,
    amount_msat INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    paid INTEGER NOT NULL,
    relays TEXT NOT NULL,
    request TEXT,
    comment TEXT NOT NULL DEFAULT '',
    PRIMARY KEY (agent, payment_hash)
);
CREATE TABLE credits ({AGENT}, pubkey TEXT NOT NULL, msat INTEGER NOT NULL, PRIMARY KEY (agent, pubkey)) WITHOUT ROWID;
CREATE TABLE history (
    seq INTEGER PRIMARY KEY, {AGENT},
    at INTEGER NOT NULL,
    trigger TEXT NOT NULL,
    sender TEXT NOT NULL,
    outcome TEXT NOT NULL,
    detail TEXT NOT NULL,
    cost_msat INTEGER NOT NULL,
    trace_id TEXT NOT NULL,
    steps INTEGER NOT NULL,
    tools TEXT NOT NULL
);
CREATE INDEX history_order ON history (agent);
CREATE TABLE skills ({AGENT}, name TEXT NOT NULL, due_at INTEGER, definition TEXT NOT NULL, PRIMARY KEY (agent, name));
CREATE TABLE skill_steps (
    {AGENT}, cause TEXT NOT NULL, key TEXT NOT NULL, untrusted INTEGER NOT NULL, text TEXT NOT NULL,
    PRIMARY KEY (agent, cause, key)
);
CREATE TRIGGER skill_steps_ended AFTER DELETE ON inbox BEGIN
    DELETE FROM skill_steps WHERE agent = old.agent AND cause = old.id; END;
CREATE TABLE skill_runs (
    seq INTEGER PRIMARY KEY, {AGENT},
    id TEXT NOT NULL,
    skill TEXT NOT NULL,
    origin TEXT NOT NULL,
    state TEXT NOT NULL,
    size INTEGER NOT NULL,
    record TEXT NOT NULL,
    UNIQUE (agent, id)
);
CREATE TABLE play_payments (
    {AGENT}, payment_hash TEXT NOT NULL, amount_msat INTEGER NOT NULL, settled_at INTEGER NOT NULL,
    memo TEXT NOT NULL, PRIMARY KEY (agent, payment_hash)
);
CREATE TABLE packs (
    {AGENT}, id TEXT NOT NULL, retired_in INTEGER, digests BLOB NOT NULL, parts TEXT NOT NULL,
    PRIMARY KEY (agent, id)
);
CREATE TABLE heads (
    agent INTEGER PRIMARY KEY REFERENCES agents ON DELETE CASCADE,
    fingerprint TEXT NOT NULL, content TEXT NOT NULL, saved_at INTEGER NOT NULL
)
"""

Step = str | Callable[[sqlite3.Connection], None]


def _step_in(module: str) -> Step:
    """It is imported only for a database that needs it."""
    return lambda db: import_module(f"dormouse.store.{module}").migrate(db)


STEPS: tuple[Step, ...] = (_FORMAT_1, _step_in("format_2"), _step_in("format_3"), _step_in("format_4"))


def migrate(db: sqlite3.Connection, steps: Sequence[Step] = STEPS) -> None:
    while format_of(db, len(steps)) < len(steps):
        with db:
            db.execute("BEGIN IMMEDIATE")
            # Read again under the lock: another process may have just taken this step.
            current = format_of(db, len(steps))
            if current < len(steps):
                if callable(step := steps[current]):
                    step(db)
                else:
                    run(db, step)
                db.execute(f"PRAGMA user_version = {current + 1}")


def format_of(db: sqlite3.Connection, newest: int = len(STEPS)) -> int:
    """0 for a new database. A newer one is refused."""
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > newest:
        raise StorageError(
            f"This home's database is in format {version}, and this Dormouse reads up to {newest}. "
            "Upgrade Dormouse. Nothing was changed."
        )
    return version
