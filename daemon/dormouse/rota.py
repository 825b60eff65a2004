"""Spreads the routine work of many agents over time. Times are the event loop's."""

import math

import anyio


class Rota:
    """Hands out turns `gap_seconds` apart, first come first served. After a lull, `burst` of them come at once."""

    __slots__ = ("_burst", "_next_at", "gap_seconds")

    def __init__(self, gap_seconds: float, *, burst: int) -> None:
        self.gap_seconds = gap_seconds
        self._burst = burst
        self._next_at = -math.inf

    def book(self, turns: int = 1) -> float:
        """The time of the next free turn, which is the caller's whether or not it is used."""
        now = anyio.current_time()
        if not self.gap_seconds:
            return now
        turn_at = max(self._next_at, now - (self._burst - 1) * self.gap_seconds)
        self._next_at = turn_at + turns * self.gap_seconds
        return max(turn_at, now)

    async def turn(self) -> None:
        if (seconds := self.book() - anyio.current_time()) > 0:
            await anyio.sleep(seconds)
