"""A wallet on an LNbits server, of version 1.0 or later. Only paying needs the admin key."""

import itertools
import logging
import math
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote

import anyio
from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt

from dormouse.base.clock import DAY
from dormouse.base.endpoint import Endpoint, NoReplyError, Reply, clean_base_url, clean_key
from dormouse.base.errors import WalletError
from dormouse.base.network import HttpClients, NetworkPolicy
from dormouse.base.pacing import Pacer
from dormouse.base.scheduler import Tasks, keep_connected
from dormouse.base.waiting import loop_time
from dormouse.lightning.invoices import MAX_AMOUNT_MSAT, Invoice, network_of
from dormouse.wallets import limitations
from dormouse.wallets.base import PROBE_MSAT, Outcome, Payment, PayState, WalletInfo
from dormouse.wallets.checks import (
    NO_HASH_SECONDS,
    NoDescriptionHashError,
    UnknownKeyError,
    check_invoice_request,
    check_made_invoice,
    cut_memo,
    opaque_id,
    safe_words,
)
from dormouse.wallets.lnbits_wire import Row, detail_of, read_row, rules_out_payment

log = logging.getLogger(__name__)

REQUEST_SECONDS = 20  # an invoice waits for the node behind LNbits, perhaps over Tor
PAY_SECONDS = 60  # LNbits waits 5 for its node, unless its operator has raised that
MAX_REPLY_BYTES = 16 * 2**20  # a full page of rows that each carry a long invoice and a zap request
FIRST_PAGE_ROWS = 20  # most polls find nothing new
SECOND_PAGE_ROWS = 40  # nor does a busy wallet have much more, and each row costs LNbits time
PAGE_ROWS = 1000  # the most that LNbits serves
MAX_PAGES = 200  # a server that never reaches the end must not fill the memory
FIRST_RECONNECT_SECONDS = 1.0
MAX_RECONNECT_SECONDS = 60.0  # polling covers the gap; a socket that lasts this long resets the wait
HINT_GAP_SECONDS = 0.1  # each hint costs requests, and LNbits announces one payment several times
PING_SECONDS = 120  # each wallet has a socket, and polling covers one that has died
PROBE_MEMO = "Dormouse's check"
PROBE_SATS = (1, PROBE_MSAT // 1000, 100_000)  # a funding source that swaps, such as Boltz, has a least amount
INVOICE_SECONDS = DAY  # the longest that an agent's invoice lasts

# The socket's path is the key, and websockets writes the path to its debug log.
_SILENT = logging.Logger("lnbits-socket", logging.CRITICAL + 1)
_NO_INVOICE = (400, 520)  # LNbits' own refusals, and not a proxy's
_AT_ONCE = Pacer(0, burst=1)


class _RefusedError(WalletError):
    def __init__(self, words: str, status: int) -> None:
        super().__init__(words)
        self.status = status


class LnbitsWallet:
    def __init__(
        self,
        url: str,
        key: str,
        http: HttpClients,
        policy: NetworkPolicy,
        *,
        requests: Pacer = _AT_ONCE,
        polls: Pacer = _AT_ONCE,
    ) -> None:
        """The pacers are those of all wallets on this server: one for any request, one for routine readings."""
        self._requests = requests
        self._polls = polls
        self._url = clean_base_url(url, "LNbits", "https://lnbits.example.com").removesuffix("/api/v1")
        self._name = f"LNbits at {self._url}"
        self._key = clean_key(key, "LNbits")
        self._http = http
        self._policy = policy
        self._api = Endpoint(f"{self._url}/api/v1", {"X-Api-Key": self._key}, http, policy, MAX_REPLY_BYTES)
        self._sort_by = "updated_at"
        self._no_hash_until = -math.inf

    async def balance_msat(self) -> int:
        match await self._call("/wallet"):
            case {"balance": balance} if type(balance) is int:
                if abs(balance) > MAX_AMOUNT_MSAT:
                    raise self._error("reports a balance beyond all the bitcoin there is. Correct it in LNbits.")
                return balance
        raise self._strange_reply()

    async def info(self) -> WalletInfo:
        """Only an invoice shows the network, and the wallet's id to an invoice key.

        So the first call on a wallet makes one that expires at once, and later calls find it again.
        """
        wallet = await self._call("/wallet")
        # Any other row might be an admin's credit, whose invoice says mainnet whatever the node is on.
        found = await self._call(f"/payments/paginated?memo={quote(PROBE_MEMO)}&sortby=amount&direction=asc&limit=1")
        if not (isinstance(wallet, dict) and isinstance(found, dict) and isinstance(found.get("data"), list)):
            raise self._strange_reply()
        can_pay = "id" in wallet
        try:
            probe = await self._smallest_probe(next(iter(found["data"]), None))
        except _RefusedError as refusal:  # its money can still be counted, and perhaps spent
            if refusal.status not in _NO_INVOICE:
                raise
            wallet_id = opaque_id("lnbits", str(wallet.get("id", self._key)))
            lack = limitations.no_invoices(str(refusal))
            return WalletInfo(wallet_id, can_pay, None, can_invoice=False, limitations=(lack,))
        match probe:
            case {"wallet_id": str(wallet_id), "bolt11": str(bolt11)}:
                network = network_of(bolt11) or check_made_invoice(self._name, bolt11).network
                lacks = (limitations.NO_SMALL_INVOICES,) if _probe_sats(probe) > 1 else ()
                return WalletInfo(opaque_id("lnbits", wallet_id), can_pay, network, limitations=lacks)
        raise self._strange_reply()

    async def _smallest_probe(self, earlier: object) -> object:
        """Smaller amounts are tried again, since a node that was down refuses them just the same."""
        for sats in PROBE_SATS:
            if earlier and _probe_sats(earlier) <= sats:
                break
            try:
                return await self._call("/payments", {"out": False, "amount": sats, "memo": PROBE_MEMO, "expiry": 1})
            except _RefusedError as refusal:
                if refusal.status not in _NO_INVOICE or (sats == PROBE_SATS[-1] and not earlier):
                    raise
        return earlier

    async def create_invoice(
        self, amount_msat: int, memo: str, *, expiry_seconds: int = 3600, hashed_description: str | None = None
    ) -> Invoice:
        """A memo that is too long for an invoice is cut."""
        sats, fraction = divmod(amount_msat, 1000)
        # LNbits would round the amount down, and take an expiry of 0 as its default.
        if sats < 1 or fraction:
            raise WalletError(f"LNbits makes invoices for whole sats, 1 or more, not for {amount_msat} msat.")
        check_invoice_request(amount_msat, expiry_seconds)
        request = {"out": False, "amount": sats, "memo": cut_memo(memo), "expiry": expiry_seconds}
        if hashed_description is not None:
            if loop_time() < self._no_hash_until:
                raise NoDescriptionHashError(self._name)
            # Some nodes insist on hashing the text themselves. LNbits keeps it only if it is among the extras.
            request["unhashed_description"] = hashed_description.encode().hex()
            request["extra"] = {"hashed_description": hashed_description}
        match await self._call("/payments", request):
            case {"bolt11": str(bolt11)}:
                try:
                    return check_made_invoice(self._name, bolt11, amount_msat, hashed_description)
                except NoDescriptionHashError:
                    self._no_hash_until = loop_time() + NO_HASH_SECONDS
                    raise
        raise self._strange_reply()

    async def received_preimage(self, payment_hash: str) -> str | None:
        row = await self._look_up(payment_hash)
        if row and row.is_outgoing:  # which hides the incoming row, if the wallet paid itself
            rows = await self._list(f"payment_hash={quote(payment_hash, safe='')}")
            row = next(
                (each for each in rows if each.payment.payment_hash == payment_hash and not each.is_outgoing), None
            )
        return row.preimage if row and row.state is PayState.SETTLED else None

    async def pay(self, invoice: Invoice) -> Outcome:
        """A refusal is checked against the wallet's own record.

        LNbits says "failed" of an invoice that this wallet has paid, and "success" of one that another has.
        """
        try:
            reply = await self._send("/payments", PAY_SECONDS, {"out": True, "bolt11": invoice.bolt11})
        except NoReplyError as error:
            return Outcome(PayState.PENDING, words=f"{self._name} {error}.")
        row = read_row(reply.body) if reply.status in (200, 201) else None
        is_ours = row and row.is_outgoing and row.payment.payment_hash == invoice.payment_hash
        if row and is_ours and row.state is not PayState.FAILED:
            return row.outcome
        words = self._why_unpaid(reply, row, invoice)
        if not rules_out_payment(reply.status, reply.body):
            return Outcome(PayState.PENDING, words=words)
        try:
            known = await self.lookup_payment(invoice.payment_hash)
        except WalletError:
            return Outcome(PayState.PENDING, words=words)
        if known.state is PayState.SETTLED:
            return known
        return Outcome(PayState.PENDING if known.state is PayState.PENDING else PayState.FAILED, words=words)

    async def lookup_payment(self, payment_hash: str) -> Outcome:
        row = await self._look_up(payment_hash)
        return row.outcome if row and row.is_outgoing else Outcome(PayState.NOT_FOUND)

    async def settled_since(self, since: int) -> list[Payment]:
        """`settled_at` is the row's last change, so a payment that is edited in LNbits appears again.

        LNbits filters only by the time of creation. It can sort by the last change, so this reads from
        the newest until it passes `since`. A payment that settles meanwhile pushes rows down, which
        repeats one and skips none. Old servers never change the date, so theirs are read an invoice's life further.
        """
        found: dict[tuple[str, bool], Payment] = {}
        offset = 0
        for limit in (FIRST_PAGE_ROWS, SECOND_PAGE_ROWS, *itertools.repeat(PAGE_ROWS, MAX_PAGES)):
            page = await self._newest(f"status=success&direction=desc&limit={limit}&offset={offset}")
            earliest = since if any(row.dates_settling for row in page) else since - INVOICE_SECONDS
            for row in page:
                # The status is checked again because LNbits ignores a filter that it does not know.
                if row.state is PayState.SETTLED and row.payment.settled_at >= earliest:
                    found.setdefault((row.payment.payment_hash, row.is_outgoing), row.payment)
            if len(page) < limit or page[-1].payment.settled_at < earliest:
                return sorted(found.values(), key=lambda payment: payment.settled_at, reverse=True)[::-1]
            offset += limit
        raise self._error(f"lists more than {offset:,} payments in that time. Ask for a shorter one.")

    def watch(self, tasks: Tasks, on_change: Callable[[], None]) -> None:
        """Frames are not read: LNbits repeats them, lets others write them, and accepts a wrong key."""

        async def connect() -> bool:
            began = loop_time()
            await self._listen(on_change)
            return loop_time() - began >= MAX_RECONNECT_SECONDS

        keep_connected(tasks, connect, first=FIRST_RECONNECT_SECONDS, longest=MAX_RECONNECT_SECONDS)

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
                ping_interval=PING_SECONDS,
                logger=_SILENT,
            )
        except Exception as error:  # sockets, TLS, SOCKS and the handshake have no base class in common
            log.debug("No notifications from LNbits at %s: %s", self._url, type(error).__name__)
            return
        try:
            # When a server comes back all its wallets reconnect, and must not all be read at once.
            if (seconds := self._polls.book() - loop_time()) > 0:
                with anyio.move_on_after(seconds):
                    await socket.recv(decode=False)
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

    async def _look_up(self, payment_hash: str) -> Row | None:
        """This also makes LNbits ask its node about a pending row. Of two rows, it gives the outgoing one."""
        reply = await self._request(f"/payments/{quote(payment_hash, safe='')}")
        match reply.status, reply.body:
            case 404, {"detail": "Payment does not exist."}:  # any other 404 may be a proxy's
                return None
            case 200, {"details": details}:
                if (row := read_row(details)) and row.payment.payment_hash == payment_hash:
                    return row
            case 200, {"paid": _}:  # what anyone is told, perhaps of another wallet's row
                raise self._unknown_key()
        raise self._refusal(reply)

    async def _newest(self, query: str) -> list[Row]:
        try:
            return await self._list(f"{query}&sortby={self._sort_by}")
        except _RefusedError as refusal:
            if refusal.status != 400 or self._sort_by == "time":
                raise
        rows = await self._list(f"{query}&sortby=time")  # before 1.4
        self._sort_by = "time"
        return rows

    async def _list(self, query: str) -> list[Row]:
        listed = await self._call(f"/payments?{query}")
        if isinstance(listed, list) and len(rows := list(filter(None, map(read_row, listed)))) == len(listed):
            return rows
        raise self._strange_reply()

    async def _call(self, path: str, body: Mapping[str, Any] | None = None) -> Any:
        reply = await self._request(path, body)
        if reply.status not in (200, 201):
            raise self._refusal(reply, memo=body["memo"] if body else "")
        return reply.body

    async def _request(self, path: str, body: Mapping[str, Any] | None = None) -> Reply:
        # A read is tried twice, since the server may have just closed the connection that was kept.
        retrying = AsyncRetrying(
            retry=retry_if_exception(lambda error: isinstance(error, NoReplyError) and error.worth_retrying),
            stop=stop_after_attempt(2 if body is None else 1),
            sleep=anyio.sleep,
            reraise=True,
        )
        try:
            reply: Reply = await retrying(self._send, path, REQUEST_SECONDS, body)
        except NoReplyError as error:
            raise self._error(f"{error}. Check wallet.url, and that the server runs.") from None
        return reply

    async def _send(self, path: str, seconds: float, body: Mapping[str, Any] | None) -> Reply:
        await self._requests.turn()
        return await self._api.request(path, seconds, body)

    def _why_unpaid(self, reply: Reply, row: Row | None, invoice: Invoice) -> str:
        if row and row.state is PayState.FAILED:
            return f"{self._name} has marked this invoice as expired or failed. Ask for another."
        if reply.status == 403 and "key" in detail_of(reply.body):
            return f"{self._name} does not pay with an invoice key. Give the wallet's admin key."
        return str(self._refusal(reply, memo=invoice.description or ""))

    def _refusal(self, reply: Reply, memo: str = "") -> WalletError:
        detail = detail_of(reply.body)
        # A wrong key is a 404, as a wrong address is.
        if reply.status == 401 or (reply.status == 404 and "wallet" in detail.lower()):
            return self._unknown_key()
        if reply.status == 429:
            return self._error("limits the rate of requests. Lower wallet.requests_per_minute, or raise its limit.")
        if reply.headers.get("location", "").endswith("/first_install"):
            return self._error("is not set up yet. Open it in a browser and make its first account.")
        if 300 <= reply.status < 400:
            return self._error("redirects elsewhere. Set wallet.url to the final address, perhaps https.")
        if reply.status in (200, 201, 404):
            return self._strange_reply()
        words = f": {safe_words(detail, self._key, memo)!r}" if detail else ". Try again later."
        return _RefusedError(f"{self._name} answered with status {reply.status}{words}", reply.status)

    def _unknown_key(self) -> WalletError:
        return UnknownKeyError(f"{self._name} does not know this key. Copy it again from the wallet's API info.")

    def _strange_reply(self) -> WalletError:
        return self._error("did not answer as LNbits 1 does. Set wallet.url to the server's front page.")

    def _error(self, predicate: str) -> WalletError:
        return WalletError(f"{self._name} {predicate}")


def _probe_sats(row: object) -> int:
    match row:
        case {"amount": int(amount_msat)}:
            return amount_msat // 1000
    return 1
