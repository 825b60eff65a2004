"""An agent's rows as plain values for a snapshot, and back again."""

import json
import sqlite3
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from pydantic_core import to_json

from dormouse.base.clock import DAY
from dormouse.books.ledger import EARLIER_ROWS, Entry, EntryKind
from dormouse.jobs import cursors, inbox
from dormouse.jobs.inbox import SEEN_SECONDS
from dormouse.store import agents
from dormouse.store.agents import AgentRow
from dormouse.store.connection import Tx
from dormouse.store.saved_rows import LOOSE, TABLES, UNSAVED, Group

LEDGER_ROWS = 1000  # older ones are summed into an opening balance
SEEN_IDS = 20_000  # a week of three messages a minute; past it the snapshot's horizon rises
SEEN_FUTURE_IDS = 1000
TRIMMED_AT_ONCE = 1000
_NO_END = 2**62

_LASTING = (
    "born_at",
    "horizon",
    "state",
    "state_since",
    "tick_count",
    "wallet_id",
    "wallet_msat",
    "wallet_horizon",
    "owed_msat",
    "reserved_msat",
    "paying_msat",
    "booked_msat",
    "drift_msat",
    "credit_msat",
    "average_tick_msat",
)
_DRIFTING = ("next_beat_at", "wallet_read_at", "wallet_listed_at", "wallet_listed_until", "high_day", "high_msat")

_RENUMBERED = ("inbox", "outbox", "notes")  # their `seq` is the home's, not the agent's
_known_columns: dict[str, list[str]] = {}

Record = tuple[str, dict[str, Any]]
"""A table's name and one row."""


class Line(NamedTuple):
    key: tuple[str, Any, Any]  # of its entry in `saved_rows`
    text: bytes


@dataclass(frozen=True, slots=True, repr=False)
class Totals:
    """What a snapshot has of the agent's own row."""

    lasting: dict[str, Any]
    drifting: dict[str, Any]  # moves with the clock alone, so a change here is no reason to save


def trim(tx: Tx, now: int) -> bool:
    """Lets the oldest ids, ledger rows and tallies leave the snapshot. Returns whether more may be due to."""
    starts = _starts(tx, now)
    [(horizon, day)] = tx.rows("SELECT saved_horizon, saved_day FROM agents WHERE id = :agent")
    if (horizon, day) != (starts["seen"], starts["spending"]):
        agents.update(tx, saved_horizon=starts["seen"], saved_day=starts["spending"])
    if starts["spending"] < day:  # the clock was ahead
        tallies = f"SELECT agent, 'spending', day, who, {LOOSE} FROM spending WHERE agent = :agent AND day >= :day"
        tx.execute(f"INSERT OR IGNORE INTO saved_rows (agent, name, a, b, pack) {tallies}", day=starts["spending"])
    mine = "agent = :agent AND name = :name"
    sql = f"UPDATE saved_rows SET pack = {LOOSE} WHERE {mine} AND a >= :end AND +pack > 0"
    tx.execute(sql, name="seen", end=_seen_end(tx, now))  # they come back as their date nears
    oldest = f"SELECT agent, name, a, b FROM saved_rows WHERE {mine} AND a < :start LIMIT {TRIMMED_AT_ONCE}"
    sql = f"DELETE FROM saved_rows WHERE (agent, name, a, b) IN ({oldest})"
    return any(tx.execute(sql, name=name, start=start).rowcount == TRIMMED_AT_ONCE for name, start in starts.items())


def totals(tx: Tx, now: int) -> Totals:
    agent, starts = agents.load(tx), _starts(tx, now)
    lasting = {column: getattr(agent, column) for column in _LASTING} | {"horizon": starts["seen"]}
    lasting["opening"], last_payment_at = _opening(tx, agent, starts["ledger"] - 1)
    if last_payment_at is not None:
        lasting["wallet_horizon"] = max(agent.wallet_horizon, last_payment_at + 1)
    drifting = {column: getattr(agent, column) for column in _DRIFTING}
    drifting["cursors"] = [
        list(row)
        for row in tx.rows("SELECT relay, stream, at FROM cursors WHERE agent = :agent")
        if not row["stream"].startswith(cursors.OWN_REPLIES)
    ]
    drifting["recall_since"] = _replies_unread_since(tx, agent, now)
    return Totals(lasting, drifting)


def loose_lines(tx: Tx, group: Group, now: int, *, with_unsaved: bool) -> Iterator[Line]:
    """They are read as they are used, so the caller can stop at any size."""
    for name, table in TABLES.items():
        if table.group is group:
            yield from _lines(tx, name, LOOSE, now)
    if group is Group.MEMORY and with_unsaved:
        yield from _lines(tx, "turns", UNSAVED, now)


def has_unsaved(tx: Tx) -> bool:
    return bool(tx.value(f"SELECT 1 FROM saved_rows WHERE agent = :agent AND pack = {UNSAVED} LIMIT 1"))


def mark_saved(tx: Tx) -> None:
    """From now on no snapshot may leave these turns out."""
    tx.execute(f"UPDATE saved_rows SET pack = {LOOSE} WHERE agent = :agent AND pack = {UNSAVED}")


def every_line(tx: Tx, now: int) -> Iterator[bytes]:
    """Also the messages that a snapshot on relays only names."""
    starts = _starts(tx, now)
    for name, table in TABLES.items():
        sql = f"SELECT {_listed(tx, name)} FROM {name} AS saved WHERE agent = :agent"
        sql += f" AND {table.a} >= :start AND {table.a} < :end" if name in starts else ""
        rows = tx.execute(sql, start=starts.get(name), end=_seen_end(tx, now) if name == "seen" else _NO_END)
        yield from (to_json((name, dict(row))) for row in rows)


def line_of(text: bytes) -> Line:
    name, row = json.loads(text)
    return Line((name, row[TABLES[name].a], row.get(TABLES[name].b, 0)), text)


def _lines(tx: Tx, name: str, pack: int, now: int) -> Iterator[Line]:
    table, columns = TABLES[name], _columns(tx.db, name)
    end = name == "seen" and _seen_end(tx, now)
    rows = tx.execute(
        f"SELECT entry.a, entry.b, {_listed(tx, name)} FROM saved_rows AS entry INDEXED BY saved_rows_by_pack "
        f"CROSS JOIN {name} AS saved ON saved.agent = :agent AND saved.{table.a} = entry.a "
        f"{f'AND saved.{table.b} = entry.b' if table.b else ''} "
        f"WHERE entry.agent = :agent AND entry.pack = :pack AND entry.name = '{name}' "
        f"{'AND entry.a < :end' if end else ''}",
        pack=pack,
        end=end,
    )
    rows.row_factory = None
    for a, b, *values in rows:  # pydantic's encoder is five times as fast as the standard one
        yield Line((name, a, b), to_json((name, dict(zip(columns, values, strict=True)))))


def restore(tx: Tx, saved: Totals, records: list[Record]) -> list[str]:
    """Into an agent that has no rows yet. Returns the tables whose rows got new numbers.

    Raises KeyError or ValueError if they are of another shape.
    """
    columns = {table: set(_columns(tx.db, table)) for table in TABLES}
    records = sorted(records, key=lambda record: (record[0] != "unstarted", record[1].get("seq", 0)))
    # Rows keep their numbers where they can, or the packs that hold them would all be sent again.
    renumbered = [table for table in _RENUMBERED if _is_taken(tx, table, records)]
    for table, row in records:
        if not row.keys() <= columns[table]:
            raise ValueError(f"unknown columns in {table}")
        tx.insert(table, {key: value for key, value in row.items() if key != "seq" or table not in renumbered})
    mark_saved(tx)
    if opening := saved.lasting["opening"]:
        tx.insert("ledger", {key: opening[key] for key in columns["ledger"]})
    read_from = inbox.missing_since(tx, _NO_END)
    for relay, stream, at in saved.drifting["cursors"]:
        cursors.move(tx, relay, stream, min(at, read_from))
    agents.update(
        tx,
        **{column: saved.lasting[column] for column in _LASTING},
        **{column: saved.drifting[column] for column in _DRIFTING},
    )
    return renumbered


def _is_taken(tx: Tx, table: str, records: list[Record]) -> bool:
    numbers = (row["seq"] for name, row in records if name == table)
    return any(tx.value(f"SELECT 1 FROM {table} WHERE seq = :seq", seq=seq) for seq in numbers)


def _replies_unread_since(tx: Tx, agent: AgentRow, now: int) -> int | None:
    """A life that has not read its forerunner's replies on every relay passes that duty on."""
    read = {relay: at for (relay, stream), at in cursors.every(tx).items() if stream == cursors.OWN_REPLIES}
    relays = json.loads(agent.settings).get("nostr", {}).get("relays", [])
    is_done = read and (read.keys() >= set(relays) or min(read.values()) < now - SEEN_SECONDS)
    return None if is_done else agent.recall_since


def _seen_date(tx: Tx, selection: str, offset: int, now: int) -> int | None:
    sql = f"SELECT a FROM saved_rows WHERE agent = :agent AND name = 'seen' AND {selection} LIMIT 1 OFFSET :offset"
    date: int | None = tx.value(sql, now=now, offset=offset)
    return date


def _seen_end(tx: Tx, now: int) -> int:
    return _seen_date(tx, "a > :now ORDER BY a", SEEN_FUTURE_IDS, now) or _NO_END


def _starts(tx: Tx, now: int) -> dict[str, int]:
    """The lowest key that a snapshot holds, of the tables whose oldest rows it leaves out."""
    horizon = tx.value("SELECT max(horizon, saved_horizon) FROM agents WHERE id = :agent")
    dropped = _seen_date(tx, "a <= :now ORDER BY a DESC", SEEN_IDS, now)
    return {
        "seen": horizon if dropped is None else max(horizon, dropped + 1),
        "spending": now // DAY,
        "ledger": tx.value("SELECT coalesce(max(seq), 0) FROM ledger WHERE agent = :agent") - LEDGER_ROWS + 1,
    }


def _opening(tx: Tx, agent: AgentRow, last_seq: int) -> tuple[dict[str, Any] | None, int | None]:
    """The rows up to `last_seq` as one, and the date of the last payment among them."""
    earlier = "agent = :agent AND seq <= :last"
    latest = f"SELECT at FROM ledger INDEXED BY ledger_by_time WHERE {earlier} ORDER BY at DESC LIMIT 1"
    if last_seq <= 0 or (at := tx.value(latest, last=last_seq)) is None:
        return None, None
    last_payment_at = tx.value(
        f"SELECT at FROM ledger INDEXED BY ledger_payments_by_time WHERE {earlier} AND kind IN ('income', 'outflow') "
        "ORDER BY at DESC LIMIT 1",
        last=last_seq,
    )
    # The totals less the later rows, since the ledger grows without end.
    [(wallet, owed, reserved, credit)] = tx.rows(
        "SELECT sum(wallet_msat), sum(owed_msat), sum(reserved_msat), sum(credit_msat) FROM ledger "
        "WHERE agent = :agent AND seq > :last",
        last=last_seq,
    )
    entry = Entry(
        at,
        EntryKind.OPENING,
        wallet_msat=agent.booked_msat - wallet,
        owed_msat=agent.owed_msat - owed,
        reserved_msat=agent.reserved_msat - reserved,
        credit_msat=agent.credit_msat - credit,
        why=EARLIER_ROWS,
    )
    return {"seq": last_seq, **asdict(entry)}, last_payment_at


def _listed(tx: Tx, table: str) -> str:
    return ", ".join(f"saved.{column}" for column in _columns(tx.db, table))


def _columns(db: sqlite3.Connection, table: str) -> list[str]:
    """Sorted, and without `agent`. Every open database is in the one newest format."""
    if table not in _known_columns:
        _known_columns[table] = sorted({row["name"] for row in db.execute(f"PRAGMA table_info({table})")} - {"agent"})
    return _known_columns[table]
