"""Finds each follower a seat in a shared subscription, filling the groups that exist before opening more."""

from collections.abc import Callable, Collection
from functools import partial
from itertools import islice
from typing import NamedTuple

from anyio.abc import TaskGroup

from dormouse.base.errors import RelayError
from dormouse.nostr.filters import Filter
from dormouse.relays.connection import ANSWER_SECONDS
from dormouse.relays.frames import SocketFullError
from dormouse.relays.link import Link
from dormouse.relays.sharing.batches import Batches, KeyLimits, Request
from dormouse.relays.sharing.group import Group
from dormouse.relays.sharing.shapes import Shape
from dormouse.relays.slots import Room, Traffic
from dormouse.relays.subscription import Subscription


class Opened(NamedTuple):
    subscription: Subscription  # past its EOSE
    give_up: Callable[[], None]
    group: Group | None = None


def seat_in(group: Group, pubkey: str, wanted: Filter) -> Opened:
    seat = group.seat(pubkey, wanted)
    return Opened(seat, partial(group.leave, pubkey, seat), group)


class SharedFollows:
    def __init__(self, link: Link, limits: KeyLimits, tasks: TaskGroup) -> None:
        self._link = link
        self._limits = limits
        self._tasks = tasks
        self._groups: dict[Shape, list[Group]] = {}
        self._batches = Batches[Group](tasks, self._place)

    async def join(self, shape: Shape, pubkey: str, wanted: Filter) -> Opened | None:
        """None if the relay will not have this shape shared."""
        while self._limits.of(shape) > 1:
            group = self._naming(shape, pubkey) or await self._batches.ask(shape, pubkey)
            if group and group.error:
                raise type(group.error)(*group.error.args)
            if group and pubkey in group.named:
                return seat_in(group, pubkey, wanted)
        return None

    async def join_all(self, shape: Shape, pubkeys: Collection[str], place: Callable[[str, Group], None]) -> bool:
        """Calls `place` with each key's group, to take a seat at once. False if the shape cannot be shared."""
        while pubkeys and self._limits.of(shape) > 1:
            unplaced = []
            for request in self._batches.submit(shape, dict.fromkeys(pubkeys, 0)):
                group = await request.outcome() or self._naming(shape, request.pubkey)
                if group and group.error:
                    raise type(group.error)(*group.error.args)
                if group and request.pubkey in group.named:
                    place(request.pubkey, group)
                else:
                    unplaced.append(request.pubkey)
            pubkeys = unplaced
        return not pubkeys

    def _naming(self, shape: Shape, pubkey: str) -> Group | None:
        return next((group for group in self._groups.get(shape, ()) if pubkey in group.named), None)

    async def _place(self, shape: Shape, requests: list[Request[Group]]) -> None:
        waiting: dict[str, list[Request[Group]]] = {}
        asked = {request.pubkey for request in requests}
        named = {pubkey for group in self._groups.get(shape, ()) for pubkey in asked & group.named}
        for request in requests:
            if request.pubkey not in named:
                waiting.setdefault(request.pubkey, []).append(request)
        unfilled = list(self._groups.get(shape, ()))
        while waiting and (limit := self._limits.of(shape)) > 1:
            group = unfilled.pop() if unfilled else None
            if group and not (len(group.seats) < limit and await self._has_room(group)):
                continue
            seated = frozenset(group.seats if group else ())
            newcomers = list(islice(waiting, max(0, limit - len(seated))))
            pubkeys = seated.union(newcomers)
            try:
                group = await self._subscribe(shape, pubkeys, group)
            except SocketFullError:
                continue
            except RelayError as error:
                self._limits.learn(shape, len(pubkeys), error)
                continue
            for pubkey in newcomers:
                for request in waiting.pop(pubkey):
                    request.settle(group)

    async def _has_room(self, group: Group) -> bool:
        """A group grows on its own socket, whose answer shows that the old subscription held until then."""

        def is_ready() -> bool:
            return group.error is not None or group.connection.room(Traffic.QUERY) is Room.NOW

        return await self._link.relay.record.changes.wait_until(is_ready, ANSWER_SECONDS) and group.error is None

    async def _subscribe(self, shape: Shape, pubkeys: frozenset[str], group: Group | None) -> Group:
        wanted = {**shape.for_keys(pubkeys), "limit": 1}  # some relays take a limit of 0 for none
        if group:
            group.named &= pubkeys  # or a key that has left could return to a seat that is about to go deaf
            subscription = await group.connection.subscribe(wanted, Traffic.FOLLOW)
        else:
            connection, subscription = await self._link.subscribe(wanted, Traffic.FOLLOW)
            groups = self._groups.setdefault(shape, [])
            group = Group(shape, connection, groups.remove)
            groups.append(group)
        group.adopt(subscription, pubkeys)
        self._tasks.start_soon(group.retire_forerunner)
        return group
