"""A JSON-RPC message in a signed event, which travels bare or in a gift wrap that has no seal."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from dormouse.nostr import kinds, nip44
from dormouse.nostr.events import Event, InvalidEventError, clean_text, load_json, parse_event, sign_event
from dormouse.nostr.keys import Keys

PLAIN = kinds.MCP_MESSAGE
KINDS = (PLAIN, kinds.EPHEMERAL_WRAP, kinds.GIFT_WRAP)
# Wrapped, this makes an event of 55 kB. The next size that NIP-44 pads to passes the 64 KiB of common relays.
MAX_EVENT_BYTES = 40_960


class TooLargeError(ValueError):
    """Relays would not carry the message."""


def sign(keys: Keys, reader: str, body: Mapping[str, Any], tags: Iterable[Sequence[str]], date: int) -> Event:
    """Raises TooLargeError."""
    content = json.dumps(body, separators=(",", ":"), ensure_ascii=False)
    if clean_text(content) != content:  # signing would drop those characters, and their escapes survive
        content = json.dumps(body, separators=(",", ":"))
    if len(content) <= MAX_EVENT_BYTES:
        message = sign_event(keys, kinds.MCP_MESSAGE, content, [("p", reader), *tags], date)
        if len(message.to_json().encode()) <= MAX_EVENT_BYTES:
            return message
    raise TooLargeError


def enclose(message: Event, reader: str, envelope: int, date: int, tags: Iterable[Sequence[str]] = ()) -> Event:
    """A wrap is not backdated as a DM's is, since peers listen only for what is dated from now on."""
    if envelope == PLAIN:
        return message
    one_time = Keys.generate()
    return sign_event(
        one_time, envelope, nip44.encrypt(one_time, reader, message.to_json()), [("p", reader), *tags], date
    )


def open_envelope(keys: Keys, event: Event) -> Event | None:
    """The message in a verified event, if it holds one for these keys. A DM's wrap holds none."""
    if event.kind != PLAIN:
        try:
            event = parse_event(load_json(nip44.decrypt(keys, event.pubkey, event.content, remember=False)))
        except InvalidEventError:
            return None
    return event if is_for(keys.pubkey, event) else None


def is_for(pubkey: str, message: Event) -> bool:
    """Anyone can wrap a message that its author signed for someone else, so only its own tag says whom it is for."""
    return message.kind == kinds.MCP_MESSAGE and message.tag("p") == pubkey
