"""Commands that move money. They are the operator's acts, outside the agent's limits."""

import sys
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from dormouse.base.errors import UsageError, WalletError
from dormouse.cli import options as o
from dormouse.cli.operating import operate
from dormouse.cli.output import exact_sats, note, print_json, result, say

if TYPE_CHECKING:
    from dormouse.books.payments import Intent
    from dormouse.host.operations import Operations
    from dormouse.host.registry import Registry
    from dormouse.lightning.invoices import Invoice

_TARGETS = "An invoice, a Lightning address or an LNURL"


def fund(
    agent: o.AgentArgument,
    sats: Annotated[str, Argument(metavar="SATS", help="The amount, up to 100,000,000 sats.", show_default=False)],
    plugin: o.PluginOption = None,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Make an invoice that funds the agent. Play money is added at once.

    The invoice is good for an hour, or as long as a mint decides, and comes with a QR code at a terminal.
    The JSON has `bolt11` and `payment_hash`.

    On play money, you can give an invoice that the agent sent in place of SATS. It is paid as the buyer would pay it,
    so a priced skill runs.
    """
    from dormouse.cli import cards
    from dormouse.host.operations import parse_amount
    from dormouse.host.play_wallet import invoice_in
    from dormouse.store.agents import MSAT_PER_SAT

    is_purchase = invoice_in(sats) is not None
    act = partial(_pay_as_buyer, text=sats) if is_purchase else partial(request_funds, amount_sats=parse_amount(sats))
    registry = o.open_registry(home)
    invoice, paid = operate(registry, agent, act, named=plugin)
    amount_sats = (invoice.amount_msat or 0) // MSAT_PER_SAT
    if paid:  # a real wallet is the same in every home
        o.warn_if_left(registry, agent)
    if as_json:
        print_json(
            {"bolt11": invoice.bolt11, "payment_hash": invoice.payment_hash, "sats": amount_sats, "play_money": paid}
        )
    elif paid:
        status = cards.status(registry, agent)
        if is_purchase:
            say(f"Paid the invoice for {amount_sats:,} play sats, in the name of whoever it was made for.")
        else:
            say(f"Added {amount_sats:,} play sats. They are not real money, so there is nothing to pay.")
        say(f"{status['name']} is {cards.state_text(status)}, with {cards.runway_text(status)} of runway.")
    else:
        if sys.stdout.isatty():
            import segno

            segno.make(f"lightning:{invoice.bolt11}".upper(), error="L").terminal(compact=True, border=2)
        say(f"{invoice.bolt11}\n")
        minutes = (invoice.expires_at - invoice.created_at) // 60
        within = "an hour" if minutes == 60 else f"{minutes:,} minutes"
        say(f"Pay these {amount_sats:,} sats ({invoice.network}) within {within}. The daemon notices by itself.")
        if (status := cards.status(registry, agent))["mint"] and not status["running"]:
            say("It is not running. Start it within that time too: some mints issue no ecash for an expired invoice.")


async def request_funds(operations: "Operations", amount_sats: int) -> tuple["Invoice", bool]:
    """The invoice, and whether it is paid already, as play money's is."""
    from dormouse.host.play_wallet import PlayWallet

    invoice, wallet = await operations.invoice(amount_sats), operations.agent.wallet
    if isinstance(wallet, PlayWallet):
        await wallet.receive(invoice)
        await operations.read_wallet()
    return invoice, isinstance(wallet, PlayWallet)


async def _pay_as_buyer(operations: "Operations", text: str) -> tuple["Invoice", bool]:
    from dormouse.host.play_wallet import play_wallet

    invoice = await play_wallet(operations.agent.wallet).pay_as_buyer(text)
    await operations.read_wallet()
    return invoice, True


def pay(
    agent: o.AgentArgument,
    target: Annotated[
        str, Argument(metavar="TARGET", help=f"{_TARGETS}; an npub or a note for a zap.", show_default=False)
    ],
    sats: Annotated[
        str | None, Argument(metavar="SATS", help="The amount, unless an invoice has it.", show_default=False)
    ] = None,
    comment: Annotated[str, Option(metavar="TEXT", help="A comment to send with a zap or to an address.")] = "",
    plugin: o.PluginOption = None,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Pay from the agent's wallet."""
    from dormouse.host.operations import parse_amount
    from dormouse.work.payees import read_target

    payee, amount_sats = read_target(target), None if sats is None else parse_amount(sats)
    registry = o.open_registry(home)
    send(registry, agent, lambda operations: operations.pay(payee, amount_sats, comment), plugin, as_json)


def settle(
    agent: o.AgentArgument,
    to: Annotated[str | None, Option(metavar="TARGET", help=f"Pay it to you. {_TARGETS}.")] = None,
    write_off: Annotated[bool, Option("--write-off", help="Forgive it, and move no money.")] = False,
    plugin: o.PluginOption = None,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Clear what the agent owes you for its thinking."""
    from dormouse.books import readings, wording
    from dormouse.books.standing import update_state
    from dormouse.host.status import settings_of
    from dormouse.work.payees import read_target

    if (to is not None) == write_off:
        raise UsageError("Choose one: --to TARGET to be paid, or --write-off.")
    registry = o.open_to_change(home, agent)
    settings = settings_of(registry.home, registry.get(agent))[0]
    if to is not None:
        payee = read_target(to)
        send(registry, agent, lambda operations: operations.settle(payee), plugin, as_json)
        if not as_json and (left_msat := registry.get(agent).owed_msat) > 0:
            say(f"Still owed: {wording.sats(exact_sats(left_msat), settings)}.")
        return
    with registry.changing(agent) as tx:
        amount = exact_sats(readings.write_off(tx, registry.now(), "by the operator"))
        if amount:
            update_state(tx, settings, registry.now())
    text = f"Wrote off {wording.sats(amount, settings)}." if amount else "Nothing is owed."
    result(as_json, {"written_off_sats": amount}, text)


def release(
    agent: o.AgentArgument,
    payment_hash: Annotated[
        str, Argument(metavar="HASH", help="The payment, as `status` shows it.", show_default=False)
    ],
    plugin: o.PluginOption = None,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Take a payment that is in doubt as failed.

    The wallet is asked once more first, and a payment that went through counts as paid. If a released payment settles
    after all, that is booked.
    """
    intent = operate(o.open_registry(home), agent, lambda operations: operations.release(payment_hash), named=plugin)
    result(as_json, {"released": intent.payment_hash}, "Released. If it settles after all, that is booked.")


def send(
    registry: "Registry",
    agent: str,
    act: "Callable[[Operations], Awaitable[Intent]]",
    plugin: list[str] | None,
    as_json: bool,
) -> None:
    """Ends the command unless it was paid. A script must be able to tell a failure from a payment in doubt."""
    from dormouse.books import wording
    from dormouse.books.payments import SETTLED
    from dormouse.host.status import settings_of

    try:
        intent = operate(registry, agent, act, named=plugin)
    except KeyboardInterrupt:
        note(f"Interrupted. It may have been sent: see `dormouse status {agent}` and `ledger` before you pay again.")
        raise
    text = wording.payment_result(intent, settings_of(registry.home, registry.get(agent))[0])
    fields = {name: getattr(intent, name) for name in ("state", "payee", "payment_hash", "amount_msat", "fee_msat")}
    if intent.state != SETTLED:
        note(f"Error: {text}")
        if as_json:
            print_json({"error": text, "exit_code": WalletError.exit_code, **fields})
        raise Exit(WalletError.exit_code)
    result(as_json, fields, text)
