"""The work on a batch, by the model or by a skill, with the watch's rights."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from dormouse.base.clock import DAY, is_past
from dormouse.base.errors import RelayError, UsageError, first_error
from dormouse.base.text import one_line
from dormouse.books import ledger, watch_budgets
from dormouse.books.limits import Refusal, tick_cost_msat, today
from dormouse.books.reservations import UnaffordableError
from dormouse.config.identity import Identity
from dormouse.config.senders import OPERATOR
from dormouse.jobs import inbox, notices
from dormouse.jobs.job import Job, WatchBatch
from dormouse.jobs.journal import Journal, Step
from dormouse.jobs.seams import Outcome, Work
from dormouse.lifecycle import LifecycleState
from dormouse.models.base import ContextOverflowError
from dormouse.skills.nesting import is_paid
from dormouse.skills.runs import Run
from dormouse.store import agents
from dormouse.store.agents import AgentRow
from dormouse.store.connection import Effect, Tx, together
from dormouse.store.database import AgentStore
from dormouse.work.mind import conversations
from dormouse.work.mind.acting_tools import OUTSIDE_WARNING
from dormouse.work.mind.memory import situation_for
from dormouse.work.mind.toolkit import Tick
from dormouse.work.skills import offering, skills
from dormouse.work.skills.running import SkillRunner, log_errors
from dormouse.work.thinkers import Thinkers, outcome_of
from dormouse.work.watches import items, skill_inputs, watches
from dormouse.work.watches.once import NotSavedError, SavingJournal, was_acted_on_before
from dormouse.work.watches.prompt import prompt_for
from dormouse.work.watches.showing import line_of
from dormouse.work.watches.watch import Item, Kind, Watch, rights_for

BEFORE_REVIVAL = "it was begun before a revival, and may have been dealt with"
TOO_LONG = "it is too long for the model"
NO_TOOLS = "the model cannot use tools"
QUOTED_CHARS = 300  # of a POST that was skipped, for the owner
MAX_REASON_CHARS = 300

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
        watch, batch, agent = await self._store.read(self._load, job, request)
        if was_acted_on_before(journal, agent.epoch):
            return self._skipped(job, watch, batch, BEFORE_REVIVAL)
        if not batch:
            return self._skipped(job, watch, batch, "they expired")
        if watch.kind.brings_notes and (refusal := await self._store.read(self._obstacle, job, agent)) in _OF_BUDGETS:
            return self._spent(job, watch, refusal)
        await self._thinkers.wait_for_tools()
        return None

    async def run(self, job: Job, request: WatchBatch, journal: Journal) -> Outcome:
        watch, batch, agent = await self._store.read(self._load, job, request)
        # A job that does not think is admitted with no look at a pause or a budget.
        if not job.thinks and (refusal := await self._store.read(self._obstacle, job, agent)):
            raise UnaffordableError(refusal)
        if not batch:
            return self._skipped(job, watch, batch, "they expired")
        situation = situation_for(rights_for(watch, batch), self._settings)
        situation = replace(situation, may_be_repeat=min(item.at for item in batch) <= (agent.revived_at or -1))
        tick = Tick(job, SavingJournal(journal, job, agent.epoch, self._save_first), job.sender, situation, [])
        tick.note_relays = {item.id: item.relay for item in batch if item.relay}
        try:
            return await (
                self._run_skill(tick, watch, batch) if watch.skill else self._think(tick, watch, batch, agent)
            )
        except UnaffordableError as error:
            if error.refusal is Refusal.TICK_LIMIT:
                return self._skipped(job, watch, batch, error.refusal)
            if error.refusal in _OF_BUDGETS and watch.kind.brings_notes:
                return self._spent(job, watch, error.refusal)
            raise
        except ContextOverflowError:
            return self._skipped(job, watch, batch, TOO_LONG)
        except Exception as error:
            if isinstance(cause := first_error(error), NotSavedError):
                raise RelayError(str(cause)) from None
            raise

    def give_up(self, tx: Tx, job: Job, journal: Journal) -> None:
        """A POST stays parked for `dormouse retry`. Anyone can write a note that fails, so those do not pile up."""
        assert isinstance(job.request, WatchBatch)
        if (watch := watches.get(tx, job.request.watch)) is None:
            return
        if watch.kind is Kind.HOOK:
            name = self._identity.name
            self._tell_once(
                tx, watch, f"A POST to {watch.label} failed, and is kept. `dormouse retry {name}` tries again."
            )
        else:
            items.skip(tx, watch, "their batch failed; `history` says why", "job = :job", job=job.id)
            inbox.remove(tx, job)
        tx.emit(items.ItemsChanged())

    def _load(self, tx: Tx, job: Job, request: WatchBatch) -> tuple[Watch, list[Item], AgentRow]:
        if (watch := watches.get(tx, request.watch)) is None:
            raise inbox.JobGoneError
        batch = [item for item in items.of_job(tx, watch, job.id) if not is_past(item.expires_at, self._store.now())]
        return watch, batch, agents.load(tx)

    def _obstacle(self, tx: Tx, job: Job, agent: AgentRow) -> Refusal | None:
        """Costs are left to admission while the agent sleeps or today's balance is unknown: that may soon pass."""
        settings, day = self._settings, today(agent, self._store.now())
        if agents.is_paused(tx):
            return Refusal.PAUSED
        if inbox.progress_of(tx, job.id) == "begun":
            return None
        is_flat = job.thinks and not settings.model.is_metered and agent.state.is_awake and agent.high_day == day
        return watch_budgets.refusal_for(
            tx, job.sender, is_flat * tick_cost_msat(agent, settings), agent, settings, day
        )

    async def _think(self, tick: Tick, watch: Watch, batch: Sequence[Item], agent: AgentRow) -> Outcome:
        prompt = prompt_for(watch, batch, tick.situation.rights, agent, self._settings, self._store.now())
        tick.shown += prompt.given
        thinker = self._thinkers.thinker(tick, prompt, frugal=agent.state is LifecycleState.LOW_BALANCE)
        thought = await thinker.think()
        if thought.lacks_tools:
            return self._skipped(tick.job, watch, batch, NO_TOOLS)
        outcome = outcome_of(thought, "")
        detail = f"{watch.label}, {len(batch)} item{'s' * (len(batch) != 1)}, {outcome.detail}"
        outcome = replace(outcome, detail=detail, effect=self._handled(tick.job, watch, len(batch)))
        return await self._thinkers.reported(thinker, outcome)

    async def _run_skill(self, tick: Tick, watch: Watch, batch: Sequence[Item]) -> Outcome:
        job, library = tick.job, await self._store.read(skills.library)
        if (skill := library.called(watch.skill)) is None:
            return self._skipped(job, watch, batch, f"the agent has no skill /{watch.skill}")
        if (is_paid(skill, library) and not job.thinks) or (len(batch) > 1 and not skill_inputs.takes_batches(skill)):
            return self._skipped(job, watch, batch, f"/{skill.name} changed while it waited")
        try:
            inputs = skill_inputs.inputs_for(skill, batch)
        except UsageError as error:
            return self._skipped(job, watch, batch, f"/{skill.name} could not start. {error}")
        run = Run(job.id, skill.name, inputs, self._store.now())
        tick.shown += inputs.values()
        await self._runner.run(tick, run, skill, library)
        log_errors(self._identity.log, run)
        if run.error:
            skipped = self._skipped(job, watch, batch, f"/{skill.name} failed: {run.error}")
            return await self._runner.close(job, run, skipped.text, together(skipped.effect))
        effect, owner = self._handled(job, watch, len(batch)), self._settings.owner.pubkey or OPERATOR
        if text := offering.outputs_text(run, skill) if "owner" in watch.allow else "":
            await tick.journal.step("output", _nothing)  # it is sent when the job ends, which is an act too
            text, now = f"/{skill.name}, for {watch.label}:\n{text}{OUTSIDE_WARNING}", self._store.now()
            effect = together(effect, lambda tx: conversations.add_unasked(tx, owner, text, untrusted=True, now=now))
        return await self._runner.close(job, run, text, effect)

    def _handled(self, job: Job, watch: Watch, count: int) -> Effect:
        return self._ending(job, watch, lambda tx, current: items.mark_handled(tx, current, job.id, count))

    def _skipped(self, job: Job, watch: Watch, batch: Sequence[Item], reason: str) -> Outcome:
        """Whoever sent a POST was told that it is accepted, so the owner is given its start."""
        reason, text = one_line(reason, MAX_REASON_CHARS).rstrip("."), ""
        if watch.kind is Kind.HOOK:
            lines = "\n".join(line_of(item, QUOTED_CHARS) for item in batch)
            text = f"I skipped what was sent to {watch.label}, because {reason}. In its sender's words:\n{lines}"
        effect = self._ending(job, watch, lambda tx, current: items.skip(tx, current, reason, "job = :job", job=job.id))
        return Outcome("skipped", f"{watch.label}: {reason}", text, effect)

    def _spent(self, job: Job, watch: Watch, refusal: Refusal | None) -> Outcome:
        """Were the notes kept, one flood would cost the next days' budgets too."""

        def skip_the_day(tx: Tx, current: Watch) -> None:
            tomorrow = (today(agents.load(tx), self._store.now()) + 1) * DAY
            watches.update(tx, current, spent_until=tomorrow)
            items.skip(tx, current, str(refusal), "1")
            for other in inbox.of_sender(tx, job.sender):
                if other.id != job.id and not other.is_begun:
                    inbox.remove(tx, other)

        return Outcome("skipped", f"{watch.label}: {refusal}", effect=self._ending(job, watch, skip_the_day))

    def _ending(self, job: Job, watch: Watch, change: Callable[[Tx, Watch], None]) -> Effect:
        def end(tx: Tx) -> None:
            if current := watches.get(tx, watch.id):
                change(tx, current)
            if not job.thinks:  # the books count the others
                ledger.tally(tx, today(agents.load(tx), self._store.now()), job.sender, ticks=1, msat=0)
            tx.emit(items.ItemsChanged())
            tx.save(at_once=True)  # or a revived agent would pay for the batch again

        return end

    def _tell_once(self, tx: Tx, watch: Watch, text: str) -> None:
        now = self._store.now()
        notices.tell_owner_once(tx, self._identity, "hook failed", f"{watch.id} {now // DAY}", text, now)


async def _nothing() -> Step:
    return Step(None)
