"""Reads relays for watches of hashtags and authors.

The agent's own relays are followed, with one subscription for each kind of watch. An author's own write relays are
only asked now and then, because the sockets to strangers' relays are few, and replies need them.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress

import anyio

from dormouse.base.clock import MINUTE
from dormouse.base.errors import RelayError
from dormouse.base.scheduler import Routine, Tasks
from dormouse.base.waiting import loop_time
from dormouse.channels.watching import notes
from dormouse.config.identity import Identity
from dormouse.jobs import cursors
from dormouse.nostr import kinds
from dormouse.nostr.events import Event
from dormouse.nostr.relay_lists import newest, write_relays
from dormouse.relays.client import RelayClient
from dormouse.relays.directory import AUTHORS_PER_LOOKUP
from dormouse.store.database import AgentStore
from dormouse.work.watches.watch import Kind, Watch

RELAYS_PER_AUTHOR = 3
MAX_WRITE_RELAYS = 30  # of all authors together; those that most of them use
WRITE_RELAYS_AT_ONCE = 4
READ_SECONDS = MINUTE  # for one relay
SHORTEST_GAP_SECONDS, LONGEST_GAP_SECONDS = 5, 15 * MINUTE
LISTS_FRESH_SECONDS = 15 * MINUTE


class Reader:
    """One relay, for the watches of one kind."""

    def __init__(
        self,
        identity: Identity,
        store: AgentStore,
        url: str,
        some: Sequence[Watch],
        read_until: Mapping[tuple[str, str], int],
    ) -> None:
        self._identity = identity
        self._store = store
        self._ids = [watch.id for watch in some]
        self._cursors = [(watch, read_until.get((url, watch.sender))) for watch in some]
        self.url = url
        self.wanted = notes.filter_for(some)

    def since(self) -> int:
        return min(notes.start_of(watch, cursor, self._store.now()) for watch, cursor in self._cursors)

    async def take(self, events: list[Event], *, stored: bool) -> None:
        store = self._store  # the relay has them still, and the cursor is stored later
        await store.write_unsynced(notes.take, self._ids, events, self.url, self._identity, store.now(), stored=stored)

    async def caught_up(self, as_of: int) -> None:
        as_of = min(as_of, self._store.now())
        await self._store.write_unsynced(notes.note_read, self._ids, self.url, as_of)
        self._cursors = [(watch, as_of) for watch, _ in self._cursors]

    def interrupted(self) -> None:
        """`status` shows the relay's trouble, and the cursor has not moved."""

    async def read_once(self, relays: RelayClient) -> None:
        """One that fails is read from the same place next time."""
        began = self._store.now()
        with suppress(RelayError), anyio.move_on_after(READ_SECONDS):
            async for events in relays.history(self.url, self.wanted | {"since": self.since()}):
                await self.take(events, stored=True)
            await self.caught_up(began)


class RelayReading:
    """For one set of watches. When that changes, its tasks are closed and another takes over."""

    def __init__(self, identity: Identity, store: AgentStore, relays: RelayClient, every: Sequence[Watch]) -> None:
        self._identity = identity
        self._store = store
        self._relays = relays
        self._of_hashtags = [watch for watch in every if watch.kind is Kind.HASHTAG]
        self._of_authors = [watch for watch in every if watch.kind is Kind.AUTHOR]
        self._write_relays: list[str] = []
        self._listed_at: float | None = None

    async def start(self, tasks: Tasks) -> None:
        for reader in await self._readers_of_own_relays():
            self._relays.follow(tasks, reader.url, reader.wanted, reader)

        async def ask_again_and_again() -> None:
            await self._read_write_relays()
            shortest = min(watch.every_seconds for watch in self._of_authors)
            routine.wake_in(min(max(shortest, SHORTEST_GAP_SECONDS), LONGEST_GAP_SECONDS))

        if self._of_authors:
            (routine := Routine(ask_again_and_again, tasks)).wake()

    async def read_once(self) -> None:
        await self._read(await self._readers_of_own_relays())
        if self._of_authors:
            await self._read_write_relays()

    async def _readers_of_own_relays(self) -> list[Reader]:
        urls = self._identity.settings.nostr.relays
        return [*await self._readers(urls, self._of_hashtags), *await self._readers(urls, self._of_authors)]

    async def _readers(self, urls: Sequence[str], some: Sequence[Watch]) -> list[Reader]:
        read_until = await self._store.read(cursors.every)
        return [Reader(self._identity, self._store, url, some, read_until) for url in urls if some]

    async def _read(self, readers: Sequence[Reader]) -> None:
        places = anyio.Semaphore(WRITE_RELAYS_AT_ONCE)

        async def read(reader: Reader) -> None:
            async with places:
                await reader.read_once(self._relays)

        async with anyio.create_task_group() as tasks:
            for reader in readers:
                tasks.start_soon(read, reader)

    async def _read_write_relays(self) -> None:
        if self._listed_at is None or loop_time() - self._listed_at > LISTS_FRESH_SECONDS:
            with suppress(RelayError):
                self._write_relays, self._listed_at = await self._find_write_relays(), loop_time()
                in_use = {*self._write_relays, *self._identity.settings.nostr.relays}
                await self._store.write_unsynced(notes.forget_other_relays, self._of_authors, in_use)
        await self._read(await self._readers(self._write_relays, self._of_authors))

    async def _find_write_relays(self) -> list[str]:
        nostr, authors = self._identity.settings.nostr, notes.filter_for(self._of_authors)["authors"]
        users: Counter[str] = Counter()
        for start in range(0, len(authors), AUTHORS_PER_LOOKUP):
            some = authors[start : start + AUTHORS_PER_LOOKUP]
            lists = await self._relays.lookup(nostr.every_relay, {"kinds": [kinds.RELAY_LIST], "authors": some})
            for author in some:
                if found := newest(event for event in lists if event.pubkey == author):
                    users.update(url for url in write_relays(found, RELAYS_PER_AUTHOR) if url not in nostr.relays)
        return [url for url, _ in users.most_common(MAX_WRITE_RELAYS)]
