"""What the owner does with memory notes, by command, DM or console. It reaches those of every conversation."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from dormouse.base.errors import NotFoundError, UsageError
from dormouse.base.text import one_line
from dormouse.config.senders import OPERATOR
from dormouse.config.settings import Settings
from dormouse.nostr.events import clean_text
from dormouse.nostr.keys import npub_if_key
from dormouse.store import traces
from dormouse.store.connection import Tx
from dormouse.work.mind import notes
from dormouse.work.mind.conversations import person_of
from dormouse.work.mind.notes import Note
from dormouse.work.mind.scopes import Scope


@dataclass(frozen=True, slots=True, repr=False)
class KeptNote:
    note: Note
    scope: Scope  # that it was made in

    def whose(self, settings: Settings) -> str:
        """The conversation, in a word or two; a stranger's by their npub."""
        person, goal = self.scope.person, self.scope.goal
        if person in (OPERATOR, settings.owner.pubkey):
            return "owner"
        if not person:
            return f"goal {goal}" if goal else "goals"
        return npub_if_key(person)

    def as_json(self, settings: Settings) -> dict[str, Any]:
        about = {"untrusted": bool(self.note.untrusted), "whose": self.whose(settings), "public": self.scope.public}
        return {"id": self.note.id, **asdict(self.note), **about}


@dataclass(frozen=True, slots=True)
class Reach:
    """For a search: the notes of the owner and the agent's own work, or else everyone's."""

    settings: Settings
    with_strangers: bool = True

    @property
    def condition(self) -> str:
        return "1" if self.with_strangers else "(notes.person IN (:owner, :operator, ''))"

    @property
    def columns(self) -> dict[str, Any]:
        return {"owner": person_of(OPERATOR, self.settings), "operator": OPERATOR}


def every(tx: Tx, reach: Reach, now: int) -> list[KeptNote]:
    """The oldest first."""
    return _select(tx, reach.condition, now, **reach.columns)


def get(tx: Tx, note_id: str, now: int) -> KeptNote:
    if not (found := _select(tx, "id = :id", now, id=notes.clean_id(clean_text(note_id)))):
        raise NotFoundError(f"No note has the id {one_line(note_id, 20)!r}. The list of notes shows their ids.")
    return found[-1]


def of(tx: Tx, found: list[Note], now: int) -> list[KeptNote]:
    """Where those that a search has found are kept."""
    return [kept for note in found for kept in _select(tx, "id = :id", now, id=note.id)]


def clean(text: str) -> str:
    text = clean_text(text).replace("\r\n", "\n").strip("\ufeff \t\r\n\u3000")
    if not 0 < len(text) <= notes.MAX_NOTE_CHARS:
        raise UsageError(f"A note has 1 to {notes.MAX_NOTE_CHARS:,} characters, and this has {len(text):,}.")
    return text


def add(tx: Tx, text: str, settings: Settings, now: int) -> KeptNote:
    """To the owner's private conversation."""
    scope = Scope(person_of(OPERATOR, settings))
    note_id = notes.add(tx, scope, Note(clean(text), now, untrusted=False), keep=notes.NOTES_OF_ITS_OWN)
    assert note_id, "nothing outranks a trusted note that lasts"
    tx.save(at_once=True)
    return get(tx, note_id, now)


def edit(tx: Tx, note_id: str, text: str, now: int) -> KeptNote:
    """It keeps its id and its conversation. The words are now the owner's, so it is trusted, and dated today."""
    old = get(tx, note_id, now)
    note = replace(old.note, text=clean(text), at=now, untrusted=False)
    _erase(tx, old.scope.person, note.id)
    tx.insert("notes", {**old.scope.columns, **asdict(note)})
    return KeptNote(note, old.scope)


def remove(tx: Tx, note_ids: list[str], now: int) -> list[KeptNote]:
    """All of them, or none if one is unknown."""
    found = {kept.note.id: kept for kept in (get(tx, note_id, now) for note_id in note_ids)}
    for person in {kept.scope.person for kept in found.values()}:
        _erase(tx, person, *(note_id for note_id, kept in found.items() if kept.scope.person == person))
    return list(found.values())


def _erase(tx: Tx, person: str, *note_ids: str) -> None:
    notes.erase(tx, person, *note_ids)
    traces.erase_for_note(tx, person)


def _select(tx: Tx, condition: str, now: int, **values: Any) -> list[KeptNote]:
    rows = tx.rows(
        "SELECT text, at, untrusted, expires_at, id, person, public, goal FROM notes "
        f"WHERE agent = :agent AND (expires_at IS NULL OR expires_at > :now) AND {condition} ORDER BY seq",
        now=now,
        **values,
    )
    return [KeptNote(Note(*row[:5]), Scope(row["person"], bool(row["public"]), row["goal"])) for row in rows]
