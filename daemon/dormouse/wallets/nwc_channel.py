"""Requests to an NWC wallet, and its notifications, over the relay pool.

Relays do not keep responses, so each request has a subscription of its own, and goes to a relay only once that
relay is listening for the answer. The subscription names the request and no date, so the wallet's clock cannot
hide the answer. Relays see the connection's key, never the agent's.
"""

import math
from collections.abc import Callable
from urllib.parse import urlsplit

import anyio

from dormouse.base.clock import HOUR, MINUTE, Clock
from dormouse.base.errors import RelayError, WalletError
from dormouse.base.network import NetworkPolicy
from dormouse.base.scheduler import Tasks, open_tasks
from dormouse.base.waiting import Changes, loop_time
from dormouse.lightning.nwc_uri import NwcUri
from dormouse.nostr.events import Event
from dormouse.nostr.relay_lists import newest
from dormouse.relays.pool import RelayPool
from dormouse.relays.relay_types import Verdict
from dormouse.wallets import nwc_wire as wire
from dormouse.wallets.checks import UnknownKeyError, safe_words
from dormouse.wallets.nwc_wire import Encryption, Fields

ANSWER_SECONDS = 30  # a dial, two queries and a wallet on a phone or behind Tor
PAY_SECONDS = 90  # nodes look for a route for about a minute
PAY_EXPIRY_SECONDS = 60  # a wallet that gets the request later than this is told not to pay
RECONNECT_SECONDS = 3  # enough for the pool's first redial
ANNOUNCEMENT_SECONDS = HOUR  # wallets are upgraded now and then
MAX_SECONDS_AHEAD = 10 * MINUTE  # relays refuse events that are dated 15 minutes ahead
NOTIFICATION_LOOKBACK_SECONDS = HOUR  # for a slow clock; some relays replay all since then
MAX_OPEN_REQUESTS = 6  # of payments, and again of the rest: with notifications they fit one socket


class SilentWalletError(WalletError):
    """A relay took the request, and no answer came."""


class RefusedRequestError(WalletError):
    def __init__(self, code: str, words: str) -> None:
        super().__init__(words)
        self.code = code


class _UnknownConnectionError(RefusedRequestError, UnknownKeyError):
    pass


class _Listener:
    """A `Follower` that passes on events, and says when it begins to listen."""

    def __init__(
        self, on_event: Callable[[Event], None], on_change: Callable[[], None], since: Callable[[], int | None]
    ) -> None:
        self.is_listening = False
        self.was_interrupted = False
        self._on_event = on_event
        self._on_change = on_change
        self._since = since

    def since(self) -> int | None:
        return self._since()

    async def take(self, events: list[Event], *, stored: bool) -> None:
        for event in events:
            self._on_event(event)

    async def caught_up(self, as_of: int) -> None:
        if not self.is_listening:
            self.is_listening = True
            self._on_change()

    def interrupted(self) -> None:
        self.is_listening, self.was_interrupted = False, True
        self._on_change()


class _Exchange:
    def __init__(self, request: Event) -> None:
        self.request = request
        self.response: Event | None = None
        self.was_sent = False
        self.troubles: list[str] = []
        """One for each relay that will not carry the request."""
        self.changes = Changes()

    def take(self, response: Event) -> None:
        self.response = self.response or response
        self.changes.notify()

    def give_up(self, url: str, words: str) -> None:
        self.troubles.append(f"{urlsplit(url).netloc}: {words}")  # the path may hold a token
        self.changes.notify()


class NwcChannel:
    def __init__(self, uri: NwcUri, pool: RelayPool, policy: NetworkPolicy, clock: Clock) -> None:
        self._uri = uri
        self._client = pool.client(uri.keys, uri.relays, policy)
        self._clock = clock
        self._announcement: Event | None = None
        self._announcement_due = -math.inf
        self._announcing = anyio.Lock()
        self._encryption = Encryption.NIP04
        self._wallet_epoch: float | None = None  # the wallet's date at loop time 0
        # Apart, so that slow payments never hold up a look at the wallet.
        self._paying = anyio.Semaphore(MAX_OPEN_REQUESTS)
        self._reading = anyio.Semaphore(MAX_OPEN_REQUESTS)

    def wallet_now(self) -> int:
        """The date by the wallet's clock, as its last response showed it."""
        return int(self._clock() if self._wallet_epoch is None else self._wallet_epoch + loop_time())

    async def announced_methods(self) -> frozenset[str] | None:
        await self._read_announcement()
        return wire.announced_methods(self._announcement) or None if self._announcement else None

    async def call(self, method: str, params: Fields, *private: str) -> Fields:
        """The result. Errors do not quote the `private` texts."""
        await self._read_announcement()
        encryption = self._encryption
        try:
            return await self._call_in(encryption, method, params, private)
        except RefusedRequestError as refusal:
            if refusal.code != "UNSUPPORTED_ENCRYPTION":
                raise
        except SilentWalletError:
            self._announcement_due = -math.inf
            if self._announcement is not None or self._wallet_epoch is not None or method == "pay_invoice":
                raise
        # The wallet could not read the request, or has neither announced an encryption nor ever answered.
        return await self._call_in(encryption.other, method, params, private)

    def watch(self, tasks: Tasks, on_listening: Callable[[], None], on_notification: Callable[[Fields], None]) -> None:
        uri = self._uri
        wanted = {"kinds": list(wire.NOTIFICATIONS), "authors": [uri.wallet_pubkey], "#p": [uri.keys.pubkey]}

        def listen(url: str) -> None:
            listener: _Listener = _Listener(
                lambda event: on_notification(wire.read_message(uri, event) or {}),
                lambda: on_listening() if listener.is_listening else None,
                lambda: min(int(self._clock()), self.wallet_now()) - NOTIFICATION_LOOKBACK_SECONDS,
            )
            self._client.follow(tasks, url, wanted, listener)

        for url in uri.relays:
            listen(url)

    async def _read_announcement(self) -> None:
        if loop_time() < self._announcement_due:
            return
        waited = self._announcing.locked()
        async with self._announcing:
            if waited:
                return
            wanted = {"kinds": [wire.INFO], "authors": [self._uri.wallet_pubkey]}
            try:
                found = newest(await self._client.lookup(self._uri.relays, wanted))
            except RelayError:
                return  # the request itself will meet the trouble, and name it
            self._announcement_due = loop_time() + ANNOUNCEMENT_SECONDS
            if found and found != self._announcement:
                self._announcement, self._encryption = found, wire.announced_encryption(found)

    async def _call_in(self, encryption: Encryption, method: str, params: Fields, private: tuple[str, ...]) -> Fields:
        event = await self._ask(encryption, method, params)
        self._wallet_epoch = event.created_at - loop_time()
        response = wire.read_message(self._uri, event) or {}
        error = wire.read_error(response)
        if error is None or error[0] != "UNSUPPORTED_ENCRYPTION":
            self._encryption = encryption
        if error:
            raise _refusal(method, *error, private)
        if not isinstance(result := response.get("result"), dict):
            raise strange_answer(method)
        return result

    async def _ask(self, encryption: Encryption, method: str, params: Fields) -> Event:
        is_payment = method == "pay_invoice"
        turns, seconds = (self._paying, PAY_SECONDS) if is_payment else (self._reading, ANSWER_SECONDS)
        try:
            with anyio.fail_after(seconds):
                await turns.acquire()
        except TimeoutError:
            raise WalletError("The NWC wallet is busy with earlier requests. Try again later.") from None
        try:
            # By the later clock, or else the wallet or the relay would find the request old on arrival.
            now = int(self._clock())
            latest = max(now, self.wallet_now())
            created_at = min(latest, now + MAX_SECONDS_AHEAD)
            expires_at = latest + PAY_EXPIRY_SECONDS if is_payment else None
            request = wire.write_request(self._uri, encryption, method, params, created_at, expires_at)
            return await self._exchange(_Exchange(request), seconds)
        finally:
            turns.release()

    async def _exchange(self, exchange: _Exchange, seconds: float) -> Event:
        relays = self._uri.relays
        async with open_tasks() as tasks:
            for url in relays:
                tasks.start(self._send, exchange, url, tasks)
            await exchange.changes.wait_until(
                lambda: exchange.response or len(exchange.troubles) == len(relays), seconds
            )
        if exchange.response:
            return exchange.response
        if exchange.was_sent:
            raise SilentWalletError(
                "The NWC wallet did not answer in time. Check that it runs, and that it still has this connection."
            )
        troubles = "; ".join(exchange.troubles) or "no answer in time"
        raise WalletError(f"No relay took a request for the NWC wallet ({troubles}). Check the network and the clock.")

    async def _send(self, exchange: _Exchange, url: str, tasks: Tasks) -> None:
        wanted = {"kinds": [wire.RESPONSE], "authors": [self._uri.wallet_pubkey], "#e": [exchange.request.id]}
        listener = _Listener(exchange.take, exchange.changes.notify, lambda: None)
        self._client.follow(tasks, url, wanted, listener)
        await exchange.changes.until(lambda: listener.is_listening or listener.was_interrupted)
        if not await exchange.changes.wait_until(lambda: listener.is_listening, RECONNECT_SECONDS):
            exchange.give_up(url, self._client.health(url).words)
            return
        while (delivery := await self._client.publish(url, exchange.request)).verdict is Verdict.RATE_LIMITED:
            if delivery.retry_after > ANSWER_SECONDS:
                break
            await anyio.sleep(max(delivery.retry_after, 1))
        if delivery.verdict in (Verdict.ACCEPTED, Verdict.UNREACHABLE):  # only the OK may have been lost
            exchange.was_sent = True
        else:
            exchange.give_up(url, delivery.words)


def strange_answer(method: str) -> WalletError:
    return WalletError(f"The NWC wallet's answer to {method} cannot be read. Update the wallet, or use another.")


def forbidden(method: str) -> RefusedRequestError:
    return _refusal(method, "RESTRICTED", "", ())


def _refusal(method: str, code: str, message: str, private: tuple[str, ...]) -> RefusedRequestError:
    advice = {
        "UNAUTHORIZED": " Make a new connection in the wallet.",
        "EXPIRED": " Make a new connection in the wallet.",
        "RESTRICTED": f" In the wallet, allow this connection to use {method}.",
        "NOT_IMPLEMENTED": f" Use a wallet that offers {method}.",
        "QUOTA_EXCEEDED": " Raise this connection's budget in the wallet.",
    }.get(code, "")
    words = safe_words(f"{code}: {message}" if message else code, *private)
    kind = _UnknownConnectionError if code in ("UNAUTHORIZED", "EXPIRED") else RefusedRequestError
    return kind(code, f"The NWC wallet refused {method} ({words}).{advice}")
