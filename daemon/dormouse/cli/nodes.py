"""Commands about Routstr nodes: those that are announced, and an agent's own."""

from collections.abc import Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from dormouse.base.errors import UsageError
from dormouse.cli import options as o
from dormouse.cli.output import exact_sats, note, print_json, say, table

if TYPE_CHECKING:
    from dormouse.models.routstr_finding import ListedModel, ListedNode

ROWS = 30
READS_PROMPTS = (
    "A Routstr node reads every prompt: people's messages, the agent's memory and its documents. "
    "It also holds the credit that the agent buys."
)

NodeOption = Annotated[
    list[str] | None,
    Option(
        "--node",
        metavar="URL",
        help="A Routstr node from `dormouse models`, as `model.url`. Repeat for `model.fallbacks`. "
        "URL#MODEL names the model at that node.",
    ),
]


class Order(StrEnum):
    PRICE = "price"
    NAME = "name"


def models(
    words: Annotated[
        list[str] | None,
        Argument(metavar="WORDS", help="Only models or nodes with all of these in their names.", show_default=False),
    ] = None,
    relay: Annotated[
        list[str] | None, Option("--relay", metavar="URL", help="A relay to ask. Repeat for more.")
    ] = None,
    sort: Annotated[Order, Option("--sort", case_sensitive=False, help="By price, or by name.")] = Order.PRICE,
    limit: Annotated[
        int | None,
        Option("--limit", metavar="N", min=1, max=10**9, help=f"How many models to show: {ROWS}, or all with --json."),
    ] = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="A setting of the network, such as `network.proxy`."),
    ] = None,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """List Routstr nodes, which sell thinking, with prices.

    It reads the nodes' announcements from the relays, and asks each node for its models. It needs no agent, and pays
    nothing. Anyone can announce a node, so being listed is no recommendation. It exits 4 if no relay answered.
    """
    import anyio

    from dormouse.config.parsing import apply, overridden, parse_assignments
    from dormouse.host.finding import find_nodes
    from dormouse.models.routstr_finding import matching, offers

    relays = {"nostr.relays": " ".join(relay or ()) or None}
    given = overridden(apply({}, relays | parse_assignments(assignments or ())))
    if not given.nostr.relays:
        raise UsageError("Name a relay to ask, as with --relay wss://nos.lol.")
    found = anyio.run(find_nodes, given.nostr.relays, given.network.policy)
    fitting = matching(found, words or ())
    offered = offers(fitting, by_name=sort is Order.NAME)
    if as_json:
        print_json([_node_json(node, offered[:limit]) for node in fitting])
        return
    if not fitting:
        say("No model or node has all of those words." if found else "These relays know of no Routstr node.")
        return
    rows = [(node.url, node.name, _state_text(node)) for node in fitting]
    table(("NODE", "NAME", "STATE"), rows)
    if offered:
        say()
        show_offers(offered, limit or ROWS, "Give words to narrow the list, or raise --limit.")
        say(f"{READS_PROMPTS}\nTo use one: dormouse spawn NAME --mint URL --node NODE --model MODEL")


def show_offers(
    offered: Sequence[tuple["ListedNode", "ListedModel"]], limit: int, for_more: str, *, numbered: bool = False
) -> None:
    from dormouse.models.routstr_prices import TYPICAL_READ_TOKENS, TYPICAL_WRITTEN_TOKENS

    rows = [
        (str(number), f"{model.tick_msat / 1000:,.3f}", model.id, node.url)[not numbered :]
        for number, (node, model) in enumerate(offered[:limit], 1)
    ]
    table(("#", "SATS A TICK", "MODEL", "NODE")[not numbered :], rows, right=("#", "SATS A TICK"))
    if len(offered) > limit:
        say(f"And {len(offered) - limit:,} more. {for_more}")
    say(
        f"\nA typical tick is one call that reads {TYPICAL_READ_TOKENS:,} tokens and writes "
        f"{TYPICAL_WRITTEN_TOKENS:,}. Each round of tools is one call more."
    )


def _state_text(node: "ListedNode") -> str:
    count = len(node.models)
    return f"{node.state}: {node.problem}" if node.problem else f"answers: {count:,} model{'s' * (count != 1)}"


def _node_json(node: "ListedNode", offered: Sequence[tuple["ListedNode", "ListedModel"]]) -> dict[str, Any]:
    from dormouse.nostr.keys import npub_of

    return {
        "url": node.url,
        "name": node.name,
        "about": node.about,
        "npub": npub_of(node.pubkey),
        "mints": node.mints,
        "announced_at": node.announced_at,
        "answers": None if node.state == "not tried" else node.state == "answers",
        "problem": node.problem,
        "models": [{"id": model.id, "tick_sats": exact_sats(model.tick_msat)} for at, model in offered if at is node],
    }


def chosen_by(options: Sequence[str] | None) -> dict[str, Any]:
    """The settings for these nodes, in their order."""
    from dormouse.config.nodes import read_node

    if not options:
        return {}
    first = read_node(options[0])
    changes = {"model.kind": "routstr", "model.url": first.url, "model.fallbacks": list(options[1:]) or None}
    return changes | ({"model.name": first.model} if first.model else {})


def say_who_reads(changes: dict[str, Any]) -> None:
    from dormouse.config.parsing import apply, overridden

    if chosen := overridden(apply({}, changes)).model.nodes:
        note(f"It will think at {', else at '.join(node.url for node in chosen)}. {READS_PROMPTS}")


def nodes(
    agent: o.AgentArgument,
    reveal: Annotated[
        bool, Option("--reveal", help="Also print the keys and tokens that hold credit at nodes which it has left.")
    ] = False,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Show an agent's Routstr nodes, and its credit at each.

    It also lists the nodes that the agent has left, while their credit has not come back. With --reveal it prints the
    key or the token that holds such credit, for use in another program. Whoever sees one can spend it.
    """
    from dormouse.books.node_credit import accounts
    from dormouse.config.secrets import Secrets
    from dormouse.host.identity import load_identity

    registry = o.open_registry(home)
    chosen = load_identity(registry.home, registry.get(agent), Secrets()).settings.model.nodes
    with registry.reading(agent) as tx:
        found = accounts(tx, chosen)
    rows = [
        {"url": each.url, "model": each.model, "credit_sats": exact_sats(each.credit_msat), "state": each.state}
        | ({"secret": each.secret} if reveal else {})
        for each in found
    ]
    if as_json:
        print_json(rows)
    elif rows:
        headings = ("NODE", "MODEL", "SATS", "STATE", "KEY OR TOKEN")[: len(rows[0])]
        table(headings, [["" if cell is None else str(cell) for cell in row.values()] for row in rows], right=["SATS"])
    else:
        say("It uses no Routstr node. `dormouse models --relay URL` lists some.")
