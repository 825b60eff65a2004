"""When routine work happens, for all the agents of one process. A time in here is all that an idle agent costs."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager
from contextvars import Context, copy_context
from typing import Any

import anyio
from anyio.abc import TaskGroup

from dormouse.base.clock import MINUTE, Clock, system_clock
from dormouse.base.errors import first_error
from dormouse.base.pacing import ROUNDING_SECONDS, Pacer
from dormouse.base.retry import FIRST_SECONDS, LONGEST_SECONDS, retry_seconds
from dormouse.base.waiting import Changes, loop_time, owned_tasks

CLOCK_CHECK_SECONDS = MINUTE  # the loop's timers stand still while the machine is suspended
JUMP_SECONDS = 1
SHORTEST_SECONDS = 0.001  # the loop may call a little early, and waiting out the rest would spin
CHORES_PER_SECOND = 40  # routine snapshots and daily pruning, at some milliseconds each
CHORES_AT_ONCE = 3
SEALS_TO_A_COMMIT = 4  # urgent ones take no turn, and other work must not queue behind a thousand


class Timer:
    __slots__ = ("_callback", "_handle", "_sets", "is_dated", "is_upkeep")

    def __init__(self, seconds: float, callback: Callable[[], None], *sets: set["Timer"]) -> None:
        """It is a member of the `sets` until it rings or is cancelled."""
        self._handle = asyncio.get_running_loop().call_later(max(seconds, SHORTEST_SECONDS), self.ring)
        self._callback = callback
        self._sets = sets
        self.is_dated = self.is_upkeep = False
        for timers in sets:
            timers.add(self)

    @property
    def due_at(self) -> float:
        return self._handle.when()

    def ring(self) -> None:
        self.cancel()
        self._callback()

    def cancel(self) -> None:
        self._handle.cancel()
        for timers in self._sets:
            timers.discard(self)


class Scheduler:
    def __init__(self, clock: Clock, *, stretch: float = 1) -> None:
        """`stretch` multiplies the time between its checks for a clock that has jumped."""
        self._clock = clock
        self._stretch = stretch
        self._dated: set[Timer] = set()
        self._clock_offset: float | None = None
        self._pacers: dict[Hashable, Pacer] = {}
        self.chores = Pacer(1 / CHORES_PER_SECOND, burst=CHORES_AT_ONCE)
        self.sealing = anyio.Semaphore(SEALS_TO_A_COMMIT, fast_acquire=True)

    def pacer(self, key: Hashable, gap_seconds: float, *, burst: int) -> Pacer:
        """The one that all who name this key share."""
        return self._pacers.setdefault(key, Pacer(gap_seconds, burst=burst))

    def at(self, date: float, callback: Callable[[], None], owned: set[Timer]) -> Timer:
        """It also rings, early, when the clock has jumped either way."""
        timer = Timer(date - self._clock(), callback, self._dated, owned)
        timer.is_dated = True
        if self._clock_offset is None:
            self._check_clock()
        return timer

    def _check_clock(self) -> None:
        loop = asyncio.get_running_loop()
        before, self._clock_offset = self._clock_offset, self._clock() - loop.time()
        if not self._dated:
            self._clock_offset = None
            return
        loop.call_later(CLOCK_CHECK_SECONDS * self._stretch, self._check_clock)
        if before is not None and abs(self._clock_offset - before) > JUMP_SECONDS:
            for timer in sorted(self._dated, key=lambda timer: timer.due_at):
                timer.ring()


class Tasks:
    """One owner's tasks, timers and subscriptions, which end together. It needs no task of its own to hold them."""

    __slots__ = (
        "_closers",
        "_context",
        "_ended",
        "_group",
        "_on_failure",
        "_parts",
        "_scopes",
        "_timers",
        "booked",
        "scheduler",
    )

    def __init__(self, scheduler: Scheduler, on_failure: Callable[[Exception], None]) -> None:
        self.scheduler = scheduler
        self._on_failure = on_failure
        self._group: TaskGroup | None = None
        self._context = Context()
        self._scopes: set[anyio.CancelScope] = set()
        self._timers: set[Timer] = set()
        self._closers: list[Callable[[], None]] = []
        self._ended = Changes()
        self._parts: tuple[Tasks, ...] = ()
        self.booked: tuple[Pacer, ...] = ()
        """One for each turn that is still to come. They are given back, or a fleet's would hold up those who stay."""

    @property
    def is_open(self) -> bool:
        return self._group is not None

    @property
    def is_quiet(self) -> bool:
        """No task runs."""
        return not self._scopes and all(part.is_quiet for part in self._parts)

    @property
    def timers(self) -> list[Timer]:
        """Those that are not for upkeep."""
        own = [timer for timer in self._timers if not timer.is_upkeep]
        return own + [timer for part in self._parts for timer in part.timers]

    def open(self, group: TaskGroup) -> None:
        """Nothing starts before this. A task inherits the context of this call, and not its starter's trace id."""
        self._group, self._context = group, copy_context()

    def close(self) -> None:
        self._group = None
        for scope in self._scopes:
            scope.cancel()
        for timer in list(self._timers):
            timer.cancel()
        while self._closers:
            self._closers.pop()()
        for pacer in self.booked:
            pacer.give_back()
        self.booked = ()

    def part(self) -> "Tasks":
        """Open if this is, and fails as this does. Its maker closes it, at the latest with this."""
        part = Tasks(self.scheduler, self._on_failure)
        part._group, part._context = self._group, self._context
        self._parts = (*(each for each in self._parts if each.is_open), part)
        return part

    def on_close(self, closer: Callable[[], None]) -> None:
        """It must neither wait nor fail. If this is not open, it is called at once."""
        if self._group:
            self._closers.append(closer)
        else:
            closer()

    async def wait_ended(self) -> None:
        await self._ended.until(lambda: not self._scopes)

    def start(self, work: Callable[..., Awaitable[object]], *args: Any) -> None:
        if self._group:
            self._scopes.add(scope := anyio.CancelScope())
            self._context.run(self._group.start_soon, self._run, scope, work, args)

    def call_later(self, seconds: float, callback: Callable[[], None]) -> Timer | None:
        return Timer(seconds, callback, self._timers) if self._group else None

    def call_at(self, date: float, callback: Callable[[], None]) -> Timer | None:
        return self.scheduler.at(date, callback, self._timers) if self._group else None

    async def _run(self, scope: anyio.CancelScope, work: Callable[..., Awaitable[object]], args: Any) -> None:
        try:
            with scope:
                if not scope.cancel_called:
                    await work(*args)
        except Exception as error:  # one agent's failure must not end the host's group
            self._on_failure(first_error(error))
        finally:
            self._scopes.discard(scope)
            self._ended.notify()


@asynccontextmanager
async def open_tasks() -> AsyncIterator[Tasks]:
    """For one request or command. They end with the block, and a failure among them comes out of it."""

    async def fail(error: Exception) -> None:
        raise error

    def on_failure(error: Exception) -> None:
        group.start_soon(fail, error)

    async with owned_tasks() as group:
        tasks = Tasks(Scheduler(system_clock), on_failure)
        tasks.open(group)
        try:
            yield tasks
        finally:
            tasks.close()


def keep_connected(
    tasks: Tasks,
    connect: Callable[[], Awaitable[bool]],
    *,
    first: float = FIRST_SECONDS,
    longest: float = LONGEST_SECONDS,
) -> None:
    """`connect` lasts as long as its connection, and returns whether that was stable. No task waits between tries."""

    async def attempt(failures: int) -> None:
        failures = 1 if await connect() else failures + 1
        tasks.call_later(retry_seconds(failures, first=first, longest=longest), lambda: tasks.start(attempt, failures))

    tasks.start(attempt, 0)


class Routine:
    """Work that is done whenever it is asked for, one run at a time. Asking often during a run counts as once."""

    __slots__ = ("_is_due", "_is_upkeep", "_tasks", "_ticket", "_timer", "_work", "is_running")

    def __init__(self, work: Callable[[], Awaitable[object]], tasks: Tasks, *, is_upkeep: bool = False) -> None:
        """An agent that is put away is loaded for each of its timers, except for upkeep, which is done without it."""
        self._is_upkeep = is_upkeep
        self._work = work
        self._tasks = tasks
        self._timer: Timer | None = None
        self._ticket: float | None = None
        self._is_due = self.is_running = False

    def wake(self) -> None:
        self._set_timer(None)
        self._is_due = True
        if self._tasks.is_open and not self.is_running:
            self.is_running = True
            self._tasks.start(self._run)

    def wake_in(self, seconds: float) -> None:
        """In place of any time that was set before."""
        self._set_timer(self._tasks.call_later(seconds, self.wake))

    def wake_within(self, seconds: float) -> None:
        """A time that is set already stands, if it is sooner."""
        if self._timer is None or self._timer.due_at > loop_time() + seconds:
            self.wake_in(seconds)

    def wake_at(self, date: float) -> None:
        """The work must look at the clock itself, since it is also woken when the clock jumps."""
        self._set_timer(self._tasks.call_at(date, self.wake))

    def has_turn(self, pacer: Pacer) -> bool:
        """For the work to ask. If not, it is woken when its turn comes."""
        if self._ticket is None:
            self._ticket = pacer.ticket()
            self._tasks.booked += (pacer,)
        if (seconds := pacer.seconds_until(self._ticket)) > ROUNDING_SECONDS:
            self.wake_in(seconds)
            return False
        self._ticket = None
        if pacer in (booked := list(self._tasks.booked)):
            booked.remove(pacer)
            self._tasks.booked = tuple(booked)
        return True

    def _set_timer(self, timer: Timer | None) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = timer
        if timer:
            timer.is_upkeep = self._is_upkeep

    async def _run(self) -> None:
        try:
            while self._is_due:
                self._is_due = False
                await self._work()
        finally:
            self.is_running = False
