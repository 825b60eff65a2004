"""Functions that the database's triggers call, so that a note or a passage is whole whichever way it came in."""

import hashlib
import sqlite3
from collections.abc import Iterable

from dormouse.base.words import words_in

NOTE_ID_LETTERS = "bcdfghjkmnpqrstvwxz"  # they spell no word, and a model cannot take them for a number
NOTE_ID_LENGTH = 8


def register(db: sqlite3.Connection) -> None:
    db.create_function("search_terms", 2, _search_terms, deterministic=True)
    db.create_function("note_id", -1, _note_id, deterministic=True)


def terms(agent: int, words: Iterable[str]) -> list[str]:
    """Each agent has terms of its own, so a search reads nothing of the others'. The stemmer ignores the prefix."""
    return [f"{agent}x{word}" for word in words]


def _search_terms(agent: int, text: str) -> str:
    return " ".join(terms(agent, words_in(text)))


def _note_id(*columns: object) -> str:
    """Made of the note alone: it counts nobody else's, and each revival of an older snapshot gives the same."""
    digest = hashlib.sha256(ascii(columns).encode()).digest()
    return "".join(NOTE_ID_LETTERS[byte % len(NOTE_ID_LETTERS)] for byte in digest[:NOTE_ID_LENGTH])
