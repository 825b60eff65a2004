"""Ranks rows by the words that they share with a text, with SQLite's BM25."""

from collections.abc import Sequence

from dormouse.base.words import query_of
from dormouse.store.connection import Tx
from dormouse.store.format_3.memory import PRIVATE_ROWS
from dormouse.store.functions import terms
from dormouse.work.search.ranking import Hit
from dormouse.work.search.shelves import Shelf

MAX_WORDS = 32
MAX_SCORED_ROWS = 10_000


def find(tx: Tx, shelf: Shelf, text: str, limit: int) -> list[Hit]:
    query = query_of(text)
    if hits := _best(tx, shelf, query.words, limit):
        return [Hit(key, score, is_sure=True) for key, score in hits]
    return [Hit(key, score, is_sure=False) for key, score in _best(tx, shelf, query.characters, limit)]


def _best(tx: Tx, shelf: Shelf, words: Sequence[str], limit: int) -> list[tuple[int, float]]:
    if not words:
        return []
    # Each is quoted, so nothing in the text is taken for the search language.
    quoted = [f'"{term}"' for term in terms(tx.agent, sorted(words, key=len, reverse=True)[:MAX_WORDS])]
    index = shelf.word_index
    rows = tx.rows(
        f"SELECT {shelf.key}, -hit.score FROM (SELECT rowid AS found, bm25({index}) AS score FROM {index} "
        f"WHERE {index} MATCH :match AND {shelf.word_rows} ORDER BY score, rowid DESC LIMIT {MAX_SCORED_ROWS}) AS hit "
        f"CROSS JOIN {shelf.tables} WHERE {shelf.key} = hit.found % {PRIVATE_ROWS} AND {shelf.condition} LIMIT :limit",
        match=" OR ".join(quoted),
        limit=limit,
        **shelf.values,
    )
    return [(key, score) for key, score in rows]
