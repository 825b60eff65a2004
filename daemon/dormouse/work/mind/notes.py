"""What the model chose to remember. A note belongs to the conversation it was made in, and is found only there."""

import re
from dataclasses import asdict, dataclass

from dormouse.store.connection import Tx
from dormouse.work.mind.scopes import Scope

MAX_NOTE_CHARS = 1000
NOTES_FOR_A_STRANGER = 50
NOTES_OF_ITS_OWN = 2000  # for the heartbeat, and for the owner
MAX_SEARCH_WORDS = 32

# They would match nearly every note, and an untrusted note costs the tick that is shown it some of its freedom.
_COMMON_WORDS = frozenset(
    re.findall(
        r"\w+",
        "about am an and any are as at be been but by can com could did do does for from had has have he her him his "
        "how http https if in is it its me my no not of on or our please she so than that the their them then there "
        "they this to up us was we were what when where which who why will with would www you your",
    )
)


@dataclass(frozen=True, slots=True, repr=False)
class Note:
    text: str
    at: int
    untrusted: bool
    expires_at: int | None = None  # with the message that it was made for


def add(tx: Tx, person: str, note: Note, *, public: bool, keep: int) -> None:
    mine = "agent = :agent AND person = :person AND public = :public"
    row = {"person": person, "public": public, **asdict(note)}
    # One that expires does not take the place of one that would outlast it.
    tx.execute(
        f"DELETE FROM notes WHERE {mine} AND text = :text AND (:expires_at IS NULL OR expires_at <= :expires_at)", **row
    )
    tx.insert("notes", row)
    tx.execute(
        f"DELETE FROM notes WHERE seq IN (SELECT seq FROM notes WHERE {mine} ORDER BY seq DESC LIMIT -1 OFFSET :keep)",
        person=person,
        public=public,
        keep=keep,
    )


def purge_index(tx: Tx) -> None:
    """Until it is merged, the search index keeps the words of deleted rows."""
    tx.execute("INSERT INTO notes_search (notes_search) VALUES ('optimize')")


def search(tx: Tx, scope: Scope, text: str, limit: int = 5, now: int = 0) -> list[Note]:
    """The best matches for any of the text's words."""
    # Each word is quoted, so nothing in the text is taken for the search language.
    words = [word for word in dict.fromkeys(re.findall(r"[^\W_]{2,40}", text.lower())) if word not in _COMMON_WORDS]
    if not words:
        return []
    rows = tx.rows(
        "SELECT notes.text, at, untrusted, expires_at FROM notes_search JOIN notes ON seq = notes_search.rowid "
        "WHERE notes_search MATCH :words AND agent = :agent "
        "AND (expires_at IS NULL OR expires_at > :now) "
        f"AND {scope.condition} ORDER BY rank, seq DESC LIMIT :limit",
        words=" OR ".join(f'"{word}"' for word in sorted(words, key=len, reverse=True)[:MAX_SEARCH_WORDS]),
        **scope.columns,
        limit=limit,
        now=now,
    )
    return [Note(*row) for row in rows]
