"""Mends the record, and the day's counts, from the agent's own events on relays."""

from collections.abc import Iterable

from dormouse.config.identity import Identity
from dormouse.nostr import kinds
from dormouse.nostr.events import Event
from dormouse.nostr.marks import AUTOMATIC_TAG, UNASKED
from dormouse.nostr.references import people_named
from dormouse.nostr.threads import parent_author
from dormouse.store.connection import Tx
from dormouse.work.mind.publishing import caps, deeds
from dormouse.work.mind.publishing.caps import Cap


def take_up(tx: Tx, identity: Identity, events: Iterable[Event]) -> None:
    """An event does not show whether its reader had asked, so all whom it reached are counted."""
    for event in events:
        if event.pubkey != identity.keys.pubkey:
            continue
        is_answer = bool(event.tag(AUTOMATIC_TAG)) and UNASKED not in event.tags
        found = list(deeds.deeds_of(event, is_answer=is_answer))
        known = (deeds.get(tx, deed.verb, deed.target) for deed in found)
        if all(old and old.at >= event.created_at for old in known):
            continue
        if event.kind in (kinds.REACTION, kinds.REPOST, kinds.GENERIC_REPOST):
            found += caps.reached(identity, Cap.GESTURES, event.id, event.tag_values("p")[-1:], event.created_at)
        elif UNASKED in event.tags or event.kind == kinds.ARTICLE:
            people = filter(None, [parent_author(event), *people_named(event.content)])
            found += caps.reached(identity, Cap.WORDS, event.id, people, event.created_at)
        deeds.add(tx, found)
