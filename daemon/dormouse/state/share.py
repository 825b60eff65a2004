"""How much of a relay's allowance snapshots may take, so that replies keep the rest. Times are the event loop's."""

import math

from dormouse.base.clock import HOUR
from dormouse.base.pacing import ROUNDING_SECONDS, Pacer
from dormouse.base.waiting import loop_time

LONGEST_GAP_SECONDS = 180  # half of the strictest common limit, which is 40 events an hour
BURST = 3  # a pack, the head and a cleared slot
RELENTS_SECONDS = 24 * HOUR  # with no refusal, after which the relay is tried at full speed again


class Share:
    """No relay says what it allows. One that took so many events and then none for so long has shown a rate."""

    __slots__ = ("_accepted", "_accepted_at", "_opened_at", "_pacer", "_shut_at", "_turn_at")

    def __init__(self) -> None:
        self._pacer = Pacer(0, burst=BURST)
        self._turn_at: float | None = None
        self._accepted = 0  # with no lull between them
        self._accepted_at = self._opened_at = -math.inf
        self._shut_at = math.inf

    def wait_seconds(self) -> float:
        """Until the next turn, which is taken if this is zero. Turns come at half of that rate."""
        turn_at = self._pacer.book() if self._turn_at is None else self._turn_at
        seconds = turn_at - loop_time()
        self._turn_at = turn_at if seconds > ROUNDING_SECONDS else None
        return 0 if self._turn_at is None else seconds

    def note_refused(self) -> None:
        self._shut_at = min(self._shut_at, loop_time())

    def note_accepted(self) -> None:
        now, pacer = loop_time(), self._pacer
        if self._shut_at <= now:
            shown_seconds = (now - self._shut_at) / max(self._accepted, 1)
            pacer.gap_seconds = min(max(2 * shown_seconds, pacer.gap_seconds), LONGEST_GAP_SECONDS)
            self._shut_at, self._opened_at, self._accepted = math.inf, now, 0
        elif now > self._opened_at + RELENTS_SECONDS:
            pacer.gap_seconds = 0
        self._accepted = 1 if now > self._accepted_at + LONGEST_GAP_SECONDS else self._accepted + 1
        self._accepted_at = now
