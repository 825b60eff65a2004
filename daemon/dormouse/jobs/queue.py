"""A work queue: keys take turns by rank, a few at once, and no key is worked on twice at the same time."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable

from dormouse.base.scheduler import Tasks, Timer
from dormouse.base.waiting import Changes, Observable, loop_time
from dormouse.jobs.job import Rank

SPARE_SECONDS = 1  # in a rush, new tasks would take a tenth of the time


class WorkQueue:
    """Its tasks end a moment after the work does, so an idle one costs only its fields."""

    __slots__ = (
        "_emptied",
        "_gate",
        "_may_start_free",
        "_places",
        "_ranks",
        "_running",
        "_spare",
        "_spare_timer",
        "_tasks",
        "_timers",
        "_waiting",
        "_work",
    )

    def __init__(
        self,
        tasks: Tasks,
        work: Callable[[str], Awaitable[None]],
        places: int,
        *,
        gate: Observable[bool],
        kept_for_paid: int = 0,
        may_start_free: Callable[[], bool] | None = None,
    ) -> None:
        """No turn starts while the `gate` is false. The agent's own keys never wait for a place.

        If `may_start_free` says no, `start_turns` must follow.
        """
        self._tasks = tasks
        self._work = work
        self._gate = gate
        self._places = {Rank.PAID: places + kept_for_paid, Rank.FREE: places}
        self._may_start_free = may_start_free
        self._waiting: dict[Rank, OrderedDict[str, None]] = {}
        self._ranks: dict[str, Rank] = {}  # of the keys that wait
        self._running: dict[str, Rank | None] = {}  # with the rank at which it has been called again meanwhile
        self._timers: dict[str, Timer] = {}
        self._spare: list[asyncio.Future[str | None]] = []  # tasks that wait to be given a key
        self._spare_timer: Timer | None = None
        self._emptied = Changes()
        gate.observe(self.start_turns)

    def call(self, key: str, rank: Rank) -> None:
        """Work on the key will begin after this moment, even if some is under way. Its best rank counts."""
        if key in self._running:
            again = self._running[key]
            self._running[key] = rank if again is None else min(rank, again)
            return
        if key not in self._ranks or rank < self._ranks[key]:
            self.discard(key)
            self._line_up(key, rank)
        self.start_turns()

    def call_later(self, key: str, rank: Rank, seconds: float) -> None:
        if earlier := self._timers.get(key):
            if earlier.due_at <= loop_time() + seconds:
                return
            earlier.cancel()

        def call() -> None:
            del self._timers[key]
            self.call(key, rank)

        if timer := self._tasks.call_later(seconds, call):
            self._timers[key] = timer

    def discard(self, key: str) -> None:
        """It loses its place in line, if it has one."""
        if (rank := self._ranks.pop(key, None)) is not None:
            del self._waiting[rank][key]
            if not self._waiting[rank]:
                del self._waiting[rank]
                self._emptied.notify()

    @property
    def is_idle(self) -> bool:
        """Calls that were put off do not count."""
        return not self._waiting and not self._running

    async def wait_idle(self) -> None:
        await self._emptied.until(lambda: self.is_idle)

    def start_turns(self) -> None:
        while self._waiting and self._tasks.is_open and (key := self._next_key()) is not None:
            if self._spare and not (spare := self._spare.pop()).cancelled():
                spare.set_result(key)
            else:
                self._tasks.start(self._take_turns, key)

    def _line_up(self, key: str, rank: Rank) -> None:
        self._waiting.setdefault(rank, OrderedDict())[key] = None
        self._ranks[key] = rank

    def _next_key(self) -> str | None:
        if not (self._waiting and self._gate.value):
            return None
        rank = min(self._waiting)
        if rank in self._places and len(self._running) >= self._places[rank]:
            return None
        if rank is Rank.FREE and self._may_start_free and not self._may_start_free():
            return None
        key, _ = self._waiting[rank].popitem(last=False)
        del self._ranks[key]
        if not self._waiting[rank]:
            del self._waiting[rank]
        self._running[key] = None
        return key

    async def _take_turns(self, key: str | None) -> None:
        """Goes on to the next key in line, which is cheaper than a new task."""
        while key is not None:
            self._running[key] = None  # calls that came before it began are served by this turn
            await self._work(key)
            if (again := self._running.pop(key)) is not None:
                self._line_up(key, again)
            if (key := self._next_key()) is not None:
                self.start_turns()
                await asyncio.sleep(0)  # a turn may end without having waited
            else:
                self._emptied.notify()
                key = await self._stand_by()

    def _stand_by(self) -> asyncio.Future[str | None]:
        self._spare.append(asyncio.get_running_loop().create_future())
        self._spare_timer = self._spare_timer or self._tasks.call_later(SPARE_SECONDS, self._end_spare_tasks)
        return self._spare[-1]

    def _end_spare_tasks(self) -> None:
        self._spare_timer = None
        while self._spare:
            if not (spare := self._spare.pop()).cancelled():
                spare.set_result(None)
