"""The transactions that move money in the books, and the lifecycle with it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from dormouse.agent.admission import Books, Refusal, refusal_for, tick_cost_msat
from dormouse.clock import DAY
from dormouse.config.secrets import Secrets
from dormouse.config.settings import Settings
from dormouse.lifecycle import LifecycleState, next_state
from dormouse.store import agents, history, inbox, ledger
from dormouse.store.agents import AgentRow
from dormouse.store.connection import Tx
from dormouse.store.history import Happening
from dormouse.store.inbox import NOBODY, Trigger
from dormouse.store.ledger import Entry, EntryKind
from dormouse.wallet.base import Payment

PLAY_WALLET = "play"


@dataclass(frozen=True, slots=True)
class Standing:
    agent: AgentRow
    previous: LifecycleState

    @property
    def changed(self) -> bool:
        return self.agent.state != self.previous


@dataclass(frozen=True, slots=True)
class Reading:
    wallet_id: str
    balance_msat: int
    payments: Sequence[Payment] | None  # None if the wallet was not asked for them
    at: int


def wallet_id(settings: Settings, secrets: Secrets) -> str:
    if settings.play_money:
        return PLAY_WALLET
    return hashlib.sha256(f"{settings.wallet.url} {secrets.lnbits_key}".encode()).hexdigest()[:16]


def is_stranger(sender: str, settings: Settings) -> bool:
    return sender not in (NOBODY, settings.owner.pubkey)


def update_state(tx: Tx, settings: Settings, now: int) -> Standing:
    """Brings the lifecycle into line with the books. Call it only while the wallet's balance is known."""
    before = agents.load(tx)
    in_grace = now < before.born_at + settings.runway.spawn_grace_seconds
    state = next_state(before.state, before.balance_sats, settings.lifecycle, in_grace=in_grace)
    agent = before
    if state != before.state:
        agent = replace(agent, state=state, state_since=now)
        agents.update(tx, state=state, state_since=now)
        detail = f"{before.state.label} -> {state.label} at {agent.balance_sats:,} sats"
        history.add(tx, Happening(now, "lifecycle", NOBODY, state, detail))
    if today(agent, now) != agent.high_day or agent.balance_msat > agent.high_msat:
        agent = replace(agent, high_day=today(agent, now), high_msat=agent.balance_msat)
        agents.update(tx, high_day=agent.high_day, high_msat=agent.high_msat)
    return Standing(agent, before.state)


def today(agent: AgentRow, now: int) -> int:
    """The UTC day that limits count in. A clock set back across midnight does not bring yesterday back."""
    day = now // DAY
    return agent.high_day if agent.high_day == day + 1 else day


def book_reading(tx: Tx, reading: Reading, settings: Settings) -> tuple[Standing, int]:
    """Returns where the agent now stands, and the income that was new to the ledger."""
    agent = agents.load(tx)
    income_msat = 0
    for payment in reading.payments or ():
        if payment.settled_at >= agent.wallet_horizon and ledger.append(tx, _entry_of(payment)):
            income_msat += max(0, payment.amount_msat)
    if reading.wallet_id != agent.wallet_id:
        _open_wallet(tx, agent, reading)
    listed_at = agent.wallet_listed_at if reading.payments is None else reading.at
    agents.update(
        tx,
        wallet_id=reading.wallet_id,
        wallet_msat=reading.balance_msat,
        wallet_read_at=reading.at,
        wallet_listed_at=listed_at,
    )
    return update_state(tx, settings, reading.at), income_msat


def reserve(tx: Tx, trigger: Trigger, agent: AgentRow, settings: Settings, now: int) -> Trigger | Refusal:
    """Checks the limits and takes the tick's cost out of them in one step, so parallel ticks cannot overdraw."""
    day = today(agent, now)
    books = Books(
        agent.state,
        agent.balance_msat,
        agent.high_msat,
        *(ledger.spent(tx, day, who) for who in (ledger.TOTAL, ledger.STRANGERS, trigger.sender)),
    )
    if refusal := refusal_for(books, settings, stranger=is_stranger(trigger.sender, settings)):
        return refusal
    cost_msat = tick_cost_msat(settings)
    for who in _tallies(trigger, settings):
        ledger.tally(tx, day, who, ticks=1, msat=cost_msat)
    _book(tx, trigger, EntryKind.RESERVE, now, reserved_msat=cost_msat)
    inbox.update(tx, trigger.id, reserved_msat=cost_msat, reserved_day=day)
    return replace(trigger, reserved_msat=cost_msat, reserved_day=day)


def settle(tx: Tx, trigger: Trigger, now: int) -> int:
    """Books what the trigger had reserved, if anything, as owed to the operator. Returns the cost."""
    if trigger.reserved_msat is None:
        return 0
    _book(
        tx,
        trigger,
        EntryKind.THINKING,
        now,
        reserved_msat=-trigger.reserved_msat,
        owed_msat=trigger.reserved_msat,
    )
    tx.execute("UPDATE agents SET tick_count = tick_count + 1 WHERE id = :agent")
    inbox.update(tx, trigger.id, reserved_msat=None, reserved_day=None)
    return trigger.reserved_msat


def release(tx: Tx, trigger: Trigger, settings: Settings, now: int) -> None:
    """Gives the reservation back, to the balance and to the limits."""
    if trigger.reserved_msat is None or trigger.reserved_day is None:
        return
    for who in _tallies(trigger, settings):
        ledger.tally(tx, trigger.reserved_day, who, ticks=-1, msat=-trigger.reserved_msat)
    _book(tx, trigger, EntryKind.RELEASE, now, reserved_msat=-trigger.reserved_msat)
    inbox.update(tx, trigger.id, reserved_msat=None, reserved_day=None)


def abandon(tx: Tx, trigger: Trigger, settings: Settings, now: int) -> int:
    """Ends a reservation whose tick will not finish: it costs only if the model had already answered."""
    if trigger.steps != "[]":
        return settle(tx, trigger, now)
    release(tx, trigger, settings, now)
    return 0


def _tallies(trigger: Trigger, settings: Settings) -> tuple[str, ...]:
    if is_stranger(trigger.sender, settings):
        return ledger.TOTAL, ledger.STRANGERS, trigger.sender
    return (ledger.TOTAL,)


def _book(tx: Tx, trigger: Trigger, kind: EntryKind, now: int, *, reserved_msat: int, owed_msat: int = 0) -> None:
    entry = Entry(
        now,
        kind,
        trigger.id,
        owed_msat=owed_msat,
        reserved_msat=reserved_msat,
        who=trigger.sender,
        why=trigger.kind,
    )
    ledger.append(tx, entry)


def _entry_of(payment: Payment) -> Entry:
    kind = EntryKind.INCOME if payment.amount_msat > 0 else EntryKind.OUTFLOW
    moved_msat = payment.amount_msat - payment.fee_msat
    return Entry(payment.settled_at, kind, payment.payment_hash, wallet_msat=moved_msat, fee_msat=payment.fee_msat)


def _open_wallet(tx: Tx, agent: AgentRow, reading: Reading) -> None:
    if difference_msat := reading.balance_msat - ledger.wallet_total_msat(tx):
        why = "another wallet" if agent.wallet_id else "already in the wallet"
        ledger.append(tx, Entry(reading.at, EntryKind.OPENING, wallet_msat=difference_msat, why=why))
    if agent.wallet_id == PLAY_WALLET and agent.owed_msat:
        why = "owed in play money"  # a trial must not leave a debt in real sats
        ledger.append(tx, Entry(reading.at, EntryKind.WRITE_OFF, owed_msat=-agent.owed_msat, why=why))
