"""What watches may spend in a day: each its own budget, and all together only a part of what the agent may.

Strangers decide how much there is to watch. They get an allowance apart from that for free replies, so that a flooded
hashtag silences no conversation.
"""

from dormouse.books import ledger
from dormouse.books.limits import Refusal
from dormouse.config.senders import is_watch
from dormouse.config.settings import Settings
from dormouse.store import watches
from dormouse.store.agents import MSAT_PER_SAT, AgentRow
from dormouse.store.connection import Tx

WATCHES = "watches"  # their common tally
SHARE_OF_DAILY_LIMIT = 0.5
SHARE_OF_BALANCE = 0.25  # of the day's highest
SHARE_FOR_HASHTAGS = 0.75  # of the allowance, if other watches need the rest
MAX_JOBS_PER_DAY = 2000  # of one watch, since a skill or a local model may cost nothing


def allowance_msat(agent: AgentRow, settings: Settings) -> int:
    daily_msat = settings.limits.daily_sats * MSAT_PER_SAT
    return round(min(daily_msat * SHARE_OF_DAILY_LIMIT, agent.high_msat * SHARE_OF_BALANCE))


def refusal_for(tx: Tx, who: str, cost_msat: int, agent: AgentRow, settings: Settings, day: int) -> Refusal | None:
    """For a new job. None for any sender but a watch."""
    if is_watch(who) and ledger.spent(tx, day, who).ticks >= MAX_JOBS_PER_DAY:
        return Refusal.WATCH_BUDGET
    return refusal_of_more(tx, who, cost_msat, agent, settings, day)


def refusal_of_more(tx: Tx, who: str, more_msat: int, agent: AgentRow, settings: Settings, day: int) -> Refusal | None:
    if not (is_watch(who) and more_msat):
        return None
    if ledger.spent(tx, day, who).msat + more_msat > watches.daily_msat(tx, who):
        return Refusal.WATCH_BUDGET
    share = SHARE_FOR_HASHTAGS if watches.could_crowd_out(tx, who) else 1
    if ledger.spent(tx, day, WATCHES).msat + more_msat > share * allowance_msat(agent, settings):
        return Refusal.WATCHES_LIMIT
    return None
