"""The owner's documents, as the database holds them. A revived agent has their list, and lacks their passages."""

import itertools
import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass

from dormouse.base.errors import UsageError
from dormouse.base.text import printable
from dormouse.config.identity import Identity
from dormouse.jobs import notices
from dormouse.store import agents
from dormouse.store.connection import Tx
from dormouse.work.search.found import Passage

MAX_DOCUMENTS = 10_000  # their list travels in snapshots
MAX_PASSAGES = 200_000
PASSAGES_AT_ONCE = 1000  # a transaction takes no further document past these, since the daemon waits for it
PASSAGES_FOUND = 5
NAMES_TOLD = 10

_HAS_TEXT = "EXISTS (SELECT 1 FROM passages WHERE passages.agent = :agent AND passages.source = documents.source)"

Passages = Sequence[Sequence[str]]
"""The place and the text of each."""


@dataclass(frozen=True, slots=True)
class Document:
    source: str  # what answers call it: its name, and a number if another has that name
    name: str  # of its file
    path: str  # for the operator alone; an upload has none
    digest: str
    public: bool
    untrusted: bool
    passage_count: int
    added_at: int
    missing: bool = False


def every(tx: Tx) -> list[Document]:
    return _select(tx, "1")


def named(tx: Tx, name: str) -> list[Document]:
    return _select(tx, "name = :name", name=name)


def _select(tx: Tx, condition: str, **values: str) -> list[Document]:
    rows = tx.rows(
        f"SELECT source, name, path, digest, public, untrusted, passage_count, added_at, NOT {_HAS_TEXT} "
        f"FROM documents WHERE agent = :agent AND {condition} ORDER BY +source",
        **values,
    )
    return [
        Document(source, name, path, digest, bool(public), bool(untrusted), count, at, bool(missing))
        for source, name, path, digest, public, untrusted, count, at, missing in rows
    ]


def free_source(tx: Tx, name: str) -> str:
    """Strangers see it, so a number tells namesakes apart, and no folder does."""
    sql = "SELECT source FROM documents WHERE agent = :agent AND source BETWEEN :name AND :name || ' )'"
    taken = {source for (source,) in tx.rows(sql, name=name)}
    return next(source for n in itertools.count(1) if (source := f"{name} ({n})" if n > 1 else name) not in taken)


def any_visible(tx: Tx, *, private: bool) -> bool:
    sql = f"SELECT 1 FROM documents WHERE agent = :agent AND (public OR :private) AND {_HAS_TEXT} LIMIT 1"
    return bool(tx.value(sql, private=private))


def all_public(tx: Tx, sources: Iterable[str]) -> bool:
    sql = "SELECT public FROM documents WHERE agent = :agent AND source = :source"
    return all(tx.value(sql, source=source) for source in sources)


def put(tx: Tx, document: Document, passages: Passages | None) -> None:
    """Adds or replaces it. Without `passages` it keeps those that it has. Raises UsageError before any change."""
    _check_room(tx, document)
    if passages is not None:
        tx.execute("DELETE FROM passages WHERE agent = :agent AND source = :source", source=document.source)
    row = {column: value for column, value in asdict(document).items() if column != "missing"}
    changes = ", ".join(f"{column} = :{column}" for column in row if column != "source")
    if not tx.execute(f"UPDATE documents SET {changes} WHERE agent = :agent AND source = :source", **row).rowcount:
        tx.insert("documents", row)
    if passages is not None:
        _insert_passages(tx, document.source, passages)
    tx.save()


def _check_room(tx: Tx, document: Document) -> None:
    sql = "SELECT count(*), total(passage_count) FROM documents WHERE agent = :agent AND source != :source"
    [(others, their_passages)] = tx.rows(sql, source=document.source)
    if others >= MAX_DOCUMENTS or their_passages + document.passage_count > MAX_PASSAGES:
        raise UsageError(
            f"An agent holds at most {MAX_DOCUMENTS:,} documents and {MAX_PASSAGES:,} passages. Remove some first."
        )


def _insert_passages(tx: Tx, source: str, passages: Passages) -> None:
    """In one statement, since the word index is written out after each."""
    tx.execute(
        "INSERT INTO passages (agent, source, place, text) SELECT :agent, :source, "
        "json_extract(value, '$[0]'), json_extract(value, '$[1]') FROM json_each(:passages)",
        source=source,
        passages=json.dumps(passages, ensure_ascii=False),
    )


def passages_of(tx: Tx, source: str) -> Passages:
    sql = "SELECT place, text FROM passages WHERE agent = :agent AND source = :source ORDER BY id"
    return [(place, text) for place, text in tx.rows(sql, source=source)]


def refill(tx: Tx, source: str, digest: str, passages: Passages) -> None:
    """Gives a missing document its passages back, if they are of the version that the list names."""
    if _select(tx, f"source = :source AND digest = :digest AND NOT {_HAS_TEXT}", source=source, digest=digest):
        _insert_passages(tx, source, passages)


def remove(tx: Tx, source: str) -> None:
    """Its words stay in the word index until that is purged."""
    tx.execute("DELETE FROM documents WHERE agent = :agent AND source = :source", source=source)
    tx.save()


def lack(tx: Tx) -> str | None:
    """Which documents are missing, and what to do."""
    if not (sources := [printable(document.source) for document in _select(tx, f"NOT {_HAS_TEXT}")]):
        return None
    name, more = agents.load(tx).name, len(sources) - NAMES_TOLD
    listed = ", ".join(sources[:NAMES_TOLD]) + (f" and {more} more" if more > 0 else "")
    return (
        f"Documents missing since the revival, as relays hold only their names: {listed}. "
        f"Add them again with `dormouse docs add {name} PATH`. `dormouse docs list {name}` shows where they were."
    )


def tell_of_lack(tx: Tx, identity: Identity, now: int) -> None:
    """Once a life."""
    if text := lack(tx):
        notices.tell_owner_once(tx, identity, "missing documents", str(agents.load(tx).epoch), text, now)


def cited(passages: Sequence[Passage]) -> str:
    """Each under its source and its place."""
    return "\n\n".join(f"[{', '.join(filter(None, (each.source, each.place)))}]\n{each.text}" for each in passages)
