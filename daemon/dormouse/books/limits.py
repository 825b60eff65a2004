"""Whether a tick may call the model, and who bears the cost. Pure."""

import math
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import lru_cache

from dormouse.base.clock import DAY
from dormouse.books.ledger import Spent
from dormouse.config.settings import Settings
from dormouse.lifecycle import LifecycleConfig, LifecycleState
from dormouse.store.agents import MSAT_PER_SAT, AgentRow

MAX_STEPS = 6  # calls to the model in one tick
PRICE_FACTOR = 1.5  # of a tick's cost, unless pricing.reply_sats is set
LOSS_SHARE = 0.1  # of the day's highest balance, so that refunds cannot empty a small wallet in days
BUYER_SHARE = 0.1  # of that loss, for one buyer
FIRST_LOSS_SHARE = 0.5  # a buyer's first loss of a day is forgiven, unless a second like it would close sales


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
    BUYER_LIMIT = "this buyer's runs have cost too much more than they brought in"
    WATCH_BUDGET = "its daily budget is used up"
    WATCHES_LIMIT = "the allowance of all watches is used up"
    GOAL_BUDGET = "the goal's budget is used up"

    @property
    def is_about_money(self) -> bool:
        """Only a payment, a new day or new settings will end it."""
        return self not in (Refusal.PAUSED, Refusal.WALLET_UNKNOWN, Refusal.MODEL_DOWN)

    @property
    def needs_funds(self) -> bool:
        return self in (Refusal.ASLEEP, Refusal.NO_FUNDS)

    @property
    def can_be_bought(self) -> bool:
        """It is one of the day's limits, which a sender's credit gets past while sales are open to them."""
        return self in (Refusal.DAILY_LIMIT, Refusal.SENDER_LIMIT, Refusal.STRANGERS_LIMIT, Refusal.BUYER_LIMIT)


@dataclass(frozen=True, slots=True)
class Position:
    """Where the money stands today, reservations included."""

    state: LifecycleState
    balance_msat: int
    high_msat: int
    total: Spent
    strangers: Spent
    sender: Spent


def today(agent: AgentRow, now: int) -> int:
    """The UTC day that limits count in. A clock set back across midnight does not bring yesterday back."""
    day = now // DAY
    return agent.high_day if agent.high_day == day + 1 else day


def tick_cost_msat(agent: AgentRow, settings: Settings) -> int:
    """What the next tick is expected to cost: the measured average if there is one, else the setting."""
    stated_msat = settings.runway.cost_per_tick_sats * MSAT_PER_SAT
    if not settings.model.is_metered:
        return stated_msat
    average_msat = stated_msat if agent.average_tick_msat is None else agent.average_tick_msat
    return min(average_msat, settings.limits.tick_sats * MSAT_PER_SAT)


def expected_msat(agent: AgentRow, settings: Settings, *, stranger: bool) -> int:
    """What admission reserves. Only a tick can lower an average, so one never shuts out the first of a day."""
    cost_msat = tick_cost_msat(agent, settings)
    if not settings.model.is_metered:
        return cost_msat
    allowance_msat = strangers_allowance_msat(settings, agent.high_msat) if stranger else 0
    return min(
        [cost_msat, *filter(None, (settings.limits.daily_sats * MSAT_PER_SAT, allowance_msat, agent.balance_msat))]
    )


def lifecycle_of(agent: AgentRow, settings: Settings) -> LifecycleConfig:
    return _at_cost(settings.lifecycle, tick_cost_msat(agent, settings))


@lru_cache(maxsize=64)
def _at_cost(lifecycle: LifecycleConfig, cost_msat: int) -> LifecycleConfig:
    return replace(lifecycle, cost_per_tick_sats=cost_msat / MSAT_PER_SAT)


def reply_price_sats(agent: AgentRow, settings: Settings) -> int:
    return settings.pricing.reply_sats or max(
        1, math.ceil(PRICE_FACTOR * tick_cost_msat(agent, settings) / MSAT_PER_SAT)
    )


def charge_msat(agent: AgentRow, settings: Settings, credit_msat: int) -> int:
    """What a reply takes from this much credit; 0 if it does not buy one."""
    price_msat = least_msat = reply_price_sats(agent, settings) * MSAT_PER_SAT
    if settings.model.is_metered and not settings.pricing.reply_sats:
        # The price follows the measured cost, and may have risen since the sender was told it and paid.
        least_msat = max(MSAT_PER_SAT, tick_cost_msat(agent, settings))
    return min(price_msat, credit_msat) if credit_msat >= least_msat else 0


def strangers_allowance_msat(settings: Settings, high_msat: int) -> int:
    limits = settings.limits
    return min(limits.strangers_daily_sats * MSAT_PER_SAT, round(high_msat * limits.strangers_daily_share))


def bearable_loss_msat(settings: Settings, high_msat: int) -> int:
    """On a day's sales. An agent that gives nothing away must still outlast one dear reply."""
    least_msat = min(settings.limits.tick_sats * MSAT_PER_SAT, max(1, round(high_msat * LOSS_SHARE)))
    return max(strangers_allowance_msat(settings, high_msat), least_msat)


def refusal_for(position: Position, settings: Settings, cost_msat: int, *, stranger: bool) -> Refusal | None:
    if not position.state.is_awake:
        return Refusal.ASLEEP
    refusal = refusal_of_more(position, settings, cost_msat, cost_msat, stranger=stranger)
    if stranger and position.sender.ticks >= settings.limits.sender_ticks_per_day:
        return Refusal.SENDER_LIMIT if refusal in (None, Refusal.STRANGERS_LIMIT) else refusal
    return refusal


def refusal_of_more(
    position: Position, settings: Settings, more_msat: int, tick_msat: int, *, stranger: bool
) -> Refusal | None:
    """For `more_msat` on top of what is reserved, which would bring this tick to `tick_msat`."""
    limits = settings.limits
    if more_msat > position.balance_msat:
        return Refusal.NO_FUNDS
    if tick_msat > limits.tick_sats * MSAT_PER_SAT:
        return Refusal.TICK_LIMIT
    if position.total.msat + more_msat > limits.daily_sats * MSAT_PER_SAT:
        return Refusal.DAILY_LIMIT
    if stranger and position.strangers.msat + more_msat > strangers_allowance_msat(settings, position.high_msat):
        return Refusal.STRANGERS_LIMIT
    return None


def refusal_of_sale(
    agent: AgentRow, settings: Settings, price_msat: int, spent_msat: int, lost_msat: int, lost_on_buyer: Spent
) -> Refusal | None:
    """Sales that fail, or that cost more than their price, would drain the agent if their loss were not bounded."""
    loss_msat = max(0, tick_cost_msat(agent, settings) - price_msat)
    if settings.model.is_metered:  # an average shows only that it is likely to lose something
        loss_msat = min(1, loss_msat)
    bearable_msat = bearable_loss_msat(settings, agent.high_msat)
    if lost_msat + max(1, loss_msat) > bearable_msat:
        return Refusal.STRANGERS_LIMIT
    if lost_on_buyer.msat >= bearable_msat * (BUYER_SHARE if lost_on_buyer.ticks > 1 else FIRST_LOSS_SHARE):
        return Refusal.BUYER_LIMIT
    if loss_msat and spent_msat + loss_msat > settings.limits.daily_sats * MSAT_PER_SAT:
        return Refusal.DAILY_LIMIT
    return None
