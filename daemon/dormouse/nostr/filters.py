"""NIP-01 filters, so that what a relay sends can be held to what was asked."""

from typing import Any

from dormouse.nostr.events import Event

Filter = dict[str, Any]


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
