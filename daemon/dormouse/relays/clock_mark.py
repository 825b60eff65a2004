"""Notices when the wall clock does not stay put."""

from dormouse.base.clock import Clock
from dormouse.base.waiting import loop_time

# Routine corrections are far smaller, and a follower's overlap is far larger.
CLOCK_JUMP_SECONDS = 30


class ClockMark:
    """Ties the wall clock to loop time. They part when the clock is set or the machine is suspended."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.made_at = loop_time()
        self._offset = clock() - self.made_at
        self._proof: tuple[float, int | None] | None = None

    def has_jumped(self) -> bool:
        return abs(self._clock() - loop_time() - self._offset) > CLOCK_JUMP_SECONDS

    def date_of(self, loop_seconds: float) -> int:
        return int(min(loop_seconds + self._offset, self._clock()))

    def proved_date(self, loop_seconds: float) -> int | None:
        """None if the clock has jumped. Hundreds of seats share a mark, and ask about each proof one after another."""
        if self._proof is None or self._proof[0] != loop_seconds:
            self._proof = loop_seconds, None if self.has_jumped() else self.date_of(max(loop_seconds, self.made_at))
        return self._proof[1]
