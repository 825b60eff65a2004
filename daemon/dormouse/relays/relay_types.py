"""What the relay pool hands to its users, and what it asks of a follower."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, NamedTuple, Protocol

from dormouse.nostr.events import Event

# strfry's default, and the smallest among the common relays.
DEFAULT_MAX_EVENT_BYTES = 65_536

RelayState = Literal["connecting", "connected", "listening", "down", "auth_refused"]
DmService = Literal["served", "doubtful", "refused", "unknown"]
"""It is doubtful if the relay answers but has turned down our AUTH, since some then leave DMs out unannounced."""


class Verdict(StrEnum):
    ACCEPTED = "accepted"
    """The relay holds the event, perhaps from before."""
    RATE_LIMITED = "rate_limited"
    """Worth sending again later."""
    REFUSED = "refused"
    UNREACHABLE = "unreachable"
    """The relay is down or sent no OK in time. It may hold the event all the same."""
    FORBIDDEN = "forbidden"
    """A stranger's address that leads to a private network; it was not dialled."""


@dataclass(frozen=True, slots=True)
class Delivery:
    verdict: Verdict
    words: str = ""
    """The relay's reason or ours: short, and printable on one line."""
    retry_after: float = field(default=0.0, compare=False)
    """With RATE_LIMITED: the seconds until the pool will send to this relay again."""


@dataclass(frozen=True)
class RelayHealth:
    url: str
    state: RelayState
    words: str = ""
    dials: int = 0
    bad_frames: int = 0
    dms: DmService = "unknown"


@dataclass(frozen=True, slots=True)
class RelayLimits:
    max_event_bytes: int = DEFAULT_MAX_EVENT_BYTES
    max_content_chars: int | None = None
    max_subscriptions: int | None = None


class Follower(Protocol):
    """Receives one filter's events from one relay."""

    def since(self) -> int | None:
        """Where to start, overlap already subtracted. Asked at each (re)subscription."""

    async def take(self, events: list[Event], *, stored: bool) -> None:
        """Verified, matching events, which may repeat. A stored page is oldest first."""

    async def caught_up(self, as_of: int) -> None:
        """All that the relay held at `as_of`, by our clock, has been taken."""

    def interrupted(self) -> None:
        """The catch-up or the subscription broke; `follow` will try again."""


class Keeping(NamedTuple):
    """How to listen for a follower whose agent is put away."""

    since: int = 0
    stream: str = ""
    """The name of its cursor, if it has one."""
    margin_seconds: int = 0
    """How far before the cursor it reads."""
    read_until: int | None = None
    expected: str | None = None
    """For a replaceable event: the short id of the one that the relay should hold. Any other calls for the agent."""
    holds: str = ""
    """A digest of all the agent's own replaceable events there."""


class KeptFollower(Follower, Protocol):
    """A follower that lets its agent be put away."""

    def keeping(self, before: Keeping | None) -> Keeping | None:
        """None if it must stay for now. `before` are the terms on which it was last kept."""

    def resumed(self, terms: Keeping) -> None:
        """In place of a catch-up: it is live, and all that came while it was away follows as live events."""
