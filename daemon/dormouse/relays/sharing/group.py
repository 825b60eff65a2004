"""One subscription for many keys. Each follower has a seat in it: a `Subscription` with bounds of its own."""

from collections.abc import Callable
from typing import Protocol

import anyio

from dormouse.base.errors import RelayError
from dormouse.nostr.events import Event
from dormouse.nostr.filters import Filter
from dormouse.relays.connection import PROOF_MARGIN_SECONDS, Connection
from dormouse.relays.sharing.shapes import Shape
from dormouse.relays.slots import Traffic
from dormouse.relays.subscription import StaleSubscriptionError, Subscription


class Seat(Protocol):
    @property
    def overflowed(self) -> bool: ...

    def put_if_wanted(self, event: Event, chars: int) -> None: ...

    def prove(self, loop_seconds: float) -> None: ...

    def end(self, error: RelayError) -> None: ...


class Group:
    def __init__(self, shape: Shape, connection: Connection, on_end: Callable[["Group"], None]) -> None:
        self.connection = connection
        self.named: frozenset[str] = frozenset()
        """The keys in its filter, seated or not."""
        self.seats: dict[str, list[Seat]] = {}
        self.error: RelayError | None = None
        self._shape = shape
        self._on_end = on_end
        self._subscriptions: list[Subscription] = []  # the last is the current one

    def adopt(self, subscription: Subscription, pubkeys: frozenset[str]) -> None:
        """Takes a subscription on this group's socket, just past its EOSE, in place of the current one."""
        # What it holds so far is found by a new seat's catch-up, and reaches older seats by its forerunner.
        subscription.hand_over(self)
        self._subscriptions.append(subscription)
        self.named = pubkeys
        if error := self.error or subscription.error:
            self.end(error)

    async def retire_forerunner(self) -> None:
        """Not at once: an event stored just before the new subscription may be on its way to the old one."""
        replaced = self._subscriptions[-2:-1]
        await anyio.sleep(PROOF_MARGIN_SECONDS)
        for subscription in replaced:
            self._close(subscription)
        self._end_if_empty()

    def seat(self, pubkey: str, wanted: Filter) -> Subscription:
        seat = Subscription("", wanted, Traffic.FOLLOW, rank=0)
        seat.go_live()
        self.add(pubkey, seat)
        return seat

    def add(self, pubkey: str, seat: Seat) -> None:
        self.seats[pubkey] = [*self.seats.get(pubkey, ()), seat]

    def leave(self, pubkey: str, seat: Seat) -> None:
        self._unseat(pubkey, seat)
        self._end_if_empty()

    def wants(self, body: dict[str, object]) -> bool:
        return not self.seats.keys().isdisjoint(self._shape.keys_claimed_by(body))

    def put(self, event: Event, chars: int) -> None:
        for pubkey in self._shape.keys_of(event):
            for seat in list(self.seats.get(pubkey, ())):
                seat.put_if_wanted(event, chars)
                if seat.overflowed:
                    self._unseat(pubkey, seat)
                    seat.end(StaleSubscriptionError("events came faster than we took them"))

    def prove(self, loop_seconds: float) -> None:
        for seats in self.seats.values():
            for seat in seats:
                seat.prove(loop_seconds)

    def end(self, error: RelayError) -> None:
        for subscription in list(self._subscriptions):
            self._close(subscription)
        if self.error is None:
            self.error = error
            self._on_end(self)
            for seats in self.seats.values():
                for seat in seats:
                    seat.end(error)

    def _unseat(self, pubkey: str, seat: Seat) -> None:
        if seat in (seats := self.seats.get(pubkey, [])):
            seats.remove(seat)
            if not seats:
                del self.seats[pubkey]

    def _end_if_empty(self) -> None:
        if not self.seats:
            self.end(StaleSubscriptionError("the subscription was closed"))

    def _close(self, subscription: Subscription) -> None:
        if subscription in self._subscriptions:
            self._subscriptions.remove(subscription)
            subscription.hand_over(None)
            self.connection.unsubscribe(subscription)
