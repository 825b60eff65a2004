"""The work on a batch, by the model or by a skill, with the watch's rights."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from dormouse.base.clock import is_past
from dormouse.base.errors import RelayError, UsageError, first_error
from dormouse.books import watch_budgets
from dormouse.books.limits import Refusal, tick_cost_msat, today
from dormouse.books.reservations import UnaffordableError
from dormouse.config.identity import Identity
from dormouse.config.senders import OPERATOR
from dormouse.jobs import inbox
from dormouse.jobs.job import Job, WatchBatch
from dormouse.jobs.journal import Journal, Step
from dormouse.jobs.rights import READING_ACTS
from dormouse.jobs.seams import Outcome, Work
from dormouse.lifecycle import LifecycleState
from dormouse.models.base import ContextOverflowError
from dormouse.skills.nesting import is_paid
from dormouse.skills.runs import Run
from dormouse.store import agents
from dormouse.store.agents import AgentRow
from dormouse.store.connection import Tx, together
from dormouse.store.database import AgentStore
from dormouse.work import documents
from dormouse.work.mind import conversations
from dormouse.work.mind.acting_tools import OUTSIDE_WARNING
from dormouse.work.mind.memory import situation_for
from dormouse.work.mind.toolkit import Tick
from dormouse.work.skills import offering, skills
from dormouse.work.skills.running import SkillRunner
from dormouse.work.skills.skill_runs import log_errors
from dormouse.work.thinkers import Thinkers, outcome_of
from dormouse.work.watches import endings, items, skill_inputs, watches
from dormouse.work.watches.endings import Batch
from dormouse.work.watches.once import NotSavedError, SavingJournal, was_acted_on_before
from dormouse.work.watches.prompt import prompt_for
from dormouse.work.watches.watch import Kind, rights_for

BEFORE_REVIVAL = "it was begun before a revival, and may have been dealt with"
NONE_LEFT = "the notes have expired, or their authors are blocked"

_OF_BUDGETS = (Refusal.WATCH_BUDGET, Refusal.WATCHES_LIMIT)


class Batches(Work[WatchBatch]):
    def __init__(
        self,
        identity: Identity,
        store: AgentStore,
        thinkers: Thinkers,
        runner: SkillRunner,
        save_first: Callable[[], Awaitable[str | None]],
    ) -> None:
        self._identity = identity
        self._settings = identity.settings
        self._store = store
        self._thinkers = thinkers
        self._runner = runner
        self._save_first = save_first

    async def prepare(self, job: Job, request: WatchBatch, journal: Journal) -> Outcome | None:
        batch, agent = await self._store.read(self._load, job, request)
        if was_acted_on_before(journal, agent.epoch):
            return endings.skipped(batch, BEFORE_REVIVAL)
        if not batch.items:
            return endings.skipped(batch, NONE_LEFT)
        if refusal := await self._store.read(self._obstacle, job, agent):
            return await self._instead_of_waiting(batch, refusal)
        await self._thinkers.wait_for_tools()
        return None

    async def run(self, job: Job, request: WatchBatch, journal: Journal) -> Outcome:
        batch, agent = await self._store.read(self._load, job, request)
        # A job that does not think is admitted with no look at a pause or a budget.
        if not job.thinks and (refusal := await self._store.read(self._obstacle, job, agent)):
            raise UnaffordableError(refusal)
        if not batch.items:
            return endings.skipped(batch, NONE_LEFT)
        tick = await self._store.read(self._tick_for, batch, journal, agent)
        try:
            return await (self._run_skill(tick, batch) if batch.watch.skill else self._think(tick, batch, agent))
        except UnaffordableError as error:
            if outcome := await self._instead_of_waiting(batch, error.refusal):
                return outcome
            raise
        except ContextOverflowError:
            return endings.skipped(batch, "it is too long for the model")
        except Exception as error:
            if isinstance(cause := first_error(error), NotSavedError):
                raise RelayError(str(cause)) from None
            raise

    def give_up(self, tx: Tx, job: Job, journal: Journal) -> None:
        if isinstance(job.request, WatchBatch) and (watch := watches.get(tx, job.request.watch)):
            endings.failed(tx, job, watch, self._identity, self._store.now())

    def _load(self, tx: Tx, job: Job, request: WatchBatch) -> tuple[Batch, AgentRow]:
        if (watch := watches.get(tx, request.watch)) is None:
            raise inbox.JobGoneError
        now, blocked = self._store.now(), self._settings.access.blocked
        stored = items.of_job(tx, watch, job.id)
        current = [item for item in stored if not (is_past(item.expires_at, now) or item.author in blocked)]
        return Batch(job, watch, current, self._store.now), agents.load(tx)

    def _obstacle(self, tx: Tx, job: Job, agent: AgentRow) -> Refusal | None:
        """Costs are left to admission while the agent sleeps or today's balance is unknown: that may soon pass."""
        settings, day = self._settings, today(agent, self._store.now())
        if agents.is_paused(tx):
            return Refusal.PAUSED
        if inbox.progress_of(tx, job.id) == "begun":
            return None
        is_flat = job.thinks and not settings.model.is_metered and agent.state.is_awake and agent.high_day == day
        cost_msat = tick_cost_msat(agent, settings) if is_flat else 0
        return watch_budgets.refusal_for(tx, job.sender, cost_msat, agent, settings, day)

    async def _instead_of_waiting(self, batch: Batch, refusal: Refusal) -> Outcome | None:
        watch = batch.watch
        if refusal is Refusal.TICK_LIMIT:
            return endings.skipped(batch, refusal)
        if refusal in _OF_BUDGETS and watch.kind.brings_notes:
            return endings.out_of_budget(batch, refusal)
        if refusal in _OF_BUDGETS and watch.kind is Kind.HOOK:
            await self._store.write(endings.tell_of_wait, watch, refusal, self._identity, self._store.now())
        return None

    def _tick_for(self, tx: Tx, batch: Batch, journal: Journal, agent: AgentRow) -> Tick:
        job = batch.job
        situation = replace(
            situation_for(rights_for(batch.watch, batch.items), self._settings),
            may_be_repeat=min(item.at for item in batch.items) <= (agent.revived_at or -1),
            lacks_documents=not documents.any_visible(tx, private=False),
        )
        relays = {item.id: item.relay for item in batch.items if item.relay}
        saving = SavingJournal(journal, job, agent.epoch, self._save_first)
        return Tick(job, saving, job.sender, situation, [], note_relays=relays)

    async def _think(self, tick: Tick, batch: Batch, agent: AgentRow) -> Outcome:
        watch, count = batch.watch, len(batch.items)
        if not batch.job.thinks:  # it was made for a free skill, so nothing is reserved
            return endings.skipped(batch, f"{watch.label} changed while it waited")
        prompt = prompt_for(watch, batch.items, tick.situation.rights, agent, self._settings, self._store.now())
        tick.shown += prompt.given
        thinker = self._thinkers.thinker(tick, prompt, frugal=agent.state is LifecycleState.LOW_BALANCE)
        thought = await thinker.think()
        if thought.lacks_tools:
            return endings.skipped(batch, "the model cannot use tools")
        if thought.ended_by and all(made.act in READING_ACTS for made in thought.calls):  # cut off before any act
            if isinstance(thought.ended_by, Refusal):
                raise UnaffordableError(thought.ended_by)
            skipped = endings.skipped(batch, f"the tick ended early: {thought.ended_by}")
            return replace(skipped, steps=thought.steps, tools=thought.tools)
        outcome = outcome_of(thought, "")
        detail = f"{watch.label}, {count} item{'s' * (count != 1)}, {outcome.detail}"
        return await self._thinkers.reported(thinker, replace(outcome, detail=detail, effect=endings.handled(batch)))

    async def _run_skill(self, tick: Tick, batch: Batch) -> Outcome:
        job, watch, library = batch.job, batch.watch, await self._store.read(skills.library)
        if (skill := library.called(watch.skill)) is None:
            return endings.skipped(batch, f"the agent has no skill /{watch.skill}")
        fits = len(batch.items) == 1 or skill_inputs.takes_batches(skill)
        if not fits or (is_paid(skill, library) and not job.thinks):
            return endings.skipped(batch, f"/{skill.name} changed while it waited")
        try:
            inputs = skill_inputs.inputs_for(skill, batch.items)
        except UsageError as error:
            return endings.skipped(batch, f"/{skill.name} could not start. {error}")
        run = Run(job.id, skill.name, inputs, self._store.now())
        tick.shown += inputs.values()
        await self._runner.run(tick, run, skill, library)
        log_errors(self._identity.log, run)
        if run.error:
            skipped = endings.skipped(batch, f"/{skill.name} failed: {run.error}")
            return await self._runner.close(job, run, skipped.text, together(skipped.effect))
        effect, owner = endings.handled(batch), self._settings.owner.pubkey or OPERATOR
        if text := offering.outputs_text(run, skill) if "owner" in watch.allow else "":
            await tick.journal.step("output", _nothing)  # it is sent when the job ends, which is an act too
            text, now = f"/{skill.name}, for {watch.label}:\n{text}{OUTSIDE_WARNING}", self._store.now()
            effect = together(effect, lambda tx: conversations.add_unasked(tx, owner, text, untrusted=True, now=now))
        return await self._runner.close(job, run, text, effect)


async def _nothing() -> Step:
    return Step(None)
