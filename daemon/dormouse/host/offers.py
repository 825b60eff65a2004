"""How an agent's skills stand, for its operator: who can run each, what a run costs, and how its schedule fares."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Self

from dormouse.base.text import shortened
from dormouse.books import wording
from dormouse.books.limits import MAX_STEPS, tick_cost_msat
from dormouse.config.schedules import timing
from dormouse.config.settings import Settings
from dormouse.skills.breakage import broken
from dormouse.skills.graph import Library, Skill
from dormouse.skills.nesting import is_paid, missing_tool, model_calls, tools_within
from dormouse.store import agents
from dormouse.store.agents import AgentRow, sats_rounded_up
from dormouse.store.connection import Tx
from dormouse.work.handlers import records
from dormouse.work.skills import hiring_terms, skill_runs, skills
from dormouse.work.skills.offering import error_text, hidden_commands, is_open, outputs_text

RESULT_CHARS = 280


class Audience(StrEnum):
    ANYONE = "anyone"
    FOLLOWS = "follows"
    ALLOWED = "allowed"  # those in access.allow
    OWNER = "owner"


@dataclass(frozen=True, slots=True, repr=False)
class Offers:
    agent: AgentRow
    settings: Settings
    library: Library
    broken: dict[str, str]

    @classmethod
    def read(cls, tx: Tx, settings: Settings) -> Self:
        library = skills.library(tx)
        return cls(agents.load(tx), settings, library, broken(library))

    def audience(self, skill: Skill) -> Audience:
        access = self.settings.access
        if not is_open(skill, self.library):
            return Audience.OWNER
        return Audience.ALLOWED if access.who == "owner" and access.allow else Audience(access.who)

    def cost_sats(self, skill: Skill) -> int:
        """Of a run. Where calls are booked at their true cost, each is taken to cost an average tick."""
        calls = model_calls(skill, self.library)
        ticks = calls if self.settings.model.is_metered else math.ceil(calls / MAX_STEPS)
        return sats_rounded_up(ticks * tick_cost_msat(self.agent, self.settings))

    def price_warning(self, skill: Skill) -> str | None:
        """A free skill's use of the model needs none: it is bounded by the strangers' free replies."""
        if self.audience(skill) is Audience.OWNER:
            return None
        if dearer := [tool for tool in tools_within(skill, self.library) if tool.price_sats > skill.price_sats]:
            price, terms = wording.sats(dearer[0].price_sats, self.settings), "less" if skill.price_sats else "nothing"
            return f"/{dearer[0].command} costs {price}, and through this skill strangers get its work for {terms}."
        if not 0 < skill.price_sats < (cost := self.cost_sats(skill)):
            return None
        return f"The price is below cost: the model takes about {wording.sats(cost, self.settings)} for each run."

    def timetable(self, tx: Tx, name: str) -> dict[str, Any] | None:
        """None unless a saved skill of that name has a schedule."""
        if not ((skill := self.library.get(name)) and skill.schedule):
            return None
        last = None
        if run := skill_runs.last_scheduled(tx, name):
            text = error_text(run, skill, for_owner=True) if run.error else outputs_text(run, skill)
            last = {"at": run.started_at, "state": run.state, "result": shortened(text, RESULT_CHARS)}
        is_asleep = is_paid(skill, self.library) and not self.agent.state.is_awake
        skipped = "paused" if agents.is_paused(tx) else "asleep" if is_asleep else None
        next_at = skills.due_dates(tx).get(name)
        when = timing(skill.schedule, next_at, self.settings.schedule.timezone)
        return {"next_at": next_at, "when": when, "skipped_while": skipped, "last": last}


def terms_dropped(old: Skill, new: Skill) -> str | None:
    """For a skill that replaces another without having been made from it."""
    lost = ["is not private"] * old.private + ["has no price"] * bool(old.price_sats and not new.price_sats)
    return f"Unlike the saved version, this one {' and '.join(lost)}." if lost and not new.private else None


def problems(tx: Tx, settings: Settings, now: int) -> Iterator[str]:
    library = skills.library(tx)
    for name, reason in (faulty := broken(library)).items():
        yield f"The skill {name} is broken, and is not on offer: {reason}"
    for skill in library.to_call():
        is_sold = skill.price_sats and skill.name not in faulty and is_open(skill, library)
        if is_sold and (obstacle := hiring_terms.obstacle_for_all(tx, skill, library, settings, now)):
            yield f"Customers cannot buy /{skill.name}: {obstacle}."
    waiting: dict[str, list[str]] = {}
    for skill in library.to_call():
        if (tool := missing_tool(skill, library)) and tool.plugin not in records.lacking(
            tx
        ):  # which has its own warning
            waiting.setdefault(tool.source, []).append(f"/{skill.name}")
    for source, names in waiting.items():
        name = agents.load(tx).name
        yield (
            f"Calls of {', '.join(names)} wait until the agent runs with {source}. "
            f"If that has gone for good, use `dormouse skill remove {name} SKILL`."
        )
    yield from hidden_commands(library)
