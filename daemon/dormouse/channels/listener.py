"""Follows the agent's relays and stores what calls for an answer. A cursor moves only past what is stored."""

from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import anyio

from dormouse.base.clock import HOUR
from dormouse.base.progress import Progress
from dormouse.base.scheduler import Tasks
from dormouse.channels import ignoring, intake
from dormouse.channels.courier import OwnEvent
from dormouse.channels.own_replies import OwnReplies
from dormouse.channels.zaps import Signers
from dormouse.config.identity import Identity
from dormouse.jobs import cursors
from dormouse.jobs.dispatcher import Dispatcher
from dormouse.jobs.job import Job
from dormouse.lightning.zaps import Zap
from dormouse.nostr import kinds
from dormouse.nostr.dm import WRAP_BACKDATING_SECONDS, WrappedCall, WrappedCallError
from dormouse.nostr.events import Event, InvalidEventError
from dormouse.nostr.filters import Filter
from dormouse.relays.client import RelayClient
from dormouse.relays.relay_types import Keeping
from dormouse.store.connection import HealthChanged
from dormouse.store.database import AgentStore

OVERLAP_SECONDS = HOUR  # for clocks that are off, and events that reach a relay late
RECENT_EVENTS = 2048  # spares decrypting one event again for each relay


@dataclass(frozen=True, slots=True)
class Stream:
    """Each has a subscription of its own: some relays leave DMs out of one that asks for other kinds too."""

    name: str
    kinds: tuple[int, ...]
    backdating_seconds: int = 0

    @property
    def extra_seconds(self) -> int:
        return self.backdating_seconds and self.backdating_seconds + OVERLAP_SECONDS

    def keeping(self, cursor: int | None, horizon: int, now: int) -> Keeping:
        return Keeping(start_of(self, cursor, horizon, now), self.name, OVERLAP_SECONDS + self.extra_seconds, cursor)


def streams_for(triggers: tuple[str, ...]) -> list[Stream]:
    streams = []
    if "dm" in triggers:
        streams.append(Stream("wraps", (kinds.GIFT_WRAP,), WRAP_BACKDATING_SECONDS))
        streams.append(Stream("legacy", (kinds.LEGACY_DM,)))
    public = (kinds.NOTE, kinds.COMMENT) if "mention" in triggers else ()
    if wanted := public + ((kinds.ZAP_RECEIPT,) if "zap" in triggers else ()):
        streams.append(Stream("public", wanted))
    return streams


def start_of(stream: Stream, cursor: int | None, horizon: int, now: int) -> int:
    """Where to read from. A cursor ahead of the clock was set by a wrong clock, and vouches for nothing."""
    start = horizon if cursor is None or cursor > now else max(horizon, cursor - OVERLAP_SECONDS)
    return max(0, start - stream.extra_seconds)


class Listener:
    def __init__(
        self,
        identity: Identity,
        store: AgentStore,
        tasks: Tasks,
        relays: RelayClient,
        dispatcher: Dispatcher,
        signers: Signers,
    ) -> None:
        self._identity = identity
        self._store = store
        self._tasks = tasks
        self._relays = relays
        self._dispatcher = dispatcher
        self._signers = signers
        self._recent: OrderedDict[str, None] = OrderedDict()
        self._streams = streams_for(self._identity.settings.schedule.triggers)
        self._readers: dict[str, list[_Reader]] = {url: [] for url in self._identity.settings.nostr.relays}
        self._progress: dict[str, Progress] = {}  # of each relay that is being caught up with
        self._caught_senders: dict[str, set[str]] = {}  # of each such relay, from the streams that are through
        self.invalid_events = 0
        store.subscribe(OwnEvent, lambda event: self._pass_over(event.id))

    def is_listening(self, url: str) -> bool:
        readers = self._readers[url]
        return len(readers) == len(self._streams) and all(reader.is_live for reader in readers)

    def is_catching_up(self, url: str) -> bool:
        readers = self._readers[url]
        return len(readers) < len(self._streams) or not all(reader.is_live or reader.has_failed for reader in readers)

    def _pass_over(self, event_id: str) -> None:
        """It need not be opened when it comes: it is stored already, or is the agent's own copy of a DM."""
        self._recent[event_id] = None
        if len(self._recent) > RECENT_EVENTS:
            self._recent.popitem(last=False)

    def start(self, horizon: int, read_until: Mapping[tuple[str, str], int], own_replies: OwnReplies) -> None:
        def listen(url: str) -> None:
            for stream in self._streams:
                reader = _Reader(self, url, stream, read_until.get((url, stream.name)), horizon, own_replies)
                self._readers[url].append(reader)
                wanted: Filter = {"kinds": list(stream.kinds), "#p": [self._identity.keys.pubkey]}
                self._relays.follow(self._tasks, url, wanted, reader)

        for url in self._identity.settings.nostr.relays:
            self._tasks.start(own_replies.read, url, partial(listen, url))

    def start_of(self, reader: "_Reader") -> int:
        return start_of(reader.stream, reader.cursor, reader.horizon, self._store.now())

    def keeping(self, reader: "_Reader") -> Keeping:
        return reader.stream.keeping(reader.cursor, reader.horizon, self._store.now())

    async def take(self, reader: "_Reader", events: list[Event], *, stored: bool) -> None:
        arrivals = await self._open(events, reader.url)
        if not reader.is_live:
            # Catching up runs from the newest back, so a sender's turn comes only when it is through.
            # That goes for what they write meanwhile too.
            for each in arrivals.values():
                if isinstance(each, Job) and each.sender not in reader.held:
                    reader.held[each.sender] = None
                    self._dispatcher.hold(each.sender)
        for batch in intake.in_batches(arrivals.values()):
            # The relay has them still, and the cursor is stored later.
            new = await self._store.write_unsynced(intake.take, batch, self._identity.settings, self._store.now())
            if not reader.is_live and new:
                self._caught_senders.setdefault(reader.url, set()).update(new)
        for event_id, each in arrivals.items():
            if not (isinstance(each, Job) and ignoring.why_ignored(each, self._store.now())):  # the clock may be wrong
                self._pass_over(event_id)
            elif each.expires_at or each.created_at > self._store.now():
                self._relays.taken.doubt(event_id)
        if stored and (progress := self._progress.setdefault(reader.url, Progress())).advance(len(events)):
            self._identity.log.info("Catching up with %s: %d events read", reader.url, progress.done)

    async def note_caught_up(self, reader: "_Reader", as_of: int) -> None:
        url = reader.url
        reader.cursor = min(as_of, self._store.now())
        await self._store.write(cursors.move, url, reader.stream.name, reader.cursor)
        was_listening = self.is_listening(url)
        self._end_catch_up(reader, live=True)
        if not was_listening and self.is_listening(url):
            self._progress.pop(url, None)
            if senders := self._caught_senders.pop(url, None):
                self._identity.log.info("Caught up with %s; senders who wrote meanwhile: %d", url, len(senders))
            self._identity.log.info("Listening on %s", url)

    def note_resumed(self, reader: "_Reader") -> None:
        self._end_catch_up(reader, live=True)

    def note_interrupted(self, reader: "_Reader") -> None:
        if self.is_listening(reader.url):
            self._identity.log.warning("No longer listening on %s; will catch up when it is back", reader.url)
        self._end_catch_up(reader, live=False)

    def _end_catch_up(self, reader: "_Reader", *, live: bool) -> None:
        for sender in reader.held:
            self._dispatcher.release(sender)
        reader.held.clear()
        if not (live and reader.is_live):  # a second failure is news too: it may be a denial, where the first was not
            reader.is_live, reader.has_failed = live, not live
            self._store.emit(HealthChanged())

    async def _open(self, events: list[Event], url: str) -> dict[str, Job | Zap]:
        arrivals: dict[str, Job | Zap] = {}
        for event in events:
            # The signer is looked at first, because reading a receipt's invoice takes milliseconds.
            signers = self._signers.known
            if event.kind == kinds.ZAP_RECEIPT and signers is not None and event.pubkey not in signers:
                self.invalid_events += 1
            elif event.id not in self._recent:
                try:
                    if arrival := intake.read_event(self._identity.keys, event, url):
                        arrivals[event.id] = arrival
                except WrappedCallError as wrapped:
                    self._store.emit(WrappedCall(wrapped.message, event.created_at))
                    self._pass_over(event.id)
                except InvalidEventError:
                    self.invalid_events += 1
                if len(events) > 1:  # a page of costly events must not hold up everything else
                    await anyio.lowlevel.checkpoint()
        return arrivals


class _Reader:
    """One stream of one relay."""

    __slots__ = ("_listener", "_own_replies", "cursor", "has_failed", "held", "horizon", "is_live", "stream", "url")

    def __init__(
        self, listener: Listener, url: str, stream: Stream, cursor: int | None, horizon: int, own_replies: OwnReplies
    ) -> None:
        self._listener = listener
        self._own_replies = own_replies
        self.url = url
        self.stream = stream
        self.cursor = cursor
        self.horizon = horizon
        self.held: dict[str, None] = {}  # a set would release them in another order in each process
        self.is_live = False
        self.has_failed = not own_replies.is_read(url, stream.name)

    def since(self) -> int:
        return self._listener.start_of(self)

    async def take(self, events: list[Event], *, stored: bool) -> None:
        await self._own_replies.wait_read(self.url, self.stream.name)
        await self._listener.take(self, events, stored=stored)

    async def caught_up(self, as_of: int) -> None:
        await self._own_replies.wait_read(self.url, self.stream.name)
        await self._listener.note_caught_up(self, as_of)

    def interrupted(self) -> None:
        self._listener.note_interrupted(self)

    def keeping(self, before: Keeping | None) -> Keeping:
        return self._listener.keeping(self)

    def resumed(self, terms: Keeping) -> None:
        self._listener.note_resumed(self)
