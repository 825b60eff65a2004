"""Tools that keep, find and delete memory notes."""

from pydantic import Field

from dormouse.config.identity import Identity
from dormouse.config.senders import is_stranger
from dormouse.jobs.rights import Act
from dormouse.store.database import AgentStore
from dormouse.tools.base import ToolError
from dormouse.work.mind import notes
from dormouse.work.mind.actions import Result
from dormouse.work.mind.notes import Note
from dormouse.work.mind.toolkit import Arguments, Tick, built_in
from dormouse.work.search.searcher import Searcher

ALIKE_SHOWN = 3
_OWNER_CAN = "The owner can change it with /memory."


class _Memo(Arguments):
    text: str = Field(min_length=1, max_length=notes.MAX_NOTE_CHARS)
    replaces: str = Field("", max_length=100, description="The id of a note that this outdates")


class _Query(Arguments):
    words: str = Field("", max_length=500)


class _Id(Arguments):
    id: str = Field(min_length=1, max_length=100)


class MemoryTools:
    def __init__(self, identity: Identity, store: AgentStore, searcher: Searcher) -> None:
        self._identity = identity
        self._store = store
        self._searcher = searcher

    @built_in(Act.USE_OWN_MEMORY, _Memo, "Keep a note for later. Nobody else's conversation sees it.", most_per_tick=5)
    async def remember(self, tick: Tick, arguments: _Memo) -> Result:
        note = Note(arguments.text, self._store.now(), tick.situation.tainted, tick.job.expires_at)
        scope = tick.scope
        # By whose notes they are: the owner's zap must not cut the owner's notes to a stranger's share.
        is_strangers = is_stranger(tick.person, self._identity.settings)
        keep = notes.NOTES_FOR_A_STRANGER if is_strangers else notes.NOTES_OF_ITS_OWN
        old = await self._store.read(notes.made_in, scope, arguments.replaces) if arguments.replaces else None
        if old and notes.may_replace(note, old):
            text = "Noted, in place of the older note."
        elif old:
            why = "you have read outside text" if note.untrusted and not old.untrusted else "this message disappears"
            text = f"Noted, but the older note stays, since {why}. {_OWNER_CAN}"
        elif arguments.replaces:
            text = "Noted, but it replaces nothing: this conversation made no note with that id."
        else:
            text = "Noted." + await self._ask_about_alike(tick, note)
        return Result(text, effect=lambda tx: notes.add(tx, scope, note, keep=keep, replaces=old.id if old else ""))

    @built_in(Act.USE_OWN_MEMORY, _Query, "Search the notes that you kept. With no words, the latest.")
    async def recall(self, tick: Tick, arguments: _Query) -> Result:
        if arguments.words.strip("* "):
            found = await self._searcher.notes(arguments.words, tick.scope, wary=not tick.situation.tainted)
        else:
            found = await self._store.read(notes.latest, tick.scope, self._store.now())
        return Result(self._lines(found) or "No note matches.", untrusted=any(note.untrusted for note in found))

    @built_in(Act.USE_OWN_MEMORY, _Id, "Delete a memory note that is wrong or unwanted.", most_per_tick=5)
    async def forget_note(self, tick: Tick, arguments: _Id) -> Result:
        if (note := await self._store.read(notes.made_in, tick.scope, arguments.id)) is None:
            raise ToolError.fixed("This conversation made no note with that id.")
        if tick.situation.tainted and not note.untrusted:
            raise ToolError.fixed(f"That note stays, since outside text has been read. {_OWNER_CAN}")
        return Result("Deleted.", effect=lambda tx: notes.erase(tx, tick.person, note.id))

    async def _ask_about_alike(self, tick: Tick, note: Note) -> str:
        """Only trusted notes are shown, so keeping a note never taints a tick."""
        if note.untrusted or tick.situation.in_skill:
            return ""
        alike = [
            old
            for old in await self._searcher.notes(note.text, tick.scope, limit=ALIKE_SHOWN)
            if not old.untrusted
            and notes.is_alike(note, old)
            and notes.may_replace(note, old)
            and await self._store.read(notes.made_in, tick.scope, old.id) is not None
        ]
        return f" If one of these is no longer true, use forget_note:\n{self._lines(alike)}" if alike else ""

    def _lines(self, found: list[Note]) -> str:
        return "\n".join(notes.line(note, self._identity.settings.schedule.timezone) for note in found)


TOOLS = (MemoryTools.remember, MemoryTools.recall, MemoryTools.forget_note)
