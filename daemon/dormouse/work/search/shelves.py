"""What one search looks through: the notes of a scope, or the passages that a tick may see."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from dormouse.store.connection import Tx
from dormouse.store.schema import PRIVATE_ROWS

MOST_PASSAGES_SCORED = 3000


class Scope(Protocol):
    """Which notes may be seen: SQL on a row of `notes`, and its parameters."""

    @property
    def condition(self) -> str: ...

    @property
    def columns(self) -> Mapping[str, Any]: ...


@dataclass(frozen=True, slots=True, repr=False)
class Shelf:
    """Parts of SQL. `condition` alone decides what may be seen: an index only proposes rows."""

    tables: str
    key: str
    columns: str
    condition: str
    values: Mapping[str, Any]
    word_index: str
    word_rows: str  # a condition on that index's `rowid`
    most_scored: int | None = None  # of the rows that match by words
    holds_notes: bool = False
    holds_private_passages: bool = False


def of_notes(scope: Scope, now: int) -> Shelf:
    return Shelf(
        tables="notes",
        key="notes.seq",
        columns="notes.text, notes.at, notes.untrusted, notes.expires_at, notes.id",
        condition=f"notes.agent = :agent AND (expires_at IS NULL OR expires_at > :now) AND {scope.condition}",
        values={**scope.columns, "now": now},
        word_index="notes_search",
        word_rows="1",
        holds_notes=True,
    )


def of_passages(*, private: bool) -> Shelf:
    return Shelf(
        tables="passages CROSS JOIN documents USING (agent, source)",
        key="passages.id",
        columns="passages.source, passages.place, passages.text, documents.untrusted",
        condition="documents.agent = :agent" + ("" if private else " AND documents.public"),
        values={},
        word_index="passages_search",
        word_rows="1" if private else f"rowid < {PRIVATE_ROWS}",
        most_scored=MOST_PASSAGES_SCORED,
        holds_private_passages=private,
    )


def is_empty(tx: Tx, shelf: Shelf) -> bool:
    rows = "notes" if shelf.holds_notes else "documents CROSS JOIN passages USING (agent, source)"
    return not tx.value(f"SELECT 1 FROM {rows} WHERE {shelf.condition} LIMIT 1", **shelf.values)


def take(tx: Tx, shelf: Shelf, keys: Collection[int]) -> dict[int, dict[str, Any]]:
    """Those of the rows that are on it."""
    rows = tx.rows(
        f"SELECT {shelf.key} AS found, {shelf.columns} FROM json_each(:keys) AS wanted CROSS JOIN {shelf.tables} "
        f"WHERE {shelf.key} = wanted.value AND {shelf.condition}",
        keys=json.dumps(list(keys)),
        **shelf.values,
    )
    return {row["found"]: dict(zip(row.keys()[1:], row[1:], strict=True)) for row in rows}
