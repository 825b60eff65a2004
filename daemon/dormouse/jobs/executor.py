"""The tick executor: takes one job from its admission, through its work, to its end."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace

from dormouse.base.clock import is_past
from dormouse.base.errors import NotFoundError, RelayError, StorageError, describe
from dormouse.books import wording
from dormouse.books.limits import Refusal
from dormouse.books.reservations import UnaffordableError
from dormouse.books.standing import FundsFreed
from dormouse.books.treasury import Treasury
from dormouse.config.identity import Identity
from dormouse.config.senders import NOBODY
from dormouse.jobs import delays, inbox, parking, stages
from dormouse.jobs.job import Channel, Job, Line, Rank, SkillCall
from dormouse.jobs.journal import Journal, Tracer, traced
from dormouse.jobs.outages import Outages
from dormouse.jobs.refusals import Refusals
from dormouse.jobs.seams import AnyWork, Delivery, Outcome
from dormouse.jobs.stages import Admitted, Unpaid
from dormouse.jobs.waitlist import NEEDS, Need, Wait
from dormouse.lifecycle import LifecycleState
from dormouse.managed import AgentState, ManagedAgent, current_trace_id
from dormouse.models.base import ModelError, PromptRefusedError
from dormouse.plugins.base import HandlerError, MissingPluginError
from dormouse.store import agents
from dormouse.store.agents import MSAT_PER_SAT
from dormouse.store.connection import Tx, together
from dormouse.store.database import AgentStore

RETRY_SECONDS = 5


class Executor:
    def __init__(
        self,
        identity: Identity,
        store: AgentStore,
        process: ManagedAgent,
        *,
        treasury: Treasury,
        outages: Outages,
        refusals: Refusals,
        work_for: Callable[[type], AnyWork],
        channels: Mapping[Channel, Delivery],
        screen: Callable[[Job], Awaitable[Outcome | None]],
        tracer: Tracer | None = None,
    ) -> None:
        self._tracer = tracer
        self._identity = identity
        self._store = store
        self._process = process
        self._treasury = treasury
        self._outages = outages
        self._refusals = refusals
        self._work_for = work_for
        self._channels = channels
        self._screen = screen

    @property
    def wallet_problem(self) -> str | None:
        return self._treasury.problem.value

    async def attempt(self, job: Job, rank: Rank, journal: Journal) -> Wait | None:
        """Returns what the job waits for, unless it has left the line. Its errors stop nothing else."""
        if job.thinks or job.price_msat:
            await self._treasury.wait_for_first_reading(hurry=job.sender != NOBODY)
        if job.may_think and self._process.get_state() is AgentState.SHUTTING_DOWN:
            return Wait(Need.RESUME, RETRY_SECONDS)
        is_paused = not self._process.can_tick
        with self._process.tick() if job.may_think and not is_paused else nullcontext():  # for skips and errors too
            try:
                await self.begin_trace(job, journal)
                return await self._run(job, rank, journal, is_paused=is_paused)
            except (StorageError, NotFoundError):
                raise
            except RelayError:
                await self._note(job, "wait", delays.NO_RELAY)
                await self._store.write_unsynced(delays.note, job, delays.NO_RELAY, self._store.now())
                return Wait(Need.TIME, RETRY_SECONDS)
            except inbox.JobGoneError:
                return None
            except MissingPluginError as error:
                await self._note(job, "error", str(error))
                await self._store.write(parking.hold, job.id, error.plugin, self._identity, self._store.now())
                return None
            except Exception as error:
                return await self._count_error(job, journal, describe(error), is_final=isinstance(error, HandlerError))

    async def begin_trace(self, job: Job, journal: Journal) -> None:
        if self._tracer:
            journal.tracer = self._tracer
            await self._tracer.begin(job)

    async def admit(self, job: Job, outage: Refusal | None = None) -> Admitted | Unpaid | Refusal | None:
        if job.line is Line.FREE and not isinstance(job.request, SkillCall):
            return Admitted()  # it reserves nothing, and ends too soon for its stage to be worth a write
        store = self._store
        if job.line is Line.HANDLER and not job.thinks:
            is_there, is_paused = await store.read(lambda tx: (inbox.has(tx, job.id), agents.is_paused(tx)))
            if not is_there:
                return None
            return Refusal.PAUSED if is_paused or outage is Refusal.PAUSED else Admitted()
        if outage is not Refusal.PAUSED and self.wallet_problem:
            outage = Refusal.WALLET_UNKNOWN
        write = store.write if job.thinks or job.price_msat else store.write_unsynced
        return await write(stages.admit, job, outage, self._identity.settings, store.now())

    async def admit_to_think(self, job: Job) -> None:
        """For a job that finds only as it runs that it needs the model. Raises UnaffordableError if it must wait."""
        if outcome := await self._screen(replace(job, thinks=True)):
            await self.finish(job, outcome)
            raise inbox.JobGoneError
        await self._treasury.wait_for_first_reading(hurry=job.sender != NOBODY)
        rank = await self._store.read(inbox.rank_of, job.sender, self._identity.settings)
        outage = Refusal.MODEL_DOWN if self._outages.seconds_left(rank) else None
        if (admission := await self.admit(replace(job, thinks=True), outage)) is None:
            raise inbox.JobGoneError
        if isinstance(admission, Refusal):
            raise UnaffordableError(admission)

    async def finish(self, job: Job, outcome: Outcome) -> None:
        store, log, settings = self._store, self._identity.log, self._identity.settings
        send = None
        if text := outcome.text:
            receipt = await store.read(stages.receipt_for, job, outcome) if job.may_think or job.price_msat else None
            if job.price_msat and receipt and receipt.price_msat and not receipt.delivered:
                text += f" Your credit of {wording.sats(receipt.price_msat // MSAT_PER_SAT, settings)} is returned."
            send = await self._channels[job.channel].answer(job, text, receipt)
        if tracer := self._tracer:
            end = tracer.noting(job.id, "end", outcome=outcome.result, detail=outcome.detail, text=text)
            send = traced(tracer, job.id, send)
            outcome = replace(outcome, effect=together(traced(tracer, job.id, outcome.effect), end))
        trace_id = current_trace_id() or ""
        ended = await store.write(stages.finish, job, outcome, send, trace_id, settings, store.now())
        cost_msat, agent = ended or (0, None)
        if agent and outcome.steps:
            cost = wording.sats(cost_msat / MSAT_PER_SAT, settings)
            log.info("Tick for a %s: %s (%s), %s", job.kind, outcome.result, outcome.detail, cost)
            if agent.state is LifecycleState.LOW_BALANCE:
                log.warning("Low balance: %s", wording.what_is_left(agent, settings))

    async def _run(self, job: Job, rank: Rank, journal: Journal, *, is_paused: bool) -> Wait | None:
        work = self._work_for(type(job.request))
        if job.may_think and is_past(job.expires_at, self._store.now()):
            outcome: Outcome | None = Outcome("dropped", "expired")
        else:
            outcome = await self._screen(job) or await work.prepare(job, job.request, journal)
        if outcome is None:
            outage = Refusal.MODEL_DOWN if self._outages.seconds_left(rank) else None
            admission = await self.admit(job, Refusal.PAUSED if is_paused and job.may_think else outage)
            if not isinstance(admission, Admitted):
                return await self._refuse(job, rank, admission) if admission else None
            try:
                outcome = await work.run(job, job.request, journal)
            except UnaffordableError as error:
                # Nobody is woken for what it gives back, or two such jobs would wake each other without end.
                await self._store.write(
                    stages.suspend,
                    job.id,
                    self._identity.settings,
                    self._store.now(),
                    for_money=error.refusal.is_about_money,
                )
                return await self._refuse(job, rank, error.refusal, error.msat)
            except ModelError as error:
                if isinstance(error, PromptRefusedError) or self._outages.fails_alone(job):
                    raise
                if await self._store.write(stages.suspend, job.id, self._identity.settings, self._store.now()):
                    self._store.emit(FundsFreed())
                return await self._refuse(job, rank, Refusal.MODEL_DOWN)
        if journal.calls_not_done:
            outcome = replace(outcome, tools=outcome.tools + journal.calls_not_done)
        await self.finish(job, outcome)
        return Wait(Need.TURN) if outcome.successor else None

    async def _refuse(self, job: Job, rank: Rank, refusal: Refusal | Unpaid, msat: int = 0) -> Wait | None:
        await self._note(job, "refusal", "its price is not paid yet" if isinstance(refusal, Unpaid) else refusal)
        if outcome := await self._refusals.handle(job, rank, refusal):
            await self.finish(job, outcome)
        if outcome or isinstance(refusal, Unpaid):
            return None
        return self._outages.wait_of(job, rank) if refusal is Refusal.MODEL_DOWN else Wait(NEEDS[refusal], msat=msat)

    async def _note(self, job: Job, type_: str, reason: str) -> None:
        if self._tracer:
            await self._tracer.note(job.id, type_, reason=reason)

    async def _count_error(self, job: Job, journal: Journal, description: str, *, is_final: bool) -> Wait | None:
        await self._note(job, "error", description)
        store, trace_id = self._store, current_trace_id() or ""

        def count(tx: Tx) -> bool:
            again = parking.count_error(
                tx,
                job.id,
                description,
                trace_id,
                self._identity,
                store.now(),
                is_final=is_final,
                calls=journal.calls_not_done,
            )
            if not again:
                self._work_for(type(job.request)).give_up(tx, job, journal)
            return again

        again = await store.write(count)
        outcome = "will be tried again" if again else "is parked"
        self._identity.log.error("A %s failed and %s: %s", job.kind, outcome, description)
        return Wait(Need.TIME, RETRY_SECONDS) if again else None
