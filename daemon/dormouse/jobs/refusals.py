"""What happens to a job that was not admitted: it is billed, ended or kept, and its sender may be told why."""

from collections import OrderedDict
from collections.abc import Mapping

from dormouse.base.clock import DAY, MINUTE
from dormouse.base.errors import RelayError
from dormouse.base.rates import PerMinute
from dormouse.base.scheduler import Routine, Tasks
from dormouse.base.waiting import loop_time
from dormouse.books import credit, limits, sales, wording
from dormouse.books.invoicing import InvoiceFor, Invoicer
from dormouse.books.limits import Refusal
from dormouse.config.identity import Identity
from dormouse.config.senders import NOBODY, OPERATOR, is_stranger, is_watch
from dormouse.config.settings import Settings
from dormouse.jobs import inbox, senders
from dormouse.jobs.job import PROGRAM_CHANNELS, Channel, Job, Message, Rank
from dormouse.jobs.journal import Tracer, traced
from dormouse.jobs.orders import Orders, turn_down
from dormouse.jobs.seams import ANSWERED, Delivery, Outcome
from dormouse.jobs.stages import Unpaid
from dormouse.managed import current_trace_id
from dormouse.store import agents, history
from dormouse.store.agents import MSAT_PER_SAT, AgentRow
from dormouse.store.connection import Effect, Tx
from dormouse.store.database import AgentStore
from dormouse.store.history import HistoryEntry

NOTICES_PER_MINUTE = 30  # to all who have paid nothing; the rest are told as there is room

_TOLD_KEY = "latest notices"


def told_lately(tx: Tx, now: float) -> list[tuple[float, str]]:
    """The last minute's notices that count against the rate, oldest first: when, and the start of the reader's key."""
    return [(at, who) for at, who in agents.get_value(tx, _TOLD_KEY) or () if abs(now - at) < MINUTE]


def take_turn(tx: Tx, reader: str, now: float) -> bool:
    """The count is stored, since tokens are refused in the transaction that takes their message in."""
    if has_turn := len(told := told_lately(tx, now)) < NOTICES_PER_MINUTE:
        agents.set_value(tx, _TOLD_KEY, [*told, (now, reader[:16])])
    return has_turn


def _seconds_to_turn(tx: Tx, now: float) -> float:
    told = told_lately(tx, now)
    return max(1, told[0][0] + MINUTE - now) if len(told) >= NOTICES_PER_MINUTE else 0


def instead_of_waiting(job: Job, refusal: Refusal, settings: Settings) -> Outcome | None:
    """How it ends, if it is not one to be kept."""
    if job.sender == NOBODY:  # a beat outwaits an outage, and one that was admitted outwaits a pause too
        is_skipped = refusal.is_about_money or (refusal is Refusal.PAUSED and not job.is_begun)
        return Outcome("skipped", refusal) if is_skipped else None
    if isinstance(job.request, Message) and job.request.zap_msat and refusal.is_about_money:
        return Outcome(
            ANSWERED, f"thanks, and no answer to its comment: {refusal}", wording.thanks(job.request.zap_msat, settings)
        )
    if job.channel in PROGRAM_CHANNELS and not job.price_msat:  # a program asks again
        return turn_down(job, refusal)
    if job.price_msat and refusal.is_about_money and not refusal.needs_funds:
        return turn_down(job, refusal)
    if job.automatic and refusal.can_be_bought and is_stranger(job.sender, settings):
        # Were it kept, two agents would take up their exchange again each day, for ever.
        return Outcome("dropped", f"another agent wrote it, and {refusal}")
    return None


class Refusals:
    def __init__(
        self,
        identity: Identity,
        store: AgentStore,
        tasks: Tasks,
        *,
        invoicer: Invoicer,
        orders: Orders,
        channels: Mapping[Channel, Delivery],
        tracer: Tracer | None = None,
    ) -> None:
        self._tracer = tracer
        self._settings = identity.settings
        self._name = identity.name
        self._store = store
        self._invoicer = invoicer
        self._orders = orders
        self._channels = channels
        self._to_owner = PerMinute(1)  # the owner may be a program that answers every notice
        self._untold: OrderedDict[str, tuple[str, Refusal]] = OrderedDict()  # a start refuses them all anew
        self._telling = Routine(self._tell_the_untold, tasks)

    async def handle(self, job: Job, rank: Rank, refusal: Refusal | Unpaid) -> Outcome | None:
        """An outcome ends the job. Without one it waits."""
        if isinstance(refusal, Unpaid):
            return await self._orders.bill(job, refusal.obstacle, self._tracer)
        if outcome := instead_of_waiting(job, refusal, self._settings):
            return outcome
        is_news, is_due = await self._store.read(self._look, job, rank, refusal)
        if is_due and rank is Rank.FREE and (self._untold or not await self._take_turn(job.sender)):
            self._untold[job.sender], is_due = (job.id, refusal), False
            if len(self._untold) > self._settings.limits.waiting_messages:
                self._untold.popitem(last=False)
            self._telling.wake_within(await self._store.read(_seconds_to_turn, self._store.clock()))
        if is_due and job.sender == self._settings.owner.pubkey and refusal.needs_funds:
            is_due = self._to_owner.take(loop_time())
        if is_news or is_due:
            tell = await self._notice(job, rank, refusal) if is_due else None
            await self._store.write(self._record, job, refusal, tell, current_trace_id() or "")
        return None

    async def _take_turn(self, sender: str) -> bool:
        return await self._store.write_unsynced(take_turn, sender, self._store.clock())

    def _look(self, tx: Tx, job: Job, rank: Rank, refusal: Refusal) -> tuple[bool, bool]:
        """Whether the reason is news for any of the sender's jobs, and whether they are due a notice."""
        is_news = bool(inbox.mark_skipped(tx, job, refusal, dry_run=True))
        if job.sender in (NOBODY, OPERATOR) or is_watch(job.sender) or job.channel in (Channel.ZAP, *PROGRAM_CHANNELS):
            return is_news, is_news and job.sender == OPERATOR
        is_told = senders.was_told(tx, job.sender, self._occasion(agents.load(tx), refusal))
        if rank is Rank.OWN:
            return is_news, is_news and (refusal.needs_funds or not is_told)
        if refusal.can_be_bought:
            is_wanted = True
        elif rank is Rank.PAID or credit.of(tx, job.sender) > 0:
            is_wanted = refusal.is_about_money or refusal is Refusal.PAUSED or bool(job.price_msat)
        else:
            is_wanted = refusal.needs_funds and not job.is_public and self._settings.runway.tell_senders_asleep
        return is_news, is_wanted and not is_told

    def _occasion(self, agent: AgentRow, refusal: Refusal) -> str:
        """A sender is told once on each."""
        if refusal.needs_funds:
            return f"asleep {agent.state_since}"
        return f"{'limit' if refusal.can_be_bought else refusal} {self._store.now() // DAY}"

    def _record(self, tx: Tx, job: Job, refusal: Refusal, tell: Effect | None, trace_id: str) -> None:
        for kind, job_id in inbox.mark_skipped(tx, job, refusal):
            line = self._store.now(), kind, job.sender, "skipped", refusal, 0, trace_id if job_id == job.id else ""
            history.add_refusal(tx, HistoryEntry(*line, job_id=job_id))
        if tell := traced(self._tracer, job.id, tell):
            tell(tx)
            senders.mark_told(tx, job.sender, self._occasion(agents.load(tx), refusal))

    async def _tell_the_untold(self) -> None:
        def still_due(tx: Tx, job_id: str, refusal: Refusal) -> Job | None:
            job = inbox.get(tx, job_id)
            return (
                job if job and not job.is_begun and self._look(tx, job, Rank.FREE, refusal) == (False, True) else None
            )

        while self._untold:
            if seconds := await self._store.read(_seconds_to_turn, self._store.clock()):
                self._telling.wake_in(seconds)
                return
            sender, (job_id, refusal) = self._untold.popitem(last=False)
            if job := await self._store.read(still_due, job_id, refusal):
                if not await self._take_turn(sender):  # a refused token has just had it
                    self._untold[sender] = job_id, refusal
                    continue
                try:
                    await self._store.write(self._record, job, refusal, await self._notice(job, Rank.FREE, refusal), "")
                except RelayError:
                    self._untold[sender] = job_id, refusal

    async def _notice(self, job: Job, rank: Rank, refusal: Refusal) -> Effect:
        settings = self._settings

        def look(tx: Tx) -> tuple[AgentRow, int, Refusal | None]:
            agent = agents.load(tx)
            price_msat, day = (
                limits.reply_price_sats(agent, settings) * MSAT_PER_SAT,
                limits.today(agent, self._store.now()),
            )
            return agent, credit.of(tx, job.sender), sales.refusal_for(tx, job.sender, price_msat, agent, settings, day)

        agent, credit_msat, sales_closed = await self._store.read(look)
        text, amount_sats = wording.why_it_waits(refusal), None
        if refusal.needs_funds:
            text, amount_sats = wording.asleep(agent, settings), max(1, wording.sats_to_wake(agent, settings))
        elif refusal.can_be_bought and rank is not Rank.OWN and not sales_closed:
            price_sats = limits.reply_price_sats(agent, settings)
            text = wording.how_to_go_on(price_sats, settings)
            amount_sats = price_sats - min(0, credit_msat // MSAT_PER_SAT)
        if amount_sats and (invoice := await self._invoicer.make(amount_sats, job.sender, InvoiceFor.NOTICE)):
            text += f"\n\n{wording.invoice_offer(invoice, self._name, settings)}"
        # Always in private: in public, strangers could fill the agent's feed with invoices.
        return await self._channels[job.channel].notify(job.sender, text)
