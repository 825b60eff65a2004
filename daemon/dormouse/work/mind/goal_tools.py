"""Tools that keep goals."""

from dataclasses import replace
from typing import Literal

from pydantic import Field

from dormouse.base.clock import HOUR
from dormouse.config.identity import Identity
from dormouse.config.schedules import EXAMPLES, Every, Schedule, parse_schedule
from dormouse.jobs.rights import OWNER, Act
from dormouse.store.database import AgentStore
from dormouse.tools.base import ToolError
from dormouse.work.mind import goals
from dormouse.work.mind.action_base import Result
from dormouse.work.mind.goal_actions import WriteGoal
from dormouse.work.mind.goals import Goal
from dormouse.work.mind.toolkit import Arguments, Tick, built_in

MAX_PUT_OFF_HOURS = 24 * 366

_Priority = Literal["high", "normal", "low"]


class _NewGoal(Arguments):
    text: str
    priority: _Priority = "normal"
    schedule: str = Field("", description=f"Such as {EXAMPLES}. Without one it is due at each heartbeat")
    start_in_hours: float = Field(0, ge=0, le=MAX_PUT_OFF_HOURS)
    private: bool = Field(False, description="It sees your owner's notes, and can write only to your owner")
    budget_sats: int = Field(0, ge=0, le=goals.MAX_BUDGET_SATS)


class _Rewording(Arguments):
    id: int
    text: str | None = None
    priority: _Priority | None = None
    schedule: str | None = None
    private: bool | None = None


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
    async def add_goal(self, tick: Tick, arguments: _NewGoal) -> WriteGoal:
        _check_may_make_private(tick, arguments.private)
        if arguments.budget_sats and tick.situation.rights is not OWNER:
            raise ToolError.fixed("Only your owner can give a goal a budget.")
        schedule = self._schedule(arguments.schedule)
        start_at = self._store.now() + round(arguments.start_in_hours * HOUR) if arguments.start_in_hours else 0
        return WriteGoal(
            text=goals.clean_goal(arguments.text),
            priority=arguments.priority,
            schedule=str(schedule) if schedule else None,
            start_at=start_at,
            private=arguments.private,
            budget_sats=arguments.budget_sats,
            next_at=self._next_at(schedule, start_at),
        )

    @built_in(Act.WRITE_GOAL, _Rewording, "Change a goal's text, priority or schedule.", most_per_tick=3)
    async def reword_goal(self, tick: Tick, arguments: _Rewording) -> WriteGoal:
        if not (arguments.text or arguments.priority or arguments.private) and arguments.schedule is None:
            raise ToolError.fixed("Nothing would change. Give text, priority or schedule.")
        goal = await self._goal(tick, arguments.id)
        if goal.private and arguments.private is False:
            raise ToolError.fixed("A private goal stays private. Your owner can remove it and add another.")
        _check_may_make_private(tick, bool(arguments.private))
        written = (goal.schedule or "") if arguments.schedule is None else arguments.schedule
        schedule = parse_schedule(written) if written == goal.schedule else self._schedule(written)
        stored = str(schedule) if schedule else None
        return WriteGoal(
            goal_id=goal.id,
            text=goals.clean_goal(arguments.text or goal.text),
            priority=arguments.priority or goal.priority,
            schedule=stored,
            private=goal.private or bool(arguments.private),
            next_at=goal.due_at if stored and stored == goal.schedule else self._next_at(schedule),
        )

    @built_in(Act.TRACK_GOAL, _Progress, "Record a goal's progress, mark it done, or put it off.")
    async def update_goal(self, tick: Tick, arguments: _Progress) -> Result:
        now = self._store.now()
        goal = _updated(await self._goal(tick, arguments.id), arguments, tick, now)
        if arguments.progress is None and not (arguments.done or arguments.put_off_hours):
            raise ToolError.fixed("Nothing would change. Give progress, done or put_off_hours.")
        is_put_off = arguments.put_off_hours and goal.status == "active"
        when = goals.when_due(goal, self._identity.settings.schedule.timezone, now)
        return Result(
            f"Updated. It is due {when}." if is_put_off else "Updated.",
            effect=lambda tx: goals.save(tx, _updated(goals.get(tx, goal.id), arguments, tick, now)),
        )

    async def _goal(self, tick: Tick, goal_id: int) -> Goal:
        """The refusal is the same for a goal that is private, not due or not there."""
        rights = tick.situation.rights
        if rights is OWNER or goal_id in tick.goal_ids:
            goal = await self._store.read(goals.get, goal_id)
            if rights.sees_private or not goal.private:
                return goal
        raise ToolError.fixed("You may change only the goals that you were given.")

    def _schedule(self, text: str) -> Schedule | None:
        return parse_schedule(text, self._identity.settings.schedule.timezone, self._store.now()) if text else None

    def _next_at(self, schedule: Schedule | None, start_at: int = 0) -> int:
        if schedule is None or isinstance(schedule, Every):
            return start_at
        return goals.first_due(schedule, max(start_at, self._store.now()))


def _check_may_make_private(tick: Tick, is_asked: bool) -> None:
    if is_asked and tick.situation.rights is not OWNER:
        raise ToolError.fixed("Only your owner can ask for a private goal.")


def _updated(goal: Goal, arguments: _Progress, tick: Tick, now: int) -> Goal:
    # Only the owner can end a goal that repeats, or make it skip a turn.
    keeps_schedule = goal.schedule and not goals.is_one_time(goal) and tick.situation.rights is not OWNER
    if arguments.progress is not None:
        goal = replace(goal, progress=" ".join(arguments.progress.split()), untrusted=tick.situation.tainted)
    if arguments.put_off_hours:
        due_at = now + round(arguments.put_off_hours * HOUR)
        if goal.schedule and keeps_schedule:
            due_at = min(due_at, parse_schedule(goal.schedule).next_after(now) or due_at)
        goal = replace(goal, due_at=due_at)
    return replace(goal, status="done") if arguments.done and not keeps_schedule else goal


TOOLS = (GoalTools.update_goal, GoalTools.add_goal, GoalTools.reword_goal)
