"""Searches the tools that ContextVM servers announce. All that they say of themselves is untrusted."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

import anyio

from dormouse.base.errors import UsageError
from dormouse.base.text import printable_line, quoted
from dormouse.base.words import query_of, words_in
from dormouse.config.sellers import read_service
from dormouse.nostr import kinds
from dormouse.nostr.contextvm import listings
from dormouse.nostr.contextvm.listings import ListedTool
from dormouse.nostr.contextvm.rpc import Body, object_at, text_at
from dormouse.nostr.events import Event
from dormouse.nostr.keys import npub_of
from dormouse.relays.lookups import Lookups
from dormouse.store.database import AgentStore
from dormouse.work.buying import claims

MAX_SERVERS = 500  # asked of each relay, which gives the newest
MAX_TOOLS_SEARCHED = 100  # of one server
MAX_FOUND = 8
MAX_FOUND_EACH = 3  # or one seller could fill the list
DESCRIPTION_CHARS = 240
MAX_INPUTS = 10
NAME_CHARS = 40
STEM_CHARS = 5  # "translate" finds "translation"

_WORD_BREAK = re.compile(r"_|(?<=[a-z])(?=[A-Z])")


@dataclass(frozen=True, slots=True)
class Found:
    target: str
    seller: str
    price: str  # as it is stated; empty if it is not
    max_sats: int | None  # what covers that price, if it is in sats
    description: str
    inputs: dict[str, str]  # each one's type
    required: list[str]
    did_not_deliver: bool

    @property
    def takes(self) -> str:
        return ", ".join(
            f"{name}: {kind}{'' if name in self.required else ' (optional)'}" for name, kind in self.inputs.items()
        )

    def line(self) -> str:
        mark = " (WARNING: you paid this seller before and got nothing)" if self.did_not_deliver else ""
        price = quoted(self.price) if self.price else "not stated"
        takes = quoted(self.takes) if self.inputs else "none"
        return f"{self.target}{mark}, price {price}, inputs {takes}: {quoted(self.description)}"


async def find_services(lookups: Lookups, store: AgentStore, own_pubkey: str, words: str) -> list[Found]:
    """The best first, and those who did not deliver last. With no word to go by, the newest. Raises RelayError."""
    wanted = _stems(query_of(_spaced(words)).words)
    scored: list[tuple[int, str, ListedTool]] = []
    for event in _latest(await lookups.find({"kinds": [kinds.MCP_TOOLS], "limit": MAX_SERVERS})):
        if event.pubkey != own_pubkey:
            scored += _best_of(event, wanted)
        await anyio.lowlevel.checkpoint()
    undelivered = await store.read(claims.undelivered_sellers)
    scored.sort(key=lambda each: (each[1] in undelivered, -each[0]))
    return [_found(seller, tool, seller in undelivered) for _, seller, tool in scored[:MAX_FOUND]]


def _latest(events: Iterable[Event]) -> Iterable[Event]:
    """Of each server, since one relay may still hold what another knows to be withdrawn."""
    latest: dict[str, Event] = {}
    for event in sorted(events, key=lambda event: (-event.created_at, event.id)):
        latest.setdefault(event.pubkey, event)
    return latest.values()


def _best_of(event: Event, wanted: set[str]) -> list[tuple[int, str, ListedTool]]:
    seller = npub_of(event.pubkey)
    scored = [(_score(tool, wanted), seller, tool) for tool in listings.announced_tools(event)[:MAX_TOOLS_SEARCHED]]
    matches = sorted((each for each in scored if each[0] or not wanted), key=lambda each: -each[0])
    return list(islice((each for each in matches if _can_be_named(seller, each[2])), MAX_FOUND_EACH))


def _score(tool: ListedTool, wanted: set[str]) -> int:
    def count(text: str) -> int:
        return len(wanted & _stems(words_in(_spaced(text[:DESCRIPTION_CHARS]))))

    return 2 * count(tool.name) + count(tool.description)


def _spaced(text: str) -> str:
    return _WORD_BREAK.sub(" ", text)


def _stems(words: Iterable[str]) -> set[str]:
    return {word.removesuffix("s")[:STEM_CHARS] for word in words}


def _can_be_named(seller: str, tool: ListedTool) -> bool:
    target = f"{seller}/{tool.name}"
    try:
        return read_service(target).name == target
    except UsageError:
        return False


def _found(seller: str, tool: ListedTool, did_not_deliver: bool) -> Found:
    price, required = tool.price, tool.input_schema.get("required")
    properties = object_at(tool.input_schema, "properties")
    names = {printable_line(name, NAME_CHARS): name for name in list(properties)[:MAX_INPUTS]}
    return Found(
        target=f"{seller}/{tool.name}",
        seller=seller,
        price=price.words if price else "",
        max_sats=-(-price.most_msat // 1000) if price and price.most_msat is not None else None,
        description=printable_line(tool.description, DESCRIPTION_CHARS),
        inputs={shown: _type_of(object_at(properties, name)) for shown, name in names.items()},
        required=[shown for shown, name in names.items() if isinstance(required, list) and name in required],
        did_not_deliver=did_not_deliver,
    )


def _type_of(schema: Body) -> str:
    choices = schema.get("enum")
    if isinstance(choices, list) and choices and all(isinstance(choice, str) for choice in choices):
        return printable_line("|".join(choices), 2 * NAME_CHARS)
    return printable_line(text_at(schema, "type"), NAME_CHARS) or "any"
