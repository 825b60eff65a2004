"""Other people's public events, from the agent's relays and their own. Each raises RelayError if no relay answers."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import anyio

from dormouse.base.errors import RelayError
from dormouse.base.text import json_object
from dormouse.nostr import kinds
from dormouse.nostr.events import Event
from dormouse.nostr.filters import Filter, posts_by_id
from dormouse.nostr.relay_lists import MAX_RELAYS_TRIED, in_rounds, newest, write_relays
from dormouse.relays.client import RelayClient

HINT_SECONDS = 3
NEWER_COPY_SECONDS = 3  # the wait for a person's own relays, when ours have a copy already


class Lookups:
    def __init__(self, relays: RelayClient, urls: Sequence[str]) -> None:
        """`urls` are asked about everyone."""
        self._relays = relays
        self._urls = urls

    async def find(self, wanted: Filter, urls: Sequence[str] = ()) -> list[Event]:
        """On `urls` in place of the agent's relays, if any are given."""
        return await self._relays.lookup(urls or self._urls, wanted)

    async def holder_of(self, post_id: str, urls: Sequence[str] = ()) -> str:
        """For a relay hint: which relay has a post that `find` gave. It raises nothing, and guesses if it must."""
        urls, holders = urls or self._urls, []

        async def ask(url: str) -> None:
            with suppress(RelayError):
                if await self._relays.lookup([url], posts_by_id([post_id])):
                    holders.append(url)
                    tasks.cancel_scope.cancel()

        with anyio.move_on_after(HINT_SECONDS):
            async with anyio.create_task_group() as tasks:
                for url in urls if len(urls) > 1 else ():
                    tasks.start_soon(ask, url)
        return [*holders, *urls][0]

    async def posts(self, ids: Iterable[str]) -> list[Event]:
        return await self.find(posts_by_id(ids))

    async def profile(self, pubkey: str) -> dict[str, Any]:
        """Its fields, which may be of any type. Empty if they have none that can be read."""
        found = await self.latest(pubkey, kinds.PROFILE)
        return (json_object(found.content) or {}) if found else {}

    async def latest(self, pubkey: str, kind: int) -> Event | None:
        """Their replaceable event of that kind. Their write relays are asked too, since our copy may be an old one."""
        wanted = {"kinds": [kind, kinds.RELAY_LIST], "authors": [pubkey]}
        events = await self.find(wanted)
        theirs = self.unasked_relays(newest(event for event in events if event.kind == kinds.RELAY_LIST))
        copies = [event for event in events if event.kind == kind]
        if not copies:
            return newest(await self.on_their_relays(theirs, pubkey, kind))
        with suppress(RelayError), anyio.move_on_after(NEWER_COPY_SECONDS):
            copies += await self.on_their_relays(theirs, pubkey, kind)
        return newest(copies)

    def unasked_relays(self, relay_list: Event | None) -> tuple[str, ...]:
        """The write relays of a kind 10002, without those that every lookup asks."""
        listed = write_relays(relay_list, MAX_RELAYS_TRIED) if relay_list else ()
        return tuple(url for url in listed if url not in self._urls)

    async def on_their_relays(self, urls: Sequence[str], pubkey: str, kind: int) -> list[Event]:
        """Asks a few at a time, until some have an event of theirs of that kind."""
        is_answered = not urls
        for some in in_rounds(urls):
            with suppress(RelayError):
                if events := await self._relays.lookup(some, {"kinds": [kind], "authors": [pubkey]}):
                    return events
                is_answered = True
        if not is_answered:
            raise RelayError("None of the relays that they write to answered.")
        return []
