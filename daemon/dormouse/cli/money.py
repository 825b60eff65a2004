"""Commands that move money."""

import sys
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from dormouse.cli import options as o
from dormouse.cli.output import print_json, say
from dormouse.errors import UsageError

if TYPE_CHECKING:
    from dormouse.host.registry import Registry
    from dormouse.invoices import Invoice

MAX_FUND_SATS = 100_000_000


def fund(
    agent: o.AgentArgument,
    sats: Annotated[str, Argument(metavar="SATS", show_default=False)],
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Make an invoice that funds the agent. Play money is added at once."""
    import anyio

    from dormouse.agent.commands import parse_sats
    from dormouse.cli import cards

    amount_sats = parse_sats(sats)
    if not amount_sats or amount_sats > MAX_FUND_SATS:
        raise UsageError(f"SATS is a whole number from 1 to {MAX_FUND_SATS:,}, such as 5000.")
    registry = o.open_registry(home)
    invoice, paid = anyio.run(request_funds, registry, agent, amount_sats)
    if as_json:
        print_json(
            {
                "bolt11": invoice.bolt11,
                "payment_hash": invoice.payment_hash,
                "sats": amount_sats,
                "play_money": paid,
            }
        )
    elif paid:
        status = cards.status(registry, agent)
        say(f"Added {amount_sats:,} play sats. They are not real money, so there is nothing to pay.")
        say(f"{status['name']} is {cards.state_text(status)}, with {cards.runway_text(status)} of runway.")
    else:
        if sys.stdout.isatty():
            import segno

            segno.make(f"lightning:{invoice.bolt11}".upper(), error="L").terminal(compact=True, border=2)
        say(f"{invoice.bolt11}\n")
        say(f"Pay these {amount_sats:,} sats ({invoice.network}) within an hour. The daemon notices by itself.")


async def request_funds(registry: "Registry", agent: str, amount_sats: int) -> tuple["Invoice", bool]:
    """The invoice, and whether it is paid already, as play money's is."""
    from dormouse.app import open_services
    from dormouse.cli.asking import given_secrets
    from dormouse.host.identity import load_identity
    from dormouse.host.payments import book_wallet
    from dormouse.sandbox.wallet import PlayWallet
    from dormouse.store.agents import MSAT_PER_SAT
    from dormouse.store.database import AgentStore

    row = registry.get(agent)
    identity = load_identity(registry.home, row, given_secrets())
    async with open_services(registry.home) as services:
        store = AgentStore(services.database, row.id)
        wallet = services.open_wallet(identity, store)
        invoice = await wallet.create_invoice(amount_sats * MSAT_PER_SAT, f"Funds for {row.name}")
        if isinstance(wallet, PlayWallet):
            await wallet.receive(invoice)
            await book_wallet(store, wallet, identity, registry.now())
        return invoice, isinstance(wallet, PlayWallet)
