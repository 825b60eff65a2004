"""How the daemon reaches other machines: the proxy, the guard on strangers' addresses, and HTTP clients."""

from __future__ import annotations

import socket
from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import cached_property
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import TYPE_CHECKING, Self
from urllib.parse import urlsplit

import anyio

from dormouse.base.errors import DormouseError, UsageError

if TYPE_CHECKING:
    import ssl

    import httpx

# Callers set their own deadlines; this one ends a request whose caller set none.
HTTP_TIMEOUT_SECONDS = 30
CLOSE_SECONDS = 2

_DEFAULT_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443}
_PRIVATE_SUFFIXES = (".localhost", ".local", ".internal", ".lan", ".home.arpa", ".localdomain")
_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Older Pythons call most of this block of protocol addresses global.
_PROTOCOL_ASSIGNMENTS = ip_network("192.0.0.0/24")


class ForbiddenAddressError(DormouseError):
    """An address that a stranger chose leads to a private network."""

    def __init__(self, host: str) -> None:
        super().__init__(f"{host!r} is not a public address; set network.allow_private to reach it")


@dataclass(frozen=True)
class NetworkPolicy:
    proxy: str | None = field(default=None, repr=False)  # may hold a password
    proxy_bypass: tuple[str, ...] = ()
    allow_private: bool = False
    apart: bool = False
    """No connection is shared with another agent."""

    def __post_init__(self) -> None:
        if self.proxy is not None:
            object.__setattr__(self, "proxy", _checked_proxy(self.proxy))
        object.__setattr__(self, "proxy_bypass", tuple(map(_bypass_entry, self.proxy_bypass)))

    def proxy_for(self, url: str) -> str | None:
        """The SOCKS5 proxy that carries `url` and resolves its name, or None to go directly."""
        if self.proxy is None or _host_of(url) in self.proxy_bypass or _host_and_port(url) in self.proxy_bypass:
            return None
        return self.proxy

    def bypass_advice(self, url: str) -> str:
        """Ends a sentence on a failure to reach the operator's `url`, if the proxy was asked for a local address."""
        try:
            if self.proxy_for(url):
                check_public_host(url)
        except ForbiddenAddressError:
            return f"; to reach a local address without the proxy, add {_host_of(url)} to network.proxy_bypass"
        return ""


def _checked_proxy(text: str) -> str:
    try:
        parts = urlsplit(text.strip())
        if parts.scheme in ("socks5", "socks5h") and parts.hostname and parts.port:
            return f"{parts.scheme}://{parts.netloc}"
    except ValueError:
        pass
    raise UsageError("The proxy must be a SOCKS5 address with a port, such as socks5h://127.0.0.1:9050.")


def _plain_host(host: str) -> str:
    return host.strip().strip("[]").rstrip(".").lower()


def _host_of(url: str) -> str:
    return _plain_host(urlsplit(url).hostname or "")


def _host_and_port(url: str) -> str | None:
    parts = urlsplit(url)
    try:
        port = parts.port or _DEFAULT_PORTS.get(parts.scheme)
    except ValueError:
        return None
    host = _host_of(url)
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _bypass_entry(text: str) -> str:
    """A host, with its port if it was given one. People also paste a whole URL."""
    url = text.strip() if "://" in text else f"//{text.strip()}"
    try:
        return (urlsplit(url).port and _host_and_port(url)) or _host_of(url)
    except ValueError:  # as for an IPv6 address without brackets
        return _plain_host(text)


def is_public_address(ip: str | IPv4Address | IPv6Address) -> bool:
    """Whether `ip` is one machine on the open internet, looking inside IPv6 forms that carry IPv4."""
    address = ip_address(ip)
    if isinstance(address, IPv4Address):
        return address.is_global and not address.is_multicast and address not in _PROTOCOL_ASSIGNMENTS
    if address in _NAT64:
        return is_public_address(IPv4Address(address.packed[-4:]))
    if inner := address.ipv4_mapped or address.sixtofour:
        return is_public_address(inner)
    return address in _GLOBAL_UNICAST and address.is_global


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def is_loopback_or_onion(url: str) -> bool:
    """Whether plain HTTP to `url` stays private: it never leaves the machine, or Tor encrypts it."""
    host = _host_of(url)
    return is_loopback(host) or host.endswith(".onion")


def is_onion(url: str) -> bool:
    return _host_of(url).endswith(".onion")


def check_public_host(url: str) -> None:
    """Raises ForbiddenAddressError if the URL's host is private on its face. Looks nothing up."""
    try:
        host = _plain_host(_host_of(url).encode("idna").decode())
    except ValueError:
        raise ForbiddenAddressError(url[:80]) from None
    try:
        public = is_public_address(host)
    except ValueError:
        # Resolvers read 127.1 and 0x7f.1 as addresses, and no top-level domain starts with a digit.
        domain, _, top = host.rpartition(".")
        public = bool(domain) and top[:1].isalpha() and not host.endswith(_PRIVATE_SUFFIXES)
    if not public:
        raise ForbiddenAddressError(host)


async def pin_public_address(url: str, policy: NetworkPolicy) -> str | None:
    """The address to dial for a stranger's URL, so that a second look-up cannot give another.

    None means that the proxy resolves the name. Raises ForbiddenAddressError, or OSError for an unknown name.
    """
    check_public_host(url)
    if policy.proxy_for(url):
        return None
    if is_onion(url):  # a look-up would give the name away
        raise OSError("an onion address needs Tor; set network.proxy")
    host = _host_of(url)
    found = await anyio.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    # IPv4 first: only one address is tried, and many machines have no IPv6 route.
    addresses = sorted((str(entry[4][0]) for entry in found), key=lambda address: ":" in address)
    if not addresses or not all(map(is_public_address, addresses)):
        raise ForbiddenAddressError(host)
    return addresses[0]


@dataclass(frozen=True, slots=True)
class Page:
    status: int
    headers: Mapping[str, str] = field(repr=False)
    body: bytes | None = field(repr=False)
    """None if it was too large."""

    @property
    def redirect(self) -> str | None:
        """Where it sends the reader, perhaps as a relative address."""
        return self.headers.get("location") if self.status in (301, 302, 303, 307, 308) else None


@dataclass(frozen=True, slots=True, repr=False)
class WebRequest:
    """To a service, which may take its time."""

    method: str
    url: str
    body: bytes | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    seconds: float = HTTP_TIMEOUT_SECONDS
    max_bytes: int = 0
    is_trusted: bool = False  # the operator has typed its address, so that may be a private one


class HttpClients:
    """One httpx client per proxy, made on first use. None follows redirects or keeps cookies."""

    def __init__(self) -> None:
        self._clients: dict[tuple[str | None, bool, bool], httpx.AsyncClient] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        with anyio.move_on_after(CLOSE_SECONDS, shield=True):
            async with AsyncExitStack() as stack:
                while self._clients:
                    stack.push_async_callback(self._clients.popitem()[1].aclose)

    @cached_property
    def ssl_context(self) -> ssl.SSLContext:
        """Trusts the system's authorities, and certifi's because some Python builds find none."""
        import ssl

        import certifi

        context = ssl.create_default_context()
        context.load_verify_locations(certifi.where())
        return context

    def for_url(self, url: str, policy: NetworkPolicy) -> httpx.AsyncClient:
        proxy = policy.proxy_for(url)
        is_plain = url.startswith("http:")
        route = proxy, policy.apart, is_plain
        if route not in self._clients:
            import ssl
            from http.cookiejar import CookieJar, DefaultCookiePolicy

            import httpx

            self._clients[route] = httpx.AsyncClient(
                proxy=proxy,
                # A plain one trusts no authority, and spares loading them all.
                verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if is_plain else self.ssl_context,
                trust_env=False,
                timeout=HTTP_TIMEOUT_SECONDS,
                # Agents share a client, so one agent's cookie would go out with another's request.
                cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
                # With a cap, one stalled server could hold every connection. One that is kept serves any agent.
                limits=httpx.Limits(max_connections=None, max_keepalive_connections=0 if policy.apart else 20),
            )
        return self._clients[route]

    async def fetch(
        self, url: str, policy: NetworkPolicy, *, guarded: bool, headers: Mapping[str, str], max_bytes: int
    ) -> bytes | None:
        """The body of a GET; None unless the status is 200 and the body fits in `max_bytes`.

        Raises httpx's errors and, when `guarded`, those of `pin_public_address`.
        """
        page = await self.get(url, policy, guarded=guarded, headers=headers, max_bytes=max_bytes)
        return page.body if page.status == 200 else None

    async def get(
        self, url: str, policy: NetworkPolicy, *, guarded: bool, headers: Mapping[str, str], max_bytes: int
    ) -> Page:
        """Like `fetch`, for callers that read refusals or follow redirects."""
        return await self.send(WebRequest("GET", url, headers=headers, max_bytes=max_bytes), policy, guarded=guarded)

    async def send(self, asked: WebRequest, policy: NetworkPolicy, *, guarded: bool) -> Page:
        url, headers = asked.url, {**asked.headers, "Accept-Encoding": "identity"}
        client = self.for_url(url, policy)
        request = client.build_request(asked.method, url, content=asked.body, headers=headers, timeout=asked.seconds)
        if guarded and (address := await pin_public_address(url, policy)):
            request.extensions = {**request.extensions, "sni_hostname": request.url.raw_host.decode()}
            request.url = request.url.copy_with(host=address)
            # Connections are pooled by address, so a kept one could serve a name it was not verified for.
            request.headers["Connection"] = "close"
        response = await client.send(request, stream=True)
        try:
            body = bytearray()
            async for chunk in response.aiter_raw():
                body += chunk
                if len(body) > asked.max_bytes:
                    return Page(response.status_code, response.headers, None)
            return Page(response.status_code, response.headers, bytes(body))
        finally:
            await response.aclose()
