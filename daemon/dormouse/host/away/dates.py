"""The dates of all the agents that are put away, behind one timer."""

import heapq
from collections.abc import Mapping
from itertools import islice

import anyio

from dormouse.base.scheduler import Routine, Tasks
from dormouse.host.away import rounds
from dormouse.host.away.absent import Absent, Reason
from dormouse.host.services import Services

ROUNDS_GAP_SECONDS = 1  # after downtime all are overdue


class Dates:
    def __init__(self, services: Services, tasks: Tasks, absent: Mapping[int, Absent]) -> None:
        self._services = services
        self._absent = absent
        self._heap: list[tuple[float, int]] = []  # an entry whose agent has another date by now is skipped
        self._overdue: dict[int, None] = {}
        self._ringing = Routine(self._ring, tasks)
        self._doing_rounds = Routine(self._do_rounds, tasks)
        self._storing = Routine(self._store_cursors, tasks)
        self._storing.wake_in(rounds.CURSORS_SECONDS / 6)

    def add(self, absent: Absent) -> None:
        if len(self._heap) > 4 * len(self._absent):
            self._heap = [entry for entry in set(self._heap) if self._is_current(*entry)]
            heapq.heapify(self._heap)
        for date in filter(None, (absent.due_at, absent.round_at)):
            if not self._heap or date < self._heap[0][0]:
                self._ringing.wake()
            heapq.heappush(self._heap, (date, absent.id))

    def _is_current(self, date: float, agent_id: int) -> bool:
        return (absent := self._absent.get(agent_id)) is not None and date in (absent.due_at, absent.round_at)

    async def _ring(self) -> None:
        now = self._services.clock()
        while self._heap and self._heap[0][0] <= now:
            date, agent_id = heapq.heappop(self._heap)
            if absent := self._absent.get(agent_id):
                if date == absent.due_at:
                    absent.keeper.want(absent, Reason.DUE)
                if date == absent.round_at:
                    self._overdue[agent_id] = None
                    self._doing_rounds.wake()
        if self._heap:
            self._ringing.wake_at(self._heap[0][0])

    async def _do_rounds(self) -> None:
        while self._overdue:
            some, now = [], int(self._services.clock())
            for agent_id in list(islice(self._overdue, rounds.AGENTS_AT_ONCE)):
                del self._overdue[agent_id]
                if (absent := self._absent.get(agent_id)) and absent.round_at <= now:
                    absent.round_at, absent.rates = now + rounds.ROUND_SECONDS, None
                    heapq.heappush(self._heap, (absent.round_at, agent_id))
                    some.append(absent)
            self._ringing.wake()
            await rounds.do_round(self._services, some)
            await anyio.sleep(ROUNDS_GAP_SECONDS)

    async def _store_cursors(self) -> None:
        await rounds.store_cursors(self._services, list(self._absent.values()))
        self._storing.wake_in(rounds.CURSORS_SECONDS)
