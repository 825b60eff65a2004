"""Marks a function as a handler. It stays an ordinary function, and nothing happens until its plug-in is loaded."""

import inspect
import math
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, overload

from dormouse.base.errors import UsageError
from dormouse.config.date_words import NeedsTodayError
from dormouse.config.schedules import parse_schedule
from dormouse.config.tools import DEFAULT_TIMEOUT_SECONDS, Trust
from dormouse.plugins.base import HANDLERS_ATTRIBUTE, Event, Handler
from dormouse.plugins.context import Context, Message, Zap

_Answer = Awaitable[str | None] | str | None
_OnMessage = TypeVar("_OnMessage", bound=Callable[[Message], _Answer])
_OnZap = TypeVar("_OnZap", bound=Callable[[Zap], _Answer])
_OnSchedule = TypeVar("_OnSchedule", bound=Callable[[Context], _Answer] | Callable[[], _Answer])


@overload
def on_message(function: _OnMessage, /) -> _OnMessage: ...
@overload
def on_message(*, rights: Trust | str = ..., timeout_seconds: float = ...) -> Callable[[_OnMessage], _OnMessage]: ...
def on_message(
    function: Any = None, /, *, rights: Trust | str = Trust.STRANGER, timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
) -> Any:
    """Calls the function with a `Message` for each DM and mention, before any model sees it.

    The text that it returns is the reply. `None` passes the message on, unless the function has replied already.
    It acts with the sender's rights, or with `rights` if those are more.
    """
    mark = _marker(Event.MESSAGE, rights, timeout_seconds)
    return mark if function is None else mark(function)


@overload
def on_zap(function: _OnZap, /) -> _OnZap: ...
@overload
def on_zap(*, rights: Trust | str = ..., timeout_seconds: float = ...) -> Callable[[_OnZap], _OnZap]: ...
def on_zap(
    function: Any = None, /, *, rights: Trust | str = Trust.STRANGER, timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
) -> Any:
    """Calls the function with a `Zap` for each one that names its sender, once the wallet shows the money.

    The text that it returns goes to the sender by DM. `None` leaves the zap to the agent's usual thanks.
    """
    mark = _marker(Event.ZAP, rights, timeout_seconds)
    return mark if function is None else mark(function)


def every(
    schedule: str, /, *, rights: Trust | str = Trust.HEARTBEAT, timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
) -> Callable[[_OnSchedule], _OnSchedule]:
    """Calls the function with a `Context` on a schedule such as "daily at 08:00" or "6 hours".

    The text that it returns goes to the owner. Turns that were missed collapse into one.
    """
    if not isinstance(schedule, str):
        raise UsageError('@dormouse.every needs a schedule in brackets, such as "daily at 08:00" or "6 hours".')
    try:
        parse_schedule(schedule)
    except NeedsTodayError:  # the code is read again at each start
        raise
    except UsageError:
        if not schedule.strip().lower().startswith(("every", "daily")):  # the decorator's name has said that word
            return every(f"every {schedule}", rights=rights, timeout_seconds=timeout_seconds)
        raise
    return _marker(Event.SCHEDULE, rights, timeout_seconds, schedule)


def _marker(event: Event, rights: Trust | str, seconds: float, schedule: str = "") -> Callable[[Any], Any]:
    try:
        level = Trust(str(rights).strip().lower())
    except ValueError:
        raise UsageError(f"A handler's rights must be one of: {', '.join(Trust)}.") from None
    if not (isinstance(seconds, int | float) and 0 < seconds < math.inf):
        raise UsageError("A handler's timeout_seconds must be a number above 0.")

    def mark(function: Any) -> Any:
        _check(function, event)
        handler = Handler(function, event, level, seconds, schedule)
        setattr(function, HANDLERS_ATTRIBUTE, (*getattr(function, HANDLERS_ATTRIBUTE, ()), handler))
        return function

    return mark


def _check(function: object, event: Event) -> None:
    if not inspect.isfunction(function):
        raise UsageError('A handler is a function, and its options have names: @dormouse.on_message(rights="owner").')
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise UsageError(f"The handler {function.__name__} must return its answer, not yield it.")
    signature = inspect.signature(function)
    try:
        if signature.parameters or event is not Event.SCHEDULE:
            signature.bind(None)
    except TypeError:
        argument = "context" if event is Event.SCHEDULE else event
        raise UsageError(f"A handler takes one argument: def {function.__name__}({argument}).") from None
