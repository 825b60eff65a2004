"""NIP-01 filters, so that what a relay sends can be held to what was asked."""

from collections.abc import Iterable
from typing import Any

from dormouse.nostr import kinds
from dormouse.nostr.events import Event

Filter = dict[str, Any]


def posts_by_id(ids: Iterable[str]) -> Filter:
    """It names the kinds, because relays that guard DMs refuse a filter that could match one."""
    return {"ids": list(ids), "kinds": list(kinds.POSTS)}


def matches(filter: Filter, event: Event) -> bool:
    """Whether the event meets every condition of a well-formed filter.

    An empty list matches nothing. `limit` and unknown keys set no condition.
    """
    return all(wanted is None or _meets(event, name, wanted) for name, wanted in filter.items())


def _meets(event: Event, name: str, wanted: Any) -> bool:
    match name:
        case "kinds":
            return event.kind in wanted
        case "authors":
            return event.pubkey in wanted
        case "ids":
            return event.id in wanted
        case "since":
            return bool(event.created_at >= wanted)
        case "until":
            return bool(event.created_at <= wanted)
        case _ if name.startswith("#"):
            return any(value in wanted for value in event.tag_values(name[1:]))
        case _:
            return True
