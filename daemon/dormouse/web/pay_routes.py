"""Each agent's Lightning address (LUD-06, LUD-12, LUD-16, LUD-21) and zap server (NIP-57).

Every address in a reply is built from the public URL, never from the request.
"""

import math
import re
from urllib.parse import parse_qs

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from dormouse.base.clock import Clock
from dormouse.base.rates import Throttle
from dormouse.base.waiting import loop_time
from dormouse.channels.zaps import tidy_comment
from dormouse.host.storefront_types import Payee, Storefront
from dormouse.lightning.lnurl_links import lightning_address
from dormouse.lightning.zaps import ZapRequest, check_request
from dormouse.nostr.events import InvalidEventError, clean_text, compact_json
from dormouse.nostr.keys import is_hex_key
from dormouse.web.clients import client_of

MIN_SATS = 1
MAX_SATS = 10_000_000  # a tenth of a bitcoin, past which few wallets or routes go
MAX_COMMENT_CHARS = 500  # a short note, as payers' wallets offer
MAX_ABOUT_CHARS = 500  # wallets show it on the screen that confirms the payment
# Custodial wallets ask for all their users from one address, so one client gets more than a person needs.
INVOICES_PER_MINUTE_EACH = 30
INVOICES_PER_MINUTE = 300  # each is a row in a wallet that someone else may run
CHECKS_PER_MINUTE_EACH = 120  # a page that waits for a payment asks about once a second
CHECKS_PER_MINUTE = 600

_ROOT = "/.well-known/lnurlp"
_AMOUNT = re.compile("[0-9]{1,20}")


class PayRoutes:
    def __init__(self, storefront: Storefront, public_url: str, clock: Clock) -> None:
        self._storefront = storefront
        self._public_url = public_url
        self._clock = clock
        self._invoices = Throttle(each=INVOICES_PER_MINUTE_EACH, in_all=INVOICES_PER_MINUTE)
        self._checks = Throttle(each=CHECKS_PER_MINUTE_EACH, in_all=CHECKS_PER_MINUTE)
        self.routes = [
            Route(_ROOT + "/{name}", self._describe),
            Route(_ROOT + "/{name}/callback", self._invoice),
            Route(_ROOT + "/{name}/callback/verify/{payment_hash}", self._verify),
        ]

    async def _describe(self, request: Request) -> JSONResponse:
        payee = self._payee(request)
        return JSONResponse(
            {
                "tag": "payRequest",
                "callback": self._callback(payee),
                "minSendable": MIN_SATS * 1000,
                "maxSendable": MAX_SATS * 1000,
                "metadata": self._metadata(payee),
                "commentAllowed": MAX_COMMENT_CHARS,
                "allowsNostr": True,
                "nostrPubkey": payee.pubkey,
            }
        )

    async def _invoice(self, request: Request) -> JSONResponse:
        if request.method != "GET":  # a link checker's HEAD would make an invoice that nobody sees
            raise HTTPException(405, "Ask for an invoice with GET.", {"Allow": "GET"})
        payee = self._payee(request)
        amount_msat = _amount_msat(request.query_params.getlist("amount"))
        description, zap, comment = self._metadata(payee), None, ""
        if request.query_params.get("nostr"):
            description, zap = self._zap(request, payee, amount_msat)
        else:  # a zap's comment is the signed one
            comment = _comment(request.query_params.get("comment", ""))
        _admit(self._invoices, request)
        extras = {"comment": comment} if comment else {}
        invoice = await self._storefront.invoice(payee.name, amount_msat, description, zap, **extras)
        verify = f"{self._callback(payee)}/verify/{invoice.payment_hash}"
        return JSONResponse({"pr": invoice.bolt11, "routes": [], "verify": verify})

    async def _verify(self, request: Request) -> JSONResponse:
        payee, payment_hash = self._payee(request), request.path_params["payment_hash"]
        if not is_hex_key(payment_hash):
            raise HTTPException(404, "Not found")
        _admit(self._checks, request)
        found = await self._storefront.settlement(payee.name, payment_hash)
        if found is None:
            raise HTTPException(404, "Not found")
        # Before it is paid, a preimage would be a false proof of payment.
        preimage = found.preimage if found.settled and found.preimage else None
        return JSONResponse({"status": "OK", "settled": found.settled, "preimage": preimage, "pr": found.bolt11})

    def _payee(self, request: Request) -> Payee:
        payee = self._storefront.payee(request.path_params["name"])
        if payee is None:
            raise HTTPException(404, "Nobody has that name here.")
        if not payee.payable:
            raise HTTPException(404, "This agent lives on play money and takes no payments.")
        return payee

    def _zap(self, request: Request, payee: Payee, amount_msat: int) -> tuple[str, ZapRequest]:
        # A "+" is a space to clients that encode a form, and itself to those that use encodeURI as NIP-57 shows.
        literal = parse_qs(request.scope["query_string"].decode("latin-1").replace("+", "%2B"))["nostr"][-1]
        faults = []
        for text in dict.fromkeys((request.query_params["nostr"], literal)):
            try:
                return text, check_request(text, payee.pubkey, amount_msat, self._clock())
            except InvalidEventError as error:
                faults.append(str(error))
        raise HTTPException(400, f"The zap is not valid: {faults[0]}.")

    def _callback(self, payee: Payee) -> str:
        return f"{self._public_url}{_ROOT}/{payee.name}/callback"

    def _metadata(self, payee: Payee) -> str:
        address = lightning_address(payee.name, self._public_url)
        entries = [["text/plain", f"Sats for {address}"], ["text/identifier", address]]
        if about := clean_text(payee.about).strip()[:MAX_ABOUT_CHARS]:
            entries.append(["text/long-desc", about])
        return compact_json(entries)


def _amount_msat(given: list[str]) -> int:
    if len(set(given)) != 1 or not _AMOUNT.fullmatch(given[0]):
        raise HTTPException(400, "Give one amount, as a whole number of millisatoshis.")
    sats, fraction = divmod(int(given[0]), 1000)
    if not MIN_SATS <= sats <= MAX_SATS:
        raise HTTPException(400, f"The amount must be from {MIN_SATS} to {MAX_SATS:,} sats.")
    if fraction:  # some wallets would round it
        raise HTTPException(400, "The amount must be whole sats: a multiple of 1,000 millisatoshis.")
    return sats * 1000


def _comment(text: str) -> str:
    if len(text) > MAX_COMMENT_CHARS:
        raise HTTPException(400, f"The comment may have at most {MAX_COMMENT_CHARS} characters.")
    return tidy_comment(text)


def _admit(throttle: Throttle, request: Request) -> None:
    client = client_of(request.client.host if request.client else "", request.headers.getlist("x-forwarded-for"))
    if wait := math.ceil(throttle.take_or_wait_seconds(client, loop_time())):
        raise HTTPException(429, f"Too many requests. Try again in {wait} seconds.", {"Retry-After": str(wait)})
