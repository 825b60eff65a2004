"""Reads the stored events of many keys at once. Whoever has many is left to read alone, and holds nobody up."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress

from anyio.abc import TaskGroup

from dormouse.base.errors import RelayError
from dormouse.nostr import kinds
from dormouse.nostr.events import Event
from dormouse.relays.frames import RefusedError
from dormouse.relays.link import Link
from dormouse.relays.paging import Pager
from dormouse.relays.sharing.batches import Batches, KeyLimits, Request
from dormouse.relays.sharing.shapes import Shape
from dormouse.relays.taken import MAX_EVENTS

# One key's share, beyond which its own queries cost less than the room that it takes in others' pages.
MAX_EVENTS_EACH = 100
# What a batch may hold in memory, and ask, before all that are left read alone.
MAX_CHARS = 16 << 20
MAX_QUERIES = 100
# khatru's SQL stores find nothing for a filter with more tag values than this, and end with a plain EOSE.
SURE_TAG_VALUES = 10

_HEAD = "state"  # the `d` tag of a snapshot's head
_Read = Request[list[Event]]


class SharedReads:
    def __init__(self, link: Link, limits: KeyLimits, tasks: TaskGroup) -> None:
        self._link = link
        self._limits = limits
        self._most_tag_values = SURE_TAG_VALUES  # in a filter for which this relay has found something
        self._batches = Batches[list[Event]](tasks, self._serve)

    async def read(self, shape: Shape, pubkey: str, since: int) -> list[Event] | None:
        """All that the relay holds, oldest first; or None, and the caller must read alone."""
        return await self._batches.ask(shape, pubkey, since) if self._limits.of(shape) > 1 else None

    async def read_all(self, shape: Shape, since: Mapping[str, int]) -> dict[str, list[Event] | None]:
        """The same for many keys, each from its own date. None for a key with more than is worth holding in memory."""
        found: dict[str, list[Event] | None] = {}
        room = MAX_CHARS
        for request in self._batches.submit(shape, since):
            if (events := await request.outcome()) is None:
                events = await self._read_alone(shape, request, room)
                room -= sum(len(event.content) for event in events or ())
            found[request.pubkey] = events
        return found

    async def _read_alone(self, shape: Shape, request: _Read, room: int) -> list[Event] | None:
        pager = Pager(shape.for_keys([request.pubkey]) | ({"since": request.since} if request.since else {}))
        found: list[Event] = []
        while pager.query is not None and room > 0 and len(found) <= MAX_EVENTS:
            found[:0] = events = pager.feed(await self._link.fetch(pager.query))
            room -= sum(len(event.content) for event in events)
        return found if pager.query is None else None

    async def _serve(self, shape: Shape, requests: list[_Read]) -> None:
        requests = sorted(requests, key=lambda request: request.since)  # so that one far behind drags few with it
        while len(requests) > 1 and (limit := self._limits.of(shape)) > 1:
            batch = requests[:limit]
            try:
                await self._read_together(shape, batch)
            except RelayError as error:
                self._limits.learn(shape, len(batch), error)
                continue
            for request in batch:
                request.settle(None)
            del requests[:limit]

    async def _read_together(self, shape: Shape, batch: list[_Read]) -> None:
        found: dict[str, dict[str, Event]] = {request.pubkey: {} for request in batch}
        since = {"since": batch[0].since} if batch[0].since else {}
        pager, chars = Pager(shape.for_keys(found) | since), Counter[str]()
        for _ in range(MAX_QUERIES):
            if pager.query is None:
                break
            page = await self._link.fetch(pager.query)
            tag_values = len(pager.query.get("#p", ()))
            if page.events:
                self._most_tag_values = max(self._most_tag_values, tag_values)
            elif tag_values > self._most_tag_values and not await self._searches_for(tag_values):
                await self._read_in_parts(shape, batch)
                return
            for event in pager.feed(page):
                for pubkey in shape.keys_of(event) & found.keys():
                    if event.id not in found[pubkey]:
                        found[pubkey][event.id] = event
                        chars[pubkey] += len(event.content) + sum(len(value) for tag in event.tags for value in tag)
            if crowded := [pubkey for pubkey, events in found.items() if len(events) > MAX_EVENTS_EACH]:
                for pubkey in crowded:
                    del found[pubkey], chars[pubkey]
                pager = Pager(shape.for_keys(found) | since)
            if not found or chars.total() > MAX_CHARS:
                return
            # An answer holds the newest, so more pages would only bring these again. With no date, old ones are wanted.
            if since and shape.is_one_each and all(found.values()):
                pager.query = None
        if pager.query is None:
            for request in batch:
                if (events := found.get(request.pubkey)) is not None:
                    wanted = (event for event in events.values() if event.created_at >= request.since)
                    request.settle(sorted(wanted, key=lambda event: (event.created_at, event.id)))

    async def _searches_for(self, count: int) -> bool:
        """Asks for any agent's snapshot among so many tag values, which spares an idle fleet thousands of queries."""
        names = [_HEAD, *(f"{number:064}" for number in range(count - 1))]
        with suppress(RefusedError):
            if (await self._link.fetch({"kinds": [kinds.AGENT_STATE], "#d": names, "limit": 1})).events:
                self._most_tag_values = max(self._most_tag_values, count)
        return self._most_tag_values >= count

    async def _read_in_parts(self, shape: Shape, batch: list[_Read]) -> None:
        """An empty answer is believed only for as many keys as the relay is known to search for."""
        size = self._most_tag_values
        for start in range(0, len(batch), size):
            await self._read_together(shape, batch[start : start + size])
