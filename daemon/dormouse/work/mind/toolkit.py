"""The shape of a tool, and of the tick that uses it."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from dormouse.jobs.job import DueGoals, Job
from dormouse.jobs.journal import Journal
from dormouse.jobs.rights import Act
from dormouse.models.base import ToolSpec
from dormouse.models.schemas import plain_schema
from dormouse.nostr.events import clean_text
from dormouse.tools.base import OutsideTool, ToolError
from dormouse.work.mind.actions import Action, Result
from dormouse.work.mind.policy import OUTSIDE_ACTS, Ruling, Situation, rule
from dormouse.work.mind.scopes import Scope, scope_of


@dataclass(slots=True, repr=False)
class Tick:
    """What one job has seen and done so far, as its tools need to know."""

    job: Job
    journal: Journal
    person: str  # whose conversation it is
    situation: Situation
    shown: list[str]  # the text that the model has been given, less what it wrote itself after reading outside text
    goal_ids: Collection[int] = ()  # those in its prompt
    counts: dict[str, int] = field(default_factory=dict)
    note_relays: Mapping[str, str] = field(default_factory=dict)  # by id, where each note that it was given came from
    is_shared: bool = False  # it may hold the words of several goals, so it may read no outside text
    is_only_goal: bool = False  # the agent has had no other

    @property
    def scope(self) -> Scope:
        request = self.job.request
        is_apart = self.situation.tainted or (isinstance(request, DueGoals) and request.goal_apart)
        reading_goal = next(iter(self.goal_ids), 0) if is_apart else 0
        return scope_of(self.job, self.person, self.situation.rights, reading_goal, is_only_goal=self.is_only_goal)

    @property
    def asker(self) -> str:
        """Who is told in later prompts what came of its requests for approval."""
        return self.scope.asker


class Arguments(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True, defer_build=True, coerce_numbers_to_str=True)


_A = TypeVar("_A", bound=Arguments)
_H = TypeVar("_H")
_Run = Callable[[Tick, Mapping[str, Any]], Awaitable[Result | Action]]


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str
    act: Act
    schema: Callable[[], Mapping[str, Any]]
    run: _Run
    most_per_tick: int = 8
    speaks: bool = False  # people may read its arguments
    or_act: Act | None = None  # what it does in place of `act`, for some arguments

    def is_offered(self, situation: Situation) -> bool:
        return any(act and rule(act, situation) is not Ruling.REFUSE for act in (self.act, self.or_act))

    @property
    def spec(self) -> ToolSpec:
        return _spec(self.name, self.description, self.schema)


@lru_cache(maxsize=256)  # every step of every agent offers the same built-in tools
def _spec(name: str, description: str, schema: Callable[[], Mapping[str, Any]]) -> ToolSpec:
    return ToolSpec(name, description, plain_schema(schema()))


def built_in(
    act: Act,
    shape: type[_A],
    description: str,
    *,
    most_per_tick: int = 8,
    speaks: bool = False,
    or_act: Act | None = None,
) -> Callable[[Callable[[_H, Tick, _A], Awaitable[Result | Action]]], Callable[[_H], Tool]]:
    """Turns a method into one that returns it as a tool, under the method's name."""
    schema = cache(lambda: _lean_schema(shape))

    def decorate(method: Callable[[_H, Tick, _A], Awaitable[Result | Action]]) -> Callable[[_H], Tool]:
        def bind(holder: _H) -> Tool:
            async def run(tick: Tick, values: Mapping[str, Any]) -> Result | Action:
                return await method(holder, tick, _validated(shape, values))

            return Tool(method.__name__, description, act, schema, run, most_per_tick, speaks, or_act)

        bind.__name__ = method.__name__
        return bind

    return decorate


def _validated(shape: type[_A], values: Mapping[str, Any]) -> _A:
    given = {key: clean_text(v) if isinstance(v, str) else v for key, v in values.items() if v is not None}
    try:
        return shape.model_validate(given)
    except ValidationError as error:
        problems = "; ".join(f"{'.'.join(map(str, found['loc']))}: {found['msg']}" for found in error.errors())
        names = [name for name in shape.model_fields if any(found["loc"][:1] == (name,) for found in error.errors())]
        reason = f"wrong arguments: {', '.join(names)}" if names else "wrong arguments"
        raise ToolError(f"Wrong arguments. {problems}", reason=reason) from None


def from_outside(tool: OutsideTool, *, as_block: bool = False) -> Tool:
    """Through the model, a stranger would have a priced one for nothing. A block is there by the owner's choice."""
    act = OUTSIDE_ACTS[tool.trust]
    if tool.price_sats and act is Act.OUTSIDE_FOR_ANYONE and not as_block:
        act = Act.OUTSIDE_FOR_HEARTBEAT
    call = (as_block and tool.call_for_people) or tool.call

    async def run(tick: Tick, values: Mapping[str, Any]) -> Result:
        try:
            return Result(await call(values), untrusted=True)
        except ToolError as error:
            text = str(error) if as_block else f"Failed: {error}"
            return Result(text, untrusted=True, outcome="failed", reason=error.reason)

    return Tool(tool.name, tool.description, act, lambda: tool.parameters, run)


def _lean_schema(shape: type[Arguments]) -> Mapping[str, Any]:
    """Every prompt pays for it, and llama.cpp cannot make a grammar of a long length limit."""
    schema = shape.model_json_schema()
    kept = ("type", "description", "enum")
    properties = {
        name: {key: value for key, value in (found | found.get("anyOf", [{}])[0]).items() if key in kept}
        for name, found in schema["properties"].items()
    }
    return {"type": "object", "properties": properties, "required": schema.get("required", [])}
