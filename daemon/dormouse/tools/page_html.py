"""HTML as text: the title, the main content with its links in place, and the feeds that the page names."""

import re
from typing import Any, NamedTuple
from urllib.parse import urldefrag, urljoin, urlsplit

from lxml import etree

from dormouse.base.text import one_line

MAX_TITLE_CHARS = 200
# Longer ones are mostly tracking, and would crowd out the text.
MAX_LINK_CHARS = 500
MAX_FEEDS = 3

_UNSEEN = {"head", "title", "script", "style", "template", "svg", "iframe", "select", "button", "dialog"}
_FURNITURE = {"nav", "aside", "footer"}
_HEADINGS = {f"h{level}": "#" * level + " " for level in range(1, 7)}
_LINE_STARTS = {"li": "- ", **_HEADINGS}
_BLOCKS = {
    *_LINE_STARTS,
    *_FURNITURE,
    *("address", "article", "blockquote", "br", "caption", "dd", "details", "div", "dl", "dt", "figcaption", "figure"),
    *("form", "header", "hr", "main", "ol", "p", "pre", "section", "summary", "table", "tr", "ul"),
}
_FEED_TYPES = ("application/rss+xml", "application/atom+xml", "application/feed+json")
_HIDING_STYLE = re.compile(r"display\s*:\s*none", re.IGNORECASE)

Element = Any


class Line(NamedTuple):
    text: str
    level: int = 0  # of a heading


def web_link(base: str, href: str) -> str:
    """The whole address, or nothing if it is not one that could be read in turn."""
    try:
        link = urljoin(base, href.strip()) if href.strip() else ""
        usable = urlsplit(link).scheme in ("http", "https") and len(link) <= MAX_LINK_CHARS
    except ValueError:
        return ""
    return re.sub(r"\s", "%20", link) if usable else ""


def page_text(html: str, url: str, max_chars: int) -> str:
    root = _parse(html)
    if root is None:
        return ""
    base = web_link(url, root.xpath("string(//base/@href)")) or url
    title = _title(root)
    named = (link for link in root.iter("link") if link.get("type", "").lower() in _FEED_TYPES)
    feeds = [feed for link in named if (feed := web_link(base, link.get("href", "")))][:MAX_FEEDS]
    text = "\n".join(line.text for line in _main_lines(root, base, max_chars))
    heading = [f"Title: {title}"] * bool(title) + [f"Feed: {feed}" for feed in feeds]
    return "\n".join([*heading, "", text])


def outline(html: str, max_chars: int) -> tuple[str, list[Line]]:
    """The title and the main content of a file, whose links count only if they lead to the web."""
    root = _parse(html)
    return ("", []) if root is None else (_title(root), _main_lines(root, "file:///", max_chars))


def _title(root: Element) -> str:
    return one_line(root.xpath("string(//title[not(ancestor::svg)])"), MAX_TITLE_CHARS)


def _main_lines(root: Element, base: str, max_chars: int) -> list[Line]:
    return (
        _Writer(base, _UNSEEN | _FURNITURE).lines_of(root.find(".//main"), max_chars)
        or _Writer(base, _UNSEEN | _FURNITURE).lines_of(root, max_chars)
        or _Writer(base, _UNSEEN).lines_of(root, max_chars)
    )


def fragment_text(html: str, max_chars: int) -> str:
    """One line, without links."""
    lines = _Writer(None, _UNSEEN).lines_of(_parse(html), max_chars)
    return one_line(" ".join(line.text for line in lines), max_chars)


def _parse(html: str) -> Element | None:
    # libxml2 takes linear time and stops at a depth of 2,048; parsers that follow HTML5 are quadratic in depth.
    parser = etree.HTMLParser(encoding="utf-8", no_network=True, huge_tree=True, remove_comments=True, remove_pis=True)
    return etree.fromstring(html.encode(errors="replace"), parser) if html.strip() else None


class _Writer:
    def __init__(self, base: str | None, left_out: set[str]) -> None:
        self._base = base
        self._left_out = left_out
        self._links: set[str] = set()
        self._lines: list[Line] = []
        self._size = 0
        self._line: list[str] = []
        self._prefix = ""
        self._preformatted = 0
        self._words_written = 0
        self._words_before_link = 0
        self._words_before_line = 0

    def lines_of(self, top: Element | None, max_chars: int) -> list[Line]:
        """Stops soon after `max_chars`."""
        if top is None:
            return []
        walk = etree.iterwalk(top, events=("start", "end"))
        for event, element in walk:
            shown = self._is_shown(element)
            if event == "start" and shown:
                self._open(element)
            elif event == "start":
                walk.skip_subtree()
            else:
                if shown:
                    self._close(element)
                if element is not top:
                    self._write(element.tail)
            if self._size > max_chars + 1:
                break
        self._end_line()
        return self._lines

    def _is_shown(self, element: Element) -> bool:
        hidden = element.get("hidden") not in (None, "until-found") or _HIDING_STYLE.search(element.get("style", ""))
        # Many pages hide their body until a script has run.
        return element.tag in ("html", "body") or not (hidden or element.tag in self._left_out)

    def _open(self, element: Element) -> None:
        if element.tag in _BLOCKS:
            self._end_line()
            self._prefix = _LINE_STARTS.get(element.tag, self._prefix)
        elif element.tag in ("td", "th") and self._words_written > self._words_before_line:
            self._line.append(" | ")
        elif element.tag == "a":
            self._words_before_link = self._words_written
        self._preformatted += element.tag == "pre"
        self._write(element.text)

    def _close(self, element: Element) -> None:
        if element.tag == "a" and self._base and self._words_written > self._words_before_link:
            link = web_link(self._base, element.get("href", ""))
            if link and link not in self._links and urldefrag(link).url != self._base:
                self._links.add(link)
                self._line.append(f" <{link}>")
        elif element.tag in _BLOCKS:
            self._end_line()
            self._prefix = ""
        self._preformatted -= element.tag == "pre"

    def _write(self, text: str | None) -> None:
        if text:
            self._line.append(text)
            self._words_written += not text.isspace()

    def _end_line(self) -> None:
        line = "".join(self._line)
        line = line.rstrip().lstrip("\n") if self._preformatted else " ".join(line.split())
        self._line.clear()
        self._words_before_line = self._words_written
        if line:
            self._lines.append(Line(self._prefix + line, self._prefix.count("#")))
            self._size += len(line) + 1
            self._prefix = ""
