"""The daily caps on reaching people who did not ask. Each person whom an event reaches is a row among the deeds."""

from collections.abc import Iterable
from enum import StrEnum

from dormouse.config.identity import Identity
from dormouse.store.connection import Tx
from dormouse.tools.base import ToolError
from dormouse.work.mind.publishing import deeds
from dormouse.work.mind.publishing.deeds import Deed

NOTES_PER_TICK = 3
GESTURES_PER_TICK = 5  # of reactions, and again of reposts


class Cap(StrEnum):
    """By the names of their settings."""

    WORDS = "unasked_per_day"
    GESTURES = "reactions_per_day"


_WHAT = {
    Cap.WORDS: "replies, quotes, mentions and DMs to people who did not ask",
    Cap.GESTURES: "reactions, reposts and follows",
}


def reached(identity: Identity, cap: Cap, event_id: str, people: Iterable[str], at: int) -> list[Deed]:
    """The agent and its owner do not count. The rows name nobody, since a DM's reader is private."""
    others = set(people) - {identity.keys.pubkey, identity.settings.owner.pubkey}
    return [Deed(cap, f"{event_id[:32]} {number}", at) for number in range(len(others))]


def check(tx: Tx, identity: Identity, new: Iterable[Deed], now: int) -> None:
    verbs = [deed.verb for deed in new]
    for cap in Cap:
        most = getattr(identity.settings.limits, cap)
        if cap in verbs and deeds.count_on_day(tx, cap, now) + verbs.count(cap) > most:
            raise ToolError.fixed(f"That would pass today's cap of {most} {_WHAT[cap]} (limits.{cap}).")
