"""One agent's search of its notes and its documents: by words, and by meaning too if it has a model."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from dormouse.base.text import encodable
from dormouse.base.words import query_of
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.work.search import by_words, ranking, shelves, vector_rows
from dormouse.work.search.found import Note as Note
from dormouse.work.search.found import Passage as Passage
from dormouse.work.search.indexer import Indexer
from dormouse.work.search.model import Encoder
from dormouse.work.search.model_files import SearchModelError
from dormouse.work.search.shelves import Scope, Shelf

if TYPE_CHECKING:
    from dormouse.work.search.by_meaning import Nearest

MAX_EMBEDDED_CHARS = 500  # of a question; the time grows with its length


class Searcher:
    """Results come the best first.

    A `wary` search is for a tick that an untrusted text would taint. It returns one only for a clear match.
    """

    def __init__(self, store: AgentStore, indexer: Indexer | None = None) -> None:
        self.indexer = indexer
        self._store = store

    @property
    def problem(self) -> str | None:
        return self.indexer.problem if self.indexer else None

    def look(self) -> None:
        """Has any new rows embedded in the background."""
        if self.indexer:
            self.indexer.look()

    async def notes(self, text: str, scope: Scope, *, limit: int = 5, wary: bool = False) -> list[Note]:
        shelf = shelves.of_notes(scope, self._store.now())
        return [Note(**row) for row in await self._search(shelf, text, limit, wary)]

    async def passages(self, text: str, *, private: bool, limit: int = 5, wary: bool = False) -> list[Passage]:
        """Of the public documents, and with `private` of the others too."""
        return [Passage(**row) for row in await self._search(shelves.of_passages(private=private), text, limit, wary)]

    async def _search(self, shelf: Shelf, text: str, limit: int, wary: bool) -> list[dict[str, Any]]:
        question = await self._embedded(self.indexer, shelf, text) if self.indexer and text.strip() else None
        return await self._store.read(self._find, shelf, text, question, limit, wary)

    async def _embedded(self, indexer: Indexer, shelf: Shelf, text: str) -> bytes | None:
        """None if there is nothing to search, or no model yet, or the model cannot read the text."""
        is_empty, is_behind = await self._store.read(_take_stock, shelf, indexer.encoder)
        if is_empty:
            return None
        if is_behind:
            await indexer.wait()
        if not indexer.encoder:
            return None
        try:
            vector = await indexer.model.embed_question(indexer.encoder, encodable(text[:MAX_EMBEDDED_CHARS]))
        except SearchModelError as error:
            indexer.fail(error)
            return None
        if not shelf.holds_notes:
            await self._nearest.refresh()
        return vector if any(vector) else None

    def _find(
        self, tx: Tx, shelf: Shelf, text: str, question: bytes | None, limit: int, wary: bool
    ) -> list[dict[str, Any]]:
        if shelves.is_empty(tx, shelf):
            return []
        query, most = query_of(text), max(limit, ranking.CANDIDATES)
        scores = by_words.find(tx, shelf, query, most)
        similarities = {}
        if question and self.indexer and _is_in_use(tx, self.indexer.encoder):
            similarities = self._nearest.find(tx, shelf, question, most, scores)
        keys = ranking.ranked(scores, similarities)
        rows = shelves.take(tx, shelf, keys[: 2 * limit])  # some may be hidden since their sketches were read

        def is_shown(key: int) -> bool:
            if not (wary and rows[key]["untrusted"]) or similarities.get(key, 0) >= ranking.SURE_SIMILARITY:
                return True
            return ranking.shares_enough(*by_words.shared(tx, shelf, query, key), is_unlike=key in similarities)

        best = [key for key in keys if key in rows][:limit]
        return [rows[key] | {"untrusted": bool(rows[key]["untrusted"])} for key in best if is_shown(key)]

    @cached_property
    def _nearest(self) -> "Nearest":
        from dormouse.work.search.by_meaning import Nearest

        return Nearest(self._store)


def _is_in_use(tx: Tx, encoder: Encoder | None) -> bool:
    """A command that runs on other settings may have put another model's vectors in its place."""
    return encoder is not None and vector_rows.model_of(tx) == encoder.identity


def _take_stock(tx: Tx, shelf: Shelf, encoder: Encoder | None) -> tuple[bool, bool]:
    if shelves.is_empty(tx, shelf):
        return True, False
    return False, not _is_in_use(tx, encoder) or bool(vector_rows.lacking(tx, 1))
