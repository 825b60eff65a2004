"""An agent's own row: who it is, where its money and its snapshots stand, and its MEMORY state."""

import json
import secrets
import sqlite3
from dataclasses import dataclass, fields
from typing import Any

from dormouse.base.errors import NotFoundError
from dormouse.lifecycle import LifecycleState
from dormouse.managed import PAUSED_KEY
from dormouse.store import word_index
from dormouse.store.connection import Tx
from dormouse.store.saved_rows import Group

MSAT_PER_SAT = 1000
PERSON_CHARS = 8  # of a key, to find the packs that may hold that person's words


def sats_rounded_up(amount_msat: int) -> int:
    return -(-amount_msat // MSAT_PER_SAT)


@dataclass(frozen=True, slots=True)
class AgentRow:
    id: int
    name: str
    pubkey: str
    settings: str  # the last good ones, as JSON
    born_at: int
    horizon: int  # messages dated before this are refused: their ids are no longer remembered
    state: LifecycleState
    state_since: int
    key_shown: bool
    tick_count: int
    next_beat_at: int
    wallet_id: str | None  # tells when the agent was given another wallet
    wallet_msat: int
    wallet_read_at: int | None
    wallet_listed_at: int
    wallet_listed_until: int  # the date of the latest payment listed
    wallet_horizon: int  # payments settled before this are inside the ledger's opening balance
    owed_msat: int
    reserved_msat: int  # for ticks and for payments
    paying_msat: int  # the payments' part of that
    booked_msat: int  # what the ledger's rows say is in the wallet
    drift_msat: int  # what the wallet held beyond that, when last read with no payment under way
    credit_msat: int  # at the model's provider
    average_tick_msat: int | None  # once ticks have been booked at their true cost
    wallet_identity: str | None  # as the wallet itself gives it
    revived_at: int | None
    high_day: int
    high_msat: int  # the highest balance on `high_day`
    epoch: int
    writer: str
    number: int
    saved_at: int | None  # the date of the newest snapshot that a relay has accepted
    recall_since: int | None  # after a revival: replies from this time on may be missing from the snapshot
    stood_down: str | None
    leaving: bool  # while a handover is under way
    revision: int  # raised by commands, so that a running daemon looks again
    report: str  # what the daemon last saw of relays, wallet and model, as JSON

    @property
    def held_msat(self) -> int:
        """What the wallet has already taken off for payments that are still open."""
        return min(self.paying_msat, max(0, self.booked_msat + self.drift_msat - self.wallet_msat))

    @property
    def free_msat(self) -> int:
        """Below zero if more is owed than is there."""
        return self.wallet_msat + self.credit_msat - self.owed_msat - (self.reserved_msat - self.held_msat)

    @property
    def balance_msat(self) -> int:
        """What the lifecycle sees."""
        return max(0, self.free_msat)

    @property
    def balance_sats(self) -> int:
        return self.balance_msat // MSAT_PER_SAT


_COLUMNS = [field.name for field in fields(AgentRow)]
_SELECT = f"SELECT {', '.join(_COLUMNS)} FROM agents"
_STATE = _COLUMNS.index("state")


def _agent(row: sqlite3.Row) -> AgentRow:
    values = list(row)  # by position: each lookup by name compares it with all the names before
    values[_STATE] = LifecycleState(values[_STATE])
    return AgentRow(*values)


def every(db: sqlite3.Connection) -> list[AgentRow]:
    return [_agent(row) for row in db.execute(f"{_SELECT} ORDER BY name")]


def outside_writes(db: sqlite3.Connection) -> int:
    """A number that changes whenever another connection has written."""
    return int(db.execute("PRAGMA data_version").fetchone()[0])


def revisions_if_changed(db: sqlite3.Connection, since: object) -> tuple[object, list[sqlite3.Row] | None]:
    """A mark to pass as `since`, and the rows unless it is the same. Ids are never reused and revisions only rise."""
    mark = tuple(db.execute("SELECT count(*), max(id), total(revision) FROM agents").fetchone())
    return mark, None if mark == since else db.execute("SELECT id, name, pubkey, revision FROM agents").fetchall()


def find(db: sqlite3.Connection, name_or_pubkey: str) -> AgentRow | None:
    row = db.execute(f"{_SELECT} WHERE name = :key OR pubkey = :key", {"key": name_or_pubkey}).fetchone()
    return _agent(row) if row else None


def create(db: sqlite3.Connection, name: str, pubkey: str, settings: str, *, now: int, horizon: int) -> Tx:
    # The earlier of two spawns of one key gets the higher writer id, so blank state never outranks a life.
    writer = f"{2**40 - now:010x}{secrets.token_hex(3)}"
    [(agent_id,)] = db.execute(
        "INSERT INTO agents (name, pubkey, settings, born_at, state_since, horizon, wallet_horizon, writer) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
        (name, pubkey, settings, now, now, horizon, horizon, writer),
    ).fetchall()
    return Tx(db, agent_id)


def load(tx: Tx) -> AgentRow:
    rows = tx.rows(f"{_SELECT} WHERE id = :agent")
    if not rows:
        raise NotFoundError("The agent has been deleted.")
    return _agent(rows[0])


def update(tx: Tx, /, **columns: Any) -> None:
    assignments = ", ".join(f"{column} = :{column}" for column in columns)
    tx.execute(f"UPDATE agents SET {assignments} WHERE id = :agent", **columns)


def delete(tx: Tx) -> None:
    indexed = [name for name in ("notes", "passages") if tx.value(f"SELECT 1 FROM {name} WHERE agent = :agent LIMIT 1")]
    tx.execute("DELETE FROM agents WHERE id = :agent")
    for name in indexed:
        word_index.purge(tx, f"{name}_search")


def set_wallet_identity(tx: Tx, identity: str | None) -> list[str]:
    """Returns the other agents on that wallet."""
    update(tx, wallet_identity=identity)
    return sharing_wallet(tx)


def sharing_wallet(tx: Tx) -> list[str]:
    rows = tx.rows(
        "SELECT other.name FROM agents AS me JOIN agents AS other ON other.id != me.id WHERE me.id = :agent AND "
        "(other.wallet_identity IN (me.wallet_identity, me.wallet_id) OR other.wallet_id = me.wallet_identity) "
        "ORDER BY 1"
    )
    return [row[0] for row in rows]


def raise_revision(tx: Tx) -> None:
    tx.execute("UPDATE agents SET revision = revision + 1 WHERE id = :agent")


def erase_from_snapshots(tx: Tx, person: str) -> None:
    """The next snapshot takes off the relays whatever of their words has been deleted here, now or earlier."""
    tx.execute(
        "UPDATE packs SET erase = json_insert(erase, '$[#]', :person) WHERE agent = :agent AND dropped != '' "
        f"AND (rows_of = '{Group.WORK}' OR rows_of = '{Group.MEMORY}' AND instr(people, :start))",
        person=person,
        start=person[:PERSON_CHARS],
    )


def get_value(tx: Tx, key: str) -> Any:
    return json.loads(tx.value("SELECT value FROM memory WHERE agent = :agent AND key = :key", key=key) or "null")


def is_paused(tx: Tx) -> bool:
    return bool(get_value(tx, PAUSED_KEY))


def set_value(tx: Tx, key: str, value: Any) -> None:
    tx.insert("memory", {"key": key, "value": json.dumps(value)}, on_conflict="REPLACE")
    tx.save()
