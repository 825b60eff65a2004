"""How long to leave a relay alone after it has asked us to slow down. The caller waits."""

import math

from dormouse.base.pacing import Pacer
from dormouse.base.waiting import loop_time

FIRST_GAP_SECONDS = 1.0
# The strictest common limit is about 40 events an hour.
LONGEST_GAP_SECONDS = 120.0
SHORTEST_GAP_SECONDS = 0.05
GAP_KEPT_AFTER_SUCCESS = 0.75
# After this many gaps with nothing sent, the relay's allowance has had time to refill.
QUIET_GAPS = 4


class Slowdown(Pacer):
    """Has no gap until a relay refuses an event for its rate, and closes the gap again as the relay relents."""

    __slots__ = ("_refused_at", "words")

    def __init__(self) -> None:
        super().__init__(0, burst=1)
        self.words = ""
        self._refused_at = -math.inf

    def wait_seconds(self) -> float:
        return max(self._next_at - loop_time(), 0.0)

    def book(self, turns: int = 1) -> float:
        if loop_time() > self._next_at + QUIET_GAPS * self.gap_seconds:
            self.gap_seconds = 0.0
        return super().book(turns)

    def accepted(self, sent_at: float) -> None:
        if sent_at > self._refused_at:
            self.gap_seconds *= GAP_KEPT_AFTER_SUCCESS
            if self.gap_seconds < SHORTEST_GAP_SECONDS:
                self.gap_seconds = 0.0

    def refused(self, words: str, *, sent_at: float, is_ban: bool) -> None:
        """A relay that bans counts each further try against us, so after a ban the gap is at its longest."""
        self.words = words
        # The refusals of one burst are one lesson.
        if is_ban or sent_at > self._refused_at:
            least = LONGEST_GAP_SECONDS if is_ban else FIRST_GAP_SECONDS
            self.gap_seconds = min(max(2 * self.gap_seconds, least), LONGEST_GAP_SECONDS)
            self._refused_at = loop_time()
            self._next_at = max(self._next_at, self._refused_at + self.gap_seconds)
