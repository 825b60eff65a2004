"""What the host needs of an agent to put it away, and what it gives the agent that goes on from there."""

from dataclasses import dataclass

from dormouse.base.rates import PerMinute, PerMinuteEach
from dormouse.base.scheduler import Tasks
from dormouse.books.treasury import Treasury
from dormouse.state.manager import StateManager
from dormouse.wallets.base import Wallet

Rates = tuple[PerMinuteEach, PerMinute]
"""Of each sender, and of all strangers."""


@dataclass(frozen=True, slots=True)
class Activity:
    tasks: tuple[Tasks, ...]
    state: StateManager
    rates: Rates


@dataclass(frozen=True, slots=True)
class Resumed:
    left_at: int
    saved_at: int | None
    is_saved: bool
    """Its relays have its latest state, as far as anyone has seen."""
    must_prune: bool
    invalid_events: int
    zap_problem: str | None
    wallet: Wallet | None = None
    treasury: Treasury | None = None
    rates: Rates | None = None
    """Only if it was put away within the minute that they count."""
