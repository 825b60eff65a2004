"""An order is a job that awaits its payment. It stays in the inbox, out of its sender's line, until paid or lapsed."""

from collections.abc import Mapping, Sequence

from dormouse.base.clock import DAY
from dormouse.books import credit, sales, wording
from dormouse.books.invoicing import InvoiceFor, Invoicer
from dormouse.books.limits import Refusal
from dormouse.books.sales import Sale, State
from dormouse.config.identity import Identity
from dormouse.config.settings import Settings
from dormouse.jobs import inbox, notices, stages
from dormouse.jobs.inbox import InboxChanged
from dormouse.jobs.job import PROGRAM_CHANNELS, Channel, Job, SkillCall, Stage
from dormouse.jobs.journal import Tracer
from dormouse.jobs.outages import Outages
from dormouse.jobs.seams import Delivery, Outcome
from dormouse.store import agents, history
from dormouse.store.agents import MSAT_PER_SAT, sats_rounded_up
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.store.history import HistoryEntry

WAIT_SECONDS = DAY  # as long as its invoice can be paid
# Anyone can place them, and they travel in every snapshot. Past these a buyer pays first and then calls again.
MAX_OPEN = 2000
MAX_OPEN_CHARS = 1_000_000
LAPSED_SECONDS = 30 * DAY  # a payment can be on its way for two weeks
LAPSED_KEPT = 10_000
MODEL_FAILED = "But mind: my model failed when I last tried it. If the run fails, the price stays your credit."


def _item(job: Job) -> str:
    return job.request.skill if isinstance(job.request, SkillCall) else job.kind


def turn_down(job: Job, refusal: Refusal) -> Outcome:
    reason = f"I am {refusal}" if refusal is Refusal.PAUSED else refusal
    text = f"I cannot run /{_item(job)} {'today' if refusal.is_about_money else 'just now'}: {reason}."
    return Outcome("refused", f"a skill that could not start: {refusal}", text)


class Orders:
    def __init__(
        self,
        identity: Identity,
        store: AgentStore,
        *,
        invoicer: Invoicer,
        outages: Outages,
        channels: Mapping[Channel, Delivery],
    ) -> None:
        self._identity = identity
        self._store = store
        self._invoicer = invoicer
        self._outages = outages
        self._channels = channels

    async def bill(self, job: Job, obstacle: Refusal | None, tracer: Tracer | None = None) -> Outcome | None:
        """Nobody is invoiced for what is known not to run. An outcome ends the job."""
        store, settings = self._store, self._identity.settings
        if obstacle and not obstacle.needs_funds:
            return turn_down(job, obstacle)
        if job.channel in PROGRAM_CHANNELS:  # it was parked, and its price went back
            return Outcome("refused", "a skill that could not start: its credit has been used", "It is not paid for.")
        agent, due_msat, has_room = await store.read(
            lambda tx: (agents.load(tx), sales.amount_due_msat(tx, job.sender, job.price_msat), _has_room(tx))
        )
        invoice = await self._invoicer.make(sats_rounded_up(due_msat), job.sender, InvoiceFor.ORDER)
        if invoice is None:
            text = "I cannot make an invoice just now. Please try again in a minute."
            return Outcome("refused", "a skill that could not start: no invoice could be made", text)
        offer = wording.invoice_offer(invoice, self._identity.name, settings)
        if job.thinks and wording.sats_to_wake(agent, settings) * MSAT_PER_SAT > due_msat:
            offer = f"But mind: {wording.asleep(agent, settings)} {offer}"
        elif job.thinks and self._outages.problem:
            offer = f"{MODEL_FAILED} {offer}"
        terms = f"/{_item(job)} costs {wording.sats(job.price_msat // MSAT_PER_SAT, settings)}"
        if not has_room:
            return Outcome("refused", "too many open orders", f"{terms}. Pay first, and then send it again. {offer}")
        # A notice and not an answer, or a revived agent would take the order for done.
        send = await self._channels[job.channel].notify(job.sender, f"{terms}, and runs once paid. {offer}")
        send = tracer.with_events(job.id, send) if tracer else send

        def place(tx: Tx, now: int) -> None:
            if current := inbox.get(tx, job.id):
                send(tx)
                inbox.move(tx, current, Stage.AWAITING_PAYMENT, skipped=None)
                sales.save(
                    tx, Sale(job.id, job.sender, job.price_msat, State.INVOICED, invoice.payment_hash, now, _item(job))
                )
                history.add(
                    tx, HistoryEntry(now, job.kind, job.sender, "invoiced", f"skill {_item(job)}", job_id=job.id)
                )

        await store.write(place, store.now())
        return None


def _has_room(tx: Tx) -> bool:
    sql = "SELECT count(*), total(size) FROM inbox WHERE agent = :agent AND stage = 'awaiting payment'"
    [(count, size)] = tx.rows(sql)
    return bool(count < MAX_OPEN and size < MAX_OPEN_CHARS)


def take_paid(tx: Tx, references: Sequence[str], settings: Settings, now: int) -> None:
    """Puts back in line those that the books now show paid, and tells whoever has paid too late."""
    for sale in sales.take_paid(tx, references):
        tx.save(at_once=True)
        if (job := inbox.get(tx, sale.job)) and job.stage is Stage.AWAITING_PAYMENT:
            inbox.move(tx, job, Stage.RECEIVED)
            tx.emit(InboxChanged(job.sender))
        elif sale.state == State.LAPSED:
            left = wording.sats(max(0, credit.of(tx, sale.buyer)) // MSAT_PER_SAT, settings)
            text = (
                f"Your payment has come, but your order of /{sale.item} had lapsed, so it did not run. "
                f"You have {left} of credit: send it again, and it runs from that."
            )
            notices.tell(tx, sale.buyer, text, now)


def lapse(tx: Tx, settings: Settings, believed: int, now: int) -> None:
    """`believed` is a date that has certainly come, so a clock that leaps ahead and back ends no order."""
    for sale in sales.invoiced_before(tx, believed - WAIT_SECONDS):
        if job := inbox.get(tx, sale.job):
            stages.drop(tx, job, settings, now)
            detail = f"skill {sale.item} was not paid for"
            history.add(tx, HistoryEntry(now, "order", sale.buyer, "dropped", detail, job_id=job.id))
    sales.prune(tx, believed - LAPSED_SECONDS, LAPSED_KEPT)
