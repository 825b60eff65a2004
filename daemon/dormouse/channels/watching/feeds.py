"""Reads the feeds that an agent watches, and stores the entries whose ids are new."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial

from dormouse.base.clock import HOUR, MINUTE
from dormouse.base.retry import retry_seconds
from dormouse.base.scheduler import Routine, Tasks
from dormouse.config.identity import Identity
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.tools.base import ToolError
from dormouse.tools.feeds import Feed, Version
from dormouse.work.watches import items, watches
from dormouse.work.watches.watch import Item, Watch

LONGEST_GAP_SECONDS = 30 * MINUTE  # a busy feed drops its entries within hours
LONGEST_RETRY_SECONDS = 2 * HOUR

ReadFeed = Callable[[str, Version], Awaitable[Feed]]


def take(tx: Tx, watch_id: int, feed: Feed, now: int, *, is_at_adding: bool = False) -> None:
    """The first reading is the baseline. If that comes only later, entries dated since the adding are new."""
    if (watch := watches.get(tx, watch_id)) is None:
        return
    new = [
        Item(entry.id, min(entry.at or now, now), entry.summary, title=entry.title, link=entry.link)
        for entry in reversed(feed.entries)
        if items.mark_seen(tx, watch, entry.id, now)
        and (watch.has_baseline or (not is_at_adding and watch.horizon <= (entry.at or 0) <= now))
    ]
    items.add(tx, watch, new, now)
    if new:
        items.forget_oldest(tx, watch, but=[entry.id for entry in feed.entries])
    version = feed.version
    watches.update(tx, watch, has_baseline=True, etag=version.etag, modified=version.modified, source_problem="")


def note_problem(tx: Tx, watch_id: int, problem: str) -> None:
    if watch := watches.get(tx, watch_id):
        watches.update(tx, watch, source_problem=problem)


def gap_seconds(watch: Watch, failures: int) -> float:
    usual = min(watch.every_seconds, LONGEST_GAP_SECONDS)
    return max(usual, retry_seconds(failures, first=usual, longest=LONGEST_RETRY_SECONDS)) if failures else usual


@dataclass(slots=True)
class _Source:
    version: Version
    tried_at: int = 0
    failures: int = 0


class FeedReading:
    def __init__(
        self, identity: Identity, store: AgentStore, tasks: Tasks, read_feed: ReadFeed, on_tried: Callable[[], None]
    ) -> None:
        self._identity = identity
        self._store = store
        self._tasks = tasks
        self._read_feed = read_feed
        self._on_tried = on_tried
        self._sources: dict[int, _Source] = {}
        self._routines: dict[int, Routine] = {}
        self._timings: set[tuple[int, int, str]] = set()

    def follow(self, some: Sequence[Watch]) -> None:
        """One that has been removed ends at its next turn."""
        known, self._timings = self._timings, {(watch.id, watch.every_seconds, watch.schedule) for watch in some}
        for watch_id, *_ in sorted(self._timings - known):
            self._routines.setdefault(watch_id, Routine(partial(self._read_in_turn, watch_id), self._tasks)).wake()

    def was_tried_for_turn(self, watch: Watch) -> bool:
        """Since its scheduled batch came due."""
        return watch.id in self._sources and self._sources[watch.id].tried_at >= watch.next_at

    async def read_once(self, watch: Watch) -> _Source:
        store, log = self._store, self._identity.log
        source, began = self._sources.setdefault(watch.id, _Source(Version(watch.etag, watch.modified))), store.now()
        try:
            feed = await self._read_feed(watch.sources[0], source.version)
        except ToolError as error:
            source.failures += 1
            if str(error) != watch.source_problem:
                log.warning("The feed of %s cannot be read. %s", watch.label, error)
                await store.write(note_problem, watch.id, str(error))
        else:
            await store.write(take, watch.id, feed, store.now())
            source.version, source.failures = feed.version, 0
            if watch.source_problem:
                log.info("The feed of %s can be read again", watch.label)
        source.tried_at = began
        return source

    async def _read_in_turn(self, watch_id: int) -> None:
        if (watch := await self._store.read(watches.get, watch_id)) is None:
            self._sources.pop(watch_id, None)
            self._routines.pop(watch_id, None)
            return
        source = await self.read_once(watch)
        date = self._store.clock() + gap_seconds(watch, source.failures)
        if watch.schedule:
            self._on_tried()
            turn_at = (
                watch.next_at if source.tried_at < watch.next_at else watches.next_batch_at(watch, source.tried_at)
            )
            date = min(date, turn_at)
        self._routines[watch_id].wake_at(date)
