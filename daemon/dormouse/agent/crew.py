"""A fair work queue: keys take turns, a few at once, and no key is worked on twice at the same time."""

import heapq
import math
from collections import OrderedDict
from collections.abc import Awaitable, Callable

import anyio

from dormouse.waiting import Changes, Signal


class Crew:
    def __init__(self, size: int, work: Callable[[str], Awaitable[None]], *, privileged: frozenset[str]) -> None:
        """The `privileged` keys never wait for a free place."""
        self._size = size
        self._work = work
        self._privileged = privileged
        self._queue: OrderedDict[str, None] = OrderedDict()
        self._running: set[str] = set()
        self._again: set[str] = set()
        self._due: dict[str, float] = {}
        self._timers: list[tuple[float, str]] = []
        self._signal = Signal()
        self._watch = Changes()

    def call(self, key: str) -> None:
        """Work on the key will begin after this moment, even if some is under way."""
        if key in self._running:
            self._again.add(key)
            return
        self._queue[key] = None
        if key in self._privileged:
            self._queue.move_to_end(key, last=False)
        self._signal.set()

    def call_later(self, key: str, seconds: float) -> None:
        due = anyio.current_time() + seconds
        if due < self._due.get(key, math.inf):
            self._due[key] = due
            heapq.heappush(self._timers, (due, key))
            self._signal.set()

    @property
    def is_idle(self) -> bool:
        """Calls that were put off do not count."""
        return not self._queue and not self._running

    async def wait_idle(self) -> None:
        await self._watch.until(lambda: self.is_idle)

    async def run(self) -> None:
        async with anyio.create_task_group() as workers:
            while True:
                seconds = self._fire_timers()
                while self._queue and (len(self._running) < self._size or next(iter(self._queue)) in self._privileged):
                    key, _ = self._queue.popitem(last=False)
                    self._running.add(key)
                    workers.start_soon(self._turn, key)
                await self._signal.wait(seconds)

    def _fire_timers(self) -> float | None:
        """Returns the time until the next."""
        now = anyio.current_time()
        while self._timers and self._timers[0][0] <= now:
            due, key = heapq.heappop(self._timers)
            if self._due.get(key) == due:
                del self._due[key]
                self.call(key)
        return self._timers[0][0] - now if self._timers else None

    async def _turn(self, key: str) -> None:
        await self._work(key)
        self._running.remove(key)
        if key in self._again:
            self._again.remove(key)
            self.call(key)
        if self._queue:
            self._signal.set()
        self._watch.notify()
