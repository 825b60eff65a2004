"""Keeps the readers in step with an agent's watches, and begins each batch when it is due."""

from collections.abc import Sequence

import anyio

from dormouse.base.scheduler import Routine, Tasks
from dormouse.channels.watching.feeds import FeedReading, ReadFeed
from dormouse.channels.watching.relay_reading import RelayReading
from dormouse.config.identity import Identity
from dormouse.config.senders import is_watch
from dormouse.jobs.inbox import InboxChanged
from dormouse.relays.client import RelayClient
from dormouse.store.database import AgentStore
from dormouse.work.watches import batching, watches
from dormouse.work.watches.items import ItemsChanged
from dormouse.work.watches.watch import Kind, Watch

CATCH_UP_SECONDS = 30  # a scheduled batch of notes that is due at a start waits this long for the relays


class Watcher:
    def __init__(
        self, identity: Identity, store: AgentStore, tasks: Tasks, relays: RelayClient, read_feed: ReadFeed
    ) -> None:
        self._identity = identity
        self._store = store
        self._tasks = tasks
        self._relays = relays
        self._batching = Routine(self._begin_batches, tasks)
        self._updating = Routine(self._update, tasks)
        self._feeds = FeedReading(identity, store, tasks, read_feed, self._batching.wake)
        self._followed: list[tuple[int, int]] = []
        self._following: Tasks | None = None
        self._has_caught_up = False
        self._is_started = False

    def look_again(self) -> None:
        """At the start, and whenever a command may have changed the watches."""
        if not self._is_started:
            self._is_started = True
            self._store.subscribe(ItemsChanged, lambda _: self._batching.wake())
            self._store.subscribe(InboxChanged, self._note_inbox)
            self._tasks.on_close(self._stop_following)
            self._tasks.call_later(CATCH_UP_SECONDS, self._note_caught_up)
        self._updating.wake()

    async def look_once(self) -> None:
        """Reads every source, and begins the batches that are due."""
        every = await self._store.read(watches.every)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(RelayReading(self._identity, self._store, self._relays, every).read_once)
            for watch in every:
                if watch.kind is Kind.FEED:
                    tasks.start_soon(self._feeds.read_once, watch)
        await self._store.write(batching.begin_due, self._store.now(), lambda _: True)

    async def _update(self) -> None:
        every = await self._store.read(watches.every)
        self._feeds.follow([watch for watch in every if watch.kind is Kind.FEED])
        await self._follow([watch for watch in every if watch.kind.brings_notes])
        self._batching.wake()

    async def _follow(self, of_notes: Sequence[Watch]) -> None:
        if (wanted := [(watch.id, watch.every_seconds) for watch in of_notes]) != self._followed:
            self._stop_following()
            self._followed, self._following = wanted, self._tasks.part()
            await RelayReading(self._identity, self._store, self._relays, of_notes).start(self._following)

    def _note_inbox(self, change: InboxChanged) -> None:
        if is_watch(change.sender):  # its batch may have been dropped
            self._batching.wake()

    def _stop_following(self) -> None:
        if self._following:
            self._following.close()

    def _note_caught_up(self) -> None:
        self._has_caught_up = True
        self._batching.wake()

    def _is_read(self, watch: Watch) -> bool:
        return self._feeds.was_tried_for_turn(watch) if watch.kind is Kind.FEED else self._has_caught_up

    async def _begin_batches(self) -> None:
        if dates := await self._store.write(batching.begin_due, self._store.now(), self._is_read):
            self._batching.wake_at(min(dates))
