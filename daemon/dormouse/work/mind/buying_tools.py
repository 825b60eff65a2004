"""The tool that buys a service."""

from typing import Any

from pydantic import Field, field_validator

from dormouse.base.text import json_object
from dormouse.config.sellers import MAX_TARGET_CHARS
from dormouse.jobs.job import DueGoals
from dormouse.jobs.rights import Act
from dormouse.work.buying.order import read_order
from dormouse.work.mind.actions import Action, Buy
from dormouse.work.mind.toolkit import Arguments, Tick, built_in


class _Purchase(Arguments):
    target: str = Field(max_length=MAX_TARGET_CHARS, description="A URL, or NPUB/TOOL")
    inputs: dict[str, Any] = Field(default_factory=dict)
    max_sats: int

    @field_validator("inputs", mode="before")
    @classmethod
    def _decoded(cls, value: object) -> object:
        """Small models write an object as a string."""
        return json_object(value or "{}") if isinstance(value, str) else value


class BuyingTools:
    @built_in(Act.BUY, _Purchase, "Pay for a service and get its result.")
    async def buy(self, tick: Tick, arguments: _Purchase) -> Action:
        goal = next(iter(tick.goal_ids), 0) if isinstance(tick.job.request, DueGoals) else 0
        order = read_order(arguments.target, arguments.inputs, arguments.max_sats)
        return Buy(target=order.target, inputs=order.inputs, max_sats=order.max_sats, goal=goal)


TOOLS = (BuyingTools.buy,)
