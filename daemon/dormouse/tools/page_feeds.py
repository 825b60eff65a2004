"""RSS, Atom and JSON feeds as a list of entries, the newest first."""

import io
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from html import escape, unescape
from typing import Any, NamedTuple

from dormouse.base.text import json_object
from dormouse.tools.base import ToolError
from dormouse.tools.page_dates import as_written, in_utc
from dormouse.tools.page_html import MAX_TITLE_CHARS, fragment_text, web_link

# Enough to choose by; the link leads to the rest.
MAX_SUMMARY_CHARS = 300

XML_ROOTS = ("rss", "feed", "rdf")
HEAD_CHARS = 4096  # enough to see past a prologue and its comments

_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)
_FIRST_TAG = re.compile(r"<([A-Za-z][\w:.-]*)")
_MORE = "\n…"
_UNKNOWN = "\N{REPLACEMENT CHARACTER}"
_ISO_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_ENTITY_DECLARATION = re.compile(r"<!(?=ENTITY)")
_CHARACTER_NUMBER = re.compile(r"&#(?:[0-9]+|[xX][0-9a-fA-F]+);?")


class _Date(NamedTuple):
    order: str
    shown: str

    @property
    def moment(self) -> int | None:
        with suppress(ValueError):
            return max(0, int(datetime.fromisoformat(self.order[:16]).replace(tzinfo=UTC).timestamp()))
        return None


class _Entry(NamedTuple):
    id: str
    date: _Date
    link: str
    title_html: str
    summary_html: str

    @property
    def identity(self) -> str:
        """One with no id goes by its link, and else by its words, since dates are often the time of asking."""
        return self.id.strip() or self.link or f"{self.title_html} {self.summary_html}"


def root_tag(text: str) -> str:
    """In lower case, and without its namespace. Empty if the text is no markup."""
    first_tag = _FIRST_TAG.search(_COMMENT.sub("", text[:HEAD_CHARS])) if text.startswith("<") else None
    return first_tag[1].lower().rpartition(":")[2] if first_tag else ""


def entries_in(text: str, url: str) -> list[_Entry]:
    """Newest first. Raises ToolError if it is no feed."""
    if (value := json_object(text)) and is_json_feed(value):
        return _newest_first(_json_entries(value, url))
    if root_tag(text) not in XML_ROOTS:
        raise ToolError("That is not an RSS, Atom or JSON feed. Look for the address of the site's feed.")
    return _newest_first(_xml_feed(text, url)[1])


def _newest_first(entries: list[_Entry]) -> list[_Entry]:
    return sorted(entries, key=lambda entry: entry.date.order, reverse=True)


def xml_feed_text(xml: str, url: str, max_chars: int) -> str:
    return _listed(*_xml_feed(xml, url), max_chars)


def _xml_feed(xml: str, url: str) -> tuple[str, list[_Entry]]:
    import feedparser

    # With no entity declared, none can unfold or name a file.
    body = _CHARACTER_NUMBER.sub(_if_a_character, _ENTITY_DECLARATION.sub("&lt;!", xml)).encode()
    feed = feedparser.parse(
        io.BytesIO(body),  # given text or bytes, feedparser would try them as an address and as a file name
        response_headers={"content-type": "application/xml; charset=utf-8", "content-location": url},
        sanitize_html=False,
        resolve_relative_uris=False,
    )
    if feed.bozo and not feed.entries:
        raise ToolError("The feed is broken, and no entry could be read.")
    entries = [
        _Entry(
            item.get("id") or "",
            _xml_date(item),
            _xml_link(item, url),
            _html_of(item, "title"),
            _html_of(item, "summary"),
        )
        for item in feed.entries
    ]
    return _html_of(feed.feed, "title"), entries


def _if_a_character(number: re.Match[str]) -> str:
    """feedparser raises on a number that names no character, and one such would cost the whole feed."""
    return number[0] if len(number[0]) < 20 and unescape(number[0]) != _UNKNOWN else _UNKNOWN


def _xml_date(item: Mapping[str, Any]) -> _Date:
    fields = dict(item)  # a plain one, since feedparser's warns when asked for `updated`
    name = "published" if fields.get("published") else "updated"
    guess = fields.get(f"{name}_parsed")
    return _date(fields.get(name) or "", "{:04}-{:02}-{:02} {:02}:{:02}".format(*guess) if guess else "")


def _date(written: str, guess: str = "") -> _Date:
    """A guess may be hours off, which is good enough to sort by but not to show."""
    exact = in_utc(written)
    return _Date(exact or guess, exact or as_written(written))


def _xml_link(item: Mapping[str, Any], url: str) -> str:
    """A podcast's episode may have only its recording."""
    return web_link(url, item.get("link") or next((link.get("href", "") for link in item.get("links", ())), ""))


def _html_of(item: Mapping[str, Any], field: str) -> str:
    text: str = item.get(field) or ""
    return escape(text) if item.get(f"{field}_detail", {}).get("type") == "text/plain" else text


def is_json_feed(value: object) -> bool:
    return isinstance(value, dict) and "jsonfeed.org" in _text(value, "version") and type(value.get("items")) is list


def json_feed_text(feed: Mapping[str, Any], url: str, max_chars: int) -> str:
    return _listed(escape(_text(feed, "title")), _json_entries(feed, url), max_chars)


def _json_entries(feed: Mapping[str, Any], url: str) -> list[_Entry]:
    return [
        _Entry(
            str(item["id"]) if isinstance(item.get("id"), str | int) else "",
            _json_date(_text(item, "date_published", "date_modified")),
            web_link(url, _text(item, "url", "external_url")),
            escape(_text(item, "title")),
            escape(_text(item, "summary", "content_text")) or _text(item, "content_html"),
        )
        for item in feed["items"]
        if isinstance(item, dict)
    ]


def _text(item: Mapping[str, Any], *fields: str) -> str:
    return next((value for field in fields if isinstance(value := item.get(field), str) and value), "")


def _json_date(written: str) -> _Date:
    return _date(written, written[:10] if _ISO_DAY.match(written) else "")


def _listed(title_html: str, entries: list[_Entry], max_chars: int) -> str:
    """Leaves out whole entries, since half a link is a wrong link."""
    title = fragment_text(title_html, MAX_TITLE_CHARS) or "untitled"
    text = f"Feed: {title} ({len(entries)} {'entry' if len(entries) == 1 else 'entries'})"
    for position, entry in enumerate(_newest_first(entries)):
        lines = (
            f"- {entry.date.shown or 'undated'}: {fragment_text(entry.title_html, MAX_TITLE_CHARS) or 'untitled'}",
            entry.link,
            fragment_text(entry.summary_html, MAX_SUMMARY_CHARS),
        )
        longer = f"{text}\n" + "\n  ".join(filter(None, lines))
        if position and len(longer) + len(_MORE) > max_chars:
            return text + _MORE
        text = longer
    return text
