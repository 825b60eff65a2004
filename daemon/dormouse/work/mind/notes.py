"""What the model chose to remember. A note belongs to the conversation it was made in, and is found only there."""

from dataclasses import asdict
from datetime import datetime
from itertools import accumulate
from zoneinfo import ZoneInfo

from dormouse.base.words import words_in
from dormouse.store import agents, word_index
from dormouse.store.connection import Tx
from dormouse.work.mind.scopes import Scope
from dormouse.work.search import shelves
from dormouse.work.search.found import Note as Note

MAX_NOTE_CHARS = 1000
NOTES_FOR_A_STRANGER = 50
NOTES_OF_ITS_OWN = 2000  # for the heartbeat, and for the owner
LATEST_NOTES = 25
LATEST_CHARS = 3000

_OF_CONVERSATION = "agent = :agent AND person = :person AND public = :public"
_MADE_IN_SCOPE = f"{_OF_CONVERSATION} AND goal = :goal"


def day_of(note: Note, zone: str) -> str:
    return f"{datetime.fromtimestamp(note.at, ZoneInfo(zone)):%Y-%m-%d}"


def line(note: Note, zone: str) -> str:
    """On one line, so that a note cannot pass for two."""
    return f"- [{note.id}] {day_of(note, zone)}: {' '.join(note.text.split())}"


def clean_id(text: str) -> str:
    return text.strip().strip("[]#.:,\"'`").lower()


def may_replace(new: Note, old: Note) -> bool:
    """Outside text must not erase what the owner said, nor a disappearing message what would outlast it."""
    lasts = new.expires_at is None or (old.expires_at is not None and old.expires_at <= new.expires_at)
    return lasts and (old.untrusted or not new.untrusted)


def is_alike(one: Note, other: Note) -> bool:
    """Whether they share half their words. That may be a changed fact or a second one, so only the model can judge."""
    words, others = set(words_in(one.text)), set(words_in(other.text))
    return words != others and 2 * len(words & others) >= max(min(len(words), len(others)), 3)


def latest(tx: Tx, scope: Scope, now: int) -> list[Note]:
    """The newest first, as many as a tool's result should hold."""
    shelf = shelves.of_notes(scope, now)
    sql = f"SELECT {shelf.columns} FROM notes WHERE {shelf.condition} ORDER BY seq DESC LIMIT {LATEST_NOTES}"
    found = [Note(*row) for row in tx.rows(sql, **shelf.values)]
    ends = accumulate(len(note.text) for note in found)
    return [note for note, end in zip(found, ends, strict=True) if end <= LATEST_CHARS]


def made_in(tx: Tx, scope: Scope, note_id: str) -> Note | None:
    """A tick may change no other note, even one that it sees."""
    return next(iter(_select(tx, scope, "id = :id", id=clean_id(note_id))), None)


def add(tx: Tx, scope: Scope, note: Note, *, keep: int, replaces: str = "") -> str | None:
    """It also replaces a note of the same words. Returns its id, or None if it adds nothing."""
    same_words = "lower(rtrim(text, '.!')) = lower(rtrim(:text, '.!'))"
    earlier = _select(tx, scope, f"(id = :id OR {same_words})", id=replaces, text=note.text)
    for old in earlier:
        if may_replace(note, old):
            tx.execute(f"DELETE FROM notes WHERE {_MADE_IN_SCOPE} AND id = :id", id=old.id, **scope.columns)
    if any(old.id != replaces and may_replace(old, note) and not may_replace(note, old) for old in earlier):
        return None
    tx.insert("notes", {**scope.columns, **asdict(note)})
    added: str = tx.value("SELECT id FROM notes WHERE seq = last_insert_rowid()")
    # Past the limit, the rule of `may_replace` holds too.
    best_first = "ORDER BY untrusted, expires_at IS NOT NULL, seq DESC"
    tx.execute(
        "DELETE FROM notes WHERE seq IN "
        f"(SELECT seq FROM notes WHERE {_OF_CONVERSATION} {best_first} LIMIT -1 OFFSET :keep)",
        **scope.columns,
        keep=keep,
    )
    return added


def erase(tx: Tx, person: str, *note_ids: str) -> None:
    """Their words also leave the indexes, and the snapshots on relays."""
    for note_id in note_ids:
        tx.execute(
            "DELETE FROM notes WHERE agent = :agent AND person = :person AND id = :id", person=person, id=note_id
        )
    purge_index(tx)
    agents.erase_from_snapshots(tx, person)
    tx.save(at_once=True)


def purge_index(tx: Tx) -> None:
    word_index.purge(tx, "notes_search")


def _select(tx: Tx, scope: Scope, condition: str, **values: str) -> list[Note]:
    sql = f"SELECT text, at, untrusted, expires_at, id FROM notes WHERE {_MADE_IN_SCOPE} AND {condition}"
    return [Note(*row) for row in tx.rows(sql, **scope.columns, **values)]
