"""A purchase in the books: checked and reserved before the wallet hears of it, and concluded once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256

from dormouse.base.errors import DormouseError
from dormouse.books import credit, goal_budgets, ledger, payments, reservations, wording
from dormouse.books.ledger import Entry, EntryKind
from dormouse.books.limits import today
from dormouse.books.payments import FAILED, OPEN, SETTLED, WITHIN_LIMITS, Intent, Purpose
from dormouse.config.settings import Settings
from dormouse.lightning.invoices import Invoice
from dormouse.store import agents
from dormouse.store.agents import MSAT_PER_SAT, AgentRow, sats_rounded_up
from dormouse.store.connection import Tx
from dormouse.wallets.base import fee_reserve_msat

LAST_MOMENT_SECONDS = 5  # an invoice this near its end would expire on the way
_EVEN_IF_PAUSED = (Purpose.OPERATOR, Purpose.OPERATOR_SERVICE, Purpose.SETTLE, Purpose.CREDIT, Purpose.REFUND)

OnReserve = Callable[[Tx, Intent], None]
"""Runs once, in the transaction that reserves for a payment, before its intent is saved. It may raise to refuse."""


class PaymentRefusedError(DormouseError):
    """Nothing was sent. The words are our own."""

    def __init__(self, message: str, *, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason or message
        """For the history, so without a payee or an amount that a model chose."""


@dataclass(frozen=True, slots=True, repr=False)
class Purchase:
    """A payment that someone wants made."""

    id: str
    purpose: Purpose
    cause: str = ""
    payee: str = ""
    awaited: str | None = None
    needs_snapshot: bool = False  # what it buys would be lost with this machine, unless a relay has its record
    on_reserve: OnReserve | None = None


def check_invoice(invoice: Invoice, network: str, now: int) -> int:
    """Its amount, if it can be paid at all."""
    if not invoice.amount_msat:
        raise PaymentRefusedError("The invoice has no amount. Ask for one that has.")
    if invoice.network != network:
        raise PaymentRefusedError(f"The invoice is for {invoice.network}, and the wallet is on {network}.")
    if invoice.expires_at <= now + LAST_MOMENT_SECONDS:
        raise PaymentRefusedError("The invoice has expired. Ask for a new one.")
    return invoice.amount_msat


def spendable_msat(agent: AgentRow) -> int:
    """What is in the wallet, and neither owed nor on its way out."""
    return agent.wallet_msat + agent.held_msat - agent.paying_msat - agent.owed_msat


def payable_sats(funds_msat: int, wallet_kind: str | None = None) -> int:
    """A payment that these funds cover, fee reserve included."""
    return max(0, funds_msat - fee_reserve_msat(funds_msat, wallet_kind)) // MSAT_PER_SAT


def _with_fee_reserve(amount_msat: int, settings: Settings) -> int:
    return amount_msat + fee_reserve_msat(amount_msat, settings.wallet.kind)


def limit_passed(tx: Tx, amounts_msat: Sequence[int], thinking_msat: int, settings: Settings, now: int) -> str | None:
    """The setting that these payments of a new tick would pass together, with their fees and its thinking."""
    reserve_msat = thinking_msat + sum(_with_fee_reserve(each, settings) for each in amounts_msat if each)
    if reserve_msat > settings.limits.tick_sats * MSAT_PER_SAT:
        return "limits.tick_sats"
    daily_msat = ledger.spent(tx, today(agents.load(tx), now), ledger.TOTAL).msat + reserve_msat
    return "limits.daily_sats" if reserve_msat and daily_msat > settings.limits.daily_sats * MSAT_PER_SAT else None


def check_limits(tx: Tx, purchase: Purchase, amount_msat: int, settings: Settings, now: int) -> None:
    agent, limits = agents.load(tx), settings.limits
    day, reserve_msat = today(agent, now), _with_fee_reserve(amount_msat, settings)
    amount = wording.sats(amount_msat // MSAT_PER_SAT, settings)
    with_fees = f"{amount}, with up to {sats_rounded_up(reserve_msat - amount_msat):,} in fees,"

    def require(fits: bool, reason: str, cost: str = with_fees) -> None:
        if not fits:
            raise PaymentRefusedError(f"{cost} {reason}.", reason=f"the payment {reason}")

    if agent.stood_down:
        raise PaymentRefusedError(agent.stood_down)
    if purchase.purpose not in _EVEN_IF_PAUSED and agents.is_paused(tx):
        raise PaymentRefusedError("The agent is paused, so it pays nothing. Resume it first.")
    if purchase.purpose is Purpose.TOP_UP:
        room_msat = settings.top_up.daily_sats * MSAT_PER_SAT - ledger.spent(tx, day, ledger.TOP_UPS).msat
        require(amount_msat <= room_msat, "would pass top_up.daily_sats", amount)
    elif purchase.purpose is Purpose.CREDIT:
        room_msat = limits.daily_sats * MSAT_PER_SAT - ledger.spent(tx, day, ledger.CREDIT_BOUGHT).msat
        require(amount_msat <= room_msat + _paid_in_today_msat(tx, day), "would pass limits.daily_sats", amount)
        require(reserve_msat <= spendable_msat(agent), "is more than the wallet has free")
    elif purchase.purpose in WITHIN_LIMITS:
        held = reservations.get(tx, purchase.cause)
        tick_msat = payments.spent_by(tx, purchase.cause) + (held.msat if held else 0)
        require(tick_msat + reserve_msat <= limits.tick_sats * MSAT_PER_SAT, "would pass limits.tick_sats")
        daily_msat = ledger.spent(tx, day, ledger.TOTAL).msat
        require(daily_msat + reserve_msat <= limits.daily_sats * MSAT_PER_SAT, "would pass limits.daily_sats")
        require(goal_budgets.covers(tx, purchase.cause, reserve_msat), "would pass the goal's budget")
        require(reserve_msat <= min(agent.free_msat, spendable_msat(agent)), "is more than the balance")
    else:
        if purchase.purpose is Purpose.SETTLE:
            owed_sats = sats_rounded_up(agent.owed_msat)
            require(amount_msat <= owed_sats * MSAT_PER_SAT, f"is more than is owed ({owed_sats:,})", amount)
        elif purchase.purpose is Purpose.REFUND:
            bought_msat = credit.get(tx, purchase.cause).bought_msat
            left = f"{bought_msat // MSAT_PER_SAT:,}"
            require(amount_msat <= bought_msat, f"is more than their unspent bought credit ({left})", amount)
        # The fee is left to the wallet's own judgement here, so that the operator can take out the last sat.
        held_msat = spendable_msat(agent) + agent.owed_msat
        require(amount_msat <= held_msat, f"is more than the wallet holds ({held_msat // MSAT_PER_SAT:,})", amount)


def begin(tx: Tx, purchase: Purchase, invoice: Invoice, settings: Settings, now: int) -> tuple[Intent, bool]:
    """Records the intent and reserves for it. Returns it, and whether it is new and so must be sent."""
    return begin_payment(tx, purchase, invoice.payment_hash, invoice.amount_msat or 0, settings, now)


def token_reference(purchase_id: str) -> str:
    """What stands for a payment hash where a token pays."""
    return sha256(f"token {purchase_id}".encode()).hexdigest()


def begin_payment(
    tx: Tx, purchase: Purchase, payment_hash: str, amount_msat: int, settings: Settings, now: int
) -> tuple[Intent, bool]:
    if existing := payments.get(tx, purchase.id):
        return existing, False
    earlier = payments.with_hash(tx, payment_hash)
    if earlier and earlier.state == OPEN:
        raise PaymentRefusedError("This invoice is being paid already.")
    if (earlier and earlier.state == SETTLED) or ledger.payment(tx, EntryKind.OUTFLOW, payment_hash):
        raise PaymentRefusedError("This invoice has been paid already.")
    check_limits(tx, purchase, amount_msat, settings, now)
    reserve_msat = 0 if purchase.purpose is Purpose.TOP_UP else _with_fee_reserve(amount_msat, settings)
    day = today(agents.load(tx), now)
    intent = Intent(
        purchase.id,
        purchase.purpose,
        purchase.cause,
        purchase.payee,
        payment_hash,
        amount_msat,
        reserve_msat,
        day,
        now,
    )
    intent = replace(intent, awaited=purchase.awaited)
    if purchase.on_reserve:
        purchase.on_reserve(tx, intent)
    payments.save(tx, intent)
    _hold(tx, intent, +1, now)
    return intent, True


def conclude(
    tx: Tx, intent_id: str, state: str, now: int, *, fee_msat: int = 0, words: str = "", preimage: str = ""
) -> Intent | None:
    """Returns the intent if this was news. The wallet's last word counts: a failed payment may yet settle."""
    intent = payments.get(tx, intent_id)
    if intent is None or intent.state in (SETTLED, state):
        return None
    if intent.state == FAILED:
        _hold(tx, intent, +1, now)
    before = agents.load(tx)
    _hold(tx, intent, -1, now, keep_gain=state == SETTLED)
    if state == SETTLED:
        _book_outflow(tx, intent, fee_msat, now)
    if intent.reserve_msat:
        # What the wallet will show when next read, so that the lifecycle sees no false rise or dip meanwhile.
        after = agents.load(tx)
        agents.update(tx, wallet_msat=after.booked_msat + after.drift_msat - min(before.held_msat, after.paying_msat))
    intent = replace(intent, state=state, fee_msat=fee_msat, ended_at=now, words=words, preimage=preimage)
    payments.save(tx, intent)
    return intent


def _hold(tx: Tx, intent: Intent, sign: int, now: int, *, keep_gain: bool = False) -> None:
    """Takes or gives back the reservation. What a payment buys is booked with it, so the balance stays level."""
    gain_msat = 0 if keep_gain else sign * intent.amount_msat
    if intent.purpose in WITHIN_LIMITS:
        ledger.tally(tx, intent.day, ledger.TOTAL, ticks=0, msat=sign * intent.reserve_msat)
    elif intent.purpose in (Purpose.CREDIT, Purpose.TOP_UP):
        who = ledger.CREDIT_BOUGHT if intent.purpose == Purpose.CREDIT else ledger.TOP_UPS
        ledger.tally(tx, intent.day, who, ticks=0, msat=gain_msat)
    elif intent.purpose == Purpose.REFUND and gain_msat:
        credit.shift(tx, intent.cause, -gain_msat, -gain_msat, now)
        if gain_msat < 0:
            tx.emit(credit.CreditAdded(intent.cause))
    if not intent.reserve_msat:
        return
    entry = Entry(
        now,
        EntryKind.RESERVE if sign > 0 else EntryKind.RELEASE,
        intent.payment_hash,
        reserved_msat=sign * intent.reserve_msat,
        owed_msat=-gain_msat if intent.purpose == Purpose.SETTLE else 0,
        credit_msat=gain_msat if intent.purpose == Purpose.CREDIT else 0,
        who=intent.payee,
        why=intent.purpose,
    )
    ledger.append(tx, entry)
    tx.execute("UPDATE agents SET paying_msat = paying_msat + :msat WHERE id = :agent", msat=entry.reserved_msat)


def _book_outflow(tx: Tx, intent: Intent, fee_msat: int, now: int) -> None:
    if intent.purpose == Purpose.TOP_UP:
        return  # it left the master wallet, and comes into the books as income
    spent_msat = intent.amount_msat + fee_msat
    who = intent.cause if intent.purpose == Purpose.REFUND else intent.payee
    entry = Entry(now, EntryKind.OUTFLOW, intent.payment_hash, -spent_msat, fee_msat, who=who, why=intent.purpose)
    ledger.append(tx, entry)
    goal_budgets.charge(tx, intent.cause, spent_msat)
    if intent.purpose in (*WITHIN_LIMITS, Purpose.CREDIT):  # credit itself counts when it is used
        ledger.tally(
            tx, intent.day, ledger.TOTAL, ticks=0, msat=spent_msat if intent.purpose in WITHIN_LIMITS else fee_msat
        )


def _paid_in_today_msat(tx: Tx, day: int) -> int:
    """Replies that senders pay for are outside the daily limit, and so is the credit that they use up."""
    return ledger.spent(tx, day, ledger.PAID_THINKING).msat
