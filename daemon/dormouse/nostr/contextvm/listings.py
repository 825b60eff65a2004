"""What a server says of itself and of its tools, in an announcement or in answer to a client."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from dormouse.base.text import json_object
from dormouse.nostr.contextvm.rpc import LIGHTNING, Body, object_at, text_at
from dormouse.nostr.events import Event, Tags

VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")  # of MCP, which agree on all that is used here
ENCRYPTS = "support_encryption"
PAYS_BY_LIGHTNING = ("pmi", LIGHTNING)
MAX_TOOLS_READ = 500  # of one server; more do not fit the events that common relays take

_PRICE = re.compile(r"(?:[0-9]{1,15} ?- ?)?([0-9]{1,15})(?:\.([0-9]{1,15}))?")
_CURRENCY = re.compile("[a-z]{3,4}")
_MSAT_IN = {"sat": 1000, "satoshi": 1000, "msat": 1}


@dataclass(frozen=True, slots=True)
class Price:
    most_msat: int | None  # the top of a range. None if it is in another currency
    words: str
    is_fixed: bool = False  # in sats, and no range


@dataclass(frozen=True, slots=True, repr=False)
class ListedTool:
    name: str
    description: str = ""
    input_schema: Body = field(default_factory=dict)
    price: Price | None = None


def greeting(name: str, release: str, about: str, asked_version: object = None) -> Body:
    """The result of `initialize`."""
    return {
        "protocolVersion": asked_version if asked_version in VERSIONS else VERSIONS[0],
        "capabilities": {"tools": {}},
        "serverInfo": {"name": name, "version": release},
        **({"instructions": about} if about else {}),
    }


def server_tags(name: str, about: str, picture: str | None, website: str | None) -> Tags:
    named = (("name", name), ("about", about), ("picture", picture), ("website", website))
    given = tuple((key, value) for key, value in named if value)
    return (*given, (ENCRYPTS,), ("support_encryption_ephemeral",), PAYS_BY_LIGHTNING)


def price_tags(prices: Iterable[tuple[str, int]]) -> Tags:
    """From each tool's name and its sats. A free tool has none."""
    return tuple(("cap", f"tool:{name}", str(sats), "sats") for name, sats in prices if sats)


def encrypts(announcement: Event) -> bool:
    return any(tag[:1] == (ENCRYPTS,) for tag in announcement.tags)


def announced_tools(announcement: Event) -> list[ListedTool]:
    return read_tools(json_object(announcement.content) or {}, announcement.tags)


def read_tools(listing: Body, tags: Tags) -> list[ListedTool]:
    """Leaves out what is malformed."""
    tools, prices = listing.get("tools"), {tag[1]: tag[2:] for tag in tags if len(tag) > 2 and tag[0] == "cap"}
    return [
        ListedTool(
            name, text_at(tool, "description"), object_at(tool, "inputSchema"), _price(prices.get(f"tool:{name}"))
        )
        for tool in (tools[:MAX_TOOLS_READ] if isinstance(tools, list) else ())
        if isinstance(tool, dict) and (name := text_at(tool, "name"))
    ]


def _price(values: Sequence[str] | None) -> Price | None:
    """None for one that makes no sense: it may look like a few sats, and would not bind the seller."""
    if not values:
        return None
    amount, unit = values[0].strip(), values[1].strip().lower() if len(values) > 1 else "sats"
    found, unit_msat = _PRICE.fullmatch(amount), _MSAT_IN.get(unit.removesuffix("s"))
    if not (found and unit_msat):
        return Price(None, f"{amount} {unit}") if found and _CURRENCY.fullmatch(unit) else None
    whole, fraction = found[1], found[2] or ""
    return Price(int(whole + fraction) * unit_msat // 10 ** len(fraction), f"{amount} {unit}", "-" not in amount)
