"""The subscriptions open on one socket, and which of them each of the relay's frames is for."""

import json
from collections.abc import Callable
from itertools import count

from dormouse.base.errors import RelayError
from dormouse.nostr.filters import Filter
from dormouse.relays import frames
from dormouse.relays.frames import RefusedError, SocketFullError
from dormouse.relays.paging import past_caches
from dormouse.relays.slots import Room, SubscriptionLimit, Traffic
from dormouse.relays.subscription import StaleSubscriptionError, Subscription

# Bounds the CLOSE frames that a relay can draw from us with EOSEs for subscriptions that are gone.
MAX_ABANDONED = 256
# Of all the filters that are open on a socket. rust-nostr's relay refuses more than 1 MiB, however few they are.
FOLLOWED_CHARS = 300_000
MAX_CHARS = 800_000


class SubscriptionTable:
    def __init__(self, limit: SubscriptionLimit, send: Callable[[str], None], on_room: Callable[[], None]) -> None:
        self._limit = limit
        self._send = send
        self._on_room = on_room
        self._numbers = count(1)
        self._open: dict[str, Subscription] = {}
        self._follows = self._chars = 0
        # Closed before their EOSE. nostr-relay-core opens a subscription only then, missing such a CLOSE.
        self._abandoned: dict[str, None] = {}
        self.unsettled: set[str] = set()
        """The abandoned ones that may yet take a slot."""

    def __len__(self) -> int:
        return len(self._open)

    @property
    def live(self) -> list[Subscription]:
        return [each for each in self._open.values() if each.is_live]

    def room(self, use: Traffic) -> Room:
        queries = len(self._open) - self._follows + len(self.unsettled)
        if use is Traffic.FOLLOW and self._chars > FOLLOWED_CHARS:
            return Room.NONE
        room = self._limit.room(use, follows=self._follows, queries=queries)
        return Room.SOON if (use, room) == (Traffic.QUERY, Room.NOW) and self._chars > MAX_CHARS else room

    def open(self, wanted: Filter, use: Traffic) -> Subscription:
        subscription = Subscription(str(next(self._numbers)), wanted, use, rank=len(self._open))
        asked = past_caches(wanted, subscription.sent_at) if use is Traffic.QUERY else wanted  # it keeps only `wanted`
        self._send(text := json.dumps(["REQ", subscription.id, asked], separators=(",", ":")))
        subscription.chars = len(text)
        self._chars += subscription.chars
        self._open[subscription.id] = subscription
        self._follows += use is Traffic.FOLLOW
        return subscription

    def close(self, subscription: Subscription, error: RelayError | None = None) -> None:
        if subscription.id not in self._open:
            return
        self._send(f'["CLOSE","{subscription.id}"]')
        if not subscription.is_live:
            self._abandoned[subscription.id] = None
            if len(self._abandoned) > MAX_ABANDONED:
                del self._abandoned[next(iter(self._abandoned))]
            if not isinstance(error, RefusedError):
                self.unsettled.add(subscription.id)
        self._end(subscription, error or StaleSubscriptionError("the subscription was closed"))

    def end_all(self, words: str) -> None:
        while self._open:  # ending one may close another
            self._end(next(iter(self._open.values())), frames.DisconnectedError(words))

    def settle(self, subscription_ids: set[str]) -> None:
        self.unsettled -= subscription_ids
        self._on_room()

    def take(self, frame: frames.EventFrame | frames.EndOfStored | frames.Closed, chars: int) -> bool:
        """False for an event that is forged or was not asked for."""
        name = frame.subscription_id
        if (subscription := self._open.get(name)) is None:
            if name in self._abandoned and not isinstance(frame, frames.EventFrame):
                del self._abandoned[name]
                if isinstance(frame, frames.EndOfStored):
                    self._send(f'["CLOSE","{name}"]')
                self.settle({name})
        elif isinstance(frame, frames.EventFrame):
            is_good = subscription.add(frame.body, chars)
            if subscription.overflowed:
                self.close(subscription, StaleSubscriptionError("events came faster than we took them"))
            return is_good
        elif isinstance(frame, frames.EndOfStored):
            subscription.go_live()
        else:
            self._end(subscription, self._refusal(subscription, frame.words or "the relay closed the subscription"))
        return True

    def take_notice(self, words: str) -> bool:
        """A NOTICE names no request. Two refusals are worth a guess, which at worst costs a resend."""
        is_about_count = frames.is_about_subscription_count(words)
        if not (is_about_count or frames.is_about_identity(words)):
            return False
        waiting = [each for each in self._open.values() if not each.frames]
        if waiting:
            refused = max(waiting, key=lambda each: each.rank) if is_about_count else waiting[0]
            self.close(refused, self._refusal(refused, words))
        return bool(waiting)

    def learn_limit(self, refused: Subscription, words: str) -> SocketFullError:
        self._limit.refused_at = min(self._limit.value, refused.rank)
        return SocketFullError(words)

    def _refusal(self, subscription: Subscription, words: str) -> RefusedError:
        if subscription.rank and not subscription.is_live and frames.is_about_subscription_count(words):
            return self.learn_limit(subscription, words)
        return RefusedError(words)

    def _end(self, subscription: Subscription, error: RelayError) -> None:
        del self._open[subscription.id]
        self._chars -= subscription.chars
        self._follows -= subscription.use is Traffic.FOLLOW
        subscription.end(error)
        self._on_room()
