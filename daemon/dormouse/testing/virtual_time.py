"""An event loop whose time jumps to the next timer whenever every task is waiting.

While a task waits for a thread or a real socket, time stands still, or any deadline would pass at once. Such a wait may
never end, so after some real seconds the loop gives up on it, and time jumps again.
"""

import asyncio
import selectors
import time
from collections.abc import Awaitable, Callable, Hashable, Iterable
from concurrent.futures import Executor
from contextvars import Context
from typing import TypeVar, TypeVarTuple

import anyio

from dormouse.base import threads
from dormouse.base.waiting import loop_time

START = 1_800_000_000
RESOLUTION_SECONDS = 1e-6  # after some months, a float can no longer tell asyncio's nanosecond apart
PATIENCE_SECONDS = 5

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

_Ready = list[tuple[selectors.SelectorKey, int]]


class _JumpingSelector(selectors.DefaultSelector):
    def __init__(self, patience_seconds: float, real_waits: Callable[[], Iterable[Hashable]]) -> None:
        super().__init__()
        self.now = 0.0
        self.jumps_during_waits = 0
        self._patience_seconds = patience_seconds
        self._real_waits = real_waits
        self._waited: dict[Hashable, float] = {}  # real seconds, for each thread or socket

    def select(self, timeout: float | None = None) -> _Ready:
        self._waited = {each: self._waited.get(each, 0) for each in self._real_waits()}
        if self._waited and (ready := self._wait_really(at_once=timeout == 0)) is not None:
            return ready
        if timeout is None:
            raise RuntimeError("Deadlock: every task is waiting and no timer is set")
        self.jumps_during_waits += bool(self._waited and timeout)
        self.now += timeout
        return []

    def _wait_really(self, *, at_once: bool) -> _Ready | None:
        """None if time may jump. A thread that has news for the loop writes to a socket of the loop's own."""
        seconds = 0 if at_once else max(self._patience_seconds - min(self._waited.values()), 0)
        began = time.monotonic()
        ready = super().select(min(seconds, PATIENCE_SECONDS))  # the system call takes no infinity
        if seconds:
            self._waited = {each: waited + time.monotonic() - began for each, waited in self._waited.items()}
        for key, _ in ready:
            self._waited.pop(key.fd, None)
        return ready if ready or seconds else None


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self, patience_seconds: float = PATIENCE_SECONDS) -> None:
        self._jumping = _JumpingSelector(patience_seconds, self._real_waits)
        super().__init__(self._jumping)
        self._clock_resolution = RESOLUTION_SECONDS
        self._own_sockets = set(self._jumping.get_map())
        self._in_executor: set[Hashable] = set()
        self._anyio_threads: anyio.CapacityLimiter | None = None

    @property
    def jumps_during_waits(self) -> int:
        """How often time has jumped although a thread or a socket was still awaited."""
        return self._jumping.jumps_during_waits

    def wait_for_anyio_threads(self) -> None:
        """Call it from a task."""
        self._anyio_threads = anyio.to_thread.current_default_thread_limiter()

    def run_in_executor(self, executor: Executor | None, func: Callable[[*Ts], T], *args: *Ts) -> asyncio.Future[T]:
        future = super().run_in_executor(executor, func, *args)
        self._in_executor.add(future)
        future.add_done_callback(self._in_executor.discard)
        return future

    def time(self) -> float:
        return self._jumping.now

    def call_at(
        self, when: float, callback: Callable[[*Ts], object], *args: *Ts, context: Context | None = None
    ) -> asyncio.TimerHandle:
        # A timer within the resolution fires with no time passing, so waiting out a rounding error would never end.
        if when > self.time():
            when = max(when, self.time() + 2 * RESOLUTION_SECONDS)
        return super().call_at(when, callback, *args, context=context)

    def _real_waits(self) -> list[Hashable]:
        waits: list[Hashable] = [*threads.working, *self._in_executor]
        if self._anyio_threads and self._anyio_threads.borrowed_tokens:
            waits += self._anyio_threads.statistics().borrowers
        if len(sockets := self._jumping.get_map()) > len(self._own_sockets):
            waits += [key.fd for key in sockets.values() if key.fd not in self._own_sockets]
        return waits


def run_virtual(async_fn: Callable[[*Ts], Awaitable[T]], *args: *Ts) -> T:
    """In an empty context, since a longer-lived async fixture leaves word in this one that a loop is running."""
    return Context().run(lambda: anyio.run(async_fn, *args, backend_options={"loop_factory": VirtualLoop}))


class VirtualClock:
    """A `Clock` that follows the running loop. Give the relays another than the one that you skew."""

    def __init__(self, start: float = START, skew: float = 0.0) -> None:
        self.start = start
        self.skew = skew

    def __call__(self) -> float:
        return self.start + self.skew + loop_time()

    def jump(self, seconds: float) -> None:
        """Moves the date but not loop time, as setting the clock or suspending the machine does."""
        self.skew += seconds
