"""The command that searches what others sell."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from dormouse.cli import options as o
from dormouse.cli.output import print_json, say

if TYPE_CHECKING:
    from dormouse.host.operations import Operations
    from dormouse.work.buying.finding import Found


def services(
    agent: o.AgentArgument,
    words: Annotated[
        list[str] | None,
        Argument(metavar="WORDS", help="What to look for. With none, the newest are shown.", show_default=False),
    ] = None,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Search the services that others sell over Nostr.

    They are the MCP tools announced on the agent's relays, described and priced in their sellers' own words.
    Buy one with `dormouse buy`.
    """
    from dormouse.cli.operating import operate
    from dormouse.relays.lookups import Lookups
    from dormouse.work.buying.finding import find_services

    async def find(operations: "Operations") -> list["Found"]:
        parts = operations.agent
        lookups = Lookups(parts.relays, parts.identity.settings.nostr.every_relay)
        return await find_services(lookups, parts.store, parts.identity.keys.pubkey, " ".join(words or ()))

    found = operate(o.open_registry(home), agent, find)
    if as_json:
        print_json([asdict(each) for each in found])
    else:
        say("\n\n".join(map(_shown, found)) or "No service matches on the agent's relays.")


def _shown(found: "Found") -> str:
    lines = [found.description, f"Price: {found.price or 'not stated'}", f"Inputs: {found.takes or 'none'}"]
    if found.did_not_deliver:
        lines.append("Warning: this seller was paid before, and did not deliver.")
    return "\n  ".join(filter(None, [found.target, *lines]))
