"""Reads a feed for a watch: only if it has changed, and as entries with ids."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, NamedTuple

from dormouse.base.network import HttpClients, NetworkPolicy
from dormouse.tools.child import run_in_child
from dormouse.tools.pages import fetch_page

MAX_ENTRIES = 2000  # the newest
MAX_SUMMARY_CHARS = 400
MAX_VALIDATOR_CHARS = 500


class Entry(NamedTuple):
    id: str
    at: int | None
    title: str
    link: str
    summary: str


@dataclass(frozen=True, slots=True)
class Version:
    etag: str = ""
    modified: str = ""
    digest: str = ""  # of the body, which spares the parser when a server ignores the other two


@dataclass(frozen=True, slots=True, repr=False)
class Feed:
    version: Version
    entries: Sequence[Entry] = ()
    """Newest first. None are given if it has not changed."""


async def read_feed(url: str, known: Version, http: HttpClients, policy: NetworkPolicy) -> Feed:
    """Raises only ToolError."""
    conditions = {"If-None-Match": known.etag, "If-Modified-Since": known.modified}
    url, page = await fetch_page(url, http, policy, {name: value for name, value in conditions.items() if value})
    if page.status == 304:
        return Feed(known)
    body = page.body or b""
    etag, modified = (_fit_to_send(page.headers.get(name, "")) for name in ("etag", "last-modified"))
    version = Version(etag, modified, sha256(body).hexdigest())
    if version.digest == known.digest:
        return Feed(version)
    rows = await run_in_child(parse_feed, [url, page.headers.get("content-type", "")], body)
    return Feed(version, [Entry(*row) for row in rows])


def _fit_to_send(header: str) -> str:
    return header if len(header) <= MAX_VALIDATOR_CHARS and header.isascii() and header.isprintable() else ""


def parse_feed(fields: list[Any], body: bytes) -> list[Entry]:
    """For the child process."""
    from dormouse.tools import page_feeds
    from dormouse.tools.page_html import MAX_TITLE_CHARS, fragment_text
    from dormouse.tools.page_text import decoded, without_controls

    url, content_type = fields
    found = page_feeds.entries_in(without_controls(decoded(content_type, url, body)).strip(), url)
    return [
        Entry(
            sha256(entry.identity.encode(errors="replace")).hexdigest(),
            entry.date.moment,
            without_controls(fragment_text(entry.title_html, MAX_TITLE_CHARS)) or "untitled",
            without_controls(entry.link),
            without_controls(fragment_text(entry.summary_html, MAX_SUMMARY_CHARS)),
        )
        for entry in found[:MAX_ENTRIES]
    ]
