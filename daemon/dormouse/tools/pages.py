"""Reads a page or feed that anyone may have chosen. No error repeats what the server sent."""

from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import urldefrag, urljoin, urlsplit

from dormouse.base.endpoint import NoReplyError, expecting_reply
from dormouse.base.errors import UsageError
from dormouse.base.network import ForbiddenAddressError, HttpClients, NetworkPolicy, Page
from dormouse.lightning.invoices import parse_invoice
from dormouse.lightning.l402_challenge import read_challenge
from dormouse.tools.base import ToolError
from dormouse.tools.child import PAGE_LIMITS, run_in_child
from dormouse.tools.page_text import MAX_PAGE_BYTES, Document, parse_page

# For all hops together.
FETCH_SECONDS = 20
# A link shortener, then https, www, a language and a trailing slash.
MAX_REDIRECTS = 5
# What common servers accept.
MAX_URL_CHARS = 8000

_HEADERS = {
    "User-Agent": "Mozilla/5.0 (compatible; Dormouse)",
    "Accept": "text/html, application/rss+xml, application/atom+xml, application/feed+json, */*;q=0.5",
}


class TooLargeError(ToolError):
    """The body is larger than was asked for."""


class PaywallError(ToolError):
    """The site asks for payment by L402."""

    def __init__(self, invoice: str) -> None:
        message = "The site answered with HTTP status 402: it asks for payment."
        super().__init__(message, reason=message)
        self._invoice = invoice

    def price_words(self) -> str:
        with suppress(UsageError):
            if amount_msat := parse_invoice(self._invoice).amount_msat:
                return f"costs {-(-amount_msat // 1000):,} sats"
        return "must be paid for"


async def read_page(url: str, http: HttpClients, policy: NetworkPolicy, max_chars: int) -> str:
    """At most `max_chars` characters of untrusted text. Raises only ToolError."""
    try:
        url, page = await fetch_page(url, http, policy)
    except PaywallError as error:
        raise ToolError(f"The page {error.price_words()}. The buy tool can get it.", reason=error.reason) from None
    document = Document(url, page.headers.get("content-type", ""), max_chars)
    text: str = await run_in_child(parse_page, document, page.body or b"", PAGE_LIMITS)
    return text


async def fetch_page(
    url: str,
    http: HttpClients,
    policy: NetworkPolicy,
    headers: Mapping[str, str] | None = None,
    *,
    max_bytes: int = MAX_PAGE_BYTES,
) -> tuple[str, Page]:
    """The last hop's address and its answer, which is a success or, to `headers`, a 304. Raises only ToolError."""
    try:
        with expecting_reply(FETCH_SECONDS):
            url, page = await _fetch(_as_typed(url), http, policy, {**_HEADERS, **(headers or {})}, max_bytes)
    except NoReplyError as error:
        raise ToolError.fixed(f"The site {error}.") from None
    except ForbiddenAddressError:
        raise ToolError.fixed("That address leads to a private network, and network.allow_private is off.") from None
    except ValueError:
        raise ToolError.fixed("That address, or one it redirects to, is not like https://example.com/page.") from None
    if headers and page.status == 304:
        return url, page
    if page.status == 402 and (challenge := read_challenge(page.headers.get("www-authenticate", ""))):
        raise PaywallError(challenge.invoice)
    if not 200 <= page.status < 300:
        raise ToolError.fixed(f"The site answered with HTTP status {page.status}.")
    if page.body is None:
        raise TooLargeError.fixed(f"The page is larger than {max_bytes // 2**20} MiB.")
    return url, page


def _as_typed(text: str) -> str:
    url = text.strip().removeprefix("<").removesuffix(">")
    first, colon, rest = url.partition("/")[0].partition(":")
    has_scheme = colon and "." not in first and not rest.isdigit() and not first.startswith("[")
    return url if has_scheme else f"https://{url.removeprefix('//')}"


async def _fetch(
    url: str, http: HttpClients, policy: NetworkPolicy, headers: dict[str, str], max_bytes: int
) -> tuple[str, Page]:
    for _ in range(MAX_REDIRECTS + 1):
        url = _web_address(url)
        page = await http.get(url, policy, guarded=not policy.allow_private, headers=headers, max_bytes=max_bytes)
        if page.redirect is None:
            return url, page
        url = urljoin(url, page.redirect)
    raise ToolError.fixed(f"The page redirects more than {MAX_REDIRECTS} times.")


def _web_address(url: str) -> str:
    parts = urlsplit(url)
    if len(url) > MAX_URL_CHARS or parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError
    if "@" in parts.netloc:
        raise ToolError.fixed("An address with a user name or password in it is not read.")
    return urldefrag(url).url
