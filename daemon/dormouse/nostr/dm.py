"""Direct messages of both kinds: NIP-17 (a rumor in a seal in a gift wrap) and NIP-04.

A rumor has no signature, so only the seal's signer says who wrote it. And a seal does not say whom it was
made for, so only the rumor's `p` tags show that the message was meant for us.
"""

import random
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from dormouse.base.clock import DAY, earliest, is_past
from dormouse.nostr import kinds, nip44
from dormouse.nostr.events import (
    Event,
    InvalidEventError,
    Tags,
    clean_text,
    expiration_tags,
    load_json,
    make_rumor,
    parse_event,
    parse_rumor,
    sign_event,
)
from dormouse.nostr.keys import Keys, is_hex_key

WRAP_BACKDATING_SECONDS = 2 * DAY  # NIP-59: how far back readers look
# Using one day leaves the other for a wrap that waits in the outbox.
MAX_BACKDATING_SECONDS = DAY

# Amethyst begins a kind 4 with this Markdown comment, which its user never sees.
_HIDDEN_PREFIX = re.compile(r"\A\s*\[//\]: # \(nip18\)\s*")


class WrappedCallError(InvalidEventError):
    """The gift wrap is sound, and no DM: ContextVM wraps its signed messages without a seal."""

    def __init__(self, message: Event) -> None:
        super().__init__("the gift wrap holds a ContextVM message")
        self.message = message


@dataclass(frozen=True, slots=True)
class WrappedCall:
    """Such a message has come among the DMs."""

    message: Event
    sent_at: int  # the wrap's date


@dataclass(frozen=True)
class DirectMessage:
    id: str  # the rumor's, which is the same in every wrap of it, or the kind 4's
    sender: str
    recipients: tuple[str, ...]
    created_at: int
    text: str = field(repr=False)
    kind: int  # CHAT, FILE_MESSAGE or LEGACY_DM
    tags: Tags = field(repr=False)
    expires_at: int | None = None  # the earliest of its layers', since clients differ in which they mark


def open_dm(keys: Keys, event: Event, *, now: float | None = None) -> DirectMessage | None:
    """Read a verified gift wrap or kind 4 that was sent to these keys, or by them.

    Returns None for a sound rumor that is no chat or file message and, given `now`, for a message that has expired.
    """
    layers: tuple[Event, ...]
    if event.kind == kinds.GIFT_WRAP:
        layers = (event, *unwrap(keys, event))
        if layers[-1].kind not in (kinds.CHAT, kinds.FILE_MESSAGE):
            return None
    elif event.kind == kinds.LEGACY_DM:
        layers = (event,)
    else:
        raise InvalidEventError(f"kind {event.kind} is not a direct message")

    message = layers[-1]
    recipients = tuple(dict.fromkeys(filter(is_hex_key, message.tag_values("p"))))
    is_ours = message.pubkey == keys.pubkey
    if not recipients or not (is_ours or keys.pubkey in recipients):
        raise InvalidEventError("the message does not name us")
    expires_at = earliest(layer.expires_at for layer in layers)
    if now is not None and is_past(expires_at, now):
        return None
    text = message.content
    if message.kind == kinds.LEGACY_DM:
        text = keys.nip04_decrypt(recipients[0] if is_ours else message.pubkey, text)
    text = _HIDDEN_PREFIX.sub("", text)
    return DirectMessage(
        message.id, message.pubkey, recipients, message.created_at, text, message.kind, message.tags, expires_at
    )


def write_dm(
    keys: Keys, recipient: str, text: str, *, kind: int, created_at: int, tags: Iterable[Sequence[str]] = ()
) -> tuple[Event, Event | None]:
    """The event for the recipient and, for NIP-17, the sender's own copy.

    Long text must be split first: see `splitting`.
    """
    all_tags = [("p", recipient), *tags]
    if kind == kinds.LEGACY_DM:
        return sign_event(keys, kind, keys.nip04_encrypt(recipient, clean_text(text)), all_tags, created_at), None
    if kind not in (kinds.CHAT, kinds.FILE_MESSAGE):
        raise ValueError(f"kind {kind} is not a direct message")
    rumor = make_rumor(keys.pubkey, kind, text, all_tags, created_at)
    return wrap(keys, recipient, rumor), wrap(keys, keys.pubkey, rumor)


def wrap(keys: Keys, recipient: str, rumor: Event) -> Event:
    """Seal a rumor and gift-wrap it under a one-time key (NIP-59).

    Its expiration goes on the wrap too, where relays can see it. NIP-59 allows the seal no tags.
    """
    sealed = nip44.encrypt(keys, recipient, rumor.to_json())
    seal = sign_event(keys, kinds.SEAL, sealed, (), _backdate(rumor.created_at))
    one_time = Keys.generate()
    wrapped = nip44.encrypt(one_time, recipient, seal.to_json())
    tags = [["p", recipient], *expiration_tags(rumor.expires_at)]
    return sign_event(one_time, kinds.GIFT_WRAP, wrapped, tags, _backdate(rumor.created_at))


def unwrap(keys: Keys, gift_wrap: Event) -> tuple[Event, Event]:
    """The verified seal, and the rumor that its signer wrote (NIP-59)."""
    seal = parse_event(load_json(nip44.decrypt(keys, gift_wrap.pubkey, gift_wrap.content, remember=False)))
    if seal.kind != kinds.SEAL:
        if seal.kind == kinds.MCP_MESSAGE:
            raise WrappedCallError(seal)
        raise InvalidEventError("the gift wrap holds no seal")
    rumor = parse_rumor(load_json(nip44.decrypt(keys, seal.pubkey, seal.content)))
    if rumor.pubkey != seal.pubkey:
        raise InvalidEventError("the rumor's author is not the seal's signer")
    return seal, rumor


def _backdate(created_at: int) -> int:
    return max(0, created_at - random.randrange(MAX_BACKDATING_SECONDS))
