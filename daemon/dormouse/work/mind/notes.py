"""What the model chose to remember. A note belongs to the conversation it was made in, and is found only there."""

from dataclasses import asdict

from dormouse.store.connection import Tx
from dormouse.work.mind.scopes import Scope
from dormouse.work.search import by_words, shelves
from dormouse.work.search.found import Note as Note

MAX_NOTE_CHARS = 1000
NOTES_FOR_A_STRANGER = 50
NOTES_OF_ITS_OWN = 2000  # for the heartbeat, and for the owner


def add(tx: Tx, scope: Scope, note: Note, *, keep: int) -> None:
    mine = "agent = :agent AND person = :person AND public = :public"
    row = {**scope.columns, **asdict(note)}
    # One that expires does not take the place of one that would outlast it.
    tx.execute(
        f"DELETE FROM notes WHERE {mine} AND goal = :goal AND text = :text "
        "AND (:expires_at IS NULL OR expires_at <= :expires_at)",
        **row,
    )
    tx.insert("notes", row)
    tx.execute(
        f"DELETE FROM notes WHERE seq IN (SELECT seq FROM notes WHERE {mine} ORDER BY seq DESC LIMIT -1 OFFSET :keep)",
        **scope.columns,
        keep=keep,
    )


def purge_index(tx: Tx) -> None:
    """Until it is merged, the search index keeps the words of deleted rows."""
    tx.execute("INSERT INTO notes_search (notes_search) VALUES ('optimize')")


def search(tx: Tx, scope: Scope, text: str, limit: int = 5, now: int = 0) -> list[Note]:
    """By words alone, within a transaction."""
    shelf = shelves.of_notes(scope, now)
    keys = [hit.key for hit in by_words.find(tx, shelf, text, limit) if hit.is_sure]
    return [Note(**row) for row in shelves.take(tx, shelf, keys).values()]
