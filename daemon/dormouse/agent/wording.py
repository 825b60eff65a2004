"""What the agent says without a model. Pure."""

import math

from dormouse.agent.admission import Refusal
from dormouse.config.settings import Settings
from dormouse.invoices import Invoice
from dormouse.store.agents import MSAT_PER_SAT, AgentRow


def sats(amount: float, settings: Settings) -> str:
    """Play money says so wherever it shows."""
    return f"{amount:,.0f} {'play ' if settings.play_money else ''}sat{'' if amount == 1 else 's'}"


def runway(days: float) -> str:
    return "endless" if math.isinf(days) else f"{days:,.1f} days"


def _missing_sats(agent: AgentRow, target_sats: int) -> int:
    # From the books and not from the balance, which stops at zero and would hide a debt.
    free_msat = agent.wallet_msat - agent.owed_msat - agent.reserved_msat
    return max(0, -((free_msat - target_sats * MSAT_PER_SAT) // MSAT_PER_SAT))


def sats_to_wake(agent: AgentRow, settings: Settings) -> int:
    return _missing_sats(agent, settings.lifecycle.sats_to_wake(0))


def sats_to_active(agent: AgentRow, settings: Settings) -> int:
    return _missing_sats(agent, settings.lifecycle.sats_to_active(0))


def status(agent: AgentRow, settings: Settings, *, paused: bool) -> str:
    days = settings.lifecycle.analyze_runway(agent.balance_sats).days_remaining
    lines = [
        f"{agent.state.icon} {agent.name} is {agent.state.label}{' and paused' if paused else ''}.",
        f"Balance: {sats(agent.balance_sats, settings)}. Runway: {runway(days)}.",
    ]
    if missing := sats_to_wake(agent, settings):
        lines.append(f"Send /fund {missing} for an invoice that wakes me.")
    return "\n".join(lines)


def how_to_pay(invoice: Invoice, name: str, settings: Settings) -> str:
    if not settings.play_money:
        return invoice.bolt11
    amount = (invoice.amount_msat or 0) // MSAT_PER_SAT
    return (
        f"I run on play money, which no real wallet can send. My operator adds it with: dormouse fund {name} {amount}"
        f"\n\n{invoice.bolt11}"
    )


def asleep(agent: AgentRow, settings: Settings) -> str:
    return (
        f"{agent.state.icon} I am asleep ({agent.state.label}). {sats(sats_to_wake(agent, settings), settings)} "
        "will wake me, and then I will answer you."
    )


def why_it_waits(refusal: Refusal, *, to_owner: bool) -> str:
    if to_owner:
        return f"Your message is kept, and I will answer when I can. The reason: {refusal}."
    return "I have used today's free replies. Your message is kept, and I will answer when the allowance returns."


def thanks(amount_msat: int, settings: Settings) -> str:
    return f"⚡ Thank you for the zap of {sats(amount_msat // MSAT_PER_SAT, settings)}!"


def too_long(limit_chars: int) -> str:
    return f"That message is too long for me. Please send at most {limit_chars:,} characters at a time."


TOO_LONG_FOR_MODEL = "That message is too long for my model. Please send a shorter one."
NO_ANSWER = "My model gave no answer to that. Please try again, perhaps in other words."
POSTED = "Posted."
