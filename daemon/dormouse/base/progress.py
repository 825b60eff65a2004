"""Says when long work is worth a line in the log. Short work gets none, and it needs no timer."""

from dormouse.base.waiting import loop_time

SECONDS_APART = 3
ITEMS_APART = 50


class Progress:
    __slots__ = ("_told_at", "_told_done", "done")

    def __init__(self) -> None:
        self.done = self._told_done = 0
        self._told_at: float | None = None

    def advance(self, items: int = 1) -> bool:
        """Whether to tell of it now."""
        now = loop_time()
        self.done += items
        if self._told_at is None:
            self._told_at = now
        if self.done - self._told_done < ITEMS_APART or now - self._told_at < SECONDS_APART:
            return False
        self._told_at, self._told_done = now, self.done
        return True
