"""What the agents on one relay do together. An agent that has the relay to itself shares nothing."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping

from anyio.abc import TaskGroup
from anyio.lowlevel import checkpoint

from dormouse.nostr.events import Event
from dormouse.nostr.filters import Filter
from dormouse.relays.link import Link
from dormouse.relays.sharing.batches import KeyLimits
from dormouse.relays.sharing.follows import Opened, SharedFollows
from dormouse.relays.sharing.group import Group
from dormouse.relays.sharing.reads import SharedReads
from dormouse.relays.sharing.shapes import Shape, shape_of


class SharedRelay:
    def __init__(self, anonymous: Link, tasks: TaskGroup) -> None:
        self.relay = anonymous.relay
        limits = KeyLimits()
        self._stand_ins = 0
        self._follows = SharedFollows(anonymous, limits, tasks)
        self._reads = SharedReads(anonymous, limits, tasks)
        self._followers: Counter[str] = Counter()

    @property
    def _has_company(self) -> bool:
        return len(self._followers) > 1 or self._stand_ins > 0

    def hold(self) -> None:
        """For agents that are put away, until `release`."""
        self._stand_ins += 1
        self.relay.hold()

    def release(self) -> None:
        self._stand_ins -= 1
        self.relay.release()

    def add_follower(self, pubkey: str, wanted: Filter) -> None:
        """Until it is removed, others have company."""
        if shape_of(wanted, pubkey):
            self._followers[pubkey] += 1

    def remove_follower(self, pubkey: str, wanted: Filter) -> None:
        if shape_of(wanted, pubkey):
            self._followers[pubkey] -= 1
            if not self._followers[pubkey]:
                del self._followers[pubkey]

    async def follow(self, pubkey: str, wanted: Filter, *, or_ephemeral: bool = False) -> Opened | None:
        """None if the caller must subscribe alone."""
        await checkpoint()  # others that start at this moment are counted after it
        if self._has_company and (shape := shape_of(wanted, pubkey, or_ephemeral=or_ephemeral)):
            return await self._follows.join(shape, pubkey, wanted)
        return None

    async def read(self, pubkey: str, wanted: Filter) -> list[Event] | None:
        """Every stored event that matches, oldest first. None if the caller must read alone."""
        if self._has_company and (shape := shape_of(wanted, pubkey)):
            return await self._reads.read(shape, pubkey, wanted.get("since", 0))
        return None

    async def follow_all(self, shape: Shape, pubkeys: Collection[str], place: Callable[[str, Group], None]) -> bool:
        return await self._follows.join_all(shape, pubkeys, place)

    async def read_all(self, shape: Shape, since: Mapping[str, int]) -> Mapping[str, list[Event] | None]:
        if shape.is_ephemeral or not since:
            return {pubkey: [] for pubkey in since}
        return await self._reads.read_all(shape, since)
