"""The people, notes and hashtags that a text names (NIP-21, NIP-27), and the tags that let clients find it by them."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, takewhile

from dormouse.base.errors import UsageError
from dormouse.nostr import kinds
from dormouse.nostr.events import Event, compact_json
from dormouse.nostr.filters import Filter, posts_by_id
from dormouse.nostr.keys import (
    MAX_BECH32_CHARS,
    from_bech32,
    is_hex_key,
    parse_event_id,
    parse_pubkey,
    read_records,
    tidy_key_text,
    to_bech32,
)
from dormouse.nostr.threads import MAX_PEOPLE, MAX_REPLY_TAG_BYTES

MAX_REFERENCES = 20  # of one text; decoding is slow, and the text may be a stranger's
MAX_HASHTAGS = 10
MAX_HASHTAG_CHARS = 64
MAX_RECORD_BYTES = 255

_IDENTIFIER, _RELAY, _AUTHOR, _KIND = range(4)  # NIP-19's types of record
# With or without `nostr:`, since models leave it out and clients show both. Not as a part of a web address.
_REFERENCE = re.compile(
    r"(?<![a-z0-9/=#])(?:(?:npub|note)1[a-z0-9]{58}|(?:nprofile|nevent|naddr)1[a-z0-9]{58,})(?!\.?[a-z0-9])",
    re.IGNORECASE | re.ASCII,
)
_HASHTAG = re.compile(r"(?<![^\s(])#([^\s#]+)")
_ADDRESS = re.compile(r"([0-9]{1,5}):([0-9a-f]{64}):(.{0,255})")


@dataclass(frozen=True, slots=True)
class Quote:
    target: str  # an event's id, or the address of one that has versions
    author: str = ""
    relay: str = ""  # a stranger's word, and unchecked

    @property
    def address(self) -> tuple[int, str, str] | None:
        """Its kind, author and `d` tag."""
        found = _ADDRESS.fullmatch(self.target)
        return (int(found[1]), found[2], found[3]) if found else None

    @property
    def filter(self) -> Filter:
        if not (address := self.address):
            return posts_by_id([self.target])
        return {"kinds": [address[0]], "authors": [address[1]], "#d": [address[2]]}


def parse_note(text: str) -> Quote:
    """Read a note, an nevent, an naddr or 64 hex digits."""
    code = tidy_key_text(text)
    if is_hex_key(code):
        return Quote(code)
    if not code.startswith(("note1", "nevent1", "naddr1")):
        raise UsageError("A note's id starts with note1, nevent1 or naddr1, or is 64 hex digits.")
    quote = _decode_note(code)
    if quote.address and quote.address[0] not in kinds.POSTS:
        raise UsageError("That naddr does not name an article.")
    return quote


def code_of(target: str, author: str = "", relay: str = "") -> str:
    """An naddr for an address. For an id, an nevent if the author is given, and else a note."""
    records = {_RELAY: relay.encode()} if 0 < len(relay.encode()) <= MAX_RECORD_BYTES else {}
    if address := Quote(target).address:
        prefix, (kind, author, name) = "naddr", address
        records = {_IDENTIFIER: name.encode(), **records, _KIND: kind.to_bytes(4)}
    elif author:
        prefix, records = "nevent", {_IDENTIFIER: bytes.fromhex(target), **records}
    else:
        return to_bech32("note", bytes.fromhex(target))
    records[_AUTHOR] = bytes.fromhex(author)
    return to_bech32(prefix, b"".join(bytes([key, len(value)]) + value for key, value in records.items()))


def notes_named(text: str) -> list[Quote]:
    return [found for found in _references(text) if isinstance(found, Quote)]


def people_named(text: str) -> list[str]:
    """With the authors that its quotes name."""
    return [tag[1] for tag in _text_tags(text) if tag[0] == "p"]


def names_too_many(text: str) -> bool:
    """More than are read of one text."""
    return len(_REFERENCE.findall(text)) > MAX_REFERENCES


def has_code(note: Event) -> bool:
    """An naddr holds an identifier of one line and 255 bytes."""
    name = (note.address and note.tag("d")) or ""
    return name.isprintable() and len(name.encode()) <= MAX_RECORD_BYTES


def quotes_of(event: Event) -> list[Quote]:
    """Those in its text, then those that only a `q` tag, or an older client's `e` tag marked mention, names."""
    quotes = {quote.target: quote for quote in notes_named(event.content)}
    for tag in event.tags:
        match tag:
            case ("q", target, *_) | ("e", target, _, "mention", *_) if len(quotes) < MAX_REFERENCES:
                quote = Quote(target, relay=tag[2] if tag[2:] else "")
                if (is_hex_key(target) or quote.address) and not quotes.get(target, Quote("")).relay:
                    quotes[target] = quote
    return list(quotes.values())


def with_text_tags(tags: Sequence[Sequence[str]], text: str) -> list[list[str]]:
    """`tags`, and then `p`, `q` and `t` for what the text names, within the bounds of a reply's tags."""
    result = [list(tag) for tag in tags]
    room = MAX_REPLY_TAG_BYTES - len(compact_json(result).encode())
    for tag in _text_tags(text):
        same_sort = [other[1] for other in result if other[0] == tag[0]]
        is_full = len(same_sort) >= {"p": MAX_PEOPLE, "t": MAX_HASHTAGS}.get(tag[0], MAX_REFERENCES)
        size = len(compact_json(tag).encode()) + len(",")
        if tag[1] not in same_sort and not is_full and size <= room:
            result.append(tag)
            room -= size
    return result


def _text_tags(text: str) -> Iterator[list[str]]:
    for reference in _references(text):
        if isinstance(reference, str):
            yield ["p", reference]
            continue
        yield ["q", reference.target, *(["", reference.author] if reference.author and not reference.address else [])]
        if reference.author:
            yield ["p", reference.author]
    for found in _HASHTAG.finditer(text):
        word = "".join(takewhile(_is_in_word, found[1])).lower()
        if len(word) <= MAX_HASHTAG_CHARS and any(map(str.isalpha, word)):  # "#1" is a number
            yield ["t", word]


def _is_in_word(char: str) -> bool:
    """Unlike `\\w`, with the marks that Hindi and Thai write their vowels in."""
    return char == "_" or unicodedata.category(char)[0] in "LMN"


def _references(text: str) -> Iterator[str | Quote]:
    """A person is their key. What is mistyped is passed over."""
    for found in islice(_REFERENCE.finditer(text), MAX_REFERENCES):
        with suppress(UsageError):
            yield _decode(found[0][: MAX_BECH32_CHARS + 1].lower())


def _decode(code: str) -> str | Quote:
    return parse_pubkey(code) if code.startswith(("npub", "nprofile")) else _decode_note(code)


def _decode_note(code: str) -> Quote:
    prefix = code.partition("1")[0]
    if prefix == "note":
        return Quote(parse_event_id(code))
    records = read_records(from_bech32(prefix, code))
    author = records.get(_AUTHOR, b"").hex()
    author, relay = author if is_hex_key(author) else "", records.get(_RELAY, b"").decode(errors="replace")
    if prefix == "nevent":
        return Quote(parse_event_id(records.get(_IDENTIFIER, b"").hex()), author, relay)
    name = records.get(_IDENTIFIER, b"").decode(errors="replace")
    quote = Quote(f"{int.from_bytes(records.get(_KIND, b''))}:{author}:{name}", author, relay)
    if not quote.address:
        raise UsageError("That naddr lacks its author or kind.")
    return quote
