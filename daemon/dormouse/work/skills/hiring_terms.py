"""The terms on which a skill buys for a paying customer, and whether they are met before its run begins."""

from dataclasses import replace

from dormouse.books import purchases, sales
from dormouse.books.limits import expected_msat, today
from dormouse.books.seller_allowances import allowance_for
from dormouse.config.sellers import Service, read_service
from dormouse.config.settings import Settings
from dormouse.config.tools import Trust
from dormouse.jobs.rights import STRANGER, Act, granted
from dormouse.skills.blocks import Buy
from dormouse.skills.graph import Library, Skill
from dormouse.skills.nesting import buy_blocks, is_paid
from dormouse.store import agents
from dormouse.store.agents import MSAT_PER_SAT
from dormouse.store.connection import Tx
from dormouse.work.buying import claims
from dormouse.work.mind.policy import Situation, why

CANNOT_HIRE = "it hires another service, which cannot be bought at present"
"""For the customer, who is not told whom the owner trusts."""
LOST_TOO_MUCH = "too much has been lost on sales today"


def for_customer(situation: Situation) -> Situation:
    """As the policy treats a heartbeat that has read outside text: only a trusted seller is paid."""
    return replace(situation, rights=granted(situation.rights, Trust.HEARTBEAT), tainted=True)


def has_lost_too_much(tx: Tx, buyer: str, price_msat: int, settings: Settings, now: int) -> bool:
    """A run that fails gives its price back, so what it has bought counts in the day's loss on sales."""
    agent = agents.load(tx)
    return sales.refusal_for(tx, buyer, price_msat, agent, settings, today(agent, now)) is not None


def obstacle(tx: Tx, skill: Skill, library: Library, buyer: str, settings: Settings, now: int) -> str | None:
    """Why a run for this buyer would fail at a purchase, in words for the owner. The skill must not be broken."""
    if claims.awaits_late_result(tx, buyer):  # their retry fetches it, and any new payment is still ruled on
        return None
    if buy_blocks(skill, library) and has_lost_too_much(tx, buyer, skill.price_sats * MSAT_PER_SAT, settings, now):
        return LOST_TOO_MUCH
    return obstacle_for_all(tx, skill, library, settings, now)


def obstacle_for_all(tx: Tx, skill: Skill, library: Library, settings: Settings, now: int) -> str | None:
    if not (blocks := buy_blocks(skill, library)):
        return None
    most_msat = [(Buy.most_sats(block.config) or 0) * MSAT_PER_SAT for block in blocks]
    thinking_msat = expected_msat(agents.load(tx), settings, stranger=True) if is_paid(skill, library) else 0
    if limit := purchases.limit_passed(tx, most_msat, thinking_msat, settings, now):
        return f"its max_sats, with routing fees and any thinking, would pass {limit}"
    for block in blocks:
        service = read_service(block.config["target"])
        if reason := _why_not(tx, service, settings, now):
            return f"it may not pay {service.seller}, since {reason}"
    return None


def _why_not(tx: Tx, service: Service, settings: Settings, now: int) -> str:
    if (allowance := allowance_for(service, settings)) is None:
        return "market.trusted_sellers does not name them"
    left_msat, owes = allowance.left_msat(tx, now), claims.owes(tx, service)
    situation = Situation(STRANGER, settings.owner.autonomy, 0, seller_left_msat=left_msat, seller_owes=owes)
    return why(Act.BUY, for_customer(situation))
