"""Rates that recover evenly, so that whoever follows a flood from the same address waits seconds, and not a minute."""

from collections import OrderedDict
from collections.abc import Hashable, Mapping

from dormouse.base.clock import MINUTE
from dormouse.base.pacing import Pacer
from dormouse.base.waiting import loop_time

Rates = Mapping[Hashable, int]
"""What a use counts against, and how many of each may come at once, and then in a minute."""


class TokenBuckets:
    """Only grants are kept, and only until they have been made up for."""

    def __init__(self) -> None:
        self._pacers: OrderedDict[Hashable, tuple[Pacer, float]] = OrderedDict()

    def take_or_wait_seconds(self, rates: Rates) -> float:
        """0 if granted, else the seconds until it would be."""
        now, pacers = loop_time(), self._pacers
        while pacers and next(iter(pacers.values()))[1] < now - MINUTE:
            pacers.popitem(last=False)
        if seconds := max((pacers[key][0].wait_seconds() for key in rates if key in pacers), default=0):
            return seconds
        for key, limit in rates.items():
            pacer = pacers.pop(key)[0] if key in pacers else Pacer(MINUTE / limit, burst=limit)
            pacer.book()
            pacers[key] = pacer, now
        return 0

    def give_back(self, rates: Rates) -> None:
        for key in rates.keys() & self._pacers.keys():
            self._pacers[key][0].book(-1)
