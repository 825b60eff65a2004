"""A seller at a URL: it answers 402 with an invoice and a token, and the same request with both gets the result."""

import json
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import urlencode, urljoin

from dormouse.base.endpoint import NoReplyError, json_or_none, retry_after_seconds
from dormouse.base.errors import UsageError
from dormouse.base.network import ForbiddenAddressError, Page, WebRequest
from dormouse.config.sellers import WebService, read_service
from dormouse.lightning.l402_challenge import read_challenge
from dormouse.store.agents import MSAT_PER_SAT
from dormouse.tools.base import ToolError
from dormouse.tools.child import PAGE_LIMITS, run_in_child
from dormouse.tools.page_text import MAX_PAGE_BYTES, Document, parse_page
from dormouse.tools.pages import MAX_REDIRECTS
from dormouse.work.buying.seam import OWN_SERVICE, Delivery, Inputs, NotYetError, Offer, SellerError

ASK_SECONDS = 120  # a free service does its work now
COLLECT_SECONDS = 250  # a Dormouse agent holds the request for up to 240

Send = Callable[[WebRequest], Awaitable[Page]]
"""One hop. Raises NoReplyError and ForbiddenAddressError."""

_HEADERS = {"User-Agent": "Dormouse", "Accept": "application/json, text/*;q=0.9, */*;q=0.5"}
_NO_PREIMAGE = "0" * 64  # a seller who asks their own wallet needs none, but may insist on the form
_WRONG_METHOD = (404, 405, 501)
_PASSING = (402, 408, 409, 425, 429)
_PRICE_KEYS = ("price_sats", "amount_sats")


class L402Seller:
    def __init__(
        self,
        service: WebService,
        send: Send,
        own_npub: str,
        is_own_token: Callable[[str], object],
        *,
        may_be_private: bool,
    ) -> None:
        """`may_be_private` is for the service's own origin, and not for where it redirects."""
        self._service = service
        self._send = send
        self._own_npub = own_npub
        self._is_own_token = is_own_token
        self._may_be_private = may_be_private
        self._listing: Mapping[str, Any] | None = None
        self._status_url: str | None = None

    async def input_schema(self) -> Mapping[str, Any] | None:
        schema = (await self._listed()).get("input_schema")
        return schema if isinstance(schema, dict) else None

    async def price_on_credit_msat(self) -> int:
        return 0

    async def ask(self, inputs: Inputs, key: str) -> Offer | Delivery:
        """L402 needs no key, since its buyer has no credit and each token is paid for."""
        listing = await self._listed()
        method, page = await self._call("POST" if inputs or listing else "GET", inputs)
        if page.status != 402:
            return await self._delivery(page)
        if (challenge := read_challenge(page.headers.get("www-authenticate", ""))) is None:
            raise SellerError("The seller asks for payment, but not by L402.", _words(page))
        if self._is_own_token(challenge.token):  # at an address that does not look like its catalogue's
            raise SellerError(OWN_SERVICE)
        ticket = json.dumps([method, challenge.scheme, challenge.token])
        return Offer(challenge.invoice, ticket, _lowest_price_msat(listing, json_or_none(page.body or b"")))

    async def collect(self, inputs: Inputs, claim: str, preimage: str) -> Delivery:
        method, scheme, token = json.loads(claim)
        credential = f"{scheme} {token}:{preimage or _NO_PREIMAGE}"
        if self._status_url:
            page = await self._follow(WebRequest("GET", self._status_url), credential)
        else:
            page = (await self._call(method, inputs, credential))[1]
        wait_seconds = retry_after_seconds(page.headers)
        if page.status == 202:
            if location := page.headers.get("location"):
                self._status_url = self._address(self._status_url or self._service.url, location).url
            raise NotYetError("The seller has not finished.", wait_seconds=wait_seconds, is_working=True)
        if page.status in _PASSING or page.status >= 500:
            what = "asks to be paid again" if page.status == 402 else f"answered with HTTP status {page.status}"
            raise NotYetError(f"The seller {what}.", _words(page), wait_seconds=wait_seconds)
        return await self._delivery(page)

    async def _listed(self) -> Mapping[str, Any]:
        """Its entry in the catalogue, if it is a skill of a Dormouse agent; else empty."""
        service = self._service
        if self._listing is None:
            self._listing, catalogue = {}, None
            if service.skill:
                with suppress(SellerError):
                    catalogue = json_or_none((await self._follow(WebRequest("GET", service.seller))).body or b"")
            match catalogue:
                case {"npub": self._own_npub}:
                    raise SellerError(OWN_SERVICE)
                case {"skills": list(skills)}:
                    named = (each for each in skills if isinstance(each, dict) and each.get("name") == service.skill)
                    self._listing = next(named, {})
        return self._listing

    async def _call(self, method: str, inputs: Inputs, credential: str = "") -> tuple[str, Page]:
        """With the other method, if the seller does not take this one. A paywall may say so only once it is paid."""
        page = await self._follow(self._request(method, inputs), credential)
        if page.status in _WRONG_METHOD and not self._listing:
            other = "GET" if method == "POST" else "POST"
            second = await self._follow(self._request(other, inputs), credential)
            if second.status not in _WRONG_METHOD:
                return other, second
        return method, page

    def _request(self, method: str, inputs: Inputs) -> WebRequest:
        url = self._service.url
        if method == "POST":
            return WebRequest(method, url, body=json.dumps(inputs, ensure_ascii=False).encode())
        query = urlencode({name: each if isinstance(each, str) else json.dumps(each) for name, each in inputs.items()})
        return WebRequest(method, url + (("&" if "?" in url else "?") + query if query else ""))

    async def _follow(self, request: WebRequest, credential: str = "") -> Page:
        """Only the seller that was named is asked for a price. A paid result may lie elsewhere."""
        for _ in range(MAX_REDIRECTS + 1):
            page = await self._hop(request, credential)
            if page.redirect is None:
                return page
            there = self._address(request.url, page.redirect)
            if not (credential or there.is_sold_by(self._service.seller)):
                raise SellerError("The address redirects to another seller. Buy there, if you mean to.", there.url)
            is_fetch = page.status == 303 or (credential and page.status == 302) or there.origin != self._service.origin
            request = WebRequest("GET", there.url) if is_fetch else replace(request, url=there.url)
        raise SellerError(f"The seller redirects more than {MAX_REDIRECTS} times.")

    async def _hop(self, request: WebRequest, credential: str) -> Page:
        is_home = request.url.startswith(f"{self._service.origin}/")
        headers = _HEADERS | ({"Authorization": credential} if credential and is_home else {})
        if request.body is not None:
            headers["Content-Type"] = "application/json"
        seconds, may_be_private = COLLECT_SECONDS if credential else ASK_SECONDS, self._may_be_private and is_home
        try:
            return await self._send(
                replace(request, headers=headers, seconds=seconds, max_bytes=MAX_PAGE_BYTES, is_trusted=may_be_private)
            )
        except NoReplyError as error:
            raise NotYetError(f"The seller {error}.") from None
        except ForbiddenAddressError:
            raise SellerError("The address leads to a private network, and network.allow_private is off.") from None

    def _address(self, base: str, location: str) -> WebService:
        with suppress(UsageError, ValueError):
            url = urljoin(base, location)
            if url.startswith(("http://", "https://")) and isinstance(there := read_service(url), WebService):
                return there
        raise SellerError("The seller redirects to something that is not a web address.")

    async def _delivery(self, page: Page) -> Delivery:
        if not 200 <= page.status < 300:
            raise SellerError(f"The seller answered with HTTP status {page.status}.", _words(page))
        if page.body is None:
            raise SellerError(f"The seller's answer is larger than {MAX_PAGE_BYTES // 2**20} MiB.")
        content_type = page.headers.get("content-type", "")
        match json_or_none(page.body):
            case {"outputs": dict(outputs)} if self._service.skill:
                return Delivery(_outputs_text(outputs))
            case None if "html" in content_type.lower() or not _is_utf8_text(page.body):
                document = Document(self._service.url, content_type, MAX_PAGE_BYTES)
                try:
                    return Delivery(await run_in_child(parse_page, document, page.body, PAGE_LIMITS))
                except ToolError:
                    return Delivery(f"The seller sent {len(page.body):,} bytes that cannot be read as text.")
        return Delivery(page.body.decode("utf-8-sig", errors="replace"))


def _is_utf8_text(body: bytes) -> bool:
    try:
        return "\x00" not in body.decode()
    except UnicodeDecodeError:
        return False


def _outputs_text(outputs: Mapping[str, object]) -> str:
    """A skill's only output needs no name."""
    texts = {name: each if isinstance(each, str) else json.dumps(each) for name, each in outputs.items()}
    return "\n".join(text if len(texts) == 1 else f"{name}: {text}" for name, text in texts.items())


def _lowest_price_msat(*statements: object) -> int | None:
    prices = [each.get(key) for each in statements if isinstance(each, dict) for key in _PRICE_KEYS]
    return min((price * MSAT_PER_SAT for price in prices if type(price) is int), default=None)


def _words(page: Page) -> str:
    match json_or_none(page.body or b""):
        case {"reason": str(words)} | {"error": str(words)} | {"detail": str(words)} | {"message": str(words)}:
            return words
    is_shown = page.status != 402 and "html" not in page.headers.get("content-type", "")
    return (page.body or b"")[:2000].decode(errors="replace") if is_shown else ""
