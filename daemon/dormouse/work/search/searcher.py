"""One agent's search of its notes and its documents."""

from typing import Any

from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.work.search import by_words, shelves
from dormouse.work.search.found import Note as Note
from dormouse.work.search.found import Passage as Passage
from dormouse.work.search.shelves import Scope, Shelf


class Searcher:
    def __init__(self, store: AgentStore) -> None:
        self._store = store

    async def notes(self, text: str, scope: Scope, *, limit: int = 5) -> list[Note]:
        """The best first."""
        rows = await self._store.read(find, shelves.of_notes(scope, self._store.now()), text, limit)
        return [Note(**row) for row in rows]

    async def passages(self, text: str, *, private: bool, limit: int = 5) -> list[Passage]:
        """The best first: of the public documents, and with `private` of the others too."""
        rows = await self._store.read(find, shelves.of_passages(private=private), text, limit)
        return [Passage(**row) for row in rows]


def find(tx: Tx, shelf: Shelf, text: str, limit: int) -> list[dict[str, Any]]:
    hits = by_words.find(tx, shelf, text, limit)
    rows = shelves.take(tx, shelf, [hit.key for hit in hits]) if hits else {}
    found = [(hit, rows[hit.key]) for hit in hits]
    return [row | {"untrusted": bool(row["untrusted"])} for hit, row in found if hit.is_sure or not row["untrusted"]]
