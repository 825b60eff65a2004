"""Which goals share a heartbeat's tick, and which get one each.

A page can have a tick post its prompt, and puts that tick's payments behind approval. So goals share a tick only while
none of them reads outside text. One that is known to read gets a job of its own. If a shared tick asks to read, it ends
there, and each goal that it has not dealt with is tried alone, still unable to read, which shows the one that asked.
A goal with a budget gets a job of its own too, so that it is clear whose each cost is.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace

from dormouse.books import goal_budgets
from dormouse.config.settings import Settings
from dormouse.jobs import inbox
from dormouse.jobs.job import DueGoals, Job, Stage
from dormouse.jobs.journal import Journal
from dormouse.lifecycle import LifecycleState
from dormouse.store import agents
from dormouse.store.agents import AgentRow
from dormouse.store.connection import Tx
from dormouse.work.mind import goals
from dormouse.work.mind.goals import Goal, Priority

_MAY_BE_PAID = "goals that may be paid for"

WANTS_TO_READ = "a goal needs outside text, so each gets a tick of its own"


def latest_time(journal: Journal, now: int) -> int:
    """The clock may have been set back since the tick's first step, whose goals must still count as due."""
    return int(max(now, journal.recorded.get("model/0", {}).get("at", now)))


def is_apart(goal: Goal) -> bool:
    """An address in its text is taken as a sign that it will read, which saves the shared tick that would show it."""
    return goal.private or goal.budget_msat > 0 or goal.reads or goal.untrusted or "://" in goal.text


def due(tx: Tx, agent: AgentRow, settings: Settings, now: int) -> list[Goal]:
    is_frugal = agent.state is LifecycleState.LOW_BALANCE and settings.low_balance.drop_low_priority_goals
    return [goal for goal in goals.active(tx) if goal.is_due(now) and not (is_frugal and goal.priority == Priority.LOW)]


def meant_by(request: DueGoals, journal: Journal, among: Iterable[Goal]) -> list[Goal]:
    """A tick that has begun keeps its goals, whatever it has done to them. One made private since needs a new job."""
    among = [goal for goal in among if goal.private == request.is_private]
    if first := journal.recorded.get("model/0"):  # the first release recorded no goals, and took all
        return [goal for goal in among if "goals" not in first or goal.id in first["goals"]]
    return [goal for goal in among if (goal.id == request.goal if request.goal else not is_apart(goal))]


def is_shared(request: DueGoals, journal: Journal, *, is_only_goal: bool) -> bool:
    """Whether the tick may hold the words of several goals. One that has begun stays as it began."""
    if first := journal.recorded.get("model/0"):
        return bool(first.get("shared"))
    return not (request.goal_apart or is_only_goal)


def has_had_several(tx: Tx) -> bool:
    """If so, even a tick for one goal is shown notes and requests that may be another's."""
    return bool((agents.get_value(tx, "last_goal_id") or 0) > 1)


def add_jobs(tx: Tx, beat: Job, apart: Iterable[Goal], request: DueGoals, now: int) -> None:
    """They wait behind the beat, and no further beat comes until they are done."""
    for goal in apart:
        alone = replace(request, goal=goal.id, is_private=goal.private)
        job = replace(beat, id=goal_budgets.cause_for(goal.id, beat.id), request=alone, stage=Stage.RECEIVED, errors=0)
        if not inbox.has(tx, job.id):
            inbox.add(tx, job, now)


def may_be_paid(tx: Tx, goal_ids: Collection[int]) -> bool:
    return any(goal_id in goal_ids for goal_id in agents.get_value(tx, _MAY_BE_PAID) or ())


def note_payments(tx: Tx, *, unfinished: set[int], finished: set[int]) -> None:
    """A tick has paid, and left these goals due. Their jobs cannot carry that, since a pause or a limit skips a job."""
    before = set(agents.get_value(tx, _MAY_BE_PAID) or ())
    if (after := (before | unfinished) - finished) != before:
        agents.set_value(tx, _MAY_BE_PAID, [goal.id for goal in goals.active(tx) if goal.id in after])


def note_reading(tx: Tx, goal_ids: Collection[int]) -> None:
    for goal in goals.every(tx):
        if goal.id in goal_ids and not goal.reads:
            goals.save(tx, replace(goal, reads=True))
