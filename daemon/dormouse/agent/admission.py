"""Whether a tick may call the model. Pure."""

from dataclasses import dataclass
from enum import StrEnum

from dormouse.config.settings import Settings
from dormouse.lifecycle import LifecycleManager, LifecycleState
from dormouse.store.agents import MSAT_PER_SAT
from dormouse.store.ledger import Spent


class Refusal(StrEnum):
    """Why a tick was skipped. The values are what `history` shows."""

    PAUSED = "paused"
    WALLET_UNKNOWN = "the wallet cannot be read"
    MODEL_DOWN = "the model is unavailable"
    ASLEEP = "asleep"
    NO_FUNDS = "the balance does not cover a tick"
    TICK_LIMIT = "a tick costs more than limits.tick_sats"
    DAILY_LIMIT = "limits.daily_sats is used up"
    SENDER_LIMIT = "limits.sender_ticks_per_day is used up"
    STRANGERS_LIMIT = "the strangers' allowance is used up"

    @property
    def is_about_money(self) -> bool:
        """Only a payment, a new day or new settings will end it."""
        return self not in (Refusal.PAUSED, Refusal.WALLET_UNKNOWN, Refusal.MODEL_DOWN)

    @property
    def needs_funds(self) -> bool:
        return self in (Refusal.ASLEEP, Refusal.NO_FUNDS)


@dataclass(frozen=True, slots=True)
class Books:
    """Where the money stands today, reservations included."""

    state: LifecycleState
    balance_msat: int
    high_msat: int
    total: Spent
    strangers: Spent
    sender: Spent


def tick_cost_msat(settings: Settings) -> int:
    return settings.runway.cost_per_tick_sats * MSAT_PER_SAT


def strangers_allowance_msat(settings: Settings, high_msat: int) -> int:
    limits = settings.limits
    return min(limits.strangers_daily_sats * MSAT_PER_SAT, round(high_msat * limits.strangers_daily_share))


def refusal_for(books: Books, settings: Settings, *, stranger: bool) -> Refusal | None:
    limits = settings.limits
    cost_msat = tick_cost_msat(settings)
    if not books.state.is_awake:
        return Refusal.ASLEEP
    if not LifecycleManager(books.state, settings.lifecycle).should_tick(books.balance_msat // MSAT_PER_SAT):
        return Refusal.NO_FUNDS
    if cost_msat > limits.tick_sats * MSAT_PER_SAT:
        return Refusal.TICK_LIMIT
    if books.total.msat + cost_msat > limits.daily_sats * MSAT_PER_SAT:
        return Refusal.DAILY_LIMIT
    if stranger and books.sender.ticks >= limits.sender_ticks_per_day:
        return Refusal.SENDER_LIMIT
    if stranger and books.strangers.msat + cost_msat > strangers_allowance_msat(settings, books.high_msat):
        return Refusal.STRANGERS_LIMIT
    return None
