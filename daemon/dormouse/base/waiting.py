"""Small aids to waiting, on top of anyio."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Generic, TypeVar

import anyio
from anyio.abc import TaskGroup

from dormouse.base.errors import first_error

T = TypeVar("T")

Lock = asyncio.Lock
"""For the locks that every agent has. anyio's takes a kilobyte even when free."""


def loop_time() -> float:
    """`anyio.current_time`, without the search for a backend that is three quarters of its cost."""
    return asyncio.get_running_loop().time()


class Changes:
    """A condition variable whose `notify` is synchronous, so that whoever makes a change never waits.

    It waits on asyncio's own futures, which anyio cancels like any other wait. Each agent has dozens of these,
    and one anyio.Event takes most of a kilobyte.
    """

    __slots__ = ("_waiters",)

    def __init__(self) -> None:
        self._waiters: dict[asyncio.Future[bool], None] | None = None

    def notify(self) -> None:
        waiters, self._waiters = self._waiters, None
        for waiter in waiters or ():
            _wake(waiter, True)

    async def wait(self, seconds: float | None = None) -> bool:
        """Whether a change came in time."""
        loop = asyncio.get_running_loop()
        waiter: asyncio.Future[bool] = loop.create_future()
        waiters = self._waiters = self._waiters or {}
        waiters[waiter] = None
        timer = None if seconds is None or seconds == math.inf else _Timer(waiter, loop.time() + seconds)
        try:
            return await waiter
        finally:
            del waiters[waiter]
            if timer:
                timer.handle.cancel()

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self.wait()

    async def wait_until(self, condition: Callable[[], object], seconds: float) -> bool:
        now = asyncio.get_running_loop().time
        deadline = now() + seconds
        while not condition():
            if not await self.wait(deadline - now()):
                return bool(condition())
        return True


class _Timer:
    """The loop may call a little early, and a caller that then waits again for the rest would spin."""

    __slots__ = ("_deadline", "_waiter", "handle")

    def __init__(self, waiter: asyncio.Future[bool], deadline: float) -> None:
        self._waiter = waiter
        self._deadline = deadline
        self.handle = waiter.get_loop().call_at(deadline, self._ring)

    def _ring(self) -> None:
        loop = self._waiter.get_loop()
        if loop.time() < self._deadline:
            self.handle = loop.call_at(self._deadline, self._ring)
        else:
            _wake(self._waiter, False)


def _wake(waiter: asyncio.Future[bool], is_change: bool) -> None:
    if not waiter.done():
        waiter.set_result(is_change)


class Signal:
    """Wakes one task that does a job whenever asked. Asking many times while it is busy counts as once."""

    __slots__ = ("_changes", "_is_set")

    def __init__(self) -> None:
        self._changes = Changes()
        self._is_set = False

    def set(self) -> None:
        self._is_set = True
        self._changes.notify()

    def is_set(self) -> bool:
        return self._is_set

    def clear(self) -> None:
        self._is_set = False

    async def wait(self, seconds: float | None = None) -> bool:
        """Whether it was set in time."""
        await (asyncio.sleep(0) if self._is_set else self._changes.wait(seconds))
        was_set, self._is_set = self._is_set, False
        return was_set


class Observable(Changes, Generic[T]):
    """A value that its owner sets, and that others read, wait for or observe. Observers must not wait or fail."""

    __slots__ = ("_observers", "value")

    def __init__(self, value: T) -> None:
        super().__init__()
        self.value = value
        self._observers: tuple[Callable[[], None], ...] = ()

    def set(self, value: T) -> None:
        if value != self.value:
            self.value = value
            self.notify()
            for observer in self._observers:
                observer()

    def observe(self, observer: Callable[[], None]) -> None:
        self._observers += (observer,)

    async def until_true(self) -> None:
        while not self.value:
            await self.wait()


@asynccontextmanager
async def owned_tasks() -> AsyncIterator[TaskGroup]:
    """Tasks that end with the block. A failure comes out as itself, so that callers can catch it by name."""
    try:
        async with anyio.create_task_group() as tasks:
            yield tasks
            tasks.cancel_scope.cancel()
    except ExceptionGroup as group:
        error = first_error(group)
        raise error from error.__cause__
