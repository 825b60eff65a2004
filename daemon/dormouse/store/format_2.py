"""From format 1 to format 2, of the database and of snapshots. A released step never changes.

In format 1 a row of the inbox was a message, a reservation, a journal and an order at once. Each gets its own row.
Its packs were of any size and mixed all tables, so they are made anew.
"""

import json
import re
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dormouse.store import saved_rows
from dormouse.store.schema import AGENT, run

if TYPE_CHECKING:
    from dormouse.skills.graph import Library

_Row = dict[str, Any]
_Record = tuple[str, _Row]

# Without its fingerprint a stored head is sealed anew, in the new format.
_STATEMENTS = f"""
UPDATE heads SET fingerprint = '';
ALTER TABLE turns ADD COLUMN expires_at INTEGER;
ALTER TABLE notes ADD COLUMN expires_at INTEGER;
ALTER TABLE outbox ADD COLUMN rank INTEGER NOT NULL DEFAULT 2;
DROP TABLE inbox;
DROP TABLE skill_steps;
CREATE TABLE inbox (
    seq INTEGER PRIMARY KEY, {AGENT},
    id TEXT NOT NULL,
    kind TEXT NOT NULL,
    channel TEXT NOT NULL,
    sender TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    received_at INTEGER NOT NULL,
    expires_at INTEGER,
    size INTEGER NOT NULL,
    thinks INTEGER NOT NULL,
    price_msat INTEGER NOT NULL,
    automatic INTEGER NOT NULL,
    line TEXT NOT NULL,
    stage TEXT NOT NULL,
    skipped TEXT,
    errors INTEGER NOT NULL DEFAULT 0,
    error TEXT,
    type TEXT NOT NULL,
    address TEXT NOT NULL,
    request TEXT NOT NULL,
    UNIQUE (agent, id)
);
CREATE INDEX inbox_order ON inbox (agent, sender, created_at, seq);
CREATE INDEX inbox_by_stage ON inbox (agent, stage, sender, size);
CREATE TABLE journal (
    {AGENT}, job TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (agent, job, key)
);
CREATE TRIGGER journal_ended AFTER DELETE ON inbox BEGIN
    DELETE FROM journal WHERE agent = old.agent AND job = old.id; END;
CREATE TABLE tools (
    {AGENT}, type TEXT NOT NULL, definition TEXT NOT NULL, is_needed INTEGER NOT NULL, PRIMARY KEY (agent, type)
);
CREATE TABLE handler_state (
    {AGENT},
    person TEXT NOT NULL,
    key TEXT NOT NULL,
    changed_at INTEGER NOT NULL,
    size INTEGER NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (agent, person, key)
);
CREATE TABLE reservations (
    {AGENT},
    job TEXT NOT NULL,
    who TEXT NOT NULL,
    why TEXT NOT NULL,
    day INTEGER NOT NULL,
    msat INTEGER NOT NULL,
    calls INTEGER NOT NULL,
    spent_msat INTEGER,
    PRIMARY KEY (agent, job)
) WITHOUT ROWID;
CREATE TABLE sales (
    {AGENT},
    job TEXT NOT NULL,
    buyer TEXT NOT NULL,
    price_msat INTEGER NOT NULL,
    state TEXT NOT NULL,
    reference TEXT NOT NULL,
    invoiced_at INTEGER NOT NULL,
    item TEXT NOT NULL,
    PRIMARY KEY (agent, job)
);
CREATE INDEX sales_by_reference ON sales (agent, reference);
CREATE INDEX sales_invoiced ON sales (agent, buyer, price_msat) WHERE state = 'invoiced';
CREATE INDEX sales_by_buyer ON sales (agent, buyer, state)
"""
_SNAPSHOTS = f"""
ALTER TABLE agents DROP COLUMN scrub;
ALTER TABLE agents ADD COLUMN saved_horizon INTEGER NOT NULL DEFAULT 0;
ALTER TABLE agents ADD COLUMN saved_day INTEGER NOT NULL DEFAULT 0;
CREATE INDEX ledger_payments_by_time ON ledger (agent, at) WHERE kind IN ('income', 'outflow');
CREATE TABLE parts (
    {AGENT}, slot INTEGER NOT NULL, pack INTEGER, retired_in INTEGER, chars INTEGER, fingerprint BLOB, content TEXT,
    PRIMARY KEY (agent, slot)
);
CREATE INDEX parts_by_pack ON parts (pack, agent, slot, chars, fingerprint);
INSERT OR IGNORE INTO parts (agent, slot, retired_in) SELECT agent, json_extract(value, '$[0]'), number + 1
    FROM packs JOIN agents ON agents.id = agent, json_each(packs.parts);
DROP TABLE packs;
CREATE TABLE packs (
    id INTEGER PRIMARY KEY, {AGENT},
    name TEXT NOT NULL,
    rows_of TEXT NOT NULL,
    lines INTEGER NOT NULL,
    fill REAL NOT NULL,
    new_in INTEGER,
    erase TEXT NOT NULL DEFAULT '[]',
    dropped TEXT NOT NULL DEFAULT '',
    people TEXT NOT NULL
);
CREATE INDEX packs_by_agent ON packs (agent);
CREATE TABLE saved_rows (
    {AGENT}, name TEXT NOT NULL, a NOT NULL, b NOT NULL, pack INTEGER NOT NULL, line INTEGER,
    PRIMARY KEY (agent, name, a, b)
) WITHOUT ROWID;
CREATE INDEX saved_rows_by_pack ON saved_rows (agent, pack);
CREATE TRIGGER saved_row_changed AFTER UPDATE OF pack ON saved_rows WHEN old.pack > 0 BEGIN
    UPDATE packs SET dropped = dropped || ',' || old.line WHERE id = old.pack; END;
CREATE TRIGGER saved_row_removed AFTER DELETE ON saved_rows WHEN old.pack > 0 BEGIN
    UPDATE packs SET dropped = dropped || ',' || old.line WHERE id = old.pack; END;
CREATE TABLE unstarted (
    {AGENT}, id TEXT NOT NULL, sender TEXT NOT NULL, at INTEGER NOT NULL, PRIMARY KEY (agent, id)
) WITHOUT ROWID;
CREATE TRIGGER unstarted_moved BEFORE UPDATE OF stage ON inbox WHEN old.stage = 'received' AND new.stage != old.stage
    BEGIN DELETE FROM unstarted WHERE agent = old.agent AND id = old.id; UPDATE journal SET key = key -- to be saved now
    WHERE agent = old.agent AND job = old.id; END;
CREATE TRIGGER unstarted_ended AFTER DELETE ON inbox BEGIN
    DELETE FROM unstarted WHERE agent = old.agent AND id = old.id; END
"""
_IS_STARTED = "NOT EXISTS (SELECT 1 FROM unstarted WHERE agent = new.agent AND id = new.{})"
_SAVED_IF = {"inbox": _IS_STARTED.format("id"), "journal": _IS_STARTED.format("job"), "tools": "new.is_needed"}
_COMMAND = re.compile(r"/([a-z][\w-]*)[.,:!?]*(?:\s+(.*))?", re.IGNORECASE | re.DOTALL)


def migrate(db: sqlite3.Connection) -> None:
    def rows(sql: str, *values: object) -> list[_Row]:
        cursor = db.execute(sql, values)
        return [dict(zip([column[0] for column in cursor.description], row, strict=True)) for row in cursor]

    moved: dict[int, list[_Record]] = {}
    for agent in rows("SELECT id, settings FROM agents WHERE id IN (SELECT agent FROM inbox)"):
        tables = ("inbox", "skill_steps", "skills")
        old = [(table, row) for table in tables for row in rows(f"SELECT * FROM {table} WHERE agent = ?", agent["id"])]
        moved[agent["id"]] = [
            record for record in upgraded(old, json.loads(agent["settings"])) if record[0] != "skills"
        ]
    run(db, f"{_STATEMENTS};\n{_SNAPSHOTS}")
    for agent_id, records in moved.items():
        for table, row in records:
            db.execute(
                f"INSERT INTO {table} (agent, {', '.join(row)}) VALUES (?{', ?' * len(row)})", (agent_id, *row.values())
            )
    for (name,) in db.execute("SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY name").fetchall():
        if name in saved_rows.TABLES:
            saved_rows.track(db, name, _SAVED_IF.get(name, "1"))


def upgraded(records: Sequence[_Record], settings: Mapping[str, Any]) -> list[_Record]:
    """One agent's rows."""
    from dormouse.nostr.keys import parse_pubkey  # here, since every command opens the database and few migrate it
    from dormouse.skills.file_format import parse_skill
    from dormouse.skills.graph import Library

    npub = settings.get("owner", {}).get("npub")
    insiders = ("", "operator", parse_pubkey(npub) if npub else "")
    library = Library({row["name"]: parse_skill(row["definition"]) for table, row in records if table == "skills"})
    new: list[_Record] = []
    for table, row in records:
        if table == "inbox":
            new += _split(row, library, is_stranger=row["sender"] not in insiders)
        elif table == "skill_steps":
            new.append(_step(row["cause"], f"block/{row['key']}", [row["text"], bool(row["untrusted"])]))
        else:
            new.append((table, row))
    return new


def _split(old: _Row, library: "Library", *, is_stranger: bool) -> Iterator[_Record]:
    from dormouse.skills.nesting import is_paid

    job_id, sender, steps = old["id"], old["sender"], json.loads(old["steps"])
    is_message = old["kind"] in ("dm", "command", "order", "oversize")
    channel = ("chat" if sender == "operator" else "dm") if is_message else old["kind"]
    name, request = _request(old, library, is_stranger=is_stranger)
    thinks, price_msat = name in ("message", "due goals"), 0
    if name == "skill call":
        skill = library.get(request["skill"])
        thinks = bool(old["reserved_msat"] or (skill and is_paid(skill, library)))
        is_to_sell = is_stranger and skill and old["reserved_msat"] is None
        price_msat = old["amount_msat"] or (skill.price_sats * 1000 if skill and is_to_sell else 0)
    kind = old["kind"]
    if is_message and kind != "oversize":
        kind = "dm" if name == "message" or request.get("is_plain") else "command"
    # A price that had been taken sat beside an empty reservation until the job was admitted.
    is_reserved = old["reserved_msat"] is not None and bool(old["reserved_msat"] or steps or not price_msat)
    stage = "awaiting payment" if old["kind"] == "order" else "admitted" if is_reserved else "received"
    address = old["thread"] or json.dumps({"dm_kind": old["dm_kind"]} if old["dm_kind"] else {})
    text = json.dumps(request, ensure_ascii=False)
    job = {
        key: old[key] for key in ("seq", "id", "sender", "created_at", "received_at", "automatic", "skipped", "errors")
    }
    job |= {"kind": kind, "channel": channel, "type": name, "request": text, "address": address}
    job |= {"size": len(text) + len(address), "thinks": thinks, "price_msat": price_msat, "error": old["parked"]}
    job["stage"] = stage if old["parked"] is None else "parked"
    job["line"] = "sale" if price_msat else "free" if not thinks else "zap" if channel == "zap" else "model"
    yield "inbox", job
    if is_stranger and channel in ("dm", "mention") and job["stage"] == "received" and not old["paid_msat"]:
        yield "unstarted", {"id": job_id, "sender": sender, "at": min(old["created_at"], old["received_at"])}
    if is_reserved:
        held = {"job": job_id, "who": sender, "why": kind, "day": old["reserved_day"], "msat": old["reserved_msat"]}
        yield "reservations", held | {"calls": len(steps), "spent_msat": old["spent_msat"]}
    sale = {"job": job_id, "buyer": sender, "reference": "", "invoiced_at": 0, "item": ""}
    if old["paid_msat"]:
        yield "sales", sale | {"price_msat": old["paid_msat"], "state": "paid"}
    elif old["kind"] == "order":
        invoice = {"reference": old["invoice_hash"] or "", "invoiced_at": old["received_at"], "item": old["skill"]}
        yield "sales", sale | invoice | {"price_msat": price_msat, "state": "invoiced"}
    if old["background"] is not None:
        yield _step(job_id, "background", old["background"])
    for number, step in enumerate(step for step in steps if isinstance(step, dict)):
        yield _step(job_id, f"model/{number}", {key: value for key, value in step.items() if key != "results"})
        for index, result in enumerate(step["results"]):
            yield _step(job_id, f"tool/{number}/{index}", result)


def _request(old: _Row, library: "Library", *, is_stranger: bool) -> tuple[str, _Row]:
    from dormouse.skills.block_type import Power
    from dormouse.skills.nesting import powers_of

    kind, text, name = old["kind"], old["text"], old["skill"]
    if kind == "oversize":
        return "too long", {}
    if kind == "zap" and not text:
        return "thanks", {"amount_msat": old["amount_msat"]}
    if kind in ("zap", "mention"):
        return "message", {"text": text, "zap_msat": old["amount_msat"]}
    if kind in ("heartbeat", "skill run"):
        return ("skill call", {"skill": name, "text": "", "is_plain": False}) if name else ("due goals", {})
    offered = [
        skill
        for skill in library.values()
        if not (is_stranger and (skill.private or Power.POST in powers_of(skill, library)))
    ]
    if command := _COMMAND.fullmatch(text):
        word, argument = command[1].lower(), command[2] or ""
        if name or any(skill.name == word for skill in offered):
            return "skill call", {"skill": name or word, "text": argument, "is_plain": False}
        return "command", {"name": word, "argument": argument}
    if name is None and old["reserved_msat"] is None:
        name = next((skill.name for skill in offered if skill.default), None)
    return ("skill call", {"skill": name, "text": text, "is_plain": True}) if name else ("message", {"text": text})


def _step(job_id: str, key: str, value: object) -> _Record:
    return "journal", {"job": job_id, "key": key, "value": json.dumps(value)}
