"""Tools that keep goals."""

from dataclasses import replace
from typing import Literal

from pydantic import Field

from dormouse.base.clock import HOUR
from dormouse.config.identity import Identity
from dormouse.config.schedules import EXAMPLES, parse_schedule
from dormouse.jobs.rights import OWNER, Act
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.tools.base import ToolError
from dormouse.work.mind import goals
from dormouse.work.mind.actions import Action, Result, WriteGoal
from dormouse.work.mind.toolkit import Arguments, Tick, built_in

MAX_PUT_OFF_HOURS = 24 * 366

_Priority = Literal["high", "normal", "low"]


class _NewGoal(Arguments):
    text: str
    priority: _Priority = "normal"
    schedule: str = Field("", description=f"Such as {EXAMPLES}. Without one it is due at each heartbeat")
    start_in_hours: float = Field(0, ge=0, le=MAX_PUT_OFF_HOURS, description="For a reminder or other later work")


class _Rewording(Arguments):
    id: int
    text: str | None = None
    priority: _Priority | None = None
    schedule: str | None = None


class _Progress(Arguments):
    id: int
    progress: str | None = Field(None, max_length=goals.MAX_PROGRESS_CHARS, description="What is done so far")
    done: bool = False
    put_off_hours: float = Field(0, ge=0, le=MAX_PUT_OFF_HOURS)


class GoalTools:
    def __init__(self, identity: Identity, store: AgentStore) -> None:
        self._identity = identity
        self._store = store

    @built_in(Act.WRITE_GOAL, _NewGoal, "Add a goal to work on at heartbeats.", most_per_tick=3)
    async def add_goal(self, tick: Tick, arguments: _NewGoal) -> Action:
        return WriteGoal(
            text=goals.clean_goal(arguments.text),
            priority=arguments.priority,
            schedule=self._schedule(arguments.schedule),
            start_at=self._store.now() + round(arguments.start_in_hours * HOUR) if arguments.start_in_hours else 0,
        )

    @built_in(Act.WRITE_GOAL, _Rewording, "Change a goal's text, priority or schedule.", most_per_tick=3)
    async def reword_goal(self, tick: Tick, arguments: _Rewording) -> Action:
        if not (arguments.text or arguments.priority) and arguments.schedule is None:
            raise ToolError("Nothing would change. Give text, priority or schedule.")
        goal = await self._store.read(goals.get, arguments.id)
        return WriteGoal(
            goal_id=goal.id,
            text=goals.clean_goal(arguments.text or goal.text),
            priority=arguments.priority or goal.priority,
            schedule=goal.schedule if arguments.schedule is None else self._schedule(arguments.schedule),
        )

    @built_in(Act.TRACK_GOAL, _Progress, "Record a goal's progress, mark it done, or put it off.")
    async def update_goal(self, tick: Tick, arguments: _Progress) -> Result:
        now, situation = self._store.now(), tick.situation
        if situation.tainted and arguments.id not in tick.goal_ids:
            raise ToolError("After reading outside text you may update only the goals that are due.")
        if arguments.progress is None and not (arguments.done or arguments.put_off_hours):
            raise ToolError("Nothing would change. Give progress, done or put_off_hours.")

        def update(tx: Tx) -> None:
            goal = goals.get(tx, arguments.id)
            if arguments.progress is not None:
                goal = replace(goal, progress=" ".join(arguments.progress.split()), untrusted=situation.tainted)
            if arguments.put_off_hours:
                due_at = now + round(arguments.put_off_hours * HOUR)
                # Only the owner can make it skip a turn of its schedule.
                if goal.schedule and situation.rights is not OWNER:
                    due_at = min(due_at, parse_schedule(goal.schedule).next_after(now) or due_at)
                goal = replace(goal, due_at=due_at)
            # For a goal with a schedule, done means done for this time, unless the owner says so.
            if arguments.done and (not goals.is_repeating(goal) or situation.rights is OWNER):
                goal = replace(goal, status="done")
            goals.save(tx, goal)

        return Result("Updated.", effect=update)

    def _schedule(self, text: str) -> str | None:
        zone = self._identity.settings.schedule.timezone
        return str(parse_schedule(text, zone, self._store.now())) if text else None


TOOLS = (GoalTools.update_goal, GoalTools.add_goal, GoalTools.reword_goal)
