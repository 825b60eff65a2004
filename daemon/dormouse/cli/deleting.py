"""The command that removes an agent, and can retire it on relays first."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from dormouse.base.errors import DormouseError, RelayError, UsageError
from dormouse.cli import options as o
from dormouse.cli.operating import operate
from dormouse.cli.output import is_interactive, note, result, when

if TYPE_CHECKING:
    from dormouse.cli.cards import Status
    from dormouse.host.operations import Operations
    from dormouse.host.registry import Registry

WALLET_PATIENCE_SECONDS = 5

_RETIRING = (
    "Retiring it takes its Lightning address and DM relays off its profile, and erases its state from its relays, "
    "so that not even the key can revive it. Its posts stay."
)


def delete(
    agent: o.AgentArgument,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask for confirmation.")] = False,
    plugin: o.PluginOption = None,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
    retire: Annotated[
        bool, Option("--retire", help="First mark its profile as retired, and erase its state from relays.")
    ] = False,
) -> None:
    """Remove an agent from this home, with its key.

    It first says what is left in the wallet and what customers have prepaid. It touches no funds, and touches relays
    only with --retire. The JSON has `deleted`, `retired` and `wallet_sats`.
    """
    from dormouse.books import node_credit
    from dormouse.cli import cards
    from dormouse.host import custody
    from dormouse.host.moving.move import refuse_to_strand
    from dormouse.host.status import settings_of

    registry = o.open_registry(home)
    row = registry.get(agent)
    refuse_to_strand(registry.home, row.name)
    name, status = row.name, cards.status(registry, row.name)
    shown = "" if row.key_shown else " It has never been shown."
    note(f"This deletes the key of {name}; without a copy (`dormouse key {name}`) nothing can revive it.{shown}")
    wallet_sats, words = _what_is_left(registry, status, plugin)
    note(words)
    with registry.reading(name) as tx:
        settings, _ = settings_of(registry.home, row)
        for warning in custody.left_at_other_mints(tx, name, settings):
            note(warning)
        for warning in node_credit.lost_by_deleting(tx, name, settings.model.nodes):
            note(warning)
    if prepaid_sats := status["prepaid_sats"]:
        note(f"Customers have prepaid {prepaid_sats:,} {'play ' * status['play_money']}sats, which are not refunded.")
    is_on_relays = row.saved_at is not None and not row.stood_down  # one that stood down lives on elsewhere
    if retire:
        note(_RETIRING)
    if not yes:
        if not is_interactive():
            raise UsageError("Nothing was deleted. Add --yes to go ahead.")
        typer.confirm(f"Delete {name}?", abort=True, err=True)
        if is_on_relays and not retire:
            note(f"On relays it still invites messages and zaps. {_RETIRING}")
            retire = typer.confirm(f"Retire {name} too?", err=True)
    if retire:
        _retire(registry, name, plugin)
    registry.delete(name)
    stays = " On relays it still invites messages and zaps." if is_on_relays else ""
    text = f"Retired and deleted {name}." if retire else f"Deleted {name}.{stays}"
    result(as_json, {"deleted": name, "retired": retire, "wallet_sats": wallet_sats}, text)


def _what_is_left(registry: "Registry", status: "Status", plugin: list[str] | None) -> tuple[int | None, str]:
    """Neither a dead wallet nor a damaged file may keep an agent from being deleted."""
    import anyio

    from dormouse.store.agents import MSAT_PER_SAT

    async def read(operations: "Operations") -> int:
        with anyio.fail_after(WALLET_PATIENCE_SECONDS):
            return await operations.agent.wallet.balance_msat() // MSAT_PER_SAT

    name, sats = status["name"], None
    with suppress(DormouseError, TimeoutError):
        sats = operate(registry, name, read, named=plugin)
    if sats is None:
        words = "Its wallet cannot be read just now."
        if status["wallet_read_at"] is not None:
            words += f" It held {status['wallet_sats']:,} sats at {when(status['wallet_read_at'])}."
    elif status["play_money"]:
        return sats, f"Its wallet holds {sats:,} play sats, which go with it."
    else:
        words = f"Its wallet holds {sats:,} sats."
    if sats != 0 and status["mint"]:
        words += (
            " The ecash is lost for good unless you keep the key, or the recovery words from "
            f"`dormouse words {name}`, or first move it with `dormouse pay {name}`."
        )
    elif sats != 0:
        words += (
            " The money stays there, but this home's key to the wallet goes. "
            f"If you have no other way in, first move it with `dormouse pay {name}`."
        )
    if status["provider_credit_sats"]:
        words += f" Its {status['provider_credit_sats']:,} sats of credit at the model's provider are not refunded."
        if status["mint"]:
            words += " A node that uses the agent's mint refunds them if you first remove it from the settings."
    return sats, words


def _retire(registry: "Registry", name: str, plugin: list[str] | None) -> None:
    from dormouse.cli import cards
    from dormouse.cli.handover import stop_and_save
    from dormouse.host.retiring import retire

    if cards.status(registry, name)["running"]:  # or it would publish everything again
        stop_and_save(registry, name)
    if problems := operate(registry, name, lambda operations: retire(operations.agent), named=plugin):
        raise RelayError(
            f"{name} is not deleted, since these relays did not retire it. Any others did.\n  "
            + "\n  ".join(problems)
            + "\nTry again with --retire, or delete it without, which leaves them as they are."
        )
