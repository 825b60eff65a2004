"""What a tick is reminded of. Memory is fetched only from its sender's own conversation."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from dormouse.base.clock import MINUTE
from dormouse.books import credit
from dormouse.config.identity import Identity
from dormouse.config.senders import OPERATOR
from dormouse.config.settings import Settings
from dormouse.jobs.job import DueGoals, Job, Message
from dormouse.jobs.journal import Journal
from dormouse.jobs.rights import HEARTBEAT, OWNER, PRIVATE_GOAL, Rights, rights_of
from dormouse.nostr.profiles import UNKNOWN, Profile
from dormouse.store import agents
from dormouse.store.agents import MSAT_PER_SAT, AgentRow
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.work import documents
from dormouse.work.mind import agenda, approving, conversations, goals
from dormouse.work.mind.conversations import after_a_pause, person_of
from dormouse.work.mind.policy import Situation
from dormouse.work.mind.prompt import Prompt, Recollection, build_prompt
from dormouse.work.mind.publishing import deeds
from dormouse.work.mind.scopes import Scope, scope_of
from dormouse.work.mind.thinking import latest_time
from dormouse.work.mind.toolkit import Tick
from dormouse.work.search.searcher import Searcher

BACKGROUND = "background"  # in the journal: the thread above a mention
PASSAGES = 4
CLOCKS_APART_SECONDS = 20 * MINUTE  # an earlier life's clock may have been ten minutes fast, and this one as slow


class Memory:
    def __init__(
        self, identity: Identity, store: AgentStore, searcher: Searcher, profile_of: Callable[[str], Awaitable[Profile]]
    ) -> None:
        self._identity = identity
        self._store = store
        self._searcher = searcher
        self._profile_of = profile_of

    async def brief(
        self, job: Job, request: Message | DueGoals, journal: Journal, *, trusted_only_for_owner: bool
    ) -> tuple[Tick, Prompt, AgentRow]:
        settings, now = self._identity.settings, latest_time(journal, self._store.now())
        is_private = isinstance(request, DueGoals) and request.is_private
        rights = PRIVATE_GOAL if is_private else rights_of(job.channel, job.sender, settings)
        person = person_of(OPERATOR if is_private else job.sender, settings)
        agent, scope, known = await self._store.read(_recollect, job, request, journal, person, rights, settings, now)
        if isinstance(request, DueGoals):  # documents would taint it, so it has to ask for them
            known = replace(
                known, notes=await self._searcher.notes(" ".join(g.text for g in known.goals), scope, wary=True)
            )
        else:
            scope = replace(scope, trusted_only=trusted_only_for_owner and rights is OWNER)
            passages = await self._searcher.passages(
                request.text, private=rights.sees_private, limit=PASSAGES, wary=rights.is_trusted
            )
            known = replace(
                known,
                notes=await self._searcher.notes(request.text, scope, wary=rights.is_trusted),
                passages=[each for each in passages if not (scope.trusted_only and each.untrusted)],
                background=journal.recorded.get(BACKGROUND, ""),
                profile=UNKNOWN if job.sender == OPERATOR else await self._profile_of(job.sender),
            )
        prompt = build_prompt(job, request, rights, agent, settings, known, now)
        situation = situation_of(job, rights, prompt, agent, settings)
        situation = replace(situation, lacks_documents=not known.has_documents)
        tick = Tick(job, journal, person, situation, [*prompt.given], [goal.id for goal in prompt.goals])
        if isinstance(request, DueGoals):
            tick.is_only_goal = not await self._store.read(agenda.has_had_several)
            tick.is_shared = agenda.is_shared(request, journal, is_only_goal=tick.is_only_goal)
            tick.situation = replace(situation, tried_already=await self._store.read(agenda.may_be_paid, tick.goal_ids))
        return tick, prompt, agent


def _recollect(
    tx: Tx,
    job: Job,
    request: Message | DueGoals,
    journal: Journal,
    person: str,
    rights: Rights,
    settings: Settings,
    now: int,
) -> tuple[AgentRow, Scope, Recollection]:
    """All but what has to be searched for."""
    agent, public = agents.load(tx), job.is_public
    has_documents = documents.any_visible(tx, private=rights.sees_private)
    if isinstance(request, DueGoals):
        due = agenda.meant_by(request, journal, agenda.due(tx, agent, settings, now))
        scope = scope_of(job, person, rights, request.goal_apart, is_only_goal=not agenda.has_had_several(tx))
        askers = () if request.is_private else scope.askers_seen
        requests = [line for asker in askers for line in approving.reminders(tx, asker, now)]
        posts = () if request.is_private else deeds.recent(tx)
        return agent, scope, Recollection(due, posts=posts, requests=requests, has_documents=has_documents)
    known = Recollection(
        summary=conversations.summary(tx, person, public=public),
        turns=conversations.turns(tx, person, public=public, now=now),
        has_documents=has_documents,
    )
    if rights.sees_goals:
        # One goal that reads a feed would otherwise taint every talk with the owner.
        active = [replace(goal, progress="", untrusted=False) if goal.untrusted else goal for goal in goals.active(tx)]
        requests = approving.reminders(tx, person, now)
        known = replace(known, goals=active, turns=after_a_pause(known.turns, now), requests=requests)
    elif not public:  # what they have paid is between them and the agent
        known = replace(known, credit_msat=credit.of(tx, job.sender))
    return agent, scope_of(job, person, rights), known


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
