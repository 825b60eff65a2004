"""Which filters can be merged, and whose an event is. Pure."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from dormouse.nostr.events import Event
from dormouse.nostr.filters import Filter
from dormouse.nostr.kinds import is_addressable

_EPHEMERAL = range(20_000, 30_000)


@dataclass(frozen=True, slots=True)
class Shape:
    """A filter without its key and its `since`."""

    field: str
    rest: tuple[tuple[str, tuple[Any, ...]], ...]

    @property
    def is_ephemeral(self) -> bool:
        """Relays store none of its events."""
        return all(kind in _EPHEMERAL for kind in dict(self.rest).get("kinds", (0,)))

    @property
    def is_one_each(self) -> bool:
        """It names one address of each key, at which a new event replaces the last."""
        rest = dict(self.rest)
        kinds, names = rest.get("kinds", ()), rest.get("#d", ())
        return self.field == "authors" and len(kinds) == len(names) == 1 and is_addressable(kinds[0])

    def for_keys(self, pubkeys: Iterable[str]) -> Filter:
        return {**{name: list(values) for name, values in self.rest}, self.field: sorted(pubkeys)}

    def keys_of(self, event: Event) -> set[str]:
        return {event.pubkey} if self.field == "authors" else set(event.tag_values("p"))

    def keys_claimed_by(self, body: dict[str, object]) -> set[str]:
        """The same of an event that has not been checked."""
        tags = body.get("tags")
        if self.field == "authors" or not isinstance(tags, list):
            named = [body.get("pubkey")]
        else:
            named = [tag[1] for tag in tags if isinstance(tag, list) and len(tag) > 1 and tag[0] == "p"]
        return {each for each in named if isinstance(each, str)}


def shape_of(wanted: Filter, pubkey: str, *, or_ephemeral: bool = False) -> Shape | None:
    """None unless the filter asks for all stored events to, or by, that key alone."""
    if not wanted.keys().isdisjoint(("limit", "until", "ids")):
        return None
    # No catch-up would find those again, and a shared subscription drops what came before its EOSE.
    if not or_ephemeral and any(kind in _EPHEMERAL for kind in wanted.get("kinds", ())):
        return None
    for field in ("#p", "authors"):
        if wanted.get(field) == [pubkey]:
            rest = [(name, values) for name, values in wanted.items() if name not in (field, "since")]
            if all(isinstance(values, list) for _, values in rest):
                return Shape(field, tuple(sorted((name, tuple(values)) for name, values in rest)))
    return None
