"""The `tool` decorator: one typed Python function becomes a tool, a block and, if it asks to be, a command."""

import asyncio
import inspect
import json
import logging
import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import WRAPPER_ASSIGNMENTS, partial
from typing import Annotated, Any, Generic, ParamSpec, TypeVar, get_type_hints, overload

import anyio
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic_core import to_json

from dormouse.base.errors import UsageError, first_error
from dormouse.base.text import shortened
from dormouse.base.threads import in_thread
from dormouse.base.tracebacks import log_failure
from dormouse.config.tools import DEFAULT_TIMEOUT_SECONDS, Trust
from dormouse.skills import limits
from dormouse.skills.graph import COMMANDS
from dormouse.tools.base import MAX_NAME_CHARS, MAX_RESULT_CHARS, OutsideTool, ToolError

log = logging.getLogger(__name__)

# Enough for a model to mend its call.
MAX_FAULTS_SHOWN = 5

_NAME = re.compile(rf"[A-Za-z_][A-Za-z0-9_-]{{0,{MAX_NAME_CHARS - 1}}}")

Function = Callable[..., Any]
P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True, eq=False, repr=False)
class FunctionTool(OutsideTool, Generic[P, R]):
    """What `tool` makes of a function. Calling it calls the function, with no check and no deadline."""

    function: Callable[P, R] = field(kw_only=True)

    __hash__ = object.__hash__

    def __post_init__(self) -> None:
        kept: dict[str, object] = {
            name: getattr(self.function, name) for name in WRAPPER_ASSIGNMENTS if hasattr(self.function, name)
        }
        vars(self).update(kept, __wrapped__=self.function)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __reduce__(self) -> str:
        """By name, as a function is, so that a pool of processes can run it."""
        return self.function.__qualname__

    def __repr__(self) -> str:
        return f"<tool {self.name}>"


@overload
def tool(function: Callable[P, R], /) -> FunctionTool[P, R]: ...
@overload
def tool(
    *,
    trust: Trust | str = ...,
    name: str | None = ...,
    timeout_seconds: float = ...,
    command: bool = ...,
    price_sats: int = ...,
) -> Callable[[Callable[P, R]], FunctionTool[P, R]]: ...
def tool(
    function: Function | None = None,
    /,
    *,
    trust: Trust | str = Trust.OWNER,
    name: str | None = None,
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
    command: bool = False,
    price_sats: int = 0,
) -> FunctionTool[..., Any] | Callable[[Function], FunctionTool[..., Any]]:
    """Makes a function a tool for the model and a block in the builder. It can still be called as before.

    Its annotations check the arguments, and its docstring tells the model its use. `trust` says who may use it. With
    `command`, it also answers `/NAME` by DM, and a stranger pays `price_sats` for each call.

    A plain function runs in a worker thread, which cannot be stopped: past the deadline its result is dropped.
    """
    try:
        level = Trust(str(trust).strip().lower())
    except ValueError:
        raise UsageError(f"A tool's trust must be one of: {', '.join(Trust)}.") from None
    if not isinstance(timeout_seconds, int | float) or not 0 < timeout_seconds < math.inf:
        raise UsageError("A tool's timeout_seconds must be a number above 0.")
    _check_terms(level, command, price_sats)
    make = partial(_make_tool, trust=level, name=name, seconds=timeout_seconds, command=command, price_sats=price_sats)
    return make if function is None else make(function)


def _check_terms(trust: Trust, command: object, price_sats: object) -> None:
    if not isinstance(command, bool):
        raise UsageError("A tool's command is True or False. To choose the command's name, pass name=\"...\".")
    if type(price_sats) is not int or not 0 <= price_sats <= limits.MAX_PRICE_SATS:
        raise UsageError(f"A tool's price_sats must be a whole number from 0 to {limits.MAX_PRICE_SATS:,}.")
    if price_sats and not (command and trust is Trust.STRANGER):
        raise UsageError('A price is what strangers pay for a command, so it needs command=True and trust="stranger".')


def _check_name(label: str, *, is_command: bool) -> None:
    if not _NAME.fullmatch(label):
        raise UsageError(
            f"{label!r} cannot name a tool. Pass name= with at most {MAX_NAME_CHARS} ASCII letters, digits, _ or -, "
            "starting with a letter."
        )
    if is_command and label.lower() in COMMANDS:
        raise UsageError(f'/{label.lower()} is a built-in command. Rename your tool, as with @tool(name="...").')
    if is_command and (label.startswith("_") or len(label) > limits.MAX_NAME_CHARS):
        raise UsageError(
            f"{label!r} cannot name a command. Pass name= with at most {limits.MAX_NAME_CHARS} characters, "
            "starting with a letter."
        )


def _make_tool(
    function: Function, *, trust: Trust, name: str | None, seconds: float, command: bool, price_sats: int
) -> FunctionTool[..., Any]:
    if isinstance(function, FunctionTool):
        function = function.function
    if not inspect.isroutine(function):
        raise UsageError('@tool goes on a function, and its options have names: @tool(trust="stranger").')
    label = function.__name__ if name is None else name
    _check_name(label, is_command=command)
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise UsageError(f"The tool {label} must return its result, not yield it.")
    description = inspect.getdoc(function)
    if not description:
        raise UsageError(f"Give the tool {label} a docstring: it tells the model what the tool is for.")
    try:
        shape = _shape_of(function, label)
        schema = shape.model_json_schema()
    except (NameError, PydanticUserError):
        raise UsageError(
            f"The arguments of the tool {label} need types that JSON can carry, defined before the function. "
            "A tool gets no Message or Context: for the sender, the state or the model, write a handler."
        ) from None

    def check(arguments: Mapping[str, Any]) -> None:
        with _contained(label):
            _checked(shape, arguments)

    async def call(as_text: Callable[[object], str], arguments: Mapping[str, Any]) -> str:
        with _contained(label), anyio.move_on_after(seconds):
            return shortened(as_text(await _run(function, label, _checked(shape, arguments))), MAX_RESULT_CHARS)
        raise ToolError.fixed(f"The tool {label} took more than {seconds:g} seconds. It may still have had its effect.")

    return FunctionTool(
        label,
        description,
        schema,
        trust,
        partial(call, _as_text),
        command=command,
        price_sats=price_sats,
        check=check,
        call_for_people=partial(call, _for_people),
        function=function,
    )


@contextmanager
def _contained(label: str) -> Iterator[None]:
    """Only a ToolError gets out. The text of any other may quote a key or a private message."""
    try:
        yield
    except (Exception, SystemExit, asyncio.CancelledError) as raised:  # argparse and click end with SystemExit
        if isinstance(raised, asyncio.CancelledError) and (task := asyncio.current_task()) and task.cancelling():
            raise  # and otherwise the function only awaited something that was cancelled
        error = first_error(raised) if isinstance(raised, Exception) else raised
        if isinstance(error, ToolError):
            raise error from None
        log_failure(log, f"The tool {label} failed", error)
        raise ToolError.fixed(f"The tool {label} failed with {type(error).__name__}.") from None


def _shape_of(function: Function, label: str) -> type[BaseModel]:
    hints = get_type_hints(function, include_extras=True)
    fields: dict[str, Any] = {}
    for position, (name, parameter) in enumerate(inspect.signature(function).parameters.items()):
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise UsageError(f"The tool {label} takes its arguments by name, so it cannot have *, ** or / ones.")
        if name not in hints:
            raise UsageError(f"Give the argument {name} of the tool {label} a type, such as {name}: str.")
        default = ... if parameter.default is parameter.empty else parameter.default
        # Aliases, because a model's fields cannot be called `json`, `copy` or `model_config`.
        fields[f"argument_{position}"] = (Annotated[hints[name], Field(alias=name)], default)
    return create_model(label, __config__=ConfigDict(extra="forbid"), **fields)


def _checked(shape: type[BaseModel], arguments: Mapping[str, Any]) -> dict[str, Any]:
    try:
        values = shape.model_validate(dict(arguments))
    except ValidationError as error:
        faults = "; ".join(map(_fault, error.errors()[:MAX_FAULTS_SHOWN]))
        raise ToolError(f"Wrong arguments. {faults}.", reason="wrong arguments") from None
    return {str(each.alias): getattr(values, name) for name, each in shape.model_fields.items()}


def _fault(details: Mapping[str, Any]) -> str:
    where = shortened(".".join(map(str, details["loc"])), MAX_NAME_CHARS)
    quotes_an_exception = details["type"] in ("value_error", "assertion_error")
    return f"{where}: {'This value is not accepted' if quotes_an_exception else details['msg']}"


async def _run(function: Function, label: str, arguments: dict[str, Any]) -> object:
    if inspect.iscoroutinefunction(function):
        return await function(**arguments)
    result = await in_thread(partial(function, **arguments), f"the tool {label}")
    # Another decorator may have hidden that the function is async.
    return await result if inspect.isawaitable(result) else result


def _as_text(result: object) -> str:
    return result if isinstance(result, str) else to_json(result).decode()


def _for_people(result: object) -> str:
    if result is None or isinstance(result, str):
        return result or ""
    text = _as_text(result)
    return str(json.loads(text)) if text.startswith('"') else text
