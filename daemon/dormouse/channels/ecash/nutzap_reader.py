"""Reads nutzaps from the agent's relays. Their senders cannot take them back, so none is ever given up.

The relays are the queue: the cursor stays behind each nutzap that waits, and one for which there is no room is read
again later.
"""

from collections.abc import Iterable
from hashlib import sha256
from operator import attrgetter

from dormouse.base.clock import DAY, MINUTE
from dormouse.base.errors import RelayError
from dormouse.base.scheduler import Routine, Tasks
from dormouse.base.waiting import Changes, Observable, loop_time
from dormouse.cashu.errors import InvalidCashuError
from dormouse.channels.ecash import tenders
from dormouse.channels.ecash.cashier import Cashier
from dormouse.channels.ecash.tenders import Tender
from dormouse.channels.zaps import tidy_comment
from dormouse.config.identity import Identity
from dormouse.jobs import cursors
from dormouse.jobs.job import Channel
from dormouse.lightning.nutzaps import names_another_sender, read_nutzap
from dormouse.nostr import kinds
from dormouse.nostr.events import Event
from dormouse.nostr.filters import Filter
from dormouse.relays.client import RelayClient
from dormouse.relays.relay_types import Keeping
from dormouse.store import agents
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.wallets.base import TokenRefusal

OVERLAP_SECONDS = DAY  # for a sender whose clock is slow, or whose relay was down
SORTED_CHARS = 1_000_000  # of the nutzaps that one catch-up keeps in memory, to take the oldest first
REREAD_SECONDS = 2 * MINUTE
REST_SECONDS_EACH = 0.05  # for each nutzap that was read again, so that a flood gets a small share of the processor


def reference_of(event: Event) -> str:
    """Of the event and not of its proofs, or a forged copy could be refused in the true one's name."""
    return sha256(f"nutzap {event.id}".encode()).hexdigest()


class NutzapReader:
    def __init__(
        self,
        identity: Identity,
        store: AgentStore,
        tasks: Tasks,
        relays: RelayClient,
        cashier: Cashier,
        cleared: Observable[bool],
    ) -> None:
        self._identity = identity
        self._store = store
        self._tasks = tasks
        self._relays = relays
        self._cashier = cashier
        self._cleared = cleared
        self._wanted: Filter = {"kinds": [kinds.NUTZAP], "#p": [identity.keys.pubkey]}
        self._rereading = Routine(self._read_again, tasks)
        self._rest_until = 0.0
        self._horizon = 0
        self._feeds: list[_Feed] = []
        self.changes = Changes()

    async def start(self) -> None:
        self._horizon, read_until = await self._store.read(lambda tx: (agents.load(tx).horizon, cursors.every(tx)))
        for url in self._identity.settings.nostr.relays:
            self._feeds.append(feed := _Feed(self, url, read_until.get((url, cursors.NUTZAPS), self._horizon)))
            self._relays.follow(self._tasks, url, self._wanted, feed)

    def start_of(self, feed: "_Feed") -> int:
        if feed.cursor > self._store.now():  # set by a clock that was ahead, so it says nothing of what has been read
            feed.cursor = self._horizon
        return max(1, feed.cursor - OVERLAP_SECONDS)

    async def wait_caught_up(self) -> None:
        await self.changes.until(lambda: all(feed.is_live or feed.has_failed for feed in self._feeds))

    async def take(self, feed: "_Feed", events: Iterable[Event]) -> None:
        await self._cleared.until_true()  # a revived agent first learns whom it has thanked
        for event in events:  # a transaction each, so that costly ones do not hold up everything else
            if not await self._store.write_unsynced(self._take, event, self._store.now()):
                self._note_missed(feed, event.created_at)

    async def move_cursor(self, feed: "_Feed", as_of: int) -> None:
        def move(tx: Tx) -> int:
            open_since = [tender.created_at for tender in tenders.waiting(tx) if tender.is_nutzap]
            open_since += filter(None, (feed.missed_since, feed.rereads_since))
            cursor = min([as_of, self._store.now(), *(date + OVERLAP_SECONDS for date in open_since)])
            cursors.move(tx, feed.url, cursors.NUTZAPS, cursor)
            return cursor

        feed.cursor = await self._store.write(move)

    def _take(self, tx: Tx, event: Event, now: int) -> bool:
        """False if there is no room for it."""
        if tenders.is_known(tx, reference := reference_of(event)):
            return True
        tender = Tender(reference, Channel.ZAP, event.pubkey, event.created_at, tidy_comment(event.content))
        try:
            token = read_nutzap(event)
        except InvalidCashuError:
            tenders.refuse(tx, tender, TokenRefusal.MALFORMED, self._identity.settings, now)
            return True
        if names_another_sender(token, event.pubkey):
            tenders.refuse(tx, tender, "holds ecash that names another sender", self._identity.settings, now)
            return True
        return self._cashier.take_nutzap(tx, tender, token, now)

    def _note_missed(self, feed: "_Feed", since: int) -> None:
        feed.missed_since = min(since, feed.missed_since or since)
        self._rereading.wake_within(REREAD_SECONDS)

    async def _read_again(self) -> None:
        if (seconds := self._rest_until - loop_time()) > 0:
            self._rereading.wake_in(seconds)
            return
        count = 0
        for feed in self._feeds:
            if since := feed.missed_since:
                feed.rereads_since, feed.missed_since, backlog = since, None, _Backlog()
                try:
                    async for events in self._relays.history(feed.url, {**self._wanted, "since": since}):
                        count += len(events)
                        await self.take(feed, backlog.add(events))
                    await self.take(feed, backlog.empty())
                except RelayError:
                    self._note_missed(feed, since)
                feed.rereads_since = None
        self._rest_until = loop_time() + count * REST_SECONDS_EACH


class _Backlog:
    """Relays give the newest first, which would put a copy of a nutzap ahead of the original."""

    def __init__(self) -> None:
        self._events: list[Event] = []
        self._chars = 0

    @property
    def is_holding(self) -> bool:
        return bool(self._events)

    def add(self, events: list[Event]) -> list[Event]:
        """Returns those that cannot be kept any longer."""
        self._events += events
        self._chars += sum(len(event.to_json()) for event in events)
        return self.empty() if self._chars > SORTED_CHARS else []

    def empty(self) -> list[Event]:
        events, self._events, self._chars = self._events, [], 0
        return sorted(events, key=attrgetter("created_at"))


class _Feed:
    """One relay's nutzaps."""

    def __init__(self, reader: NutzapReader, url: str, cursor: int) -> None:
        self._reader = reader
        self._backlog = _Backlog()
        self.url = url
        self.cursor = cursor
        self.missed_since: int | None = None
        self.rereads_since: int | None = None
        self.is_live = self.has_failed = False

    def since(self) -> int:
        return self._reader.start_of(self)

    async def take(self, events: list[Event], *, stored: bool) -> None:
        await self._reader.take(self, events if self.is_live else self._backlog.add(events))

    async def caught_up(self, as_of: int) -> None:
        await self._reader.take(self, self._backlog.empty())
        await self._reader.move_cursor(self, as_of)
        self.is_live, self.has_failed = True, False
        self._reader.changes.notify()

    def interrupted(self) -> None:
        self.is_live, self.has_failed = False, True
        self._reader.changes.notify()

    def keeping(self, before: Keeping | None) -> Keeping | None:
        if self.missed_since or self.rereads_since or self._backlog.is_holding:
            return None
        return Keeping(self.since(), cursors.NUTZAPS, OVERLAP_SECONDS, self.cursor)

    def resumed(self, terms: Keeping) -> None:
        self.is_live = True
