"""Finds the note that a tool's argument names."""

from contextlib import suppress

import anyio

from dormouse.base.errors import RelayError, UsageError
from dormouse.nostr import kinds
from dormouse.nostr.events import Event
from dormouse.nostr.keys import tidy_key_text
from dormouse.nostr.references import Quote, parse_note
from dormouse.nostr.relay_lists import newest, normalize_relay_url
from dormouse.relays.lookups import Lookups
from dormouse.tools.base import ToolError
from dormouse.work.mind.policy import may_compose_addresses
from dormouse.work.mind.toolkit import Tick

ELSEWHERE_SECONDS = 8  # those relays are of a stranger's choosing


async def find_note(lookups: Lookups, tick: Tick, text: str) -> tuple[Event, list[str]]:
    """The note, and the relays that it came from if they are not the agent's."""
    named = parse_note(text)
    if note := newest(await lookups.find(named.filter)):
        return note, []
    if (url := tick.note_relays.get(named.target)) and (note := newest(await lookups.find(named.filter, [url]))):
        return note, [url]
    # A relay's address, or an id, that the model composed could carry the owner's words out.
    if may_compose_addresses(tick.situation) or any(tidy_key_text(text) in each.lower() for each in tick.shown):
        with suppress(RelayError), anyio.move_on_after(ELSEWHERE_SECONDS):
            urls = await _other_relays(lookups, named)
            if urls and (note := newest(await lookups.find(named.filter, urls))):
                return note, urls
    raise ToolError.fixed("That note is not on your relays.")


async def _other_relays(lookups: Lookups, named: Quote) -> list[str]:
    urls = []
    with suppress(UsageError):
        urls += [normalize_relay_url(named.relay)] if named.relay else []
    if named.author:
        lists = await lookups.find({"kinds": [kinds.RELAY_LIST], "authors": [named.author]})
        urls += lookups.unasked_relays(newest(lists))[:3]
    return urls
