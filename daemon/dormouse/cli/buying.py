"""Commands that buy a service, and show what sellers still owe."""

import sys
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from dormouse.base.errors import DormouseError, WalletError
from dormouse.cli import options as o
from dormouse.cli.operating import operate
from dormouse.cli.output import exact_sats, note, print_json, result, say, table, when

if TYPE_CHECKING:
    from dormouse.host.operations import Operations
    from dormouse.host.registry import Registry
    from dormouse.work.buying.bought import Bought


def buy(
    agent: o.AgentArgument,
    target: Annotated[
        str, Argument(metavar="TARGET", help="A URL that speaks L402, or NPUB/TOOL on Nostr.", show_default=False)
    ],
    max_sats: Annotated[str, Option(metavar="N", help="The most to pay, without routing fees.", show_default=False)],
    words: Annotated[
        list[str] | None,
        Argument(metavar="NAME=VALUE", help="Each input. NAME:=JSON gives a value of any type.", show_default=False),
    ] = None,
    plugin: o.PluginOption = None,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Buy a service with the agent's wallet, and show the result.

    Above the price it exits with 1, and pays nothing. If it is interrupted, or the seller fails, run it again: it
    fetches the result that was paid for, and does not pay twice. The JSON has `result` and `paid_sats`.
    """
    from dormouse.host import buying
    from dormouse.work.buying.inputs import read_words
    from dormouse.work.buying.order import read_order

    order = read_order(target, read_words(words or []), buying.parse_max_sats(max_sats))
    _fetch(o.open_registry(home), agent, lambda operations: buying.buy(operations, order), plugin, as_json)


def list_(agent: o.AgentArgument, home: o.HomeOption = None, as_json: o.JsonOption = False) -> None:
    """Show 30 days of purchases, and who did not deliver."""
    from dormouse.work.buying import listing

    with o.open_registry(home).reading(agent) as tx:
        found = listing.purchases(tx)
    if as_json:
        print_json([asdict(each) for each in found])
    elif found:
        rows = [
            (each.id, when(each.at), f"{exact_sats(each.amount_msat):,}", each.seller, each.state, each.problem)
            for each in found
        ]
        table(("ID", "WHEN", "SATS", "SELLER", "STATE", "WHY"), rows, right=("SATS",))
    else:
        say("It has bought nothing in the last 30 days.")


def collect(
    agent: o.AgentArgument,
    purchase: Annotated[str, Argument(metavar="ID", help="As `purchase list` shows it.", show_default=False)],
    plugin: o.PluginOption = None,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Fetch a result that was paid for, without paying again."""
    from dormouse.host import buying

    _fetch(o.open_registry(home), agent, lambda operations: buying.collect(operations, purchase), plugin, as_json)


def forgive(
    agent: o.AgentArgument,
    seller: Annotated[str, Argument(metavar="SELLER", help="As `purchase list` shows them.", show_default=False)],
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Let the agent pay a seller who did not deliver.

    The results that they owe are given up.
    """
    from dormouse.work.buying import claims

    with o.open_to_change(home, agent).changing(agent) as tx:
        name = claims.forgive(tx, seller)
    result(as_json, {"forgiven": name}, f"Nothing is held against {name} now.")


def _fetch(
    registry: "Registry",
    agent: str,
    act: "Callable[[Operations], Awaitable[Bought]]",
    plugin: list[str] | None,
    as_json: bool,
) -> None:
    """The claim is closed last, so that a result which was never shown is still there for the next run."""
    from dormouse.books.payments import SETTLED
    from dormouse.host.buying import close_unless_awaited
    from dormouse.host.status import settings_of
    from dormouse.work.buying.wording import failure_text, receipt

    try:
        bought = operate(registry, agent, act, named=plugin)
    except KeyboardInterrupt:
        note("Interrupted. Run the same command again: if it has paid, that fetches the result and pays nothing.")
        raise
    settings, intent = settings_of(registry.home, registry.get(agent))[0], bought.intent
    fields = {
        "result": bought.result,
        "paid_sats": exact_sats(bought.paid_msat),
        "fee_sats": exact_sats(intent.fee_msat if intent else 0),
        "paid_earlier": bought.was_paid_earlier,
        "payment_hash": intent and intent.payment_hash,
    }
    if bought.result is None:
        text = failure_text(bought, settings, with_wallets_words=True)
        if intent and bought.is_undelivered:
            text += f"\nTo give it up, run: dormouse purchase forgive {registry.get(agent).name} {intent.payee}"
        exit_code = (WalletError if intent and intent.state != SETTLED else DormouseError).exit_code
        note(f"Error: {text}")
        if as_json:
            print_json({"error": text, "exit_code": exit_code, **fields})
        raise Exit(exit_code)
    result(as_json, fields, bought.result.replace("\r\n", "\n").expandtabs())
    sys.stdout.flush()
    if not as_json:
        note(f"{receipt(bought, settings)}.")
    with registry.changing(agent) as tx:
        close_unless_awaited(tx, bought)
