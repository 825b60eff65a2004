"""The part of an agent's status that is about money. It needs no network."""

from collections.abc import Iterator, Mapping
from typing import Any

from dormouse.base.clock import DAY, MINUTE
from dormouse.books import credit, ledger, payments, sales, wording
from dormouse.books.limits import Refusal, reply_price_sats, tick_cost_msat, today
from dormouse.channels import zap_claims
from dormouse.config.senders import NOBODY
from dormouse.config.settings import Settings
from dormouse.host import custody
from dormouse.store import agents
from dormouse.store.agents import MSAT_PER_SAT, AgentRow, sats_rounded_up
from dormouse.store.connection import Tx
from dormouse.wallets.limitations import NO_DESCRIPTION_HASH, NO_LIST

MEASURED_SECONDS = 7 * DAY
SLOW_PAYMENT_SECONDS = MINUTE
SLOW_ZAP_SECONDS = 5 * MINUTE
NO_HASH_KEY = "wallet_without_hashes"  # in the memory: the wallet that made the last invoice, if that was a plain one


def measured_rates(tx: Tx, agent: AgentRow, now: int) -> tuple[float, float, float]:
    """The days measured, and the sats earned and spent on each."""
    # At least a day, so that one payment in an agent's first minute is not taken for a rate.
    days = min(MEASURED_SECONDS, max(DAY, now - agent.born_at)) / DAY
    income_msat, spent_msat = ledger.flow_since(tx, now - MEASURED_SECONDS)
    return days, income_msat / MSAT_PER_SAT / days, spent_msat / MSAT_PER_SAT / days


def figures(tx: Tx, agent: AgentRow, settings: Settings, report: Mapping[str, Any], now: int) -> dict[str, Any]:
    days, income_sats, burn_sats = measured_rates(tx, agent, now)
    zap_problem = _zap_problem(agent, settings, report)
    return {
        "provider_credit_sats": agent.credit_msat // MSAT_PER_SAT,
        "customer_credit_sats": credit.total_msat(tx) // MSAT_PER_SAT,
        "prepaid_sats": credit.prepaid_msat(tx) // MSAT_PER_SAT,
        "reserved_sats": sats_rounded_up(agent.reserved_msat - agent.held_msat),
        "measured_days": round(days, 2),
        "measured_daily_burn_sats": round(burn_sats, 3),
        "measured_daily_income_sats": round(income_sats, 3),
        "mint": settings.wallet.url if settings.wallet.kind == "cashu" else None,
        "wallet_difference_msat": agent.drift_msat,
        "open_payments": [
            {"payment_hash": each.payment_hash, "payee": each.payee, "amount_msat": each.amount_msat}
            for each in payments.still_open(tx)
        ],
        "shares_wallet_with": agents.sharing_wallet(tx),
        "wallet_limitations": _limitations(tx, agent, report),
        "lightning_address": report.get("own_address") or settings.outside_address,
        "can_be_zapped": zap_problem is None,
        "zap_problem": zap_problem,
    }


def problems(tx: Tx, agent: AgentRow, settings: Settings, report: Mapping[str, Any], now: int) -> Iterator[str]:
    def sats(amount_msat: int) -> str:
        return wording.sats(amount_msat / MSAT_PER_SAT, settings)

    if others := agents.sharing_wallet(tx):
        yield wording.shared_wallet(others)
    if agent.owed_msat > agent.wallet_msat + agent.held_msat:
        yield (
            f"The wallet holds less ({sats(agent.wallet_msat)}) than is owed for thinking ({sats(agent.owed_msat)}), "
            f"so new funds go to the debt first. To clear it: `dormouse settle {agent.name} --write-off`."
        )
    yield from custody.problems(tx, agent, settings, report)
    if agent.drift_msat:
        yield difference_from_wallet(agent, settings)
    for intent in payments.still_open(tx):
        if now - intent.created_at > SLOW_PAYMENT_SECONDS:
            yield (
                f"The wallet has not said what became of {sats(intent.amount_msat)} to {intent.payee}, so they stay "
                f"reserved. If you know that it failed: `dormouse release {agent.name} {intent.payment_hash[:12]}`."
            )
    if not settings.play_money and (problem := _zap_problem(agent, settings, report)):
        yield f"It cannot be zapped: {problem}"
    if settings.outside_address and zap_claims.all_go_elsewhere(tx, (agent.wallet_read_at or 0) - SLOW_ZAP_SECONDS):
        yield (
            f"Zap receipts from {settings.outside_address} name payments that the wallet does not have. "
            "Check that this address pays into the agent's wallet."
        )
    if (price_msat := reply_price_sats(agent, settings) * MSAT_PER_SAT) < tick_cost_msat(agent, settings):
        yield (
            f"Paid replies lose money: each costs {sats(tick_cost_msat(agent, settings))} and brings in "
            f"{sats(price_msat)}. Raise pricing.reply_sats."
        )
    if sales.refusal_for(tx, NOBODY, price_msat, agent, settings, today(agent, now)) is Refusal.STRANGERS_LIMIT:
        yield "No more replies are sold today, because they have cost too much more than they brought in."
    if report.get("can_pay") is False and settings.model.is_prepaid:
        yield "The wallet connection may not pay, so no credit can be bought at the provider. Give it one that may."
    if problem := report.get("top_up_problem"):
        yield f"No automatic top-up: {problem}"
    yield from _limitations(tx, agent, report)


def _limitations(tx: Tx, agent: AgentRow, report: Mapping[str, Any]) -> list[str]:
    found = list(report.get("wallet_limitations", ()))
    if report.get("can_list") is False and str(NO_LIST) not in found:
        found.append(str(NO_LIST))
    if report.get("own_address") and agent.wallet_id and agents.get_value(tx, NO_HASH_KEY) == agent.wallet_id:
        found.append(str(NO_DESCRIPTION_HASH))
    return found


def difference_from_wallet(agent: AgentRow, settings: Settings) -> str:
    if agent.wallet_read_at is None:
        return "The wallet has not been read yet."
    if not agent.drift_msat:
        return "The ledger agrees with the wallet, as last read."
    amount = wording.sats(abs(agent.drift_msat) / MSAT_PER_SAT, settings)
    return f"The wallet holds {amount} {'more' if agent.drift_msat > 0 else 'less'} than the ledger accounts for."


def _zap_problem(agent: AgentRow, settings: Settings, report: Mapping[str, Any]) -> str | None:
    if settings.play_money:
        return "no real wallet can send play money."
    if not (report.get("own_address") or settings.outside_address):
        if settings.wallet.kind == "cashu":
            return None  # it takes nutzaps
        return (
            "it has no Lightning address. Run with --listen and --public-url, or name one that pays into its wallet: "
            f"`dormouse config {agent.name} profile.lud16=NAME@DOMAIN`."
        )
    problem: str | None = report.get("zap_problem")
    return problem
