"""One identity's requests to one relay: each finds a socket, and is resent after AUTH or on a roomier one."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

import anyio

from dormouse.base.clock import Clock
from dormouse.base.errors import RelayError
from dormouse.base.precedence import goes_first
from dormouse.base.waiting import loop_time
from dormouse.nostr import kinds
from dormouse.nostr.events import Event, sign_event
from dormouse.nostr.filters import Filter
from dormouse.nostr.keys import Keys
from dormouse.relays.auth import Login
from dormouse.relays.connection import Connection
from dormouse.relays.frames import (
    AuthRefusedError,
    DisconnectedError,
    RefusedError,
    SocketFullError,
    is_about_rate,
    is_ban,
    prefix_of,
)
from dormouse.relays.paging import Page
from dormouse.relays.relay import Relay
from dormouse.relays.relay_types import Delivery, Verdict
from dormouse.relays.slots import Traffic
from dormouse.relays.slowdown import LONGEST_GAP_SECONDS
from dormouse.relays.subscription import Subscription

# A full socket, a shared one, our own before AUTH and after it; and the same again for races between them.
MAX_SENDS = 8
# A longer wait for a paced turn belongs in the outbox. What goes first books its turn further ahead, and so gets it.
MAX_PACING_SECONDS = 5

_MANY = "many"  # stands where a key would, so that no agent claims a socket that serves the others
_DM_KINDS = frozenset((kinds.LEGACY_DM, kinds.GIFT_WRAP))

T = TypeVar("T")


class Link:
    __slots__ = ("_clock", "_keys", "relay")

    def __init__(self, relay: Relay, keys: Keys | None, clock: Clock) -> None:
        """With no keys it asks for many agents at once, and never authenticates."""
        self.relay = relay
        self._keys = keys
        self._clock = clock

    @property
    def _user(self) -> str:
        return self._keys.pubkey if self._keys else _MANY

    async def publish(self, event: Event) -> Delivery:
        relay, slowdown = self.relay, self.relay.slowdown
        if not relay.is_down:
            wait = slowdown.wait_seconds()
            if wait > (LONGEST_GAP_SECONDS if goes_first.get() else MAX_PACING_SECONDS):
                return Delivery(Verdict.RATE_LIMITED, slowdown.words, wait)
            slowdown.book()
            if wait:
                await anyio.sleep(wait)
        sent_at, event_json = loop_time(), event.to_json()
        try:
            words = await self._request(lambda to, _: to.submit("EVENT", event.id, event_json), Traffic.PUBLISH)
        except RelayError as error:
            relay.record.words = words = str(error)
            if is_about_rate(words) and not isinstance(error, DisconnectedError):
                slowdown.refused(words, sent_at=sent_at, is_ban=is_ban(words))
                return Delivery(Verdict.RATE_LIMITED, words, slowdown.wait_seconds())
            if isinstance(error, RefusedError):
                return Delivery(Verdict.REFUSED, words)
            return Delivery(Verdict.FORBIDDEN if relay.is_forbidden else Verdict.UNREACHABLE, words)
        slowdown.accepted(sent_at)
        return Delivery(Verdict.ACCEPTED, words)

    async def subscribe(self, wanted: Filter, use: Traffic) -> tuple[Connection, Subscription]:
        async def send(connection: Connection, _: Login) -> tuple[Connection, Subscription]:
            return connection, await connection.subscribe(wanted, use)

        async def send_as_ourselves(connection: Connection, login: Login) -> tuple[Connection, Subscription]:
            """nostr-rs-relay refuses nothing: it challenges once, and leaves DMs out until it is answered."""
            was_anonymous = not login.rounds
            subscription = await connection.subscribe(wanted, use)
            if was_anonymous and connection.challenge:
                connection.unsubscribe(subscription)
                raise RefusedError("auth-required: the relay may hide DMs from readers whom it does not know")
            return connection, subscription

        asks_for_dms = not _DM_KINDS.isdisjoint(wanted.get("kinds", ()))
        if asks_for_dms and self.relay.auth_refusals.words_for(self._user) is None:
            with suppress(AuthRefusedError):  # other relays only offer AUTH, and serve DMs without it
                return await self._request(send_as_ourselves, use)
        return await self._request(send, use)

    async def fetch(self, wanted: Filter) -> Page:
        connection, subscription = await self.subscribe(wanted, Traffic.QUERY)
        connection.unsubscribe(subscription)
        return subscription.pop_page()

    async def _request(self, send: Callable[[Connection, Login], Awaitable[T]], use: Traffic) -> T:
        relay, pubkey = self.relay, self._user
        private = False
        authenticated: Connection | None = None
        words = ""
        for _ in range(MAX_SENDS):
            connection, login = await relay.connect(pubkey, use, private=private)
            rounds_seen, sent_at = login.rounds, loop_time()
            try:
                return await send(connection, login)
            except RefusedError as error:
                words = str(error)
                if isinstance(error, SocketFullError):
                    continue
                if self._keys is None or not login.is_called_for(connection, words):
                    raise
            login.round_trip_seconds = loop_time() - sent_at
            if rounds_seen and login.is_confirmed and prefix_of(words) == "restricted":
                # The relay knows us and denies this one request. Others may still need AUTH.
                raise AuthRefusedError(words)
            if (earlier := relay.auth_refusals.words_for(pubkey)) is not None:
                raise AuthRefusedError(earlier)
            if not relay.claim(connection, pubkey):
                private = connection.error is None
                continue
            if authenticated is connection and login.is_confirmed:
                raise AuthRefusedError(words)  # of this request; the key was accepted, and may do for others
            try:
                if authenticated is connection:
                    raise AuthRefusedError(words)
                await login.authenticate(connection, self._sign_challenge, rounds_seen)
            except AuthRefusedError as error:
                relay.auth_refusals.add(pubkey, str(error))
                raise
            authenticated = connection
        raise RefusedError(words)

    def _sign_challenge(self, challenge: str) -> Event:
        assert self._keys
        tags = [("relay", self.relay.url), ("challenge", challenge)]
        return sign_event(self._keys, kinds.AUTH, "", tags, int(self._clock()))
