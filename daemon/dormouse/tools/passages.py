"""Splits a document's text into passages, each with its place: the headings above it, or its page. Pure."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dormouse.base.text import one_line

# About what an embedding model reads, and five of them fit in a tool's result.
MAX_PASSAGE_CHARS = 1000
MAX_HEADING_CHARS = 60
HEADINGS_IN_PLACE = 3

# The best places to cut come first: after a paragraph, a sentence, a line, a word.
_BREAKS = [re.compile(each) for each in (r"\n\n", r"[.!?]['\"\u201d)]?\s|[\u3002\uff01\uff1f]", r"\n", r"\s")]
_HASHES = re.compile(r" {0,3}(#{1,6})[ \t]+(\S.*)")
_UNDERLINE = re.compile(r" {0,3}(?:(=+)|-{2,})")
_FENCE = re.compile(r"\s*(`{3,}(?!.*`)|~{3,})")
_FRONT_MATTER = re.compile(r"\A---\n(.{0,5000}?)\n---\n", re.DOTALL)
_LINK_TARGET = re.compile(r"\]\([^()]*\)|\{#[\w-]+\}|<https?://[^<>]*>")


class Piece(NamedTuple):
    place: str
    text: str


def split(text: str, place: str = "") -> Iterator[Piece]:
    """Every word is in exactly one piece."""
    text = re.sub(r"\n{3,}", "\n\n", "\n".join(line.rstrip() for line in text.split("\n"))).strip()
    start = 0
    while start < len(text):
        end = len(text) if len(text) - start <= MAX_PASSAGE_CHARS else _cut(text, start)
        if piece := text[start:end].strip():
            yield Piece(place, piece)
        start = end


def _cut(text: str, start: int) -> int:
    latest = start + MAX_PASSAGE_CHARS
    for pattern in _BREAKS:
        if ends := [found.end() for found in pattern.finditer(text, start + MAX_PASSAGE_CHARS // 2, latest)]:
            return ends[-1]
    return latest


def split_by_heading(lines: Iterable[tuple[str, int]], title: str = "") -> Iterator[Piece]:
    """Each line comes with its level, which is 0 unless it is a heading. `title` is the place before any heading."""
    headings: dict[int, str] = {}
    section: list[str] = []
    has_body = False

    def pieces() -> Iterator[Piece]:
        place = " > ".join([name for name in headings.values() if name][-HEADINGS_IN_PLACE:])
        return split("\n".join(section), place or one_line(title, MAX_HEADING_CHARS))

    for line, level in lines:
        if level:
            if has_body:  # else the heading before stays with this one, as it would be no passage alone
                yield from pieces()
                section, has_body = [], False
            headings = {above: name for above, name in headings.items() if above < level} | {level: _name_of(line)}
        section.append(line)
        has_body |= bool(line.strip()) and not level
    yield from pieces()


def _name_of(heading: str) -> str:
    words = _LINK_TARGET.sub("", heading[: 10 * MAX_HEADING_CHARS]).strip().lstrip("#")
    return one_line(re.sub(r"[*`\[\]¶]|\s#+$", "", words), MAX_HEADING_CHARS)


def markdown_lines(text: str) -> list[tuple[str, int]]:
    """With the level of each heading. Nothing within fenced code or front matter is one."""
    lines: list[tuple[str, int]] = []
    if front := _FRONT_MATTER.match(text):
        lines.append((front[1], 0))
        text = text[front.end() :]
    fence, paragraph_lines = "", 0
    for line in map(str.rstrip, text.split("\n")):
        level = 0
        if fence:
            fence = "" if line.lstrip().startswith(fence) and not line.strip().strip(fence[0]) else fence
        elif opening := _FENCE.match(line):
            fence = opening[1]
        elif hashes := _HASHES.match(line):
            level = len(hashes[1])
        elif paragraph_lines == 1 and (underline := _UNDERLINE.fullmatch(line)):
            line, level = lines.pop()[0], 1 if underline[1] else 2
        paragraph_lines = paragraph_lines + 1 if line and not (level or fence) else 0
        lines.append((line, level))
    return lines
