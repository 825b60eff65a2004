"""Work on the goals that are due."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from dormouse.base.text import json_object, shortened
from dormouse.books import limits, payments, reservations
from dormouse.books.limits import Refusal
from dormouse.books.reservations import UnaffordableError
from dormouse.config.identity import Identity
from dormouse.jobs import notices
from dormouse.jobs.job import DueGoals, Job
from dormouse.jobs.journal import Journal
from dormouse.jobs.rights import PUBLIC_ACTS, READING_ACTS, Act
from dormouse.jobs.seams import Outcome, Work
from dormouse.lifecycle import LifecycleState
from dormouse.models.lessons import Lessons
from dormouse.store import agents
from dormouse.store.connection import Effect, Tx
from dormouse.store.database import AgentStore
from dormouse.work.mind import agenda, goals
from dormouse.work.mind.agenda import WANTS_TO_READ, latest_time
from dormouse.work.mind.goals import Goal

if TYPE_CHECKING:  # a heartbeat that finds no goal due does without them
    from dormouse.work.mind.thinking import MadeCall, Thinker, Thought
    from dormouse.work.mind.toolkit import Tick
    from dormouse.work.thinkers import Thinkers

DONE_CHARS = 200  # of each public act's arguments, as a later tick of the same heartbeat is told them


class Beats(Work[DueGoals]):
    def __init__(
        self, identity: Identity, store: AgentStore, thinkers: Callable[[], Thinkers], lessons: Lessons
    ) -> None:
        self._identity = identity
        self._store = store
        self._thinkers = thinkers
        self._lessons = lessons

    async def prepare(self, job: Job, request: DueGoals, journal: Journal) -> Outcome | None:
        if not journal.recorded:
            outcome, apart = await self._store.read(self._plan, request, journal)
            if apart:
                await self._store.write(agenda.add_jobs, job, apart, request, self._store.now())
            if outcome:
                return outcome
        await self._thinkers().wait_for_tools()
        return None

    async def run(self, job: Job, request: DueGoals, journal: Journal) -> Outcome:
        from dormouse.work.thinkers import outcome_of

        thinker = await self._thinkers().begin(job, request, journal)
        try:
            thought = await thinker.think()
        except UnaffordableError as error:
            if error.refusal is not Refusal.GOAL_BUDGET:
                raise
            return self._used_up(request.goal)
        outcome = replace(outcome_of(thought, ""), effect=self._end(thinker, request, thought))
        return await self._thinkers().reported(thinker, outcome)

    def give_up(self, tx: Tx, job: Job, journal: Journal) -> None:
        """The next beat would try the same goals, and so pay or ask again."""
        has_asked = any(isinstance(v, dict) and v.get("outcome") == "needs approval" for v in journal.recorded.values())
        if isinstance(job.request, DueGoals) and (has_asked or payments.spent_by(tx, job.id)):
            now = self._store.now()
            due_by = latest_time(journal, now)
            tried = [goal.id for goal in agenda.meant_by(job.request, journal, goals.active(tx)) if goal.is_due(due_by)]
            goals.mark_worked(tx, tried, due_by, now)

    def _plan(self, tx: Tx, request: DueGoals, journal: Journal) -> tuple[Outcome | None, list[Goal]]:
        """What ends the job with no tick, if anything does, and the goals that need a job of their own."""
        agent = agents.load(tx)
        if not agent.state.is_awake or agents.is_paused(tx):  # its admission will say so
            return None, []
        if not (due := agenda.due(tx, agent, self._identity.settings, self._store.now())):
            return Outcome("idle", "no goal is due"), []
        if self._thinkers().model_name(frugal=agent.state is LifecycleState.LOW_BALANCE) in self._lessons.without_tools:
            return Outcome("skipped", "the model cannot use tools"), []
        if self._is_spent(tx, request.goal):
            return self._used_up(request.goal), []
        apart = [] if request.goal else list(filter(agenda.is_apart, due))
        return None if agenda.meant_by(request, journal, due) else Outcome(None), apart

    def _is_spent(self, tx: Tx, goal_id: int, unbooked_msat: int = 0) -> bool:
        """Whether it has a budget, and the rest does not cover a tick."""
        if (goal := _with_budget(tx, goal_id)) is None:
            return False
        tick_msat = limits.expected_msat(agents.load(tx), self._identity.settings, stranger=False)
        return goal.budget_msat < goal.spent_msat + unbooked_msat + max(1, tick_msat)

    def _used_up(self, goal_id: int) -> Outcome:
        return Outcome("skipped", Refusal.GOAL_BUDGET, effect=partial(self._rest, goal_id=goal_id))

    def _rest(self, tx: Tx, goal_id: int, unbooked_msat: int = 0) -> None:
        if (goal := _with_budget(tx, goal_id)) is None or goal.used_up:
            return
        goals.save(tx, replace(goal, used_up=True))
        spending = replace(goal, spent_msat=goal.spent_msat + unbooked_msat).spending
        text = (
            f"Goal {goal.id} has used up its budget: {spending}, and the rest does not cover its thinking. "
            f"It waits until you set a new total with /goal budget {goal.id} SATS"
        )
        fields = {"event": "goal budget", "goal": goal.id}
        notices.tell_owner(tx, self._identity, text, fields, self._store.now())
        tx.save(at_once=True)

    def _end(self, thinker: Thinker, request: DueGoals, thought: Thought) -> Effect:
        if thought.lacks_tools:  # its goals stay due for a model that can work on them
            name = self._thinkers().model_name(frugal=thinker.is_frugal)
            self._lessons.without_tools += (name,)
            text = f"My model, {name}, cannot use tools, so I can talk but not work on my goals. Choose one that can."
            topic = "model without tools"
            return lambda tx: notices.tell_owner_once(tx, self._identity, topic, name, text, self._store.now())
        tick, acts = thinker.tick, {made.act for made in thought.calls}

        def end(tx: Tx) -> None:
            now = self._store.now()
            left = _split(tx, tick, request, thought.calls, now) if thought.ended_by == WANTS_TO_READ else set()
            if thought.tainted or acts & READING_ACTS:
                agenda.note_reading(tx, set(tick.goal_ids) - left)
            if is_cut_short := thought.ended_by == Refusal.GOAL_BUDGET:
                left = set(tick.goal_ids)
            worked = set(tick.goal_ids) - left
            agenda.note_payments(tx, unfinished=left if acts & {Act.PAY, Act.BUY} else set(), finished=worked)
            goals.mark_worked(tx, list(worked), latest_time(tick.journal, now), now)
            cost_msat = held.cost_msat if (held := reservations.get(tx, tick.job.id)) else 0
            if is_cut_short or self._is_spent(tx, request.goal, cost_msat):
                self._rest(tx, request.goal, cost_msat)
            # Or a revived agent would find the goal still due, and post again.
            tx.save(at_once=any(made.act in PUBLIC_ACTS and made.outcome == "done" for made in thought.calls))

        return end


def _with_budget(tx: Tx, goal_id: int) -> Goal | None:
    """None if it has none, or has ended."""
    return (
        next((goal for goal in goals.active(tx) if goal.id == goal_id and goal.budget_msat), None) if goal_id else None
    )


def _split(tx: Tx, tick: Tick, request: DueGoals, calls: Sequence[MadeCall], now: int) -> set[int]:
    """Gives a job to each goal that may be the one that asked to read, and returns them."""
    given = set(tick.goal_ids)
    left = given - _goals_updated(calls) or given
    if len(given) == 1:
        agenda.note_reading(tx, given)
    again = DueGoals(done=[*request.done, *map(_told_later, calls)], is_split=len(given) > 1)
    agenda.add_jobs(tx, tick.job, [goal for goal in goals.active(tx) if goal.id in left], again, now)
    return left


def _goals_updated(calls: Sequence[MadeCall]) -> set[int]:
    given = ((json_object(made.call.arguments) or {}).get("id") for made in calls if made.act is Act.TRACK_GOAL)
    return {int(text) for text in map(str, given) if text.isdecimal()}


def _told_later(made: MadeCall) -> str:
    """Only what is public by now is spelt out, since that tick may read a page."""
    is_public = made.act in PUBLIC_ACTS and made.outcome == "done"
    return f"{made.call.name} ({made.outcome})" + f" {shortened(made.call.arguments, DONE_CHARS)}" * is_public
