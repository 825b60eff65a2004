"""Finds a person's name and the relays that they read. An unanswered lookup is an error, never "has none"."""

from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import anyio

from dormouse.base.clock import HOUR, MINUTE
from dormouse.base.errors import RelayError
from dormouse.base.precedence import goes_first
from dormouse.base.waiting import Lock, loop_time
from dormouse.nostr import kinds
from dormouse.nostr.events import Event
from dormouse.nostr.profiles import UNKNOWN, Profile, read_profile
from dormouse.nostr.relay_lists import MAX_RELAYS_TRIED, newest, read_relays
from dormouse.relays.client import LOOKUP_GRACE_SECONDS
from dormouse.relays.lookups import Lookups

CACHED_PEOPLE = 5000
FRESH_SECONDS = HOUR
FRESH_IF_NONE_SECONDS = 5 * MINUTE  # a new user's client often publishes a list a moment later
AUTHORS_PER_LOOKUP = 30  # three events each, under the smallest result cap seen (100)
NAME_PATIENCE_SECONDS = LOOKUP_GRACE_SECONDS + 0.5  # an answer is worth more than a greeting by name


@dataclass(frozen=True, slots=True)
class Address:
    inbox: tuple[str, ...]  # kind 10050
    reads: tuple[str, ...]  # NIP-65
    unasked: tuple[str, ...]  # their write relays, which may hold an inbox list that ours lack
    profile: Profile
    found_at: float

    def is_fresh(self, now: float) -> bool:
        return now - self.found_at < (FRESH_SECONDS if self.inbox and self.reads else FRESH_IF_NONE_SECONDS)


class Directory:
    def __init__(self, lookups: Lookups) -> None:
        self._lookups = lookups
        self._known: OrderedDict[str, Address] = OrderedDict()
        self._lanes: dict[bool, tuple[Lock, dict[str, None]]] = {}  # those who go first have their own

    async def relays_of(self, pubkey: str, kind: int) -> tuple[str, ...]:
        """Where they look for an event of this kind; empty if they name no relay. Raises RelayError."""
        address = self._fresh(pubkey) or await self._look_up(pubkey)
        if kind not in (kinds.GIFT_WRAP, kinds.CHAT):
            return address.reads
        if not address.inbox and address.unasked:
            address = await self._ask_their_relays(pubkey, address)
        return address.inbox

    async def profile_of(self, pubkey: str) -> Profile:
        """It comes with their relays, which an answer needs anyway. Unknown if the lookup is slow or fails."""
        with suppress(RelayError), anyio.move_on_after(NAME_PATIENCE_SECONDS):
            return (self._known.get(pubkey) or await self._look_up(pubkey)).profile
        return UNKNOWN

    def doubt(self, pubkey: str) -> None:
        """Their relays failed us, so they may have moved."""
        if (address := self._known.get(pubkey)) and loop_time() - address.found_at > MINUTE:
            del self._known[pubkey]

    def _fresh(self, pubkey: str) -> Address | None:
        address = self._known.get(pubkey)
        return address if address and address.is_fresh(loop_time()) else None

    async def _look_up(self, pubkey: str) -> Address:
        """One lookup runs at a time in each lane, and serves those who began to wait during the one before."""
        asking, waiting = self._lanes.setdefault(goes_first.get(), (Lock(), {}))
        waiting[pubkey] = None
        try:
            async with asking:
                if address := self._fresh(pubkey):
                    return address
                authors = list(dict.fromkeys([pubkey, *islice(waiting, AUTHORS_PER_LOOKUP - 1)]))
                wanted = {"kinds": [kinds.PROFILE, kinds.RELAY_LIST, kinds.DM_RELAYS], "authors": authors}
                events = await self._lookups.find(wanted)
                for author in authors:
                    waiting.pop(author, None)
                    self._remember(author, self._address([event for event in events if event.pubkey == author]))
                return self._known[pubkey]
        finally:
            waiting.pop(pubkey, None)

    async def _ask_their_relays(self, pubkey: str, address: Address) -> Address:
        try:
            events = await self._lookups.on_their_relays(address.unasked, pubkey, kinds.DM_RELAYS)
        except RelayError:
            events = []  # our own relays did answer, and hold none
        address = replace(address, inbox=self._address(events).inbox, unasked=())
        self._remember(pubkey, address)
        return address

    def _address(self, events: list[Event]) -> Address:
        inbox = newest(event for event in events if event.kind == kinds.DM_RELAYS)
        general = newest(event for event in events if event.kind == kinds.RELAY_LIST)
        return Address(
            inbox=tuple(read_relays(inbox, MAX_RELAYS_TRIED)) if inbox else (),
            reads=tuple(read_relays(general, MAX_RELAYS_TRIED)) if general else (),
            unasked=self._lookups.unasked_relays(general),
            profile=read_profile(newest(event for event in events if event.kind == kinds.PROFILE)),
            found_at=loop_time(),
        )

    def _remember(self, pubkey: str, address: Address) -> None:
        self._known[pubkey] = address
        self._known.move_to_end(pubkey)
        if len(self._known) > CACHED_PEOPLE:
            self._known.popitem(last=False)
