"""The skills on sale, as MCP lists tools. Pure."""

import json
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version

from dormouse.base.text import shortened
from dormouse.config.identity import Identity
from dormouse.nostr import kinds
from dormouse.nostr.contextvm import listings
from dormouse.nostr.contextvm.rpc import Body, Code, RpcError
from dormouse.nostr.events import Tags, clean_text, compact_json
from dormouse.state.announcements import OURS, Draft, about_of
from dormouse.work.selling.offers import Offer

PAGE_BYTES = 32_000  # with its tags, which leaves room in a message for the rest
ABOUT_CHARS = 1000

_release = cache(lambda: version("dormouse-agent"))


def greeting(identity: Identity, asked_version: object = None) -> tuple[Body, Tags]:
    profile, about = identity.settings.profile, shortened(clean_text(about_of(identity.settings)), ABOUT_CHARS)
    tags = listings.server_tags(identity.name, about, profile.picture, profile.website)
    return listings.greeting(identity.name, _release(), about, asked_version), tags


def page(offers: Sequence[Offer], cursor: object = None) -> tuple[Body, Tags]:
    """As many as fit one event. A cursor is the name of the first. Raises RpcError."""
    fitting = [offer for offer in offers if _size(offer) <= PAGE_BYTES]
    names = [offer.name for offer in fitting]
    if cursor is not None and cursor not in names:
        raise RpcError(Code.INVALID_PARAMS, "That cursor is not known. List the tools from the start.")
    rest, shown, room = fitting[0 if cursor is None else names.index(str(cursor)) :], 0, PAGE_BYTES
    while shown < len(rest) and (room := room - _size(rest[shown])) >= 0:
        shown += 1
    more = {"nextCursor": rest[shown].name} if shown < len(rest) else {}
    prices = listings.price_tags((offer.name, offer.price_sats) for offer in rest[:shown])
    return {"tools": [_tool(offer) for offer in rest[:shown]], **more}, prices


def announcements(identity: Identity, offers: Sequence[Offer]) -> list[Draft]:
    (server, about), (tools, prices) = greeting(identity), page(offers)
    return [
        Draft(kinds.MCP_SERVER, (*about, *prices, OURS), clean_text(compact_json(server))),
        Draft(kinds.MCP_TOOLS, (*prices, listings.PAYS_BY_LIGHTNING, OURS), clean_text(compact_json(tools))),
    ]


def _tool(offer: Offer) -> Body:
    schemas = {"inputSchema": offer.input_schema, "outputSchema": offer.output_schema}
    return {"name": offer.name, "description": offer.description, **schemas}


def _size(offer: Offer) -> int:
    """At most, once it is JSON within an event's JSON."""
    return len(json.dumps(json.dumps(_tool(offer)))) + len(json.dumps(listings.price_tags([(offer.name, 10**12)])))
