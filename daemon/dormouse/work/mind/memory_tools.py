"""Tools that keep and find memory notes."""

from pydantic import Field

from dormouse.config.identity import Identity
from dormouse.config.senders import is_stranger
from dormouse.jobs.rights import Act
from dormouse.store.database import AgentStore
from dormouse.work.mind import notes
from dormouse.work.mind.actions import Result
from dormouse.work.mind.notes import Note
from dormouse.work.mind.toolkit import Arguments, Tick, built_in
from dormouse.work.search.searcher import Searcher


class _Memo(Arguments):
    text: str = Field(min_length=1, max_length=notes.MAX_NOTE_CHARS)


class _Query(Arguments):
    words: str = Field(min_length=1, max_length=500)


class MemoryTools:
    def __init__(self, identity: Identity, store: AgentStore, searcher: Searcher) -> None:
        self._identity = identity
        self._store = store
        self._searcher = searcher

    @built_in(Act.USE_OWN_MEMORY, _Memo, "Keep a note for later. Only this conversation will see it.", most_per_tick=5)
    async def remember(self, tick: Tick, arguments: _Memo) -> Result:
        note = Note(arguments.text, self._store.now(), tick.situation.tainted, tick.job.expires_at)
        person, scope = tick.person, tick.scope
        # By whose notes they are: the owner's zap must not cut the owner's notes to a stranger's share.
        keep = notes.NOTES_FOR_A_STRANGER if is_stranger(person, self._identity.settings) else notes.NOTES_OF_ITS_OWN
        return Result("Noted.", effect=lambda tx: notes.add(tx, scope, note, keep=keep))

    @built_in(Act.USE_OWN_MEMORY, _Query, "Search the notes that you kept.")
    async def recall(self, tick: Tick, arguments: _Query) -> Result:
        found = await self._searcher.notes(arguments.words, tick.scope)
        text = "\n".join(f"- {note.text}" for note in found) or "No note matches."
        return Result(text, untrusted=any(note.untrusted for note in found))


TOOLS = (MemoryTools.remember, MemoryTools.recall)
