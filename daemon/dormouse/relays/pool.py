"""The process's connections to relays, shared by all its agents."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Self

import anyio

from dormouse.base.clock import Clock
from dormouse.base.network import NetworkPolicy
from dormouse.nostr.keys import Keys
from dormouse.nostr.relay_lists import normalize_relay_url
from dormouse.relays.client import RelayClient
from dormouse.relays.clock_mark import ClockMark
from dormouse.relays.connection import Connection
from dormouse.relays.link import Link
from dormouse.relays.relay import Relay
from dormouse.relays.sharing.shared import SharedRelay
from dormouse.relays.stranger_sockets import StrangerSockets
from dormouse.relays.transport import Dialer

# Backoff, pace and limits are remembered for this many relays; past it, unused strangers' ones are forgotten.
MAX_REMEMBERED_RELAYS = 1000
CLOCK_CHECK_SECONDS = 10

_normalize = lru_cache(maxsize=MAX_REMEMBERED_RELAYS)(normalize_relay_url)


class RelayPool:
    """An async context manager. It dials nothing until asked, and leaving it closes every socket."""

    def __init__(self, dialer: Dialer, clock: Clock, *, stretch: float = 1) -> None:
        """`stretch` multiplies the time between its checks for a dead socket or a clock that has jumped."""
        self._stretch = stretch
        self._dialer = dialer
        self._clock = clock
        self._relays: dict[tuple[str, str | None, bool, str], Relay] = {}  # by URL, proxy, guard and sole user
        self._sharing: dict[Relay, SharedRelay] = {}
        self._closed = False

    async def __aenter__(self) -> Self:
        self._stranger_sockets = StrangerSockets(self._stranger_connections)
        self._tasks = await anyio.create_task_group().__aenter__()
        self._tasks.start_soon(self._watch_clock)
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self._closed = True
        for relay in self._relays.values():
            relay.close()
        self._tasks.cancel_scope.cancel()
        # The body's exception is kept from the task group, which would wrap it in an ExceptionGroup.
        await self._tasks.__aexit__(None, None, None)

    def client(self, keys: Keys, own_relays: Sequence[str], policy: NetworkPolicy) -> RelayClient:
        """A URL outside `own_relays` is a stranger's: capped, and guarded unless the policy allows it."""
        own = frozenset(map(_normalize, own_relays))

        def relay_at(text: str) -> Relay:
            url = _normalize(text)
            return self._relay(url, policy, keys.pubkey if policy.apart else "", is_own=url in own)

        return RelayClient(keys, self._clock, relay_at, self._sharing_of)

    def sharing(self, url: str, policy: NetworkPolicy) -> SharedRelay:
        """What the agents with this policy share on a relay of their own."""
        return self._sharing_of(self._relay(_normalize(url), policy, "", is_own=True))

    def _sharing_of(self, relay: Relay) -> SharedRelay:
        if relay not in self._sharing:
            self._sharing[relay] = SharedRelay(Link(relay, None, self._clock), self._tasks)
        return self._sharing[relay]

    def _relay(self, url: str, policy: NetworkPolicy, sole_user: str, *, is_own: bool) -> Relay:
        guarded = not (is_own or policy.allow_private)
        key = (url, policy.proxy_for(url), guarded, sole_user)
        if (relay := self._relays.get(key)) is None:
            self._forget_one_if_full()
            relay = self._relays[key] = Relay(url, policy, self._dialer, self._tasks, guarded=guarded)
            relay.stranger_sockets, relay.stretch = self._stranger_sockets, self._stretch
            if self._closed:
                relay.close()
        if is_own:
            relay.stranger_sockets = None
        return relay

    def _forget_one_if_full(self) -> None:
        if len(self._relays) >= MAX_REMEMBERED_RELAYS:
            for key, relay in self._relays.items():
                if relay.stranger_sockets and relay.is_unused:
                    del self._relays[key]
                    self._sharing.pop(relay, None)
                    return

    def _stranger_connections(self) -> Iterator[Connection]:
        for relay in self._relays.values():
            if relay.stranger_sockets:
                yield from relay.connections

    async def _watch_clock(self) -> None:
        """After a suspend, sockets may be dead and events missed; after a jump, every `since` is suspect."""
        mark = ClockMark(self._clock)
        while True:
            await anyio.sleep(CLOCK_CHECK_SECONDS * self._stretch)
            if mark.has_jumped():
                mark = ClockMark(self._clock)
                for relay in self._relays.values():
                    for connection in relay.connections:
                        connection.drop_live_subscriptions("the clock jumped")
                        connection.probe_soon()
