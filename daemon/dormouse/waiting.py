"""Small aids to waiting, on top of anyio."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import anyio
from anyio.abc import TaskGroup

from dormouse.errors import first_error


class Signal:
    """Wakes one task that does a job whenever asked. Asking many times while it is busy counts as once."""

    def __init__(self) -> None:
        self._event = anyio.Event()

    def set(self) -> None:
        self._event.set()

    def is_set(self) -> bool:
        return self._event.is_set()

    def clear(self) -> None:
        if self._event.is_set():
            self._event = anyio.Event()

    async def wait(self, seconds: float | None = None) -> bool:
        """Whether it was set in time."""
        if seconds is None:
            await self._event.wait()
        else:
            with anyio.move_on_after(seconds):
                await self._event.wait()
        was_set = self._event.is_set()
        self.clear()
        return was_set


class Changes:
    """A condition variable whose `notify` is synchronous, so that whoever makes a change never waits."""

    __slots__ = ("_event",)

    def __init__(self) -> None:
        self._event: anyio.Event | None = None

    def notify(self) -> None:
        if self._event is not None:
            self._event.set()
            self._event = None

    async def wait(self) -> None:
        if self._event is None:
            self._event = anyio.Event()
        await self._event.wait()

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self.wait()

    async def wait_until(self, condition: Callable[[], object], seconds: float) -> bool:
        with anyio.move_on_after(seconds):
            await self.until(condition)
        return bool(condition())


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
