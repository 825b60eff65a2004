"""Offers tools and runs calls. Nothing reaches a tool, and no action is done, except by the policy's ruling."""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import replace
from functools import cached_property

from dormouse.base.errors import DormouseError, RelayError, StorageError
from dormouse.base.text import json_object, one_line
from dormouse.base.waiting import loop_time
from dormouse.config.tools import Trust
from dormouse.jobs.rights import READING_ACTS, Act
from dormouse.models.base import ToolCall
from dormouse.models.schemas import unknown_arguments
from dormouse.tools.base import MAX_NAME_CHARS, OutsideTool
from dormouse.wallets.lnurl import LnurlError
from dormouse.work.mind.actions import Result
from dormouse.work.mind.answers import argument_text
from dormouse.work.mind.approving import Approver
from dormouse.work.mind.call_reasons import reason_of, recorded
from dormouse.work.mind.policy import Situation, why
from dormouse.work.mind.toolkit import Tick, Tool, from_outside

MAX_NAMES_SHOWN = 20
RESERVED = frozenset(
    "post remember recall make_invoice pay zap react message_owner update_goal add_goal reword_goal "  # noqa: SIM905
    "read_page read_profile read_thread read_hashtag".split()
)
"""The names that were built in from the first release. A later tool gives way to a user's that has its name."""


class Toolbox:
    def __init__(
        self,
        built_in: Callable[[], Iterable[Tool]],
        outside_tools: Callable[[], Iterable[OutsideTool]],
        approver: Approver,
    ) -> None:
        self._make_built_in = built_in
        self._outside_tools = outside_tools
        self._approver = approver
        self._skills: dict[str, Tool] = {}

    @cached_property
    def _built_in(self) -> dict[str, Tool]:
        return {tool.name: tool for tool in self._make_built_in()}

    def with_skills(self, skills: Iterable[Tool]) -> "Toolbox":
        renamed = (replace(tool, name=f"skill_{tool.name}") if tool.name in RESERVED else tool for tool in skills)
        toolbox = copy(self)
        toolbox._skills = {tool.name: replace(tool, speaks=True) for tool in renamed}
        return toolbox

    def offered(self, situation: Situation) -> dict[str, Tool]:
        return {name: tool for name, tool in self._every().items() if tool.is_offered(situation)}

    def _every(self) -> dict[str, Tool]:
        outside = {tool.name: from_outside(tool) for tool in self._outside_tools() if tool.name not in RESERVED}
        return self._built_in | outside | self._skills

    def is_echo(self, name: str) -> bool:
        """Whether the tool gives back what the model itself wrote."""
        return name in ("recall", "list_reminders") or name in self._skills

    def may_browse(self, name: str) -> bool:
        """Whether it can bring in a page's words, at first hand or from a note or a document."""
        return self.is_echo(name) or (name in self._built_in and self._built_in[name].act in READING_ACTS)

    def act_of(self, name: str, situation: Situation) -> Act | None:
        """None if no such tool is on offer."""
        tool = self.offered(situation).get(name)
        return tool.act if tool else None

    def has_owners_tools(self) -> bool:
        return any(tool.trust is Trust.OWNER for tool in self._outside_tools())

    def knows(self, name: str) -> bool:
        return name in {*self._skills, *self._built_in, *(tool.name for tool in self._outside_tools())}

    async def call(self, tick: Tick, call: ToolCall, key: str) -> Result:
        """`key` names this call among all of the agent's, so that a payment made by it is made once."""
        return await self.use(self._every().get(call.name), tick, call, key)

    async def use(self, tool: Tool | None, tick: Tick, call: ToolCall, key: str) -> Result:
        """For a block, which means one tool whatever else has its name."""
        began = loop_time()
        result = await self._use(tool, tick, call, key)
        return await recorded(tick, call, result, loop_time() - began)

    async def _use(self, tool: Tool | None, tick: Tick, call: ToolCall, key: str) -> Result:
        if tool is None or not tool.is_offered(tick.situation):
            reason = (tool and why(tool.act, tick.situation)) or "the agent has no such tool"
            text = "Refused: no such tool is available now. Go on without it."
            return Result(text, outcome="refused", reason=reason)
        if tick.counts.get(tool.name, 0) >= tool.most_per_tick:
            reason = f"used too often: the limit for one tick is {tool.most_per_tick}"
            return Result("Refused: that tool has been used enough for now.", outcome="refused", reason=reason)
        if (values := json_object(call.arguments or "{}")) is None:
            text = "Wrong arguments: they must be one JSON object. Try again."
            return Result(text, outcome="failed", reason="wrong arguments: not one JSON object")
        if unknown := unknown_arguments(tool.schema(), values):
            known = _listed(tool.spec.parameters["properties"]) or "none"
            text = f"Not done. Unknown arguments: {_listed(unknown)}. It takes: {known}."
            return Result(text, outcome="failed", reason="wrong arguments: one that the tool does not take")
        if tool.speaks and not tick.situation.in_skill:  # a skill's words are its author's
            values = {name: argument_text(each) if isinstance(each, str) else each for name, each in values.items()}
        try:
            made = await tool.run(tick, values)
            return made if isinstance(made, Result) else await self._approver.act(tick, made, key)
        except StorageError:
            raise
        except DormouseError as error:
            # A payee's server and a relay choose their own words.
            is_foreign = isinstance(error, LnurlError | RelayError)
            return Result(f"Not done: {error}", untrusted=is_foreign, outcome="failed", reason=reason_of(error))


def _listed(names: Iterable[str]) -> str:
    return ", ".join(one_line(name, MAX_NAME_CHARS) for name in list(names)[:MAX_NAMES_SHOWN])
