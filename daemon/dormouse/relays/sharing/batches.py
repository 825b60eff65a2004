"""Gathers requests of one shape that come together, and learns how many keys a relay takes in one filter."""

import copy
from collections.abc import Awaitable, Callable, Mapping
from typing import Generic, TypeVar

import anyio
from anyio.abc import TaskGroup

from dormouse.base.clock import MINUTE
from dormouse.base.errors import RelayError
from dormouse.base.waiting import loop_time
from dormouse.relays import frames
from dormouse.relays.sharing.shapes import Shape

# nostr-relay-core's most values for one tag, the lowest among the common relays. It makes a REQ of 17 KB.
MAX_KEYS = 256
GATHER_SECONDS = 0.02
REFUSAL_SECONDS = 10 * MINUTE

T = TypeVar("T")


class Request(Generic[T]):
    __slots__ = ("_done", "_outcome", "pubkey", "since")

    def __init__(self, pubkey: str, since: int) -> None:
        self.pubkey = pubkey
        self.since = since
        self._done = anyio.Event()
        self._outcome: T | RelayError | None = None

    def settle(self, outcome: T | RelayError | None) -> None:
        """Only the first outcome counts."""
        if not self._done.is_set():
            self._outcome = outcome
            self._done.set()

    async def outcome(self) -> T | None:
        if not self._done.is_set():
            await self._done.wait()
        if isinstance(self._outcome, RelayError):
            raise copy.copy(self._outcome)  # one error raised in a thousand tasks would collect all their frames
        return self._outcome


class Batches(Generic[T]):
    """One batch of a shape is served at a time. It holds only requests made before it began."""

    def __init__(self, tasks: TaskGroup, serve: Callable[[Shape, list[Request[T]]], Awaitable[None]]) -> None:
        """A request that `serve` leaves unsettled comes out as None."""
        self._tasks = tasks
        self._serve = serve
        self._waiting: dict[Shape, list[Request[T]]] = {}

    async def ask(self, shape: Shape, pubkey: str, since: int = 0) -> T | None:
        return await self.submit(shape, {pubkey: since})[0].outcome()

    def submit(self, shape: Shape, since: Mapping[str, int]) -> list[Request[T]]:
        """One request for each key."""
        if shape not in self._waiting:
            self._tasks.start_soon(self._run, shape)
        requests: list[Request[T]] = [Request(*each) for each in since.items()]
        self._waiting.setdefault(shape, []).extend(requests)
        return requests

    async def _run(self, shape: Shape) -> None:
        while self._waiting[shape]:
            await anyio.sleep(GATHER_SECONDS)
            batch, self._waiting[shape] = self._waiting[shape], []
            failure = None
            try:
                await self._serve(shape, batch)
            except RelayError as error:
                failure = error
            for request in batch:
                request.settle(failure)
        del self._waiting[shape]


class KeyLimits:
    """How many keys one filter of each shape may name. At one, the shape is not shared."""

    def __init__(self) -> None:
        self._lowered: dict[Shape, tuple[int, float]] = {}

    def of(self, shape: Shape) -> int:
        limit, until = self._lowered.get(shape, (MAX_KEYS, 0))
        return limit if loop_time() < until else MAX_KEYS

    def learn(self, shape: Shape, keys: int, error: RelayError) -> None:
        """Lowers the limit after a refusal of so many keys. Raises the error again if it was no such refusal."""
        words = str(error)
        drew_notice = isinstance(error, frames.NoAnswerError) and words not in (frames.NO_ANSWER, frames.NO_ROOM)
        if not (isinstance(error, frames.RefusedError) or drew_notice) or frames.is_about_rate(words):
            raise error
        limit = 1 if frames.is_about_identity(words) else max(1, keys // 2)
        self._lowered[shape] = limit, loop_time() + REFUSAL_SECONDS
