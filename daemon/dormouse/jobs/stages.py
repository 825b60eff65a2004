"""The transactions that move a job on: its one admission, its waits, and its end."""

import json
from dataclasses import dataclass, replace

from dormouse.books import limits, reservations, sales, totals
from dormouse.books.credit import CreditAdded
from dormouse.books.limits import Refusal, today
from dormouse.books.standing import FundsFreed, update_state
from dormouse.config.settings import Settings
from dormouse.jobs import inbox, senders
from dormouse.jobs.inbox import InboxChanged
from dormouse.jobs.job import Job, SkillCall, Stage
from dormouse.jobs.seams import ANSWERED, Outcome, Receipt
from dormouse.store import agents, history
from dormouse.store.agents import AgentRow
from dormouse.store.connection import Effect, Tx
from dormouse.store.history import HistoryEntry


class Admitted:
    pass


@dataclass(frozen=True, slots=True)
class Unpaid:
    """The job has a price that the sender's credit does not cover."""

    obstacle: Refusal | None  # what would keep it from running if it were paid now


def admit(
    tx: Tx, queued: Job, outage: Refusal | None, settings: Settings, now: int
) -> Admitted | Unpaid | Refusal | None:
    """Lifecycle, limits, price taken and cost reserved. None if the job is gone.

    `outage` is what the running agent knows to be in the way of a tick.
    """
    if (job := inbox.current(tx, queued)) is None:
        return None
    is_unpaid = bool(job.price_msat) and not sales.is_covered(tx, job.id, job.sender, job.price_msat)
    refusal = _reserve(tx, job, outage, settings, now, is_unpaid=is_unpaid) if job.thinks else None
    if is_unpaid:
        return Unpaid(refusal or (outage if outage is Refusal.WALLET_UNKNOWN else None))
    if refusal:
        return refusal
    if job.price_msat:
        sales.sell(tx, job.id, job.sender, job.price_msat)
    inbox.move(tx, job, Stage.ADMITTED)
    return Admitted()


def begin(tx: Tx, queued: Job) -> None:
    """For a job that was admitted without a write, with its first step. Snapshots hold it from then on."""
    if (job := inbox.current(tx, queued)) and job.stage is not Stage.ADMITTED:
        inbox.move(tx, job, Stage.ADMITTED)


def _reserve(
    tx: Tx, job: Job, outage: Refusal | None, settings: Settings, now: int, *, is_unpaid: bool
) -> Refusal | None:
    if outage is Refusal.PAUSED or agents.is_paused(tx):  # a command's pause holds before the daemon has heard of it
        return Refusal.PAUSED
    if outage is Refusal.WALLET_UNKNOWN:
        return outage
    agent = update_state(tx, settings, now)
    if reservations.get(tx, job.id):  # it was admitted before, and finishes
        return outage
    if outage and (agent.state.is_awake or is_unpaid):
        return outage
    if is_unpaid:
        return obstacle_to_sale(tx, job.sender, job.price_msat, agent, settings, now)
    return reservations.reserve(tx, job.id, job.sender, job.kind, job.price_msat, agent, settings, now)


def obstacle_to_sale(
    tx: Tx, buyer: str, price_msat: int, agent: AgentRow, settings: Settings, now: int
) -> Refusal | None:
    if limits.tick_cost_msat(agent, settings) > settings.limits.tick_sats * agents.MSAT_PER_SAT:
        return Refusal.TICK_LIMIT
    if not agent.state.is_awake:  # the payment may wake it, and would change what it can bear to lose
        return Refusal.ASLEEP
    return sales.refusal_for(tx, buyer, price_msat, agent, settings, today(agent, now))


def suspend(tx: Tx, job_id: str, settings: Settings, now: int, *, for_money: bool = False) -> bool:
    """The job will be tried again. Returns whether its reservation has ended, as it does if nothing is spent.

    It also ends if the job waits `for_money`, since a reservation counts against the limits of the day it was made.
    """
    job, held = inbox.get(tx, job_id), reservations.get(tx, job_id)
    if job is None or job.stage is not Stage.ADMITTED:
        return False
    if held is None and not (job.thinks or job.price_msat):  # it holds nothing, so a flood of such can be dropped
        inbox.move(tx, job, Stage.RECEIVED)
        return False
    if held is None or (held.calls and not for_money) or job.price_msat:
        inbox.move(tx, job, Stage.WAITING)
        return False
    reservations.settle(tx, held, settings, now)
    sales.close(tx, job.id, held.cost_msat, held.day, now, delivered=None)
    inbox.move(tx, job, Stage.RECEIVED)
    return True


def receipt_for(tx: Tx, job: Job, outcome: Outcome) -> Receipt | None:
    """What `finish` will book. None if the job had neither cost nor price."""
    held, price_msat = reservations.get(tx, job.id), sales.price_taken(tx, job.id)
    has_thought = bool(held and held.calls)
    if not (has_thought or (price_msat and job.price_msat)):
        return None
    return Receipt(held.cost_msat if held else 0, price_msat, outcome.result == ANSWERED)


def finish(
    tx: Tx, job: Job, outcome: Outcome, send: Effect | None, trace_id: str, settings: Settings, now: int
) -> tuple[int, AgentRow | None] | None:
    """Answer in the outbox, cost settled, memory written. Returns the cost, and the books if they have changed.

    None if the job was found to be answered already, or was dropped, while it ran.
    """
    if not inbox.has(tx, job.id):
        return None
    for effect in filter(None, (send, outcome.effect)):  # while the sale still shows the reader's rank
        effect(tx)
    successor = outcome.successor
    if successor and successor.thinks and not successor.price_msat and reservations.get(tx, job.id):
        # The tick goes on, so that one message counts once against the limits and is paid for once.
        inbox.put_in_place(tx, replace(successor, stage=Stage.WAITING))
        return 0, None
    cost_msat = close_books(tx, job, settings, now, delivered=outcome.result == ANSWERED)
    if successor:
        inbox.put_in_place(tx, replace(successor, stage=Stage.RECEIVED))
    else:
        inbox.remove(tx, job)
    if outcome.result:
        what = outcome.result, outcome.detail, cost_msat or 0, trace_id, outcome.steps, json.dumps(outcome.tools)
        history.add(tx, HistoryEntry(now, job.kind, job.sender, *what, job_id=job.id))
    return cost_msat or 0, None if cost_msat is None else update_state(tx, settings, now)


def drop(tx: Tx, job: Job, settings: Settings, now: int, history_line: tuple[str, str] | None = None) -> None:
    """Ends a job with no answer. It costs only if the model had already answered."""
    close_books(tx, job, settings, now, delivered=False)
    inbox.remove(tx, job)
    tx.emit(InboxChanged(job.sender))
    if history_line:
        history.add_refusal(tx, HistoryEntry(now, job.kind, job.sender, *history_line, job_id=job.id))


def withdraw(tx: Tx, job: Job, settings: Settings, now: int, *, is_cost_known: bool) -> None:
    """An earlier life has answered it. If its answer gives the cost and the price, those are booked in their place."""
    if held := reservations.get(tx, job.id):
        reservations.settle(tx, replace(held, calls=0, spent_msat=None) if is_cost_known else held, settings, now)
    sales.cancel(tx, job.id, now)
    line = "dropped", "it was answered before the revival"
    history.add_refusal(tx, HistoryEntry(now, job.kind, job.sender, *line, job_id=job.id))
    inbox.remove(tx, job)
    tx.emit(InboxChanged(job.sender))


def close_books(tx: Tx, job: Job, settings: Settings, now: int, *, delivered: bool) -> int | None:
    """Settles the job's reservation and its sale. Returns its cost, or None if it had no reservation."""
    if not (job.may_think or job.price_msat):
        return None
    held, price_msat = reservations.get(tx, job.id), sales.price_taken(tx, job.id)
    if held:
        reservations.settle(tx, held, settings, now)
        if held.cost_msat < held.msat:
            tx.emit(FundsFreed())
    if job.price_msat or price_msat:
        is_earned = delivered and bool(job.price_msat or (held and held.calls))  # a reply's price is for thinking
        day = held.day if held else today(agents.load(tx), now)
        item = job.request.skill if isinstance(job.request, SkillCall) else totals.REPLIES
        sold = sales.Delivered(job.channel, item) if is_earned else None
        sales.close(tx, job.id, held.cost_msat if held else 0, day, now, delivered=sold)
        tx.save(at_once=bool(price_msat and job.price_msat))
        if price_msat and not is_earned:
            tx.emit(CreditAdded(job.sender))
        if price_msat:  # when the credit runs out they may be told again how to go on
            senders.mark_told(tx, job.sender, "")
    return held.cost_msat if held else None
