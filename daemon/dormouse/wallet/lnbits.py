"""A wallet on an LNbits server, tested with version 1.6. The invoice key is enough for all that is here."""

import itertools
import logging
import random
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

import anyio
from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt

from dormouse.endpoint import Endpoint, NoReplyError, Reply, clean_base_url, clean_key
from dormouse.errors import UsageError, WalletError
from dormouse.invoices import Invoice, parse_invoice
from dormouse.network import HttpClients, NetworkPolicy
from dormouse.wallet.base import Payment

log = logging.getLogger(__name__)

REQUEST_SECONDS = 20  # an invoice waits for the node behind LNbits, perhaps over Tor
MAX_REPLY_BYTES = 16 * 2**20  # a full page of rows that each carry a long invoice and a zap request
FIRST_PAGE_ROWS = 20  # most polls find nothing new
PAGE_ROWS = 1000  # the most that LNbits serves
MAX_PAGES = 200  # a server that never reaches the end must not fill the memory
MAX_MEMO_BYTES = 639  # the most that an invoice's description holds
MAX_QUOTED_CHARS = 200  # of the server's words in an error
FIRST_RECONNECT_SECONDS = 1.0
MAX_RECONNECT_SECONDS = 60.0  # polling covers the gap; a socket that lasts this long resets the wait
HINT_GAP_SECONDS = 0.1  # each hint costs requests, and LNbits announces one payment several times

# The socket's path is the key, and websockets writes the path to its debug log.
_SILENT = logging.Logger("lnbits-socket", logging.CRITICAL + 1)


class LnbitsWallet:
    def __init__(self, url: str, key: str, http: HttpClients, policy: NetworkPolicy) -> None:
        self._url = clean_base_url(url, "LNbits", "https://lnbits.example.com").removesuffix("/api/v1")
        self._key = clean_key(key, "LNbits")
        self._http = http
        self._policy = policy
        self._api = Endpoint(f"{self._url}/api/v1", {"X-Api-Key": self._key}, http, policy, MAX_REPLY_BYTES)

    async def balance_msat(self) -> int:
        match await self._call("/wallet"):
            case {"balance": balance} if type(balance) is int:
                return balance
        raise self._strange_reply()

    async def create_invoice(self, amount_msat: int, memo: str, *, expiry_seconds: int = 3600) -> Invoice:
        """A memo that is too long for an invoice is cut."""
        sats, fraction = divmod(amount_msat, 1000)
        # LNbits would round the amount down, and take an expiry of 0 as its default.
        if sats < 1 or fraction:
            raise WalletError(f"LNbits makes invoices for whole sats, 1 or more, not for {amount_msat} msat.")
        if expiry_seconds < 1:
            raise WalletError("An invoice must last at least a second.")
        memo = memo.encode(errors="replace")[:MAX_MEMO_BYTES].decode(errors="ignore")
        request = {"out": False, "amount": sats, "memo": memo, "expiry": expiry_seconds}
        match await self._call("/payments", request):
            case {"bolt11": str(bolt11)}:
                try:
                    invoice = parse_invoice(bolt11)
                except UsageError:
                    raise self._error("made an invoice that cannot be read. Check its node.") from None
                if invoice.amount_msat != amount_msat:
                    raise self._error("made an invoice for another amount. Check its node.")
                return invoice
        raise self._strange_reply()

    async def settled_since(self, since: int) -> list[Payment]:
        """`settled_at` is the row's last change, so a payment that is edited in LNbits appears again.

        LNbits filters only by the time of creation. It can sort by the last change, so this reads from
        the newest until it passes `since`. A payment that settles meanwhile pushes rows down, which
        repeats one and skips none.
        """
        found: dict[tuple[str, bool], Payment] = {}
        offset = 0
        for limit in (FIRST_PAGE_ROWS, *itertools.repeat(PAGE_ROWS, MAX_PAGES)):
            query = f"status=success&sortby=updated_at&direction=desc&limit={limit}&offset={offset}"
            rows = await self._call(f"/payments?{query}")
            if not isinstance(rows, list):
                raise self._strange_reply()
            page = [self._payment(row) for row in rows]
            for row, payment in zip(rows, page, strict=True):
                # The status is checked again because LNbits ignores a filter that it does not know.
                if row["status"] == "success" and payment.settled_at >= since:
                    found.setdefault((payment.payment_hash, payment.amount_msat > 0), payment)
            if len(page) < limit or page[-1].settled_at < since:
                return sorted(found.values(), key=lambda payment: payment.settled_at, reverse=True)[::-1]
            offset += limit
        raise self._error(f"lists more than {offset:,} payments in that time. Ask for a shorter one.")

    async def watch(self, on_change: Callable[[], None]) -> None:
        """Frames are not read: LNbits repeats them, lets others write them, and accepts a wrong key."""
        delay = FIRST_RECONNECT_SECONDS
        while True:
            began = anyio.current_time()
            await self._listen(on_change)
            if anyio.current_time() - began >= MAX_RECONNECT_SECONDS:
                delay = FIRST_RECONNECT_SECONDS
            await anyio.sleep(delay * random.uniform(0.5, 1))
            delay = min(2 * delay, MAX_RECONNECT_SECONDS)

    async def _listen(self, on_change: Callable[[], None]) -> None:
        from websockets.asyncio.client import connect
        from websockets.exceptions import ConnectionClosed

        proxy = self._policy.proxy_for(self._url)
        try:
            socket = await connect(
                f"ws{self._url.removeprefix('http')}/api/v1/ws/{quote(self._key, safe='')}",
                proxy=proxy and proxy.replace("socks5://", "socks5h://"),
                ssl=self._http.ssl_context if self._url.startswith("https") else None,
                compression=None,
                open_timeout=REQUEST_SECONDS,
                logger=_SILENT,
            )
        except Exception as error:  # sockets, TLS, SOCKS and the handshake have no base class in common
            log.debug("No notifications from LNbits at %s: %s", self._url, type(error).__name__)
            return
        try:
            while True:
                on_change()
                heard = False
                with anyio.move_on_after(HINT_GAP_SECONDS):  # a burst of frames makes one more hint
                    while True:
                        await socket.recv(decode=False)
                        heard = True
                if not heard:
                    await socket.recv(decode=False)
        except ConnectionClosed:
            log.debug("LNbits at %s closed its notification socket", self._url)
        finally:
            socket.transport.abort()

    async def _call(self, path: str, body: Mapping[str, Any] | None = None) -> Any:
        # A read is tried twice, since the server may have just closed the connection that was kept.
        retrying = AsyncRetrying(
            retry=retry_if_exception(lambda error: isinstance(error, NoReplyError) and error.worth_retrying),
            stop=stop_after_attempt(2 if body is None else 1),
            sleep=anyio.sleep,
            reraise=True,
        )
        try:
            reply: Reply = await retrying(self._api.request, path, REQUEST_SECONDS, body)
        except NoReplyError as error:
            raise self._error(f"{error}. Check wallet.url, and that the server runs.") from None
        if reply.status not in (200, 201):
            raise self._refusal(reply, memo=body["memo"] if body else "")
        return reply.body

    def _refusal(self, reply: Reply, memo: str) -> WalletError:
        detail = _detail(reply.body)
        # A wrong key is a 404, as a wrong address is.
        if reply.status == 401 or (reply.status == 404 and "wallet" in detail.lower()):
            return self._error("does not know this key. Copy it again from the wallet's API info.")
        if reply.status == 429:
            return self._error("limits the rate of requests. Raise wallet.poll_seconds, or its rate limit.")
        if reply.headers.get("location", "").endswith("/first_install"):
            return self._error("is not set up yet. Open it in a browser and make its first account.")
        if 300 <= reply.status < 400:
            return self._error("redirects elsewhere. Set wallet.url to the final address, perhaps https.")
        if reply.status == 404:
            return self._strange_reply()
        for private in filter(None, (self._key, memo)):
            detail = detail.replace(private, "…")
        words = f": {detail[:MAX_QUOTED_CHARS]!r}" if detail else ". Try again later."
        return self._error(f"answered with status {reply.status}{words}")

    def _payment(self, row: object) -> Payment:
        match row:
            case {
                "payment_hash": str(payment_hash),
                "amount": int(amount_msat),
                "fee": int(fee_msat),
                "status": str(),
                "updated_at": str(changed),
                **rest,
            }:
                try:
                    moment = datetime.fromisoformat(changed)
                except ValueError:
                    raise self._strange_reply() from None
                return Payment(
                    payment_hash=payment_hash.lower(),
                    amount_msat=amount_msat,
                    fee_msat=abs(fee_msat),  # routing fees are negative and service fees positive
                    settled_at=int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()),
                    memo=str(rest.get("memo") or ""),
                )
        raise self._strange_reply()

    def _strange_reply(self) -> WalletError:
        return self._error("did not answer as LNbits 1 does. Set wallet.url to the server's front page.")

    def _error(self, predicate: str) -> WalletError:
        return WalletError(f"LNbits at {self._url} {predicate}")


def _detail(body: object) -> str:
    match body:
        case {"detail": str(words)} | {"detail": [{"msg": str(words)}, *_]}:
            return words
    return ""
