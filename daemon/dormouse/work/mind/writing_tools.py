"""Tools that write on Nostr."""

from pydantic import Field

from dormouse.jobs.rights import Act
from dormouse.relays.lookups import Lookups
from dormouse.work.mind.actions import Action, Post, React
from dormouse.work.mind.reading_tools import find_note
from dormouse.work.mind.toolkit import Arguments, Tick, built_in

MAX_POST_CHARS = 4000


class _Text(Arguments):
    text: str = Field(min_length=1, max_length=MAX_POST_CHARS)


class _Reaction(Arguments):
    note: str = Field(max_length=5000)
    reaction: str = Field("+", min_length=1, max_length=16, description="+ or one emoji")


class WritingTools:
    def __init__(self, lookups: Lookups) -> None:
        self._lookups = lookups

    @built_in(Act.PUBLISH, _Text, "Publish a public note on Nostr.", most_per_tick=3, speaks=True)
    async def post(self, tick: Tick, arguments: _Text) -> Action:
        return Post(text=arguments.text)

    @built_in(Act.REACT, _Reaction, "React to a note.", most_per_tick=5, speaks=True)
    async def react(self, tick: Tick, arguments: _Reaction) -> Action:
        note = await find_note(self._lookups, arguments.note)
        return React(event_id=note.id, author=note.pubkey, event_kind=note.kind, reaction=arguments.reaction)


TOOLS = (WritingTools.post, WritingTools.react)
