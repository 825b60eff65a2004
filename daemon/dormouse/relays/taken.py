"""The events that an agent has taken, so that it is not loaded for one of them when a relay sends it again.

Its table of seen messages cannot tell, since only the agent's key shows which message a gift wrap holds.
"""

import struct

from dormouse.nostr.events import Event

MAX_EVENTS = 4096  # forgetting one costs only a load
_ENTRY = struct.Struct(">8sI")  # the start of its id, and its date
_LATEST_DATE = 2**32 - 1


def short_id(event_id: str) -> str:
    return event_id[:16]


def short_ids(packed: bytes) -> set[str]:
    return {start.hex() for start, _ in _ENTRY.iter_unpack(packed)}


class Taken:
    __slots__ = ("_doubted", "_packed")

    def __init__(self) -> None:
        self._packed = bytearray()
        self._doubted: set[str] = set()

    def add(self, events: list[Event]) -> None:
        for event in events:
            if event.id in self._doubted:
                self._doubted.remove(event.id)
            else:
                self._packed += _ENTRY.pack(bytes.fromhex(short_id(event.id)), min(event.created_at, _LATEST_DATE))
        del self._packed[: -MAX_EVENTS * _ENTRY.size]

    def doubt(self, event_id: str) -> None:
        """While it is being taken: it was passed over for its date, and is worth another look when it comes again."""
        self._doubted.add(event_id)

    def restore(self, packed: bytes) -> None:
        self._packed[:0] = packed

    def packed(self, since: int) -> bytes:
        entries = dict(_ENTRY.iter_unpack(self._packed))
        return b"".join(_ENTRY.pack(start, date) for start, date in entries.items() if date >= since)
