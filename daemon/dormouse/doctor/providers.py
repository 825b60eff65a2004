"""Checks of the wallet, the model and the Lightning address."""

import difflib
import shlex

from dormouse.agent import wording
from dormouse.agent.context import Context
from dormouse.doctor.findings import Check, Finding
from dormouse.errors import DormouseError
from dormouse.model.openai import OpenAIModel
from dormouse.store.agents import MSAT_PER_SAT, sats_rounded_up
from dormouse.wallet.lnurl import PayLink, parse_target

_LONGEST_NAME_CHARS = 200


async def check_wallet(context: Context) -> Finding:
    check, name, chosen = Check("wallet"), context.name, context.settings.wallet
    replace_key = f"`dormouse secret {name} {'nwc-uri' if chosen.kind == 'nwc' else 'lnbits-key'}`"
    try:
        balance_msat = await context.wallet.balance_msat()
        info = await context.wallet.info()
    except DormouseError as error:
        if chosen.kind == "nwc":
            fix = f"If the wallet or its relay is down, start it. To replace the connection: {replace_key}."
        else:
            fix = f"{_start_or_move(name, 'wallet')} To replace its key: {replace_key}."
        return check.failed(str(error), fix)
    if chosen.network and info.network and chosen.network != info.network:
        return check.failed(
            f"It is on {info.network}, and wallet.network says {chosen.network}.",
            f"Use a wallet on {chosen.network}, or run `dormouse config {name} wallet.network={info.network}`.",
        )
    holds = f"It holds {wording.sats(balance_msat // MSAT_PER_SAT, context.settings)}"
    if info.can_pay:
        return check.ok(f"{holds}, and may pay.")
    if context.settings.model.is_prepaid:
        return check.failed(
            f"{holds} but may not pay, so it cannot buy credit from Routstr.",
            f"Give it an admin key, or a connection that may pay: {replace_key}.",
        )
    return check.ok(f"{holds}. It may receive, and not pay.")


async def check_model(context: Context) -> Finding:
    check, name, model = Check("model"), context.name, context.settings.model
    if model.chosen_kind == "builtin":
        return check.warning(
            "The built-in stand-in answers by rules; it is no language model.",
            f"Connect one: `dormouse config {name} model.url=http://localhost:11434/v1 model.name=NAME`.",
        )
    try:
        await context.model.check()
        if context.frugal_model is not context.model:
            await context.frugal_model.check()
    except DormouseError as error:
        key = "" if model.is_prepaid else f" To set its key: `dormouse secret {name} model-key`."
        return check.failed(str(error), _start_or_move(name, "model") + key)
    for each, key, wanted in (
        (context.model, "model.name", model.name),
        (context.frugal_model, "low_balance.model", context.settings.low_balance.model),
    ):
        if wanted and isinstance(each, OpenAIModel) and each.listed_instead:
            [nearest] = difflib.get_close_matches(wanted, each.listed_instead, n=1, cutoff=0)
            return check.warning(
                f"{model.url} answers, but does not list {wanted}.",
                "Unless the server takes any name, install the model there or name one that it has: "
                f"`dormouse config {name} {shlex.quote(f'{key}={nearest[:_LONGEST_NAME_CHARS]}')}`.",
            )
    return check.ok(f"{model.url} answers. No prompt was sent.")


def _start_or_move(name: str, server: str) -> str:
    return f"If the server is down, start it. To change its address: `dormouse config {name} {server}.url=URL`."


async def check_address(context: Context, served: str | None) -> Finding:
    """Goes as a payer would, up to the invoice. `served` is the address that a running daemon gives the agent."""
    check, settings = Check("address"), context.settings
    name_another = f"`dormouse config {context.name} profile.lud16=NAME@DOMAIN`"
    if settings.play_money:
        return check.skipped("No real wallet can send play money.")
    address = served or settings.profile.lud16
    if not address or not isinstance(link := parse_target(address), PayLink):
        return check.warning(
            "It has no Lightning address, so it cannot be zapped.",
            f"Run the daemon with --listen and --public-url, or name one that pays into its wallet: {name_another}.",
        )
    try:
        service = await context.outside.lnurl.resolve(link, guarded=False)
        least_msat = min(sats_rounded_up(service.min_msat) * MSAT_PER_SAT, service.max_msat)
        invoice = await context.outside.lnurl.invoice(service, least_msat, guarded=False)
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
