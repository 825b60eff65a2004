"""A watch, and the items that it brings. A hook is a watch whose source is an HTTP POST. Pure."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from dormouse.base.clock import DAY
from dormouse.config.senders import WATCH_PREFIX
from dormouse.jobs.rights import Act, Rights
from dormouse.nostr.keys import npub_of


class Kind(StrEnum):
    HASHTAG = "hashtag"
    AUTHOR = "author"
    FEED = "feed"
    HOOK = "hook"

    @property
    def brings_notes(self) -> bool:
        return self in (Kind.HASHTAG, Kind.AUTHOR)


ACTS = {
    "reply": Act.REPLY,
    "react": Act.REACT,
    "repost": Act.REPOST,
    "post": Act.PUBLISH,
    "owner": Act.MESSAGE_OWNER,
    "read": Act.READ,
}
"""All that a watch can be allowed, by the words that its owner uses."""

_OPEN_TO_ANYONE = frozenset({Act.SEARCH_DOCUMENTS, Act.OUTSIDE_FOR_ANYONE})


@dataclass(frozen=True, slots=True, repr=False)
class Watch:
    id: int
    kind: Kind
    sources: tuple[str, ...]  # hashtags, public keys, a feed's address or a hook's name
    instruction: str
    skill: str
    allow: tuple[str, ...]
    every_seconds: int
    schedule: str  # if batches come at set times
    daily_msat: int
    token_hash: str = ""
    made_at: int = 0
    horizon: int = 0  # no note is taken that is dated earlier
    next_at: int = 0  # the earliest time for a batch
    spent_until: int = 0  # its budget is used up, and notes are skipped as they come
    has_baseline: bool = False  # its feed has been read once, so it knows what was there before
    etag: str = ""
    modified: str = ""
    received: int = 0
    handled: int = 0
    last_skip: str = ""  # the reason
    source_problem: str = ""

    def is_spent(self, now: int) -> bool:
        """A date further off was set by a clock that was ahead."""
        return now < self.spent_until <= now + 2 * DAY

    @property
    def sender(self) -> str:
        return f"{WATCH_PREFIX}{self.id}"

    @property
    def label(self) -> str:
        """It quotes no feed's address, which may hold a key."""
        return f"hook {self.sources[0]}" if self.kind is Kind.HOOK else f"watch {self.id}"

    @property
    def shown_sources(self) -> list[str]:
        if self.kind is Kind.AUTHOR:
            return list(map(npub_of, self.sources))
        return [f"#{source}" if self.kind is Kind.HASHTAG else source for source in self.sources]


@dataclass(frozen=True, slots=True, repr=False)
class Item:
    """A note, a feed's entry or a POST. All of it is untrusted."""

    id: str
    at: int
    text: str
    author: str = ""  # a note's
    relay: str = ""  # where a note was found
    is_mention: bool = False  # the agent answers it as one, so the watch must not
    is_reply: bool = False
    expires_at: int | None = None
    title: str = ""
    link: str = ""
    fields: Mapping[str, str] = field(default_factory=dict)  # of a POST that is a JSON object


def rights_for(watch: Watch, batch: Iterable[Item]) -> Rights:
    acts = _OPEN_TO_ANYONE.union(ACTS[word] for word in watch.allow)
    notes = frozenset(item.id for item in batch if item.author and not item.is_mention)
    return Rights("watch", acts, sees_goals=False, is_trusted=False, only_notes=notes)
