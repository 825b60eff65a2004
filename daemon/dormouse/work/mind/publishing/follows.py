"""The agent's follow list (NIP-02). A new list replaces the old one whole, so it must begin from the latest."""

from collections.abc import Sequence

import anyio

from dormouse.base.errors import RelayError
from dormouse.config.identity import Identity
from dormouse.nostr import kinds
from dormouse.nostr.events import Event
from dormouse.nostr.relay_lists import newest
from dormouse.relays.client import RelayClient
from dormouse.relays.lookups import Lookups
from dormouse.store import agents
from dormouse.store.connection import Tx
from dormouse.tools.base import ToolError

_KEY = "follow list"


def last_written(tx: Tx) -> Event | None:
    """It may still be in the outbox."""
    stored = agents.get_value(tx, _KEY)
    return Event.from_stored(stored) if stored else None


def write(tx: Tx, before: Event | None, new: Event) -> None:
    if last_written(tx) != before:
        raise ToolError.fixed("The follow list has just been changed. Try again.")
    agents.set_value(tx, _KEY, new.to_json())


async def read(identity: Identity, relays: RelayClient, lookups: Lookups, ours: Event | None) -> Event | None:
    """Every relay must answer, since the one that does not may hold what another client wrote last."""
    me, copies, silent = identity.keys.pubkey, [ours], []

    async def ask(url: str) -> None:
        try:
            copies.extend(await relays.query(url, {"kinds": [kinds.FOLLOWS], "authors": [me]}))
        except RelayError:
            silent.append(url)

    async with anyio.create_task_group() as tasks:
        for url in identity.settings.nostr.every_relay:
            tasks.start_soon(ask, url)
    if silent:
        raise ToolError.fixed(f"The follow list cannot be read on {', '.join(sorted(silent))}, so it is left as it is.")
    return newest(filter(None, [*copies, await lookups.latest(me, kinds.FOLLOWS)]))


def changed(old: Event | None, pubkey: str, *, stop: bool) -> list[Sequence[str]] | None:
    """The new tags, with all else kept as it was. None if there is nothing to change."""
    tags = old.tags if old else ()
    others: list[Sequence[str]] = [tag for tag in tags if tag[:2] != ("p", pubkey)]
    if stop == (len(others) == len(tags)):
        return None
    return others if stop else [*others, ("p", pubkey)]
