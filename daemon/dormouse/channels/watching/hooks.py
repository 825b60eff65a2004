"""From a POST to a hook's item."""

import hmac
import json
from enum import Enum, auto

from dormouse.base.text import encodable, shortened
from dormouse.nostr.events import clean_text
from dormouse.store.connection import Tx
from dormouse.work.watches import items, watches
from dormouse.work.watches.watch import Item, Watch

MAX_TEXT_CHARS = 16_000  # that are kept of a body
MAX_FIELDS = 100
MAX_WAITING = 100  # past it a POST is refused, since one that was accepted must not be pushed out


class Taken(Enum):
    STORED = auto()
    REPEATED = auto()
    FULL = auto()
    GONE = auto()


def is_token_of(hook: Watch, token: str) -> bool:
    return hmac.compare_digest(hook.token_hash, watches.hash_of(token))


def item_of(body: str, key: str, now: int) -> Item:
    """A JSON object's members are kept by name too, for a skill's inputs."""
    text, fields = body.removeprefix("\ufeff").strip(), {}
    try:
        if isinstance(value := json.loads(text), dict | list):
            fields = _fields(value) if isinstance(value, dict) else {}
            # Without spacing more fits. A model misreads escapes, and so does the search for ecash.
            if len(text) > MAX_TEXT_CHARS or "\\u" in text or "\\/" in text:
                text = _as_text(value)
    except (ValueError, RecursionError):
        pass  # it is text
    return Item(key, now, _kept(text, MAX_TEXT_CHARS) or "(no body)", fields=fields)


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _kept(text: str, max_chars: int) -> str:
    return clean_text(encodable(shortened(text, max_chars)))


def _fields(members: dict[str, object]) -> dict[str, str]:
    """The shortest first, as far as they fit."""
    fields, room = {}, MAX_TEXT_CHARS
    texts = [(name, _as_text(value)) for name, value in members.items() if value is not None]
    for name, text in sorted(texts, key=lambda pair: len(pair[0]) + len(pair[1]))[:MAX_FIELDS]:
        if (room := room - len(name)) <= 0:
            break
        fields[encodable(name)] = _kept(text, room)
        room -= len(text)
    return fields


def take(tx: Tx, hook_id: int, item: Item, now: int) -> Taken:
    """The item's id is its sender's key, if they gave one."""
    if (hook := watches.get(tx, hook_id)) is None:
        return Taken.GONE
    if item.id and items.has_seen(tx, hook, item.id):
        return Taken.REPEATED
    if items.count_waiting(tx, hook) >= MAX_WAITING:
        return Taken.FULL
    if item.id:
        items.mark_seen(tx, hook, item.id, now)
        items.forget_oldest(tx, hook, but=[item.id])
    items.add(tx, hook, [item], now)
    tx.save(at_once=True)  # no relay has it, so a revived agent could not read it again
    return Taken.STORED
