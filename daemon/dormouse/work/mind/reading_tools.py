"""Tools that read Nostr and the web. Whatever they return is untrusted."""

from collections.abc import Awaitable, Callable, Iterable
from datetime import UTC, datetime

from pydantic import Field

from dormouse.base.text import one_line
from dormouse.jobs.rights import Act
from dormouse.nostr import kinds
from dormouse.nostr.events import Event, clean_text
from dormouse.nostr.filters import Filter
from dormouse.nostr.keys import npub_of, parse_event_id, parse_pubkey, to_bech32
from dormouse.nostr.threads import parent_id, root_id
from dormouse.relays.lookups import Lookups
from dormouse.tools.base import ToolError
from dormouse.work.mind.actions import Result
from dormouse.work.mind.addresses import was_shown
from dormouse.work.mind.policy import may_compose_addresses
from dormouse.work.mind.toolkit import Arguments, Tick, built_in

MAX_RESULT_CHARS = 6000
NOTES_SHOWN = 10
NOTE_CHARS = 400
_PROFILE_FIELDS = ("name", "display_name", "about", "nip05", "lud16", "website")
_PUBLIC_KINDS = [kinds.NOTE, kinds.COMMENT]


class _Person(Arguments):
    npub: str = Field(max_length=5000)


class _Note(Arguments):
    note: str = Field(max_length=5000, description="A note id")


class _Hashtag(Arguments):
    hashtag: str = Field(min_length=1, max_length=100)


class _Address(Arguments):
    url: str = Field(min_length=1, max_length=2000)


async def find_note(lookups: Lookups, text: str) -> Event:
    for event in await lookups.posts([parse_event_id(text)]):
        return event
    raise ToolError("That note is not on your relays.")


def show_notes(events: Iterable[Event], now: int = 0) -> str:
    """Oldest first, one to a line, so that no note's text can pass for another note."""
    return "\n".join(
        f"{to_bech32('note', bytes.fromhex(event.id))} by {npub_of(event.pubkey)}, "
        f"{datetime.fromtimestamp(min(event.created_at, 2**33), UTC):%Y-%m-%d %H:%M}: "
        f"{one_line(clean_text(event.content), NOTE_CHARS)}"
        for event in sorted(events, key=lambda event: event.created_at)
        if not event.has_expired(now)  # relays may keep it
    )


class ReadingTools:
    def __init__(
        self, lookups: Lookups, clock: Callable[[], int], read_page: Callable[[str, int], Awaitable[str]]
    ) -> None:
        self._lookups = lookups
        self._now = clock
        self._read_page = read_page

    @built_in(Act.READ, _Person, "Read a person's Nostr profile and latest notes.")
    async def read_profile(self, tick: Tick, arguments: _Person) -> Result:
        pubkey = parse_pubkey(arguments.npub)
        fields = await self._lookups.profile(pubkey)
        lines = [
            f"{name}: {one_line(clean_text(value), NOTE_CHARS)}"
            for name in _PROFILE_FIELDS
            if isinstance(value := fields.get(name), str)
        ]
        notes = show_notes(await self._latest({"authors": [pubkey]}), self._now())
        return Result("\n".join([*(lines or ["No profile."]), notes]), untrusted=True)

    @built_in(Act.READ, _Note, "Read a note, what it answers, and its replies.")
    async def read_thread(self, tick: Tick, arguments: _Note) -> Result:
        note = await find_note(self._lookups, arguments.note)
        above = [found for found in (root_id(note), parent_id(note)) if found]
        events = await self._lookups.posts(above) if above else []
        replies = await self._latest({"#e": [note.id]})
        return Result(show_notes([*events, note, *replies], self._now()) or "That note has expired.", untrusted=True)

    @built_in(Act.READ, _Hashtag, "Read the latest notes with a hashtag.")
    async def read_hashtag(self, tick: Tick, arguments: _Hashtag) -> Result:
        notes = await self._latest({"#t": [arguments.hashtag.removeprefix("#").lower()]})
        return Result(show_notes(notes, self._now()) or "No note has that hashtag.", untrusted=True)

    @built_in(Act.READ, _Address, "Read a web page or a feed.")
    async def read_page(self, tick: Tick, arguments: _Address) -> Result:
        if not may_compose_addresses(tick.situation) and not was_shown(arguments.url, tick.shown):
            raise ToolError("After reading outside text you may open only addresses that you were shown.")
        try:
            return Result(await self._read_page(arguments.url, MAX_RESULT_CHARS), untrusted=True)
        except ToolError as error:
            return Result(f"Failed: {error}", untrusted=True, outcome="failed")

    async def _latest(self, wanted: Filter) -> list[Event]:
        found = await self._lookups.find({"kinds": _PUBLIC_KINDS, "limit": NOTES_SHOWN, **wanted})
        return sorted(found, key=lambda event: event.created_at)[-NOTES_SHOWN:]


TOOLS = (ReadingTools.read_page, ReadingTools.read_profile, ReadingTools.read_thread, ReadingTools.read_hashtag)
