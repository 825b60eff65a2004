"""Tools that read Nostr and the web. Whatever they return is untrusted."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime

from pydantic import Field

from dormouse.base.clock import MINUTE
from dormouse.base.text import one_line, shortened
from dormouse.jobs.rights import Act
from dormouse.nostr import kinds
from dormouse.nostr.events import Event, clean_text
from dormouse.nostr.filters import Filter
from dormouse.nostr.keys import npub_of, parse_pubkey
from dormouse.nostr.references import code_of
from dormouse.nostr.threads import parent_id, root_id
from dormouse.relays.lookups import Lookups
from dormouse.store.database import AgentStore
from dormouse.tools.base import ToolError
from dormouse.work.mind.action_base import MAX_RESULT_CHARS as MAX_RESULT_CHARS
from dormouse.work.mind.action_base import Result
from dormouse.work.mind.addresses import was_shown
from dormouse.work.mind.finding import find_note
from dormouse.work.mind.policy import may_compose_addresses
from dormouse.work.mind.publishing import deeds
from dormouse.work.mind.publishing.deeds import Verb
from dormouse.work.mind.toolkit import Arguments, Tick, built_in

NOTES_SHOWN = 20
MAX_NOTES_SHOWN = 50
NOTES_FETCHED = 100  # the smallest cap on results seen
REPLIES_SHOWN = 10
OWN_SHOWN = 15
ARTICLE_CHARS = 24_000
MAX_LIST_CHARS = 36_000  # room for the most notes, or for an article and its thread
MAX_AHEAD_SECONDS = 15 * MINUTE
NOTE_CHARS = 400
_PROFILE_FIELDS = ("name", "display_name", "about", "nip05", "lud16", "website")
_PUBLIC_KINDS = [kinds.NOTE, kinds.COMMENT, kinds.ARTICLE]


class _Page(Arguments):
    count: int = Field(0, ge=0, description=f"Up to {MAX_NOTES_SHOWN}")
    before: str = Field("", max_length=5000, description="A note id")


class _Person(_Page):
    npub: str = Field(max_length=5000)


class _Note(Arguments):
    note: str = Field(max_length=5000, description="A note id")


class _Hashtag(_Page):
    hashtag: str = Field(min_length=1, max_length=100)


class _Address(Arguments):
    url: str = Field(min_length=1, max_length=2000)


def show_notes(events: Iterable[Event], now: int = 0, done: Mapping[str, Sequence[str]] | None = None) -> str:
    """Oldest first, one to a line, so that no note's text can pass for another note. `done` is `deeds.done_to`."""
    return "\n".join(
        _line(event, (done or {}).get(event.id, ()))
        for event in sorted(events, key=lambda event: event.created_at)
        if not event.has_expired(now)  # relays may keep it
    )


def _line(note: Event, done: Sequence[str]) -> str:
    mark = f" (you have {', '.join(done)} it)" if done else ""
    text = note.content
    if note.kind == kinds.ARTICLE:
        text = f"[article] {note.tag('title') or ''}. {note.tag('summary') or text}"
    return (
        f"{code_of(note.id)} by {npub_of(note.pubkey)}, {_date(note.created_at)}{mark}: "
        f"{one_line(clean_text(text), NOTE_CHARS)}"
    )


def _date(at: int) -> str:
    return f"{datetime.fromtimestamp(min(at, 2**33), UTC):%Y-%m-%d %H:%M} UTC"


def _place(note: Event) -> tuple[int, str]:
    """In NIP-01's order: newest first, and by id within a second."""
    return -note.created_at, note.id


def _found(*parts: str) -> Result:
    return Result("\n".join(filter(None, parts)), untrusted=True, max_chars=MAX_LIST_CHARS)


class ReadingTools:
    def __init__(self, lookups: Lookups, store: AgentStore, read_page: Callable[[str, int], Awaitable[str]]) -> None:
        self._lookups = lookups
        self._store = store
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
        return _found(*(lines or ["No profile."]), await self._page(tick, {"authors": [pubkey]}, arguments))

    @built_in(Act.READ, _Note, "Read a note or article, what it answers, and its replies.")
    async def read_thread(self, tick: Tick, arguments: _Note) -> Result:
        note, _ = await find_note(self._lookups, tick, arguments.note)
        above = [found for found in (root_id(note), parent_id(note)) if found]
        events = await self._lookups.posts(above) if above else []
        replies = await self._latest({"#a": [note.address]} if note.address else {"#e": [note.id]})
        shown = await self._show([*events, note, *replies[:REPLIES_SHOWN]]) or "That note has expired."
        if note.kind != kinds.ARTICLE or note.has_expired(self._store.now()):
            return _found(shown)
        # Last, since its lines are kept and could pass for notes.
        return _found(shown, "All that follows is the article's text.", shortened(note.content, ARTICLE_CHARS))

    @built_in(Act.READ, _Hashtag, "Read the latest notes with a hashtag.")
    async def read_hashtag(self, tick: Tick, arguments: _Hashtag) -> Result:
        page = await self._page(tick, {"#t": [arguments.hashtag.removeprefix("#").lower()]}, arguments)
        return _found(page or f"No {'older ' if arguments.before else ''}note has that hashtag.")

    @built_in(Act.READ, Arguments, "List your latest posts and articles, with their ids.")
    async def list_posts(self, tick: Tick, arguments: Arguments) -> Result:
        own = [
            deed for verb in (Verb.POST, Verb.ARTICLE) for deed in await self._store.read(deeds.latest, verb, OWN_SHOWN)
        ]
        lines = [f"{code_of(deed.target)}, {deed.verb} {_date(deed.at)}: {deed.text}" for deed in own]
        untrusted = any(deed.untrusted for deed in own)
        return Result("\n".join(lines) or "You have published nothing.", untrusted, max_chars=MAX_LIST_CHARS)

    @built_in(Act.READ, _Address, "Read a web page or a feed.")
    async def read_page(self, tick: Tick, arguments: _Address) -> Result:
        if not may_compose_addresses(tick.situation) and not was_shown(arguments.url, tick.shown):
            raise ToolError.fixed("After reading outside text you may open only addresses that you were shown.")
        try:
            return Result(await self._read_page(arguments.url, MAX_RESULT_CHARS), untrusted=True)
        except ToolError as error:
            return Result(f"Failed: {error}", untrusted=True, outcome="failed", reason=error.reason)

    async def _page(self, tick: Tick, wanted: Filter, page: _Page) -> str:
        count = min(page.count or NOTES_SHOWN, MAX_NOTES_SHOWN)
        last = (await find_note(self._lookups, tick, page.before))[0] if page.before else None
        notes = await self._latest(wanted, last)
        if last and len(notes) <= count:  # a crowded second may have filled the relays' answer
            earlier = await self._latest(wanted | {"until": last.created_at - 1})
            notes = sorted({note.id: note for note in notes + earlier}.values(), key=_place)
        shown = await self._show(notes[:count][::-1])
        return f"{shown}\nFor older ones, give before={code_of(notes[count - 1].id)}" if notes[count:] else shown

    async def _latest(self, wanted: Filter, before: Event | None = None) -> list[Event]:
        """Newest first. Notes that are dated far ahead would hold the first places for good."""
        now = self._store.now()
        until = before.created_at if before else now + MAX_AHEAD_SECONDS
        found = await self._lookups.find({"kinds": _PUBLIC_KINDS, "limit": NOTES_FETCHED, "until": until, **wanted})
        older = (note for note in found if not note.has_expired(now) and (not before or _place(note) > _place(before)))
        return sorted(older, key=_place)

    async def _show(self, notes: Sequence[Event]) -> str:
        return show_notes(notes, self._store.now(), await self._store.read(deeds.done_to, notes))


TOOLS = (
    ReadingTools.read_page,
    ReadingTools.read_profile,
    ReadingTools.read_thread,
    ReadingTools.read_hashtag,
    ReadingTools.list_posts,
)
