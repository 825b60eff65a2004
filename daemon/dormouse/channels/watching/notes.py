"""From verified events to a watch's items: which are new, and which it takes."""

from collections.abc import Collection, Iterable, Sequence

from dormouse.base.clock import HOUR, MINUTE
from dormouse.base.text import shortened
from dormouse.channels import access
from dormouse.config.identity import Identity
from dormouse.jobs import cursors
from dormouse.jobs.inbox import SEEN_SECONDS
from dormouse.nostr import kinds
from dormouse.nostr.events import Event, clean_text
from dormouse.nostr.filters import Filter, matches
from dormouse.nostr.marks import AUTOMATIC_TAG
from dormouse.nostr.threads import parent_id
from dormouse.store.connection import Tx
from dormouse.work.watches import items, watches
from dormouse.work.watches.watch import Item, Kind, Watch

MAX_NOTE_CHARS = 2000
OVERLAP_SECONDS = HOUR  # for clocks that are off, and notes that reach a relay late
MAX_AHEAD_SECONDS = 15 * MINUTE
BASELINE_AHEAD_SECONDS = MINUTE


def filter_for(some: Sequence[Watch]) -> Filter:
    """For watches of one kind. Not every client writes its tags in lower case, and relays compare them exactly."""
    sources = {source for watch in some for source in watch.sources}
    if some[0].kind is Kind.AUTHOR:
        return {"kinds": [kinds.NOTE, kinds.COMMENT], "authors": sorted(sources)}
    spellings = {spelling for tag in sources for spelling in (tag, tag.capitalize(), tag.upper())}
    return {"kinds": [kinds.NOTE, kinds.COMMENT], "#t": sorted(spellings)}


def start_of(watch: Watch, cursor: int | None, now: int) -> int:
    """A cursor ahead of the clock was set by a wrong clock, and vouches for nothing."""
    return watch.horizon if cursor is None or cursor > now else max(watch.horizon, cursor - OVERLAP_SECONDS)


def item_of(event: Event, relay: str, identity: Identity, now: int) -> Item | None:
    """None if it is for no watch."""
    me, settings = identity.keys.pubkey, identity.settings
    text = clean_text(shortened(event.content, MAX_NOTE_CHARS)).strip()
    if not text or event.pubkey == me or event.pubkey in settings.access.blocked:
        return None
    if event.created_at > now + MAX_AHEAD_SECONDS or event.has_expired(now):
        return None
    if event.tag(AUTOMATIC_TAG):  # another agent's answer to something, and two watches would trade those for ever
        return None
    is_heard = "mention" in settings.schedule.triggers and access.may_talk(event.pubkey, settings) is not False
    is_mention = is_heard and me in event.tag_values("p")
    is_reply = parent_id(event) is not None
    return Item(event.id, event.created_at, text, event.pubkey, relay, is_mention, is_reply, event.expires_at)


def take(
    tx: Tx, ids: Iterable[int], events: Sequence[Event], relay: str, identity: Identity, now: int, *, stored: bool
) -> None:
    read_until = cursors.every(tx) if stored else {}
    for watch in filter(None, (watches.get(tx, watch_id) for watch_id in ids)):
        wanted, new = filter_for([watch]) | {"since": watch.horizon}, []
        is_first_look = stored and (relay, watch.sender) not in read_until
        for event in (event for event in events if matches(wanted, event)):
            if is_first_look and BASELINE_AHEAD_SECONDS < event.created_at - now < SEEN_SECONDS:
                items.mark_seen(tx, watch, event.id, event.created_at)  # wrongly dated, so perhaps from before
            elif (item := item_of(event, relay, identity, now)) and items.mark_seen(tx, watch, item.id, item.at):
                new.append(item)
        items.add(tx, watch, new, now)
        if new and (date := items.date_past_limit(tx, watch)) is not None:
            _forget_before(tx, watch, min(date + 1, now))


def note_read(tx: Tx, ids: Iterable[int], relay: str, as_of: int) -> None:
    """All that the relay held at `as_of` has been taken."""
    read_until = cursors.every(tx)
    for watch in filter(None, (watches.get(tx, watch_id) for watch_id in ids)):
        # By the reading before this one: after a month's downtime, other relays may still be catching up.
        _forget_before(tx, watch, min(read_until.get((relay, watch.sender), 0), as_of) - SEEN_SECONDS)
        cursors.move(tx, relay, watch.sender, as_of)


def forget_other_relays(tx: Tx, some: Sequence[Watch], in_use: Collection[str]) -> None:
    """An author can name new relays without end, and each cursor rides in every snapshot."""
    streams = {watch.sender for watch in some}
    for relay, stream in cursors.every(tx):
        if stream in streams and relay not in in_use:
            sql = "DELETE FROM cursors WHERE (agent, relay, stream) = (:agent, :relay, :stream)"
            tx.execute(sql, relay=relay, stream=stream)


def _forget_before(tx: Tx, watch: Watch, date: int) -> None:
    """A forgotten note would be taken again, so the horizon passes it."""
    if (newest := items.forget_before(tx, watch, date)) is not None:
        watches.update(tx, watch, horizon=max(watch.horizon, newest + 1))
