"""Spreads work over time by giving it turns. What is refused or put off beyond a limit is in `rates`.

Times are the event loop's.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from dormouse.base.waiting import Signal, loop_time

ROUNDING_SECONDS = 1e-6


class Pacer:
    """Hands out turns `gap_seconds` apart, first come first served. After a lull, `burst` of them come at once."""

    __slots__ = ("_burst", "_next_at", "_slip_seconds", "gap_seconds", "members")

    def __init__(self, gap_seconds: float, *, burst: int) -> None:
        self.gap_seconds = gap_seconds
        self.members = 0  # for those whose gap depends on how many share it
        self._burst = burst
        self._next_at = -math.inf
        self._slip_seconds = 0.0

    def book(self, turns: int = 1) -> float:
        """The time of the next free turn, which is the caller's whether or not it is used."""
        now = loop_time()
        if not self.gap_seconds:
            return now
        turn_at = max(self._next_at, now - (self._burst - 1) * self.gap_seconds)
        self._next_at = turn_at + turns * self.gap_seconds
        return max(turn_at, now)

    def wait_seconds(self) -> float:
        """Until a turn is free, for a caller that would rather refuse than wait."""
        return max(0, self._next_at - loop_time())

    def give_back(self, turns: int = 1) -> None:
        """Turns that were booked and will not be used. Those booked since keep their times."""
        self._next_at -= turns * self.gap_seconds

    def ticket(self) -> float:
        """Books a turn, for `seconds_until`."""
        return self.book() - self._slip_seconds

    def seconds_until(self, ticket: float) -> float:
        return ticket + self._slip_seconds - loop_time()

    async def turn(self, unless: Signal | None = None) -> None:
        """Waits for a turn, or until `unless` is set."""
        ticket = self.ticket()
        while (seconds := self.seconds_until(ticket)) > ROUNDING_SECONDS:
            if await (unless or Signal()).wait(seconds):
                return

    @contextmanager
    def computing(self) -> Iterator[None]:
        """Later turns slip by twice the time spent within, so that heavy work leaves half of the loop to the rest."""
        began = loop_time()
        try:
            yield
        finally:
            seconds = 2 * (loop_time() - began)
            if seconds > self.gap_seconds:
                self._slip_seconds += seconds
                self._next_at = max(self._next_at, began) + seconds
