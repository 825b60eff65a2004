"""What a handler is given: who wrote what, and the things that it can do, each of them once."""

import sys
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial, wraps
from typing import Any, Concatenate, Literal, ParamSpec, Protocol, TypeVar, cast, overload

from anyio.from_thread import BlockingPortal

from dormouse.base import threads
from dormouse.config.tools import Trust
from dormouse.plugins.awaiting import Calls

_T = TypeVar("_T")
_P = ParamSpec("_P")
_S = TypeVar("_S", "Context", "State")

within_step: ContextVar[str] = ContextVar("within_step", default="")
"""The key of the step whose function is running."""


@dataclass(frozen=True, slots=True)
class ActionResult:
    """What came of a post or a payment. It is true only if that is done."""

    outcome: Literal["done", "needs approval", "pending", "failed"]
    """A payment is pending while the wallet cannot say how it ended. Do not make it again."""
    text: str
    """The same in a sentence, for the owner."""

    def __bool__(self) -> bool:
        return self.outcome == "done"


@dataclass(frozen=True, slots=True)
class PurchaseResult:
    """What came of a purchase. It is true only if there is a result."""

    outcome: Literal["done", "needs approval", "pending", "undelivered", "failed"]
    """After `"pending"` or `"undelivered"`, buying the same again fetches the result, and pays nothing more."""
    text: str = field(repr=False)
    """The seller's result, which is untrusted. If there is none, it says why."""
    paid_sats: int
    """Rounded up, and without fees."""

    def __bool__(self) -> bool:
        return self.outcome == "done"


class Actions(Protocol):
    """The agent's side of a handler's run."""

    portal: BlockingPortal
    loop_thread: int
    calls: Calls

    async def reply(self, text: str) -> None: ...

    async def post(self, text: str) -> ActionResult: ...

    async def pay(self, to: str, sats: int | None) -> ActionResult: ...

    async def buy(self, target: str, inputs: Mapping[str, Any], max_sats: int) -> PurchaseResult: ...

    async def ask(self, prompt: str, instructions: str) -> str: ...

    async def get(self, key: str, *, of_sender: bool) -> Any: ...

    async def change(self, key: str, change: Callable[[Any], Any], *, of_sender: bool) -> Any: ...

    async def begin_step(self, name: str) -> tuple[str, bool]:
        """Its key, and whether it is in the journal."""

    async def end_step(self, key: str, value: object) -> Any:
        """Records the value, unless there is one. Returns what is recorded."""


@contextmanager
def _within(key: str) -> Iterator[None]:
    token = within_step.set(key)
    try:
        yield
    finally:
        within_step.reset(token)


def _in_threads_too(
    method: Callable[Concatenate[_S, _P], Coroutine[Any, Any, _T]],
) -> Callable[Concatenate[_S, _P], Coroutine[Any, Any, _T]]:
    """A plain function has no await, so in its thread the method waits and gives the result itself."""

    @wraps(method)
    def call(self: _S, /, *arguments: _P.args, **options: _P.kwargs) -> Any:
        work = partial(method, self, *arguments, **options)
        if threading.get_ident() == self._actions.loop_thread:
            return self._actions.calls.watch(work(), method.__name__, sys._getframe(1))
        return threads.on_loop(self._actions.portal, work)

    return call


@dataclass(frozen=True, slots=True, repr=False)
class State:
    """Values that JSON can carry, by key. They outlast a restart, and a revival brings them back."""

    _actions: Actions
    _of_sender: bool

    @_in_threads_too
    async def get(self, key: str, default: Any = None) -> Any:
        """The value, or `default` if there is none."""
        value = await self._actions.get(key, of_sender=self._of_sender)
        return default if value is None else value

    @_in_threads_too
    async def set(self, key: str, value: Any) -> None:
        """Keeps the value. `None` removes the key."""
        await self._actions.change(key, lambda _: value, of_sender=self._of_sender)

    @_in_threads_too
    async def add(self, key: str, amount: int = 1) -> int:
        """Adds to a number that starts at 0, and returns the sum. Handlers that run side by side lose no count."""
        return cast(int, await self._actions.change(key, lambda old: (old or 0) + amount, of_sender=self._of_sender))


@dataclass(frozen=True, slots=True, repr=False)
class Context:
    """What every handler can do. An `async def` handler awaits these methods, and a plain one just calls them.

    After a crash the handler runs again from its first line. A call that it had made then gives the same result,
    and does nothing more.
    """

    _actions: Actions = field(compare=False)
    id: str
    """Names this message, zap or turn, and stays the same when the handler runs again."""
    agent: str
    """The agent's name. One daemon gives its plug-ins to all of its agents."""
    created_at: int
    """When it was written, paid or due, in seconds since 1970."""

    @property
    def state(self) -> State:
        """The agent's own, which all of its handlers share."""
        return State(self._actions, _of_sender=False)

    @_in_threads_too
    async def reply(self, text: str) -> None:
        """Answers now, in the place where the sender wrote. On a schedule, it writes to the owner."""
        await self._actions.reply(text)

    @_in_threads_too
    async def post(self, text: str) -> ActionResult:
        """Publishes a note. With only a stranger's rights, it raises `DormouseError`."""
        return await self._actions.post(text)

    @_in_threads_too
    async def pay(self, to: str, sats: int | None = None) -> ActionResult:
        """Pays an invoice or a Lightning address, or zaps an npub or a note, within the agent's limits.

        With only a stranger's rights, it raises `DormouseError`.
        """
        return await self._actions.pay(to, sats)

    @_in_threads_too
    async def buy(self, target: str, inputs: Mapping[str, Any] | None = None, *, max_sats: int) -> PurchaseResult:
        """Buys from a URL that speaks L402, or from `NPUB/TOOL`, within the agent's limits.

        With only a stranger's rights, it raises `DormouseError`.
        """
        return await self._actions.buy(target, inputs or {}, max_sats)

    @_in_threads_too
    async def ask(self, prompt: str, *, instructions: str = "") -> str:
        """The model's answer, with no tools and no memory. The first question costs a tick.

        If the agent cannot think now, the handler stops here, and runs again when it can.
        """
        return await self._actions.ask(prompt, instructions)

    @overload
    def step(self, name: str, function: Callable[[], Awaitable[_T]]) -> Coroutine[Any, Any, _T]: ...
    @overload
    def step(self, name: str, function: Callable[[], _T]) -> Coroutine[Any, Any, _T]: ...
    def step(self, name: str, function: Callable[[], Awaitable[_T] | _T]) -> Coroutine[Any, Any, _T]:
        """Calls a function of your own and records its result, which JSON must be able to carry.

        Once that is recorded, the function is not called again. A crash while it runs does call it again.
        """
        actions = self._actions

        async def on_loop() -> Any:
            key, is_done = await actions.begin_step(name)
            with _within(key):
                result = None if is_done else await threads.call(function, f"the step {name}")
            return await actions.end_step(key, result)

        if threading.get_ident() == actions.loop_thread:
            return actions.calls.watch(on_loop(), "step", sys._getframe(1))
        # In the handler's own thread, since the function may use a connection that belongs to it.
        key, is_done = threads.on_loop(actions.portal, partial(actions.begin_step, name))
        with _within(key):
            result = None if is_done else function()
        value = threads.on_loop(actions.portal, partial(actions.end_step, key, result))
        return cast(Coroutine[Any, Any, _T], value)


@dataclass(frozen=True, slots=True, repr=False)
class _FromSomeone(Context):
    text: str
    """What they wrote. A zap's is its comment, and may be empty."""
    sender: str
    """Their npub. For the operator's chat it is the owner's, or the agent's own if it has no owner."""
    trust: Trust
    """`"owner"` for the owner's DM and the operator's chat, and else `"stranger"`."""

    @property
    def sender_state(self) -> State:
        """Kept for this sender alone. Their `/forget` erases it."""
        return State(self._actions, _of_sender=True)


@dataclass(frozen=True, slots=True, repr=False)
class Message(_FromSomeone):
    """A DM or a mention, with all that a `Context` can do."""

    is_public: bool
    """It is a mention, so anyone can read the reply."""


@dataclass(frozen=True, slots=True, repr=False)
class Zap(_FromSomeone):
    """A zap that has been paid, with all that a `Context` can do."""

    sats: int
    """The amount, rounded down."""
