"""Listens in place of agents that are put away. It takes no event: it only tells that one has come.

A kept seat takes the place of a follower's in one step, in the same subscription, and gives it back in the same way.
So nothing falls between the two, and the relay is not asked again. A seat that can no longer vouch for all that came is
*spent*: its agent is loaded, and catches up from its cursor as it would after a restart.
"""

from collections.abc import Awaitable, Callable, Container, Mapping, Sequence
from itertools import islice
from typing import Protocol

from dormouse.base.clock import Clock
from dormouse.base.errors import RelayError
from dormouse.base.retry import retry_seconds
from dormouse.base.scheduler import Routine, Tasks
from dormouse.nostr.events import Event
from dormouse.relays.clock_mark import ClockMark
from dormouse.relays.frames import DisconnectedError
from dormouse.relays.relay_types import Keeping
from dormouse.relays.sharing.batches import MAX_KEYS
from dormouse.relays.sharing.group import Group
from dormouse.relays.sharing.shapes import Shape
from dormouse.relays.sharing.shared import SharedRelay
from dormouse.relays.taken import short_id

# What one seat, and all the seats of a stand-in, hold until their agents are loaded. Past it the relay is the queue.
MAX_CHARS_EACH = 64_000
MAX_CHARS = 4 << 20
LEAST_EVENT_CHARS = 1000  # what an event takes in memory, however short


class Owner(Protocol):
    """An agent that is put away. None of its calls may wait or fail."""

    id: int
    pubkey: str

    def note_event(self, *, is_stored: bool) -> None: ...

    def note_gap(self) -> None:
        """It must catch up by itself."""

    def note_doubt(self) -> None:
        """The relay may not hold what it should."""

    def note_listening(self, seat: "KeptSeat") -> None:
        """The seat has begun or ceased to listen."""


class KeptSeat:
    __slots__ = (
        "_chars",
        "_is_released",
        "events",
        "expected",
        "group",
        "hears_from",
        "holds",
        "is_spent",
        "mark",
        "owner",
        "read_until",
        "since",
        "stand_in",
    )

    overflowed = False

    def __init__(self, stand_in: "StandIn", owner: Owner, terms: Keeping) -> None:
        self.stand_in, self.owner = stand_in, owner
        self.since, self.read_until = terms.since, terms.read_until
        self.expected, self.holds = terms.expected, terms.holds
        self.hears_from = 0
        """Live events that are dated earlier are passed over, as the follower's own subscription would."""
        self.group: Group | None = None
        self.mark: ClockMark | None = None
        """Set while it is caught up and its subscription is unbroken."""
        self.events: tuple[Event, ...] = ()
        self.is_spent = self._is_released = False
        self._chars = 0

    @property
    def terms(self) -> Keeping:
        stand_in = self.stand_in
        since = self.since if self.read_until is None else max(self.since, self.read_until - stand_in.margin_seconds)
        return Keeping(since, stand_in.stream, stand_in.margin_seconds, self.read_until, self.expected, self.holds)

    @property
    def is_whole(self) -> bool:
        """All that its agent has not taken is among its `events`."""
        return self.mark is not None and not self.is_spent and not self.mark.has_jumped()

    def sit(self, group: Group) -> None:
        self.group = group
        group.add(self.owner.pubkey, self)

    def release(self) -> None:
        if self._is_released:
            return
        self._is_released = True
        self.spend()
        self.stand_in.forget(self)
        if group := self.group:
            self.group = None
            group.leave(self.owner.pubkey, self)

    def spend(self) -> None:
        self.stand_in.chars -= self._chars
        self.is_spent, self.events, self._chars = True, (), 0

    def put_if_wanted(self, event: Event, chars: int, *, is_stored: bool = False) -> None:
        if short_id(event.id) == self.expected or event.created_at < self.hears_from:
            return
        chars = max(chars, LEAST_EVENT_CHARS)
        if self.expected is not None or self._chars + chars > MAX_CHARS_EACH or self.stand_in.chars > MAX_CHARS:
            self.spend()
        elif not self.is_spent:
            self.events += (event,)
            self._chars += chars
            self.stand_in.chars += chars
        self.owner.note_event(is_stored=is_stored)

    def prove(self, loop_seconds: float) -> None:
        if self.mark and self.stand_in.stream and not (self.events or self.is_spent):
            self.read_until = self.mark.proved_date(loop_seconds) or self.read_until

    def end(self, error: RelayError) -> None:
        if self.stand_in.is_closed:
            return
        was_listening, self.group, self.mark = self.mark is not None and not self.is_spent, None, None
        self.stand_in.mend(self, error)
        if was_listening:
            self.owner.note_listening(self)


class StandIn:
    """For one stream of one relay."""

    def __init__(
        self,
        url: str,
        sharing: SharedRelay,
        shape: Shape,
        terms: Keeping,
        tasks: Tasks,
        *,
        clock: Clock,
        taken_by: Callable[[Sequence[int]], Awaitable[Mapping[int, Container[str]]]],
    ) -> None:
        """`taken_by` gives the short ids of the events that each of these agents has taken already."""
        self.url, self.sharing, self.shape = url, sharing, shape
        self.stream, self.margin_seconds = terms.stream, terms.margin_seconds
        self.chars = 0
        self.is_closed = False
        self._clock = clock
        self._taken_by = taken_by
        self._tasks = tasks
        self._routine = Routine(self._mend_all, tasks)
        self._broken: dict[KeptSeat, None] = {}
        self._seats = self._failures = 0
        self._is_resting = False

    @property
    def is_catching_up(self) -> bool:
        """Also between two tries at a relay that is connected."""
        return self._routine.is_running or (
            0 < self._failures <= 3 and self._is_resting and self.sharing.relay.is_connected
        )

    def keep(self, owner: Owner, terms: Keeping, live: tuple[Group, ClockMark, int] | None = None) -> KeptSeat:
        """`live` is where a follower that has taken everything sits at this moment, and its `since`."""
        seat = KeptSeat(self, owner, terms)
        if not self._seats:
            self.sharing.hold()
        self._seats += 1
        if live:
            seat.sit(live[0])
            _, seat.mark, seat.hears_from = live
        else:
            self.mend(seat)
        return seat

    def forget(self, seat: KeptSeat) -> None:
        self._broken.pop(seat, None)
        self._seats -= 1
        if not self._seats:
            self.sharing.release()

    def close(self) -> None:
        """Its tasks have been closed, and the daemon is about to end."""
        self.is_closed = True
        self.sharing.relay.cancel_call(self._end_rest)

    def mend(self, seat: KeptSeat, error: RelayError | None = None) -> None:
        self._broken[seat] = None
        if error:
            self._rest(error)
        elif not self._is_resting:
            self._routine.wake()

    def _rest(self, error: RelayError) -> None:
        if not self._is_resting:
            self._is_resting = True
            self._failures = 1 if isinstance(error, DisconnectedError) else self._failures + 1
            self._tasks.call_later(retry_seconds(self._failures), self._wait_for_relay)

    def _wait_for_relay(self) -> None:
        self.sharing.relay.call_when_connected(self._end_rest)

    def _end_rest(self) -> None:
        self._is_resting = False
        self._routine.wake()

    async def _mend_all(self) -> None:
        while self._broken and not self._is_resting:
            try:
                await self._catch_up(list(islice(self._broken, MAX_KEYS)))
            except RelayError as error:
                self._rest(error)
            else:
                self._failures *= self._is_resting

    async def _catch_up(self, seats: list[KeptSeat]) -> None:
        """Stored events are read only once the subscription is open, so that none falls between the two."""
        mark = ClockMark(self._clock)
        unseated = {seat.owner.pubkey: seat for seat in seats if not seat.group}

        def place(pubkey: str, group: Group) -> None:
            if unseated[pubkey] in self._broken:
                unseated[pubkey].sit(group)

        is_shared = await self.sharing.follow_all(self.shape, unseated, place)
        for seat in seats:
            is_misdated = (seat.read_until or 0) > self._clock()  # by a clock that was ahead, so it vouches for nothing
            if seat in self._broken and (is_misdated or seat.is_spent or not (is_shared or seat.group)):
                self._give_up(seat)
        groups = {seat: seat.group for seat in seats if seat.group and seat in self._broken}
        stored = await self.sharing.read_all(self.shape, {seat.owner.pubkey: seat.terms.since for seat in groups})
        with_events = [seat.owner.id for seat in groups if seat.expected is None and stored[seat.owner.pubkey]]
        taken = await self._taken_by(with_events) if with_events else {}
        if mark.has_jumped():
            return
        for seat, group in groups.items():
            if seat.group is group:
                self._judge(seat, stored[seat.owner.pubkey], taken.get(seat.owner.id, ()), mark)

    def _judge(self, seat: KeptSeat, stored: list[Event] | None, taken: Container[str], mark: ClockMark) -> None:
        if stored is None or (seat.expected is not None and {short_id(each.id) for each in stored} != {seat.expected}):
            self._give_up(seat)
            return
        seat.hears_from = seat.terms.since if seat.expected is None else 0
        for event in stored:
            if short_id(event.id) not in taken:
                seat.put_if_wanted(event, len(event.content), is_stored=True)
        del self._broken[seat]
        if not seat.is_spent:
            seat.mark = mark
            seat.prove(mark.made_at)
            seat.owner.note_listening(seat)

    def _give_up(self, seat: KeptSeat) -> None:
        del self._broken[seat]
        seat.spend()
        (seat.owner.note_gap if seat.expected is None else seat.owner.note_doubt)()
