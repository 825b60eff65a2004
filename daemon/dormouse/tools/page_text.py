"""From a response's bytes to text for a model: decides what kind of thing it is. No I/O."""

import codecs
import json
import re
import zlib
from contextlib import suppress
from typing import NamedTuple

from dormouse.text import shortened
from dormouse.tools.base import ToolError

# Heavy news pages and feeds with whole articles come to about 2 MiB.
MAX_PAGE_BYTES = 5 * 2**20
# Enough to see past a prologue and its comments.
HEAD_BYTES = 4096

TOO_LARGE = f"The page is larger than {MAX_PAGE_BYTES // 2**20} MiB."
TOO_COMPLEX = "The page is too complex or too broken to read."

_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w-]{1,40})""", re.IGNORECASE)
_DECLARED = re.compile(r"""<(?:meta[^<>]*charset|\?xml[^<>]*encoding)\s*=\s*["']?([\w-]{1,40})""", re.IGNORECASE)
_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)
_FIRST_TAG = re.compile(r"<([A-Za-z][\w:.-]*)")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_MARKS = ((codecs.BOM_UTF8, "utf-8-sig"), (codecs.BOM_UTF16_LE, "utf-16"), (codecs.BOM_UTF16_BE, "utf-16"))
_TEXT_TYPES = ("json", "xml", "javascript", "yaml", "toml", "octet-stream")


class Document(NamedTuple):
    url: str
    content_type: str
    max_chars: int


def readable(document: Document, body: bytes) -> str:
    media_type = document.content_type.partition(";")[0].strip().lower()
    text = _decoded(_unpacked(body), document.content_type)
    is_text = not media_type or media_type.startswith("text/") or media_type.endswith(_TEXT_TYPES)
    if not is_text or "\x00" in text[:HEAD_BYTES]:
        raise ToolError("That is not a web page, a feed or text. Pictures, PDFs and other files cannot be read.")
    rendered = _rendered(_CONTROLS.sub("", text).strip(), media_type, document)
    return shortened(_CONTROLS.sub("", rendered).strip() or "The page has no text.", document.max_chars)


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


def _decoded(body: bytes, content_type: str) -> str:
    """By what the page declares, in the order that browsers use. Nothing is guessed."""
    declared = _CHARSET.search(content_type) or _DECLARED.search(body[:HEAD_BYTES].decode("latin-1"))
    encoding = next((name for mark, name in _MARKS if body.startswith(mark)), declared[1] if declared else "utf-8")
    try:
        # On the web, Latin-1 means Windows-1252, which has the curly quotes.
        return body.decode("cp1252" if codecs.lookup(encoding).name == "iso8859-1" else encoding, "replace")
    except (LookupError, UnicodeError):
        return body.decode("utf-8", "replace")


def _rendered(text: str, media_type: str, document: Document) -> str:
    """Goes by the content first, since feeds are served under every type there is."""
    from dormouse.tools import page_feeds, page_html

    first_tag = _FIRST_TAG.search(_COMMENT.sub("", text[:HEAD_BYTES])) if text.startswith("<") else None
    root = first_tag[1].lower().rpartition(":")[2] if first_tag else ""
    if root in ("rss", "feed", "rdf"):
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
