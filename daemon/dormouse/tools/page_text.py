"""From a response's bytes to text for a model: decides what kind of thing it is. No I/O."""

import json
import re
import zlib
from contextlib import suppress
from typing import Any, NamedTuple

from dormouse.base.text import shortened
from dormouse.tools.base import ToolError

# Heavy news pages and feeds with whole articles come to about 2 MiB.
MAX_PAGE_BYTES = 5 * 2**20
# Enough to tell text from other files.
HEAD_BYTES = 4096

TOO_LARGE = f"The page is larger than {MAX_PAGE_BYTES // 2**20} MiB."
TOO_COMPLEX = "The page is too complex or too broken to read."

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_TEXT_TYPES = ("json", "xml", "javascript", "yaml", "toml", "octet-stream")


class Document(NamedTuple):
    url: str
    content_type: str
    max_chars: int


def parse_page(fields: list[Any], body: bytes) -> str:
    """For the child process."""
    return readable(Document(*fields), body)


def decoded(content_type: str, url: str, body: bytes) -> str:
    """As a browser would read it."""
    from w3lib.encoding import html_to_unicode  # the daemon imports this module too, and parses nothing

    return html_to_unicode(content_type, _unpacked(body), url=url)[1]


def without_controls(text: str) -> str:
    return _CONTROLS.sub("", text)


def readable(document: Document, body: bytes) -> str:
    media_type = document.content_type.partition(";")[0].strip().lower()
    text = decoded(document.content_type, document.url, body)
    is_text = not media_type or media_type.startswith("text/") or media_type.endswith(_TEXT_TYPES)
    if not is_text or "\x00" in text[:HEAD_BYTES]:
        raise ToolError("That is not a web page, a feed or text. Pictures, PDFs and other files cannot be read.")
    rendered = _rendered(without_controls(text).strip(), media_type, document)
    return shortened(without_controls(rendered).strip() or "The page has no text.", document.max_chars)


def _unpacked(body: bytes) -> bytes:
    """We ask for no compression, but some servers hold only a gzipped copy."""
    if not body.startswith(b"\x1f\x8b"):
        return body
    try:
        body = zlib.decompressobj(wbits=31).decompress(body, MAX_PAGE_BYTES + 1)
    except zlib.error:
        raise ToolError(TOO_COMPLEX) from None
    if len(body) > MAX_PAGE_BYTES:
        raise ToolError(TOO_LARGE)
    return body


def _rendered(text: str, media_type: str, document: Document) -> str:
    """Goes by the content first, since feeds are served under every type there is."""
    from dormouse.tools import page_feeds, page_html

    root = page_feeds.root_tag(text)
    if root in page_feeds.XML_ROOTS:
        return page_feeds.xml_feed_text(text, document.url, document.max_chars)
    if text.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):  # it only began like JSON
            value = json.loads(text)
            if page_feeds.is_json_feed(value):
                return page_feeds.json_feed_text(value, document.url, document.max_chars)
            return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    if "html" in media_type or (root == "html" and media_type != "text/plain"):
        return page_html.page_text(text, document.url, document.max_chars)
    return text
