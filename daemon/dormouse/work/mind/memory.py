"""What a tick is reminded of. Memory is fetched only from its sender's own conversation."""

from dataclasses import replace

from dormouse.base.clock import MINUTE
from dormouse.config.settings import Settings
from dormouse.jobs.job import Job
from dormouse.jobs.rights import HEARTBEAT, Rights
from dormouse.lifecycle import LifecycleState
from dormouse.store.agents import MSAT_PER_SAT, AgentRow
from dormouse.store.connection import Tx
from dormouse.work.mind import approving, conversations, goals, notes
from dormouse.work.mind.conversations import after_a_pause, person_of
from dormouse.work.mind.goals import Goal, Priority
from dormouse.work.mind.policy import Situation
from dormouse.work.mind.prompt import Prompt, Recollection
from dormouse.work.mind.scopes import scope_of

CLOCKS_APART_SECONDS = 20 * MINUTE  # an earlier life's clock may have been ten minutes fast, and this one as slow


def due_goals(tx: Tx, agent: AgentRow, settings: Settings, now: int) -> list[Goal]:
    is_frugal = agent.state is LifecycleState.LOW_BALANCE and settings.low_balance.drop_low_priority_goals
    return [goal for goal in goals.active(tx) if goal.is_due(now) and not (is_frugal and goal.priority == Priority.LOW)]


def recollect(
    tx: Tx, job: Job, text: str, rights: Rights, agent: AgentRow, settings: Settings, now: int
) -> Recollection:
    person, public = person_of(job.sender, settings), job.is_public
    if rights is HEARTBEAT:
        due = due_goals(tx, agent, settings, now)
        found = notes.search(tx, scope_of(job, person, rights), " ".join(goal.text for goal in due), now=now)
        return Recollection(due, found, requests=approving.reminders(tx, person, now))
    found = notes.search(tx, scope_of(job, person, rights), text, now=now)
    summary, turns = (
        conversations.summary(tx, person, public=public),
        conversations.turns(tx, person, public=public, now=now),
    )
    if not rights.sees_goals:
        return Recollection((), found, summary, turns)
    # One goal that reads a feed would otherwise taint every talk with the owner.
    active = [replace(goal, progress="", untrusted=False) if goal.untrusted else goal for goal in goals.active(tx)]
    return Recollection(active, found, summary, after_a_pause(turns, now), approving.reminders(tx, person, now))


def situation_for(rights: Rights, settings: Settings) -> Situation:
    """Before anything has been read but the message."""
    small_msat = settings.owner.approval_above_sats * MSAT_PER_SAT
    return Situation(rights, settings.owner.autonomy, small_msat, tainted=not rights.is_trusted)


def situation_of(job: Job, rights: Rights, prompt: Prompt, agent: AgentRow, settings: Settings) -> Situation:
    dates = [goal.due_at - CLOCKS_APART_SECONDS for goal in prompt.goals] if rights is HEARTBEAT else []
    return replace(
        situation_for(rights, settings),
        tainted=prompt.tainted,
        may_be_repeat=min([job.created_at, *dates]) <= (agent.revived_at or -1),
    )
