"""The vectors of an agent's notes and passages, in the database. Each is deleted with its row.

Passages are embedded in the order of their ids, so those that lack a vector are those after the last that has one.
"""

import json
from collections.abc import Collection, Sequence
from typing import NamedTuple

from dormouse.store.connection import Tx
from dormouse.work.search.shelves import Shelf

_NOTES_WITHOUT = "notes WHERE agent = :agent AND seq NOT IN (SELECT seq FROM note_vectors)"
_PASSAGES_WITHOUT = (
    "passages INDEXED BY passages_order WHERE agent = :agent "
    "AND id > (SELECT coalesce(max(id), 0) FROM passage_vectors WHERE agent = :agent)"
)


class Lacking(NamedTuple):
    is_note: bool
    key: int
    text: str


def has_rows(tx: Tx) -> bool:
    return any(tx.value(f"SELECT 1 FROM {table} WHERE agent = :agent LIMIT 1") for table in ("notes", "passages"))


def begin(tx: Tx, model: str) -> None:
    """Two models' vectors cannot be compared, so another's are deleted."""
    if model_of(tx) != model:
        tx.execute("DELETE FROM note_vectors WHERE seq IN (SELECT seq FROM notes WHERE agent = :agent)")
        tx.execute("DELETE FROM passage_vectors WHERE agent = :agent")
        tx.execute(
            "INSERT INTO vector_sets VALUES (:agent, :model, 0) ON CONFLICT (agent) DO UPDATE SET model = :model",
            model=model,
        )


def model_of(tx: Tx) -> str | None:
    model: str | None = tx.value("SELECT model FROM vector_sets WHERE agent = :agent")
    return model


def lacking(tx: Tx, limit: int) -> list[Lacking]:
    """Notes go first, so that a new one does not wait for a library."""
    notes = tx.rows(f"SELECT seq, text FROM {_NOTES_WITHOUT} LIMIT :limit", limit=limit)
    passages = f"SELECT id, trim(place || ' ' || text) FROM {_PASSAGES_WITHOUT} ORDER BY id LIMIT :limit"
    return [Lacking(bool(notes), *row) for row in notes or tx.rows(passages, limit=limit)]


def count_lacking(tx: Tx) -> int:
    return sum(tx.value(f"SELECT count(*) FROM {rows}") for rows in (_NOTES_WITHOUT, _PASSAGES_WITHOUT))


def keep(tx: Tx, model: str, rows: Sequence[Lacking], vectors: Sequence[bytes]) -> bool:
    """False if another process has changed the model. A row may have gone, and a note's `seq` be another's by now."""
    if model_of(tx) != model:
        return False
    for row, vector in zip(rows, vectors, strict=True):
        sql = (
            "note_vectors SELECT seq, :vector FROM notes WHERE seq = :key AND text = :text"
            if row.is_note
            else "passage_vectors SELECT id, agent, public, :vector "
            "FROM passages JOIN documents USING (agent, source) WHERE id = :key"
        )
        tx.execute(f"INSERT OR IGNORE INTO {sql}", key=row.key, text=row.text, vector=vector)
    return True


def of_notes(tx: Tx, shelf: Shelf) -> dict[int, bytes]:
    sql = f"SELECT seq, vector FROM notes CROSS JOIN note_vectors USING (seq) WHERE {shelf.condition}"
    return {row[0]: row[1] for row in tx.rows(sql, **shelf.values)}


def of_passages(tx: Tx, keys: Collection[int]) -> dict[int, bytes]:
    sql = "SELECT id, vector FROM passage_vectors WHERE id IN (SELECT value FROM json_each(:keys))"
    return {row[0]: row[1] for row in tx.rows(sql, keys=json.dumps(list(keys)))}


def changes(tx: Tx) -> int:
    """It rises when a passage's vector is deleted, or made public or private."""
    return int(tx.value("SELECT changes FROM vector_sets WHERE agent = :agent") or 0)


def passages_after(tx: Tx, key: int, limit: int) -> Sequence[Sequence[object]]:
    sql = "SELECT id, public, vector FROM passage_vectors WHERE agent = :agent AND id > :key ORDER BY id LIMIT :limit"
    return tx.rows(sql, key=key, limit=limit)
