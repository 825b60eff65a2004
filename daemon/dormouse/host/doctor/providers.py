"""Checks of the wallet and the Lightning address."""

from dormouse.agent import Agent
from dormouse.base.errors import DormouseError, WalletError
from dormouse.books import wording
from dormouse.config.secrets import name_of_wallet_key
from dormouse.host.doctor.findings import Check, Finding, start_or_move, without_plugin
from dormouse.plugins.kinds.missing import MissingWallet
from dormouse.store.agents import MSAT_PER_SAT, sats_rounded_up
from dormouse.wallets import limitations
from dormouse.wallets.base import PROBE_MSAT, as_ecash
from dormouse.wallets.checks import NoDescriptionHashError
from dormouse.wallets.limitations import Limitation
from dormouse.wallets.lnurl import PayLink, parse_target

PROBE_SECONDS = 60


async def check_wallet(agent: Agent) -> Finding:
    check, name, chosen = Check("wallet"), agent.identity.name, agent.identity.settings.wallet
    replace_key = f"`dormouse secret {name} {(name_of_wallet_key(chosen) or '').replace('_', '-')}`"
    if isinstance(agent.wallet, MissingWallet):
        return check.failed(agent.wallet.lack, without_plugin(name, "wallet"))
    try:
        balance_msat = await agent.wallet.balance_msat()
        ecash = as_ecash(agent.wallet)
        info = await (ecash.known_info() if ecash else agent.wallet.info())  # a probe would leave an invoice at a mint
    except DormouseError as error:
        if chosen.kind == "nwc":
            fix = f"If the wallet or its relay is down, start it. To replace the connection: {replace_key}."
        elif chosen.kind == "cashu":
            fix = f"Check wallet.url and the network. Ecash at {chosen.url} can be spent only while that mint answers."
        elif chosen.plugin_kind:
            fix = f"Check its server, wallet.url and wallet.options. To replace its key: {replace_key}."
        else:
            fix = f"{start_or_move(name, 'wallet')} To replace its key: {replace_key}."
        return check.failed(str(error), fix)
    if chosen.network and info.network and chosen.network != info.network:
        return check.failed(
            f"It is on {info.network}, and wallet.network says {chosen.network}.",
            f"Use a wallet on {chosen.network}, or run `dormouse config {name} wallet.network={info.network}`.",
        )
    holds = f"It holds {wording.sats(balance_msat // MSAT_PER_SAT, agent.identity.settings)}"
    if not info.can_pay and agent.identity.settings.model.is_prepaid:
        return check.failed(
            f"{holds} but may not pay, so it cannot buy credit from Routstr.",
            f"Give it an admin key, or a connection that may pay: {replace_key}.",
        )
    detail = f"{holds}, and may pay." if info.can_pay else f"{holds}. It may receive, and not pay."
    lacks = [*info.limitations]
    if info.can_invoice and not agent.identity.settings.play_money:
        lacks += await _try_an_invoice(agent)
    if lacks:
        return check.warning(" ".join([detail, *(each.what for each in lacks)]), " ".join(each.fix for each in lacks))
    return check.ok(detail)


async def _try_an_invoice(agent: Agent) -> list[Limitation]:
    """Of the kind that the agent's own Lightning address needs."""
    if agent.identity.settings.wallet.kind == "cashu":
        return []  # no mint makes that kind
    try:
        await agent.wallet.create_invoice(
            PROBE_MSAT, "Doctor's check", expiry_seconds=PROBE_SECONDS, hashed_description="Doctor's check"
        )
    except NoDescriptionHashError:
        return [limitations.NO_DESCRIPTION_HASH]
    except WalletError as error:
        return [limitations.no_invoices(str(error))]
    return []


async def check_address(agent: Agent, served: str | None) -> Finding:
    """Goes as a payer would, up to the invoice. `served` is the address that a running daemon gives the agent."""
    check, settings = Check("address"), agent.identity.settings
    name_another = f"`dormouse config {agent.identity.name} profile.lud16=NAME@DOMAIN`"
    if settings.play_money:
        return check.skipped("No real wallet can send play money.")
    address = served or settings.profile.lud16
    if not address and settings.wallet.kind == "cashu":
        return check.ok("It takes nutzaps, which need no Lightning address. Other zaps need one.")
    if not address or not isinstance(link := parse_target(address), PayLink):
        return check.warning(
            "It has no Lightning address, so it cannot be zapped.",
            f"Run the daemon with --listen and --public-url, or name one that pays into its wallet: {name_another}.",
        )
    try:
        service = await agent.lnurl.resolve(link, guarded=False)
        least_msat = min(sats_rounded_up(service.min_msat) * MSAT_PER_SAT, service.max_msat)
        invoice = await agent.lnurl.invoice(service, least_msat, guarded=False)
    except DormouseError as error:
        own = "Check that the domain's DNS, certificate and proxy lead from --public-url to --listen."
        return check.failed(
            f"{address}: {error}", own if served else f"Check its spelling, or replace it: {name_another}."
        )
    if settings.wallet.network not in (None, invoice.network):
        return check.failed(
            f"{address} gives invoices on {invoice.network}, and the wallet is on {settings.wallet.network}.",
            f"Name an address that pays into this wallet: {name_another}.",
        )
    if not service.nostr_pubkey:
        return check.warning(
            f"{address} takes payments, but its server makes no zap receipts.",
            f"Turn on zaps at its server, or replace it: {name_another}.",
        )
    return check.ok(f"{address} gives invoices, and takes zaps.")
