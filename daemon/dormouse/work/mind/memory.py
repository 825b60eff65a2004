"""What a tick is reminded of. Memory is fetched only from its sender's own conversation."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from dormouse.base.clock import MINUTE
from dormouse.books import credit
from dormouse.config.identity import Identity
from dormouse.config.senders import NOBODY, OPERATOR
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
from dormouse.work.mind.agenda import latest_time
from dormouse.work.mind.conversations import after_a_pause, person_of
from dormouse.work.mind.policy import Situation
from dormouse.work.mind.prompt import Prompt, Recollection, build_prompt
from dormouse.work.mind.publishing import deeds
from dormouse.work.mind.scopes import Scope, scope_of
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

    async def for_message(
        self, job: Job, message: Message, journal: Journal, *, has_owners_tools: bool
    ) -> tuple[Tick, Prompt, AgentRow]:
        settings, now = self._identity.settings, latest_time(journal, self._store.now())
        rights, person = rights_of(job.channel, job.sender, settings), person_of(job.sender, settings)
        agent, known = await self._store.read(_of_conversation, job, person, rights, now)
        # A planted note must not work the owner's own tools.
        scope = replace(scope_of(job, person, rights), trusted_only=has_owners_tools and rights is OWNER)
        passages, wary = [], rights.is_trusted
        if known.has_documents:
            passages = await self._searcher.passages(
                message.text, private=rights.sees_private, limit=PASSAGES, wary=wary
            )
        known = replace(
            known,
            notes=await self._searcher.notes(message.text, scope, wary=wary),
            passages=[each for each in passages if not (scope.trusted_only and each.untrusted)],
            background=journal.recorded.get(BACKGROUND, ""),
            profile=UNKNOWN if job.sender == OPERATOR else await self._profile_of(job.sender),
        )
        prompt = build_prompt(job, message, rights, agent, settings, known, now)
        return self._tick(job, journal, person, rights, prompt, agent, known), prompt, agent

    async def for_goals(self, job: Job, request: DueGoals, journal: Journal) -> tuple[Tick, Prompt, AgentRow]:
        """Documents would taint it, so it has to ask for them."""
        settings, now = self._identity.settings, latest_time(journal, self._store.now())
        rights, person = (PRIVATE_GOAL, person_of(OPERATOR, settings)) if request.is_private else (HEARTBEAT, NOBODY)
        is_only_goal = not await self._store.read(agenda.has_had_several)
        scope = scope_of(job, person, rights, request.goal_apart, is_only_goal=is_only_goal)
        agent, known = await self._store.read(_of_goals, request, journal, scope, settings, now)
        words = " ".join(goal.text for goal in known.goals)
        known = replace(known, notes=await self._searcher.notes(words, scope, wary=True))
        prompt = build_prompt(job, request, rights, agent, settings, known, now)
        tick = self._tick(job, journal, person, rights, prompt, agent, known)
        tick.is_only_goal, tick.is_shared = is_only_goal, agenda.is_shared(request, journal, is_only_goal=is_only_goal)
        tick.situation = replace(
            tick.situation, tried_already=await self._store.read(agenda.may_be_paid, tick.goal_ids)
        )
        return tick, prompt, agent

    def _tick(
        self,
        job: Job,
        journal: Journal,
        person: str,
        rights: Rights,
        prompt: Prompt,
        agent: AgentRow,
        known: Recollection,
    ) -> Tick:
        situation = situation_of(job, rights, prompt, agent, self._identity.settings)
        situation = replace(situation, lacks_documents=not known.has_documents)
        return Tick(job, journal, person, situation, [*prompt.given], [goal.id for goal in prompt.goals])


def _of_conversation(tx: Tx, job: Job, person: str, rights: Rights, now: int) -> tuple[AgentRow, Recollection]:
    known = Recollection(
        summary=conversations.summary(tx, person, public=job.is_public),
        turns=conversations.turns(tx, person, public=job.is_public, now=now),
        has_documents=documents.any_visible(tx, private=rights.sees_private),
    )
    if rights.sees_goals:
        # One goal that reads a feed would otherwise taint every talk with the owner.
        active = [replace(goal, progress="", untrusted=False) if goal.untrusted else goal for goal in goals.active(tx)]
        requests = approving.reminders(tx, person, now)
        known = replace(known, goals=active, turns=after_a_pause(known.turns, now), requests=requests)
    elif not job.is_public:  # what they have paid is between them and the agent
        known = replace(known, credit_msat=credit.of(tx, job.sender))
    return agents.load(tx), known


def _of_goals(
    tx: Tx, request: DueGoals, journal: Journal, scope: Scope, settings: Settings, now: int
) -> tuple[AgentRow, Recollection]:
    agent = agents.load(tx)
    due = agenda.meant_by(request, journal, agenda.due(tx, agent, settings, now))
    known = Recollection(due, has_documents=documents.any_visible(tx, private=request.is_private))
    if request.is_private:
        return agent, known
    requests = [line for asker in scope.askers_seen for line in approving.reminders(tx, asker, now)]
    return agent, replace(known, posts=deeds.recent(tx), requests=requests)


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
