"""Finds the rows whose vectors are nearest to a question's. Imported only once a model has loaded."""

import heapq
from collections.abc import Collection

import anyio

from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.work.search import vector_rows, vectors
from dormouse.work.search.shelves import Shelf

SHORTLIST = 600  # passages that their sketches put first, and that are then compared in full
READ_AT_ONCE = 4000


class Nearest:
    """Keeps the sketches of one agent's passages. Notes are few, so they are all compared in full."""

    def __init__(self, store: AgentStore) -> None:
        self._store = store
        self._sketches = vectors.Sketches()
        self._changes = 0

    async def refresh(self) -> None:
        """A little in each transaction, since those run on the event loop."""
        while await self._store.read(self._read_more):
            await anyio.lowlevel.checkpoint()

    def find(self, tx: Tx, shelf: Shelf, question: bytes, limit: int, also: Collection[int]) -> dict[int, float]:
        """The similarities of the best rows, and of those of `also` that the model could read."""
        if shelf.holds_notes:
            found = vector_rows.of_notes(tx, shelf)
        else:
            shortlist = self._sketches.nearest(question, SHORTLIST, private=shelf.holds_private_passages)
            found = vector_rows.of_passages(tx, [*shortlist, *also])
        if not found:
            return {}
        every = dict(zip(found, vectors.similarities(question, list(found.values())), strict=True))
        best = heapq.nlargest(limit, every, key=every.__getitem__)
        return {key: every[key] for key in [*best, *also] if any(found.get(key, b""))}

    def _read_more(self, tx: Tx) -> bool:
        if (changes := vector_rows.changes(tx)) != self._changes:
            self._sketches, self._changes = vectors.Sketches(), changes
        if rows := vector_rows.passages_after(tx, self._sketches.last_key, READ_AT_ONCE):
            self._sketches.extend(rows)
        return len(rows) == READ_AT_ONCE
