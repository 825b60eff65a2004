"""Scores rows by the words that they share with a text, with SQLite's BM25.

Scoring a row costs far more than finding it. So among many rows, only those with one of the rarer words are scored.
"""

from collections.abc import Sequence

from dormouse.base.words import Query
from dormouse.store.connection import Tx
from dormouse.store.functions import terms
from dormouse.store.schema import PRIVATE_ROWS
from dormouse.work.search.shelves import Shelf

MAX_WORDS = 32
MAX_COMMON_WORDS = 5  # BM25 counts every row that holds one
COUNTED_TO = 12_000  # rows, past which all words are taken to be as common


def find(tx: Tx, shelf: Shelf, query: Query, limit: int) -> dict[int, float]:
    """The scores of the best rows, by key."""
    return _best(tx, shelf, query.words, limit) or _best(tx, shelf, query.characters, limit)


def shared(tx: Tx, shelf: Shelf, query: Query, key: int) -> tuple[int, int]:
    """How many of the query's words the row holds, and of how many."""
    index, phrases = shelf.word_index, _phrases(tx, query.words)
    sql = f"SELECT count(*) FROM {index} WHERE {index} MATCH :phrase AND rowid IN (:key, :key + {PRIVATE_ROWS})"
    return sum(tx.value(sql, phrase=phrase, key=key) for phrase in phrases), len(phrases)


def _phrases(tx: Tx, words: Sequence[str]) -> list[str]:
    """Each is quoted, so nothing in the text is taken for the search language."""
    return [f'"{term}"' for term in terms(tx.agent, sorted(words, key=len, reverse=True)[:MAX_WORDS])]


def _best(tx: Tx, shelf: Shelf, words: Sequence[str], limit: int) -> dict[int, float]:
    rare, common = _by_rarity(tx, shelf, _phrases(tx, words))
    any_rare, any_common = " OR ".join(rare), " OR ".join(common)
    if rare and common:
        with_common = _scored(tx, shelf, f"({any_rare}) AND ({any_common})", limit)
        return _scored(tx, shelf, any_rare, limit) | with_common
    if common:
        return _scored(tx, shelf, " AND ".join(common), limit) or _scored(tx, shelf, any_common, limit)
    return _scored(tx, shelf, any_rare, limit) if rare else {}


def _by_rarity(tx: Tx, shelf: Shelf, phrases: Sequence[str]) -> tuple[list[str], list[str]]:
    """The rarest, as long as all their rows can be scored; and the next few."""
    if (most := shelf.most_scored) is None:
        return list(phrases), []
    index = shelf.word_index
    sql = f"SELECT count(*) FROM (SELECT 1 FROM {index} WHERE {index} MATCH :phrase AND {shelf.word_rows} LIMIT :limit)"
    rare: list[str] = []
    common: list[str] = []
    for count, phrase in sorted((tx.value(sql, phrase=phrase, limit=COUNTED_TO), phrase) for phrase in phrases):
        if count:
            most -= count
            (rare if most >= 0 else common).append(phrase)
    return rare, common[:MAX_COMMON_WORDS]


def _scored(tx: Tx, shelf: Shelf, match: str, limit: int) -> dict[int, float]:
    """Only the best rows are fetched to see whether they are on the shelf."""
    index = shelf.word_index
    matches = (
        f"SELECT rowid AS found, -bm25({index}) AS score FROM {index} "
        f"WHERE {index} MATCH :match AND {shelf.word_rows} LIMIT :most"
    )
    rows = tx.rows(
        f"SELECT {shelf.key}, score FROM (SELECT * FROM ({matches}) ORDER BY score DESC, found DESC LIMIT -1) "
        f"CROSS JOIN {shelf.tables} WHERE {shelf.key} = found % {PRIVATE_ROWS} AND {shelf.condition} LIMIT :limit",
        match=match,
        most=shelf.most_scored or -1,
        limit=limit,
        **shelf.values,
    )
    return {row[0]: row[1] for row in rows}
