"""Lets agents in by turns, so that no flood of messages and no first start has more than so many in memory."""

import math
from collections import OrderedDict
from collections.abc import Callable

import anyio

from dormouse.base.scheduler import Routine, Tasks
from dormouse.base.waiting import loop_time
from dormouse.host.away.absent import Absent, Reason
from dormouse.host.away.stay import SETTLING_SECONDS, Stay
from dormouse.host.room import Room

LOADS_AT_ONCE = 32  # between them, the others get the processor
SPARE_PART = 16  # of the room, kept free so that a message need not wait for another agent to leave
GATHER_SECONDS = 1
UPKEEP_WHILE_BUSY = 8


class Door:
    def __init__(
        self, limits: Room, tasks: Tasks, load: Callable[[Absent, Reason], None], is_busy: Callable[[], bool]
    ) -> None:
        """Upkeep gives way while the daemon `is_busy` with something more urgent."""
        self._is_busy = is_busy
        self._limits = limits
        self._load = load
        self._routine = Routine(self._let_in, tasks)
        self._lines: dict[Reason, OrderedDict[int, Absent]] = {reason: OrderedDict() for reason in Reason}
        self._called: dict[Stay, None] = {}  # the longest here first
        self._visiting: set[Stay] = set()
        self._upkeep_at = -math.inf
        self.is_open = True

    @property
    def counted(self) -> list[Stay]:
        return [*self._called, *self._visiting]

    def want(self, absent: Absent, reason: Reason) -> None:
        if not any(absent.id in self._lines[each] for each in Reason if each <= reason):
            self.forget(absent)
            self._lines[reason][absent.id] = absent
            self._routine.wake()

    def forget(self, absent: Absent) -> None:
        for line in self._lines.values():
            line.pop(absent.id, None)

    def count(self, stay: Stay) -> None:
        self.uncount(stay)
        if stay.is_counted and stay.is_visit:
            self._visiting.add(stay)
        elif stay.is_counted:
            self._called[stay] = None

    def uncount(self, stay: Stay) -> None:
        self._called.pop(stay, None)
        self._visiting.discard(stay)
        if any(self._lines.values()):
            self._routine.wake_within(0)

    def extend(self, stay: Stay) -> None:
        """A visitor that is called stays on, if there is room."""
        if stay.is_visit and len(self._called) < self._limits.called:
            stay.is_visit = False
            self.count(stay)

    async def _let_in(self) -> None:
        while self.is_open:
            room = self._limits.called - len(self._called)
            if not self._load_first(Reason.CALLED, min(room, LOADS_AT_ONCE)):
                room = self._limits.visiting - len(self._visiting)
                if not self._load_first(Reason.DUE, min(room, LOADS_AT_ONCE)):
                    self._let_upkeep_in(room)
                    break
            await anyio.sleep(0.001)
        if self.is_open and (self._make_room() or any(self._lines.values())):
            self._routine.wake_in(SETTLING_SECONDS)

    def _let_upkeep_in(self, room: int) -> None:
        """Many together, since agents that start together share their queries."""
        now = loop_time()
        if self._is_busy():
            room = min(room, UPKEEP_WHILE_BUSY - len(self._visiting))
        is_full = room >= min(len(self._lines[Reason.UPKEEP]), self._limits.visiting // 2)
        if (is_full or now > self._upkeep_at + GATHER_SECONDS) and self._load_first(Reason.UPKEEP, room):
            self._upkeep_at = now

    def _load_first(self, reason: Reason, most: int) -> int:
        line = self._lines[reason]
        count = max(0, min(most, len(line)))
        for _ in range(count):
            self._load(line.popitem(last=False)[1], reason)
        return count

    def _make_room(self) -> bool:
        """Returns whether more is needed."""
        most = self._limits.called
        excess = len(self._called) + len(self._lines[Reason.CALLED]) - (most - most // SPARE_PART)
        for stay in self._called:
            if excess <= 0:
                break
            excess -= stay.hurry()
        return excess > 0 and bool(self._lines[Reason.CALLED])
