"""Copies one agent's rows into another database. The tables come from the schema, so a new one is never forgotten.

Some tables number their rows across the whole home. Those rows get new numbers, in the same order, and whatever
refers to them follows. The word indexes are filled by their triggers.
"""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any

from dormouse.store import saved_rows
from dormouse.store.connection import Tx

OF_THE_HOME = ("agents", "moves", "away")
"""Tables that are not copied row by row."""
DELETED_AT_ONCE = 500
_COLUMNS_OF_THE_HOME = ("id", "revision", "report", "leaving", "stood_down")
_UNDECLARED = {"parts": {"pack": "packs"}, "saved_rows": {"pack": "packs"}}  # no foreign key: 0 and -1 name no pack


class OwnerlessTableError(Exception):
    """A table has no `agent` column, and no foreign key that leads to one."""


@dataclass(frozen=True, slots=True)
class Table:
    name: str
    columns: tuple[str, ...]
    owned: str  # the condition for one agent's rows
    ordering: str
    key: tuple[str, ...]
    number: str | None  # the column that counts rows across the home
    references: Mapping[str, str]  # columns that hold a row's number, and that row's table

    @property
    def selection(self) -> str:
        return f"SELECT * FROM {self.name} WHERE {self.owned}{self.ordering}"


def tables_of(db: sqlite3.Connection) -> list[Table]:
    """Each comes after those that it refers to."""
    created = dict(db.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'").fetchall())
    indexes = [name for name, sql in created.items() if sql.startswith("CREATE VIRTUAL")]
    skipped = (*OF_THE_HOME, *indexes)
    names = [n for n in created if n not in skipped and not n.startswith(("sqlite_", *(f"{i}_" for i in indexes)))]
    parents = {name: _parents(db, name) | _UNDECLARED.get(name, {}) for name in names}
    order = TopologicalSorter({name: set(parents[name].values()) - {"agents"} for name in names}).static_order()
    tables: dict[str, Table] = {}
    # Last, because every other table's triggers write to it.
    for name in sorted(order, key=lambda name: name == "saved_rows"):
        info = db.execute(f"PRAGMA table_info({name})").fetchall()
        columns, keys = tuple(each["name"] for each in info), [each for each in info if each["pk"]]
        references = {c: parent for c, parent in parents[name].items() if parent in tables and tables[parent].number}
        if "agent" in columns:
            owned = "agent = :agent"
        elif references:
            column, parent = next(iter(references.items()))
            owned = f"{column} IN (SELECT {tables[parent].number} FROM {parent} WHERE {tables[parent].owned})"
        else:
            raise OwnerlessTableError(name)
        is_numbered = len(keys) == 1 and keys[0]["type"] == "INTEGER" and keys[0]["name"] not in parents[name]
        ordering = "" if "WITHOUT ROWID" in created[name] else " ORDER BY rowid"
        key = tuple(each["name"] for each in keys) or ("rowid",)
        tables[name] = Table(name, columns, owned, ordering, key, key[0] if is_numbered else None, references)
    return list(tables.values())


def _parents(db: sqlite3.Connection, table: str) -> dict[str, str]:
    return {key["from"]: key["table"] for key in db.execute(f"PRAGMA foreign_key_list({table})")}


def copy_own_row(source: Tx, target: sqlite3.Connection) -> Tx:
    [found] = source.rows("SELECT * FROM agents WHERE id = :agent")
    row = {column: value for column, value in dict(found).items() if column not in _COLUMNS_OF_THE_HOME}
    sql = f"INSERT INTO agents ({', '.join(row)}) VALUES ({', '.join('?' * len(row))}) RETURNING id"
    [(agent_id,)] = target.execute(sql, tuple(row.values())).fetchall()
    return Tx(target, agent_id)


def copy_rows(source: Tx, target: Tx, tables: Iterable[Table], after_row: Callable[[], None] = lambda: None) -> None:
    """Into an agent that has no rows in those tables. `after_row` may commit, and begin the next transaction."""
    numbers: dict[str, dict[int, int]] = {}
    for table in tables:
        rows: Iterable[dict[str, Any]] = map(dict, source.execute(table.selection))
        if table.name == "saved_rows":
            target.execute("DELETE FROM saved_rows WHERE agent = :agent")
            rows = _with_new_keys(rows, numbers)
        sql = f"INSERT INTO {table.name} VALUES ({', '.join(f':{column}' for column in table.columns)})"
        if table.number:
            numbers[table.name] = {}
        for row in rows:
            row["agent"] = target.agent
            for column, parent in table.references.items():
                if (row[column] or 0) > 0:
                    row[column] = numbers[parent][row[column]]
            if table.number:
                numbers[table.name][row[table.number]] = (
                    target.db.execute(sql, row | {table.number: None}).lastrowid or 0
                )
            else:
                target.db.execute(sql, row)
            after_row()
    for name in numbers.keys() & saved_rows.TABLES.keys():  # their packs hold them under the old numbers
        sql = f"UPDATE saved_rows SET pack = {saved_rows.LOOSE} WHERE agent = :agent AND name = :name AND pack > 0"
        target.execute(sql, name=name)


def delete_rows(tx: Tx, tables: Sequence[Table], after_some: Callable[[], object]) -> None:
    """Deleting the agent's own row would do it in one statement, which can take minutes."""
    for table in reversed(tables):
        some = f"SELECT {', '.join(table.key)} FROM {table.name} WHERE {table.owned} LIMIT {DELETED_AT_ONCE}"
        deletion = f"DELETE FROM {table.name} WHERE {' AND '.join(f'{column} IS ?' for column in table.key)}"
        while keys := tx.rows(some):
            tx.db.executemany(deletion, keys)
            after_some()


def _with_new_keys(entries: Iterable[dict[str, Any]], numbers: Mapping[str, Mapping[int, int]]) -> Iterator[Any]:
    for entry in entries:
        if entry["name"] in numbers:
            saved = saved_rows.TABLES[entry["name"]]
            for part, column in (("a", saved.a), ("b", saved.b)):
                if column == "seq":
                    entry[part] = numbers[entry["name"]][entry[part]]
        yield entry
