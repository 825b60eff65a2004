"""Keeps one follower fed from one relay: subscribe, page back to its cursor, stay live, and start over.

Paging starts only after the subscription's EOSE, so that no event falls between the two, even on a relay that
reads its store first and listens afterwards. `caught_up` is a promise on which the follower moves its cursor.
It is made only for a time covered by a finished catch-up, or by an unbroken subscription on a socket that has
answered since.

It has a task only while it catches up or hands news over. Silence needs no deadline here, because the connection's
probe ends a subscription on a silent socket.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, cast

from dormouse.base.clock import Clock
from dormouse.base.errors import RelayError
from dormouse.base.retry import STABLE_SECONDS, retry_seconds
from dormouse.base.scheduler import Routine, Tasks
from dormouse.base.waiting import loop_time
from dormouse.nostr import kinds
from dormouse.nostr.events import Event
from dormouse.nostr.filters import Filter
from dormouse.relays.clock_mark import ClockMark
from dormouse.relays.connection import Connection
from dormouse.relays.frames import AuthRefusedError, DisconnectedError, is_denial
from dormouse.relays.link import Link
from dormouse.relays.paging import Pager
from dormouse.relays.relay_types import DmService, Follower, Keeping, KeptFollower
from dormouse.relays.sharing.follows import Opened, seat_in
from dormouse.relays.sharing.group import Group
from dormouse.relays.sharing.shapes import Shape, shape_of
from dormouse.relays.sharing.shared import SharedRelay
from dormouse.relays.slots import Traffic
from dormouse.relays.subscription import StaleSubscriptionError, Subscription
from dormouse.relays.taken import Taken

if TYPE_CHECKING:
    from dormouse.relays.sharing.keeping import KeptSeat


class _BrokenError(Exception):
    """Carries the relay's failure, to tell it from a RelayError that the follower itself raises."""

    def __init__(self, cause: RelayError) -> None:
        self.cause = cause


@contextmanager
def _relay_at_fault() -> Iterator[None]:
    try:
        yield
    except RelayError as error:
        raise _BrokenError(error) from error


@dataclass(frozen=True, slots=True)
class _CatchUp:
    pager: Pager
    mark: ClockMark
    early: dict[str, Event]
    """Sent to the subscription before its EOSE. Paging finds all but the ephemeral ones again."""


class Left(NamedTuple):
    """A follow, as its agent leaves it to a stand-in."""

    url: str
    shape: Shape
    terms: Keeping
    live: tuple[Group, ClockMark, int] | None


class Following:
    def __init__(
        self,
        link: Link,
        sharing: SharedRelay,
        pubkey: str,
        wanted: Filter,
        follower: Follower,
        clock: Clock,
        tasks: Tasks,
        *,
        taken: Taken,
    ) -> None:
        self.trouble: RelayError | None = None
        """Why the last attempt ended, until another reaches EOSE."""
        self._service: DmService = "unknown"
        self.relay = link.relay
        self._link = link
        self._sharing = sharing
        self._pubkey = pubkey
        self._wanted = wanted
        self._follower = follower
        self._clock = clock
        self._tasks = tasks
        self._news = Routine(self._take_news, tasks)
        self._failures = 0
        self._subscription: Subscription | None = None
        self._give_up: Callable[[], None] | None = None
        self._live: tuple[ClockMark, float] | None = None  # the catch-up's mark, and when it ended
        self._unfinished: _CatchUp | None = None
        self._taken = taken
        self._group: Group | None = None
        self._kept_terms: Keeping | None = None
        self._can_be_kept = hasattr(follower, "keeping")  # isinstance of a protocol takes a tenth of a load
        self._connection: Connection | None = None  # of a subscription that is its own
        self._hears_from = 0
        self.shape = shape_of(wanted, pubkey, or_ephemeral=True) if self._can_be_kept else None

    @property
    def is_listening(self) -> bool:
        return self._subscription is not None and self._subscription.error is None

    @property
    def is_auth_refused(self) -> bool:
        return isinstance(self.trouble, AuthRefusedError)

    @property
    def dm_service(self) -> DmService:
        """As the relay last showed it, whatever has become of the socket since. Unknown unless it follows wraps."""
        return self._service if kinds.GIFT_WRAP in self._wanted.get("kinds", ()) else "unknown"

    @property
    def needs_agent(self) -> bool:
        """No stand-in could listen in its place."""
        return self.shape is None or (self.trouble is not None and is_denial(self.trouble))

    def start(self, kept: "KeptSeat | None" = None) -> None:
        self.relay.hold()
        self._sharing.add_follower(self._pubkey, self._wanted)
        self._kept_terms = kept.terms if kept else None
        if not (kept and self._resume(kept)):
            self._try_now()

    def left(self) -> Left | None:
        """For when no task of its agent runs, so that all that came has been taken."""
        terms = cast(KeptFollower, self._follower).keeping(self._kept_terms) if self.shape else None
        if self.shape is None or terms is None:
            return None
        live = None
        if self._live and self.is_listening:
            live = self._group or self._group_of_one(self.shape), self._live[0], self._hears_from
        return Left(self.relay.url, self.shape, terms, live)

    def _group_of_one(self, shape: Shape) -> Group:
        """So that a subscription of its own can be kept too, such as one on a socket where it has signed in."""
        assert self._subscription
        assert self._connection
        group = Group(shape, self._connection, lambda _: None)
        self._subscription.on_news = None
        group.adopt(self._subscription, frozenset((self._pubkey,)))
        self._sit_in(group)
        return group

    def _sit_in(self, group: Group) -> Subscription:
        seat, self._give_up, self._group = seat_in(group, self._pubkey, {**self._wanted, "since": self._hears_from})
        self._subscription, seat.on_news = seat, self._news.wake
        return seat

    def _note_service(self) -> None:
        self._service = "doubtful" if self.relay.auth_refusals.words_for(self._pubkey) else "served"

    def _resume(self, kept: "KeptSeat") -> bool:
        if not (kept.is_whole and kept.group and kept.mark):
            return False
        self._hears_from, self._live = kept.hears_from, (kept.mark, loop_time())
        subscription = self._sit_in(kept.group)
        self._note_service()
        cast(KeptFollower, self._follower).resumed(kept.terms)
        for event in kept.events:
            subscription.put_if_wanted(event, len(event.content))
        return True

    def stop(self) -> None:
        """For when its tasks have been closed."""
        self._unsubscribe()
        self._sharing.remove_follower(self._pubkey, self._wanted)
        self.relay.cancel_call(self._try_now)
        self.relay.release()

    def _try_now(self) -> None:
        self._tasks.start(self._try)

    async def _try(self) -> None:
        try:
            await self._attempt()
        except _BrokenError as broken:
            self._try_later(broken.cause)
        finally:
            if not (self._live and self._tasks.is_open):
                self._unsubscribe()

    def _try_later(self, trouble: RelayError) -> None:
        self._unsubscribe()
        if not self._tasks.is_open:
            return
        self.trouble = trouble
        if is_denial(trouble):
            self._service = "refused"
        self._follower.interrupted()
        if isinstance(trouble, DisconnectedError):
            self.relay.call_when_connected(self._try_now)
        elif isinstance(trouble, StaleSubscriptionError):
            self._tasks.call_later(retry_seconds(1), self._try_now)
        else:
            self._failures += 1
            self._tasks.call_later(retry_seconds(self._failures), self._try_now)

    def _unsubscribe(self) -> None:
        if self._subscription and self._give_up:
            self._subscription.on_news = None
            self._give_up()
        self._subscription = self._give_up = self._live = self._group = None

    async def _attempt(self) -> None:
        # Starting over each time would never finish a backlog longer than the relay's sockets last.
        unfinished, self._unfinished = self._unfinished, None
        if unfinished and not unfinished.mark.has_jumped():
            await self._page_back(unfinished)

        since = self._follower.since()
        wanted = self._wanted if since is None else {**self._wanted, "since": max(since, 0)}
        mark, self._hears_from = ClockMark(self._clock), since or 0
        with _relay_at_fault():
            shared = await self._sharing.follow(self._pubkey, wanted, or_ephemeral=self._can_be_kept)
            subscription, self._give_up, self._group = shared or await self._subscribe(wanted)
        self._subscription, self.trouble = subscription, None
        self._note_service()
        await self._catch_up(subscription, wanted, mark)
        self._live = mark, loop_time()
        subscription.on_news = self._news.wake
        if subscription.has_news:
            self._news.wake()

    async def _subscribe(self, wanted: Filter) -> Opened:
        # Some relays take a limit of 0 for none.
        connection, subscription = await self._link.subscribe({**wanted, "limit": 1}, Traffic.FOLLOW)
        self._connection = connection
        return Opened(subscription, partial(connection.unsubscribe, subscription))

    async def _catch_up(self, subscription: Subscription, wanted: Filter, mark: ClockMark) -> None:
        early = {event.id: event for event in subscription.pop_page().events}
        with _relay_at_fault():
            is_live_only = self._group and self.shape and self.shape.is_ephemeral
            stored = [] if is_live_only else await self._sharing.read(self._pubkey, wanted)
        if stored is None:
            await self._page_back(_CatchUp(Pager(wanted), mark, early))
        else:
            await self._take_stored(stored)
            await self._take_live()
            await self._vouch(mark, mark.made_at)

    async def _page_back(self, catch_up: _CatchUp) -> None:
        while (query := catch_up.pager.query) is not None:
            with _relay_at_fault():
                events = catch_up.pager.feed(await self._link.fetch(query))
            for event in events:
                catch_up.early.pop(event.id, None)
            await self._take_stored(events)
            await self._take_live()
            self._unfinished = catch_up  # worth resuming, since it advances
        self._unfinished = None
        await self._take_stored(sorted(catch_up.early.values(), key=lambda event: event.created_at))
        await self._vouch(catch_up.mark, catch_up.mark.made_at)

    async def _take_news(self) -> None:
        if not (self._subscription and self._live):
            return
        subscription, (mark, live_at) = self._subscription, self._live
        # Read before the events are taken: more may arrive meanwhile, and these must not cover them.
        proved_at, error, subscription.proved_at = subscription.proved_at, subscription.error, None
        await self._take_live()
        try:
            if proved_at is not None:
                await self._vouch(mark, max(proved_at, mark.made_at))
        except _BrokenError as broken:
            self._try_later(broken.cause)
            return
        if error:
            if loop_time() - live_at >= STABLE_SECONDS:
                self._failures = 0
            self._try_later(error)

    async def _take_stored(self, events: list[Event]) -> None:
        if events:
            await self._follower.take(events, stored=True)
            self._taken.add(events)

    async def _take_live(self) -> None:
        if self._subscription and (events := self._subscription.pop_live()):
            await self._follower.take(events, stored=False)
            self._taken.add(events)

    async def _vouch(self, mark: ClockMark, loop_seconds: float) -> None:
        if mark.has_jumped():
            raise _BrokenError(StaleSubscriptionError("the clock jumped"))
        await self._follower.caught_up(mark.date_of(loop_seconds))
