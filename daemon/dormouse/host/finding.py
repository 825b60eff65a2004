"""Looks for Routstr nodes on relays, with no agent and no home."""

from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import urlsplit

import anyio

from dormouse.base.clock import system_clock
from dormouse.base.errors import RelayError
from dormouse.base.network import HttpClients, NetworkPolicy, is_loopback
from dormouse.config.nodes import Node, root_of
from dormouse.models.routstr_finding import MAX_ANNOUNCEMENTS, ListedNode, announced, ask_each
from dormouse.nostr import kinds
from dormouse.nostr.keys import Keys
from dormouse.relays.pool import RelayPool
from dormouse.relays.transport import WebSocketDialer

RELAY_SECONDS = 20


async def find_nodes(relays: Sequence[str], policy: NetworkPolicy) -> list[ListedNode]:
    """Raises RelayError if no relay answers. What is announced on this machine alone may be on this machine too."""
    wanted = {"kinds": [kinds.ROUTSTR_NODE], "limit": MAX_ANNOUNCEMENTS}
    async with HttpClients() as http:
        async with RelayPool(WebSocketDialer(http), system_clock) as pool:
            with anyio.move_on_after(RELAY_SECONDS) as waiting:
                events = await pool.client(Keys.generate(), relays, policy).lookup(relays, wanted)
        if waiting.cancelled_caught:
            raise RelayError(f"No relay answered within {RELAY_SECONDS} seconds.")
        if all(is_loopback(urlsplit(url).hostname or "") for url in relays):
            policy = replace(policy, allow_private=True)
        return await ask_each(announced(events), http, policy)


async def listed_tick_msat(node: Node, policy: NetworkPolicy) -> int | None:
    """At a node that the owner has named, and so may be a private one. None if it does not say."""
    unasked = ListedNode(f"{root_of(node.url)}/v1", "", "", "", (), 0)
    async with HttpClients() as http:
        [asked] = await ask_each([unasked], http, replace(policy, allow_private=True))
    return next((model.tick_msat for model in asked.models if model.id.lower() == (node.model or "").lower()), None)
