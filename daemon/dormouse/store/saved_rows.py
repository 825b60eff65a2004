"""Which rows snapshots hold, and where. Triggers keep that up to date, so a save reads only what has changed.

Each such row has an entry in `saved_rows`, under its table and a key of one or two columns, `a` and `b`. A change
makes the entry loose, and adds the line that held the row to its pack's `dropped`.
"""

import sqlite3
from enum import StrEnum
from typing import NamedTuple

LOOSE = 0
"""In place of a pack: the row rides in the head."""
UNSAVED = -1
"""A turn that no snapshot has had yet, and that may therefore wait for a later one."""


class Group(StrEnum):
    """A pack holds rows of one group, since the groups differ in what an erasure does to them."""

    WORK = "work"  # may hold anyone's words
    FIGURES = "figures"  # hold none that can be forgotten
    MEMORY = "memory"  # each holds the words of its `person`


class Table(NamedTuple):
    group: Group
    a: str
    b: str | None = None


# Rows are packed in the order of their keys, which keeps a person's memory together.
TABLES = {
    "memory": Table(Group.WORK, "key"),
    "goals": Table(Group.WORK, "id"),
    "reminders": Table(Group.WORK, "id"),
    "skills": Table(Group.WORK, "name"),
    "tools": Table(Group.WORK, "type"),
    "documents": Table(Group.WORK, "source"),
    "approvals": Table(Group.WORK, "id"),
    "invoices": Table(Group.WORK, "payment_hash"),
    "zaps": Table(Group.WORK, "receipt_id"),
    "tenders": Table(Group.WORK, "reference"),
    "unsent_nutzaps": Table(Group.WORK, "purchase"),
    "claims": Table(Group.WORK, "id"),
    "inbox": Table(Group.WORK, "id"),
    "journal": Table(Group.WORK, "job", "key"),
    "outbox": Table(Group.WORK, "seq"),
    "watches": Table(Group.WORK, "id"),
    "watch_items": Table(Group.WORK, "watch", "number"),
    "program_calls": Table(Group.WORK, "id"),
    "watch_seen": Table(Group.FIGURES, "watch", "id"),
    "mcp_purchases": Table(Group.FIGURES, "key"),
    "ledger": Table(Group.FIGURES, "seq"),
    "seen": Table(Group.FIGURES, "created_at", "id"),
    "spending": Table(Group.FIGURES, "day", "who"),
    "credits": Table(Group.FIGURES, "pubkey"),
    "totals": Table(Group.FIGURES, "day", "line"),
    "people": Table(Group.FIGURES, "pubkey"),
    "payments": Table(Group.FIGURES, "id"),
    "play_payments": Table(Group.FIGURES, "payment_hash"),
    "reservations": Table(Group.FIGURES, "job"),
    "sales": Table(Group.FIGURES, "job"),
    "deeds": Table(Group.FIGURES, "verb", "target"),
    "cashu_mints": Table(Group.FIGURES, "url"),
    "cashu_counters": Table(Group.FIGURES, "mint", "keyset_id"),
    "cashu_proofs": Table(Group.FIGURES, "y"),
    "cashu_operations": Table(Group.FIGURES, "kind", "reference"),
    "cashu_quotes": Table(Group.FIGURES, "payment_hash"),
    "cashu_takings": Table(Group.FIGURES, "reference"),
    "cashu_tokens": Table(Group.FIGURES, "reference"),
    "cashu_payments": Table(Group.FIGURES, "seq"),
    "unstarted": Table(Group.FIGURES, "id"),
    "handler_state": Table(Group.MEMORY, "person", "key"),
    "summaries": Table(Group.MEMORY, "person", "public"),
    "notes": Table(Group.MEMORY, "person", "seq"),
    "turns": Table(Group.MEMORY, "person", "seq"),
}


def track(db: sqlite3.Connection, name: str, condition: str = "1") -> None:
    """For a migration. Only the rows that meet the condition, which calls them `new`, are saved."""
    table = TABLES[name]
    # The plus keeps a column's type from being applied to `a` and `b`, which would rule out their index.
    new, old = (f"+{row}.{table.a}, {f'+{row}.{table.b}' if table.b else 0}" for row in ("new", "old"))
    entry = f"INSERT INTO saved_rows (agent, name, a, b, pack) SELECT new.agent, '{name}', {new}"
    loosen = f"WHERE {condition} ON CONFLICT DO UPDATE SET pack = {LOOSE} WHERE pack > 0"
    remove = f"DELETE FROM saved_rows WHERE (agent, name, a, b) = (old.agent, '{name}', {old})"
    for event, body in (
        ("insert", f"{entry}, {UNSAVED if name == 'turns' else LOOSE} {loosen}"),
        ("update", f"{remove} AND ({old}) != ({new}); {entry}, {LOOSE} {loosen}"),
        ("delete", remove),
    ):
        db.execute(f"CREATE TRIGGER {name}_{event}_saved AFTER {event} ON {name} BEGIN {body}; END")
    db.execute(f"{entry}, {LOOSE} FROM {name} AS new WHERE {condition}")
