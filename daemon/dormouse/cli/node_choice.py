"""At a terminal, `spawn` shows the nodes that are announced, and the owner chooses among them.

The runway starts from the price at the node that was chosen, there or with --node.
"""

import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from typing import Any

import anyio

from dormouse.base.errors import RelayError
from dormouse.cli.nodes import READS_PROMPTS, chosen_by, show_offers
from dormouse.cli.output import note
from dormouse.config.nodes import MAX_FALLBACKS
from dormouse.config.parsing import apply, overridden
from dormouse.config.settings import Sections
from dormouse.host.finding import find_nodes, listed_tick_msat
from dormouse.models.routstr_finding import ListedModel, ListedNode, matching, offers
from dormouse.store.agents import sats_rounded_up

ROWS = 15
_QUESTION = "A number, several in the order to try them, or words to search for (Enter for none)"


def offer_nodes(given: Sections, prompt: Callable[[str], str]) -> dict[str, Any]:
    """The settings for the nodes that were chosen, if any were."""
    note("Looking on the relays for Routstr nodes, which sell thinking for sats.")
    try:
        found = anyio.run(find_nodes, given.nostr.relays, given.network.policy)
    except RelayError as error:
        note(str(error))
        return {}
    if not offers(found):
        note("None that answers was found. `dormouse models --relay URL` looks on another relay.")
        return {}
    picked = choose(found, prompt)
    changes = chosen_by([f"{node.url}#{model.id}" for node, model in picked])
    return changes | (_first_estimate(picked[0][1].tick_msat) if picked and not _states_cost(given) else {})


def priced_by_node(changes: dict[str, Any]) -> dict[str, Any]:
    """The setting for what a tick costs at the first node, if the owner gave none and the node answers."""
    given = overridden(apply({}, changes))
    if _states_cost(given) or not (given.model.nodes and given.model.name):
        return {}
    tick_msat = anyio.run(listed_tick_msat, given.model.nodes[0], given.network.policy)
    if tick_msat is None:
        note(f"{given.model.url} gave no price for {given.model.name}. `dormouse doctor` checks it again.")
        return {}
    return _first_estimate(tick_msat)


def _states_cost(given: Sections) -> bool:
    return "cost_per_tick_sats" in given.runway.model_fields_set


def _first_estimate(tick_msat: int) -> dict[str, Any]:
    """It counts until true costs have been booked."""
    return {"runway.cost_per_tick_sats": max(1, sats_rounded_up(tick_msat))}


def choose(found: Sequence[ListedNode], prompt: Callable[[str], str]) -> list[tuple[ListedNode, ListedModel]]:
    offered = offers(found)
    while True:
        with redirect_stdout(sys.stderr):  # where the questions go
            show_offers(offered, ROWS, "Words narrow the list.", numbered=True)
        note(f"{READS_PROMPTS} Anyone can announce a node, so choose only those that you trust.")
        while words := prompt(_QUESTION).replace(",", " ").split():
            numbered = {str(number): offer for number, offer in enumerate(offered[:ROWS], 1)}
            picked = [numbered[word] for word in words if word in numbered]
            if len(picked) < len(words):
                if not all(map(str.isdigit, words)) and (narrowed := offers(matching(found, words))):
                    offered = narrowed
                    break
                note(f"That is neither a number from 1 to {len(numbered)} nor in the name of a model or node.")
            elif len({node.url for node, _ in picked}) < len(picked) or len(picked) > 1 + MAX_FALLBACKS:
                note(f"Choose one model at each node, and up to {1 + MAX_FALLBACKS} nodes.")
            else:
                return picked
        else:
            return []
