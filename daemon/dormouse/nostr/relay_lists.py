"""Relay addresses, and the lists in which people publish theirs (NIP-65 and NIP-17).

This module checks an address's form. Whether a stranger's address may be dialled is the network guard's call.
"""

import re
from collections.abc import Iterable, Sequence
from ipaddress import IPv6Address
from itertools import islice
from urllib.parse import urlsplit

from dormouse.base.errors import UsageError
from dormouse.nostr import kinds
from dormouse.nostr.events import Event

MAX_RELAYS = 4  # NIP-65 advises two to four, and each one that a stranger names costs a connection
MAX_RELAYS_TRIED = 16  # old lists begin with relays that have closed, so the next ones are tried if those fail
MAX_ENTRIES_READ = 32  # ample for finding that many good ones, and a list of junk is given up quickly
MAX_URL_CHARS = 256  # an onion name, or a path that holds an npub, is under half of this

_MAX_LABEL_CHARS = 63  # DNS's own bound
_DEFAULT_PORTS = {"ws": 80, "wss": 443}
_BARE_DOMAIN = re.compile(r"([\w-]+\.)+[a-zA-Z]{2,}(/.*)?")
_HOST_NAME = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*")
_PATH_AND_QUERY = re.compile(r"[A-Za-z0-9._~%!$&'()*+,;=:@/?-]*")


def normalize_relay_url(text: str) -> str:
    """One spelling for each relay: scheme and host in lower case, no default port, no trailing slash.

    A bare domain name gets `wss://`, or `ws://` if it is an onion name.
    """
    text = text.strip()
    _check_length(text)
    if not text.isprintable() or " " in text:
        raise UsageError("A relay address cannot hold spaces or control characters. Give one at a time.")
    if _BARE_DOMAIN.fullmatch(text):
        is_onion = text.partition("/")[0].lower().endswith(".onion")
        text = f"ws://{text}" if is_onion else f"wss://{text}"
    if not text.lower().startswith(("ws://", "wss://")):
        raise UsageError("A relay address starts with wss:// (or ws://), as in wss://relay.example.com.")
    try:
        parts = urlsplit(text)
        host, port = _normalize_host(parts.hostname or ""), parts.port
    except ValueError:
        raise UsageError("The relay's host or port is not valid. Write it like wss://relay.example.com.") from None
    if port == 0:
        raise UsageError("A relay's port is a number from 1 to 65535.")
    if "@" in parts.netloc:
        raise UsageError("A relay address is published, so it cannot hold a user name or password.")
    rest = parts.path.rstrip("/") + (f"?{parts.query}" if parts.query else "")
    if not _PATH_AND_QUERY.fullmatch(rest):
        raise UsageError("The relay's path has characters that a URL cannot hold. Percent-encode them.")
    if port not in (None, _DEFAULT_PORTS[parts.scheme]):
        host = f"{host}:{port}"
    url = f"{parts.scheme}://{host}{rest}"
    _check_length(url)
    return url


def _check_length(url: str) -> None:
    if len(url) > MAX_URL_CHARS:
        raise UsageError(f"A relay address can have at most {MAX_URL_CHARS} characters.")


def _normalize_host(host: str) -> str:
    if ":" in host and "%" not in host:
        return f"[{IPv6Address(host)}]"
    if any(len(label) > _MAX_LABEL_CHARS for label in host.split(".")):
        raise ValueError("label too long")  # the codec finds that out too, but in quadratic time
    name = host.encode("idna").decode().removesuffix(".")
    if not _HOST_NAME.fullmatch(name):
        raise ValueError("not a host name")
    return name


def read_relays(event: Event, most: int = MAX_RELAYS) -> list[str]:
    """Where the author looks for messages: the read relays of a kind 10002, or the inbox of a kind 10050."""
    if event.kind == kinds.DM_RELAYS:
        return usable_relays(event.tag_values("relay"), most)
    return _marked(event, "read", most)


def write_relays(event: Event, most: int = MAX_RELAYS) -> list[str]:
    """Where the author of a kind 10002 publishes."""
    return _marked(event, "write", most)


def in_rounds(urls: Sequence[str]) -> list[Sequence[str]]:
    """The relays to try together. A later round is for when the ones before it have failed."""
    return [urls[start : start + MAX_RELAYS] for start in range(0, len(urls), MAX_RELAYS)]


def _marked(event: Event, marker: str, most: int) -> list[str]:
    if event.kind != kinds.RELAY_LIST:
        return []
    listed = (tag for tag in event.tags if len(tag) > 1 and tag[0] == "r")
    return usable_relays((tag[1] for tag in listed if len(tag) == 2 or tag[2] in ("", marker)), most)


def usable_relays(addresses: Iterable[str], most: int) -> list[str]:
    urls: list[str] = []
    for address in islice(addresses, MAX_ENTRIES_READ):
        try:
            url = normalize_relay_url(address)
        except UsageError:
            continue
        if url not in urls:
            urls.append(url)
        if len(urls) == most:
            break
    return urls


def newest(events: Iterable[Event]) -> Event | None:
    """The version of a replaceable event that wins: the latest, and on a tie the lowest id."""
    return min(events, key=lambda event: (-event.created_at, event.id), default=None)
