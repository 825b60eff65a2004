"""Who may talk to the agent."""

import math

import anyio

from dormouse.agent.context import Context
from dormouse.agent.money.admission import is_stranger
from dormouse.clock import MINUTE
from dormouse.config.settings import Settings
from dormouse.nostr import kinds
from dormouse.nostr.relay_lists import newest
from dormouse.waiting import Lock

FOLLOWS_FRESH_SECONDS = 15 * MINUTE
FOLLOWS_DOUBTED_SECONDS = 10  # someone not on the list may have been followed a moment ago


def may_talk(sender: str, settings: Settings) -> bool | None:
    """None if it depends on whom the agent and its owner follow."""
    access = settings.access
    if not is_stranger(sender, settings):
        return True
    if sender in access.blocked:
        return False
    if sender in access.allowed or access.who == "anyone":
        return True
    return None if access.who == "follows" else False


class Access:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._follows: frozenset[str] = frozenset()
        self._read_at = -math.inf
        self._reading = Lock()

    async def admits(self, sender: str) -> bool:
        """Raises RelayError if that depends on follow lists and no relay answers."""
        if (settled := may_talk(sender, self._context.settings)) is not None:
            return settled
        async with self._reading:
            fresh_seconds = FOLLOWS_FRESH_SECONDS if sender in self._follows else FOLLOWS_DOUBTED_SECONDS
            if anyio.current_time() - self._read_at > fresh_seconds:
                await self._read_follows()
        return sender in self._follows

    async def _read_follows(self) -> None:
        context = self._context
        authors = [context.keys.pubkey, *filter(None, [context.owner])]
        events = await context.relays.lookup(context.lookup_relays, {"kinds": [kinds.FOLLOWS], "authors": authors})
        lists = (newest(event for event in events if event.pubkey == author) for author in authors)
        self._follows = frozenset(pubkey for found in lists if found for pubkey in found.tag_values("p"))
        self._read_at = anyio.current_time()
