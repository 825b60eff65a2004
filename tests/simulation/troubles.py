"""When each part was faulty, and when each relay could not be read or written. The excuses rest on this record."""

import math
from collections import defaultdict
from contextlib import contextmanager

import anyio

READING, WRITING = "reading", "writing"
BOTH = (READING, WRITING)


class Troubles:
    def __init__(self):
        self._spans = defaultdict(list)

    @contextmanager
    def faulty(self, part):
        span = [anyio.current_time(), math.inf]
        self._spans[part].append(span)
        try:
            yield
        finally:
            span[1] = anyio.current_time()

    def was_faulty(self, part, time, until=None):
        return any(began <= (until or time) and time <= ended for began, ended in self._spans[part])

    @contextmanager
    def hindering(self, relays, uses):
        span = [anyio.current_time(), math.inf]
        for relay in relays:
            for use in uses:
                self._spans[relay.url, use].append(span)
        try:
            yield
        finally:
            span[1] = anyio.current_time()

    def note_instant(self, relays):
        with self.hindering(relays, BOTH):
            pass

    def was_well(self, relay, use, start, end):
        return not any(began <= end and start <= ended for began, ended in self._spans[relay.url, use])

    def longest_well(self, relay, use, start, end):
        """The longest stretch without trouble between the two times."""
        longest = 0
        for began, ended in self._spans[relay.url, use]:
            longest = max(longest, min(began, end) - start)
            start = max(start, ended)
        return max(longest, end - start)
