"""Other people's public events, as the agent's relays have them. Each raises RelayError if no relay answers."""

from collections.abc import Iterable
from typing import Any

from dormouse.agent.context import Context
from dormouse.nostr import kinds
from dormouse.nostr.events import Event
from dormouse.nostr.filters import posts_by_id
from dormouse.nostr.relay_lists import newest
from dormouse.text import json_object


async def posts(context: Context, ids: Iterable[str]) -> list[Event]:
    return await context.relays.lookup(context.lookup_relays, posts_by_id(ids))


async def profile(context: Context, pubkey: str) -> dict[str, Any]:
    """Its fields, which may be of any type. Empty if they have none that can be read."""
    found = newest(await context.relays.lookup(context.lookup_relays, {"kinds": [kinds.PROFILE], "authors": [pubkey]}))
    return (json_object(found.content) or {}) if found else {}
