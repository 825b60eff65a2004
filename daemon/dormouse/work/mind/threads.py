"""The thread above a mention, the notes that it quotes, and whether the mention was meant for the agent at all."""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio

from dormouse.base.clock import MINUTE
from dormouse.base.ecash_text import without_tokens
from dormouse.base.errors import RelayError, UsageError
from dormouse.base.text import one_line
from dormouse.config.identity import Identity
from dormouse.jobs.job import Job
from dormouse.nostr import kinds
from dormouse.nostr.events import Event, clean_text
from dormouse.nostr.filters import Filter, posts_by_id
from dormouse.nostr.keys import is_hex_key, npub_of, parse_pubkey
from dormouse.nostr.references import Quote
from dormouse.nostr.relay_lists import newest, normalize_relay_url
from dormouse.relays.client import RelayClient
from dormouse.relays.lookups import Lookups

NOTES_ABOVE = 4
NOTE_CHARS = 600
MAX_NAMES_READ = 20
THREAD_PATIENCE_SECONDS = 5 * MINUTE
HINT_PATIENCE_SECONDS = 3  # the relay is of a stranger's choosing, and the wait takes a thinker's place

_NAMED = re.compile(r"n(?:pub|profile)1[a-z0-9]{58,500}", re.IGNORECASE)


def names(text: str, pubkey: str) -> bool:
    if npub_of(pubkey) in text.lower():
        return True
    for found in _NAMED.findall(text)[:MAX_NAMES_READ]:
        with suppress(UsageError):
            if parse_pubkey(found) == pubkey:
                return True
    return False


def is_invitation(text: str, pubkey: str, parent: Event | None, parent_author: str | None) -> bool:
    """Clients copy a parent's p tags into each reply, so a tag that the parent had too says nothing."""
    if names(text, pubkey):
        return True
    if parent is None:
        return parent_author in (None, pubkey)
    return parent.pubkey == pubkey or pubkey not in parent.tag_values("p")


class Threads:
    def __init__(self, identity: Identity, clock: Callable[[], int], relays: RelayClient, lookups: Lookups) -> None:
        self._identity = identity
        self._now = clock
        self._relays = relays
        self._lookups = lookups

    async def _look_up(self, job: Job, lookup: Awaitable[list[Event]]) -> dict[str, Event]:
        """A relay that delivers messages but never serves this must not hold up the sender for good."""
        try:
            return {event.id: event for event in await lookup if not event.has_expired(self._now())}
        except RelayError:
            is_heard = any(
                self._relays.health(url).state == "listening" for url in self._identity.settings.nostr.relays
            )
            if is_heard and abs(self._now() - job.created_at) > THREAD_PATIENCE_SECONDS:
                return {}
            raise

    async def read_background(self, job: Job, text: str) -> str | None:
        """The notes above the mention, then those that it quotes; None if it is no invitation. Raises RelayError."""
        if (above := await self._notes_above(job, text)) is None:
            return None
        known = {job.sender: "This person", self._identity.keys.pubkey: "You"}

        def line(note: Event) -> str:
            author = known.get(note.pubkey) or npub_of(note.pubkey)[:12]
            return f"{author}: {without_tokens(one_line(clean_text(note.content), NOTE_CHARS))}"

        lines = list(map(line, above))
        for target, relay in job.address.get("quotes", ()):
            note = await self._quoted(job, Quote(target, relay=relay))
            lines.append(f"Their message quotes {line(note) if note else 'a note that could not be found.'}")
        return "\n".join(lines)

    async def _quoted(self, job: Job, quote: Quote) -> Event | None:
        """From the agent's relays, or else from the one that the quote names."""
        wanted: Filter = posts_by_id([quote.target])
        if quote.address:
            kind, author, name = quote.address
            if kind not in kinds.POSTS:
                return None
            wanted = {"kinds": [kind], "authors": [author], "#d": [name]}
        found = await self._look_up(job, self._lookups.find(wanted))
        if not found and quote.relay:
            with suppress(RelayError, UsageError), anyio.move_on_after(HINT_PATIENCE_SECONDS):
                found = await self._look_up(job, self._relays.lookup([normalize_relay_url(quote.relay)], wanted))
        return newest(found.values())

    async def _notes_above(self, job: Job, text: str) -> list[Event] | None:
        """Oldest first."""
        me = self._identity.keys.pubkey
        ids = list(dict.fromkeys(filter(None, [job.address["root"], job.address["parent"]])))
        if not ids:
            return []
        found = await self._look_up(job, self._lookups.posts(ids))
        parent = found.get(job.address["parent"])
        if not is_invitation(text, me, parent, job.address["parent_author"]):
            return None
        if earlier := [
            name
            for name in (parent.tag_values("e") if parent else [])[-NOTES_ABOVE:]
            if name not in found and is_hex_key(name)
        ]:
            found |= await self._look_up(job, self._lookups.posts(earlier))
        notes = sorted(found.values(), key=lambda event: event.created_at)
        return notes[:1] + notes[1:][-(NOTES_ABOVE - 1) :]
