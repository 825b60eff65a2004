"""Which goals share a heartbeat's tick, and which get one each.

A page can have a tick post its prompt, and puts that tick's payments behind approval. So goals share a tick only while
none of them reads outside text. One that is known to read gets a job of its own. If a shared tick asks to read, it ends
there, and each goal that it has not dealt with gets one.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace

from dormouse.config.settings import Settings
from dormouse.jobs import inbox
from dormouse.jobs.job import DueGoals, Job, Stage
from dormouse.lifecycle import LifecycleState
from dormouse.store import agents
from dormouse.store.agents import AgentRow
from dormouse.store.connection import Tx
from dormouse.work.mind import goals
from dormouse.work.mind.goals import Goal, Priority


def is_apart(goal: Goal) -> bool:
    """An address in its text is taken as a sign that it will read, which saves the shared tick that would show it."""
    return goal.private or goal.reads or goal.untrusted or "://" in goal.text


def due(tx: Tx, agent: AgentRow, settings: Settings, now: int) -> list[Goal]:
    is_frugal = agent.state is LifecycleState.LOW_BALANCE and settings.low_balance.drop_low_priority_goals
    return [goal for goal in goals.active(tx) if goal.is_due(now) and not (is_frugal and goal.priority == Priority.LOW)]


def meant_by(request: DueGoals, among: Iterable[Goal]) -> list[Goal]:
    return [goal for goal in among if (goal.id == request.goal if request.goal else not is_apart(goal))]


def has_had_several(tx: Tx) -> bool:
    """If so, even a tick for one goal is shown notes and requests that may be another's."""
    return bool((agents.get_value(tx, "last_goal_id") or 0) > 1)


def add_jobs(tx: Tx, beat: Job, apart: Iterable[Goal], request: DueGoals, now: int) -> None:
    """They wait behind the beat, and no further beat comes until they are done."""
    for goal in apart:
        alone = replace(request, goal=goal.id, is_private=goal.private)
        job = replace(beat, id=f"{beat.id}-goal-{goal.id}", request=alone, stage=Stage.RECEIVED, errors=0)
        if not inbox.has(tx, job.id):
            inbox.add(tx, job, now)


def note_reading(tx: Tx, goal_ids: Collection[int]) -> None:
    for goal in goals.every(tx):
        if goal.id in goal_ids and not goal.reads:
            goals.save(tx, replace(goal, reads=True))
