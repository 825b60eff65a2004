"""The snapshot's events, written and read. Pure. docs/internals/snapshots.md describes the same in words."""

import base64
import json
import zlib
from dataclasses import dataclass
from typing import Any, NamedTuple

from dormouse.base.errors import DormouseError
from dormouse.nostr import kinds, nip44
from dormouse.nostr.events import Event
from dormouse.nostr.keys import Keys
from dormouse.relays.relay_types import RelayLimits
from dormouse.state.announcements import Draft

VERSION = 4
HEAD = "state"
COMPRESSION_LEVEL = 3  # on ledger rows, twice as fast as the default and 6% larger
MAX_UNPACKED_BYTES = 256 * 1024 * 1024

# Lengths that NIP-44 does not pad. The first is the most that a 65,536-byte event holds.
_PLAINTEXT_SIZES = (40_960, 32_768, 24_576, 16_384, 12_288, 8192, 6144, 4096, 3072, 2560, 2048, 1536, 1024)
_EVENT_OVERHEAD_BYTES = 500
_ENVELOPE_BYTES = 160
_JSON = json.JSONEncoder(separators=(",", ":"), sort_keys=True)


class NewerFormatError(DormouseError):
    def __init__(self) -> None:
        super().__init__("This agent's state was saved by a newer Dormouse. Upgrade to open it.")


class Position(NamedTuple):
    """The higher one wins."""

    epoch: int
    writer: str
    number: int


@dataclass(frozen=True, slots=True, repr=False)
class Head:
    position: Position
    saved_at: int
    body: bytes
    version: int = VERSION


@dataclass(frozen=True, slots=True, repr=False)
class Part:
    pack_id: str
    index: int
    data: bytes
    erased: int = 0  # lines that have been blanked since it was made


def content_chars(room: int) -> int:
    """The most that `room` bytes of data come to, once encrypted."""
    return _encrypted_chars(min(size for size in _PLAINTEXT_SIZES if _data_bytes(size) >= room))


def room_within(limits: RelayLimits) -> int:
    """The bytes of data that one event can carry on this relay."""
    chars = min(limits.max_event_bytes - _EVENT_OVERHEAD_BYTES, limits.max_content_chars or limits.max_event_bytes)
    return _data_bytes(next((s for s in _PLAINTEXT_SIZES if _encrypted_chars(s) <= chars), _PLAINTEXT_SIZES[-1]))


def _encrypted_chars(plaintext_bytes: int) -> int:
    return (plaintext_bytes + 67 + 2) // 3 * 4


def _data_bytes(plaintext_bytes: int) -> int:
    return (plaintext_bytes - _ENVELOPE_BYTES) // 4 * 3


def encode(value: Any) -> bytes:
    return _JSON.encode(value).encode()


def pack_lines(lines: list[bytes]) -> bytes:
    return zlib.compress(b"\n".join(lines), COMPRESSION_LEVEL)


def unpack_lines(data: bytes) -> list[bytes]:
    """Raises ValueError if the data is damaged or too large."""
    unpacker = zlib.decompressobj()
    try:
        text = unpacker.decompress(data, MAX_UNPACKED_BYTES)
    except zlib.error:
        raise ValueError("damaged data") from None
    if not unpacker.eof:
        raise ValueError("cut off, or too large")
    return text.split(b"\n")


def seal_head(keys: Keys, head: Head) -> str:
    return _seal(keys, {"version": VERSION, **head.position._asdict(), "saved_at": head.saved_at}, head.body)


def seal_part(keys: Keys, part: Part) -> str:
    return _seal(keys, {"pack": part.pack_id, "index": part.index, "erased": part.erased}, part.data)


def open_head(keys: Keys, event: Event) -> Head | None:
    """None if it is no head of ours. A newer format keeps the fields that order it, and is returned without a body."""
    try:
        fields = json.loads(nip44.decrypt(keys, keys.pubkey, event.content))
        position = Position(int(fields["epoch"]), str(fields["writer"]), int(fields["number"]))
        if fields["version"] > VERSION:
            return Head(position, 0, b"", int(fields["version"]))
        return Head(position, int(fields["saved_at"]), base64.b64decode(fields["data"]), int(fields["version"]))
    except (ValueError, KeyError, TypeError):
        return None


def is_head(event: Event) -> bool:
    """An emptied one is not."""
    return event.kind == kinds.AGENT_STATE and event.tag("d") == HEAD and bool(event.content)


def is_newer(event: Event) -> bool:
    """By its open tag, for a head that cannot be read at all."""
    version = event.tag("state_version") or ""
    return version.isdecimal() and len(version) < 10 and int(version) > VERSION


def open_part(keys: Keys, content: str) -> Part | None:
    try:
        fields = json.loads(nip44.decrypt(keys, keys.pubkey, content))
        data = base64.b64decode(fields["data"])
        return Part(str(fields["pack"]), int(fields["index"]), data, int(fields.get("erased", 0)))
    except (ValueError, KeyError, TypeError):
        return None


def head_draft(content: str) -> Draft:
    return _draft(HEAD, content)


def part_draft(slot: int, content: str) -> Draft:
    return _draft(slot_name(slot), content)


def slot_name(slot: int) -> str:
    return f"{HEAD}/{slot}"


def slot_of(name: str) -> int | None:
    prefix, _, number = name.partition("/")
    return int(number) if prefix == HEAD and number.isdecimal() and len(number) < 10 else None


def _draft(name: str, content: str) -> Draft:
    return Draft(kinds.AGENT_STATE, (("d", name), ("encrypted",), ("state_version", str(VERSION))), content)


def _seal(keys: Keys, fields: dict[str, Any], data: bytes) -> str:
    return nip44.encrypt(keys, keys.pubkey, encode(fields | {"data": base64.b64encode(data).decode()}).decode())
