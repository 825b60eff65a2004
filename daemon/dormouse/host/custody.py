"""What the owner must know about money that a mint or another custodian holds. It needs no network."""

from collections.abc import Iterator, Mapping
from typing import Any

from dormouse.config.settings import Settings
from dormouse.store.agents import MSAT_PER_SAT, AgentRow
from dormouse.store.connection import Tx


def custodian_notice(name: str, settings: Settings, command: str = "dormouse") -> str:
    wallet = settings.wallet
    if wallet.max_sats and wallet.sweep_to:
        limit = f"What is above {wallet.max_sats:,} sats goes to {wallet.sweep_to}."
    else:
        limit = f"To limit that:  {command} config {name} wallet.max_sats=SATS wallet.sweep_to=NAME@DOMAIN"
    return (
        f"The mint is a custodian\n  {wallet.url} holds the sats, and can lose or keep them. "
        f"Leave there only what you can afford to lose.\n  {limit}\n"
        f"  To take the money out with another Cashu wallet:  {command} words {name}"
    )


def left_at_other_mints(tx: Tx, name: str, settings: Settings) -> list[str]:
    """The agent deals only with the mint that its settings name, so it cannot move these."""
    rows = tx.rows("SELECT url, listed_msat FROM cashu_mints WHERE agent = :agent AND listed_msat > 0")
    if rows and settings.wallet.kind == "cashu":
        from dormouse.cashu.urls import normal_mint_url

        rows = [row for row in rows if row["url"] != normal_mint_url(settings.wallet.url or "")]
    return [
        f"{msat // MSAT_PER_SAT:,} sats stay at the mint {url}, which the agent no longer uses. To reach them: "
        f"`dormouse config {name} wallet.kind=cashu wallet.url={url}`, or `dormouse words {name}`."
        for url, msat in rows
    ]


def problems(tx: Tx, agent: AgentRow, settings: Settings, report: Mapping[str, Any]) -> Iterator[str]:
    wallet = settings.wallet
    yield from left_at_other_mints(tx, agent.name, settings)
    sql = "SELECT mint, sum(sats) FROM cashu_quotes WHERE agent = :agent AND refusal NOT NULL GROUP BY mint"
    for url, sats in tx.rows(sql):
        yield (
            f"The mint {url} was paid {sats:,} sats and issues no ecash for them, as some do once an invoice has "
            "expired. Ask its operator; the agent tries again every hour."
        )
    sql = "SELECT mint, sum(amount) FROM cashu_proofs WHERE agent = :agent AND held_by = 'expired' GROUP BY mint"
    for url, sats in tx.rows(sql):
        yield f"The mint {url} no longer honours {sats:,} sats, since their keyset has expired. Ask its operator."
    if problem := report.get("sweep_problem"):
        yield f"What is above wallet.max_sats was not swept: {problem}"
    if wallet.sweep_to and not wallet.max_sats:
        yield "wallet.sweep_to has no effect until wallet.max_sats is set."
    if wallet.max_sats and not wallet.sweep_to:
        yield "wallet.max_sats has no effect until wallet.sweep_to names a Lightning address for the excess."
    elif wallet.max_sats and wallet.max_sats <= settings.runway.hibernate_threshold_sats:
        yield "wallet.max_sats is no more than runway.hibernate_threshold_sats, so a sweep can put the agent to sleep."
