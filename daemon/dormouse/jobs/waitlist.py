"""Who waits for what. Pure.

When what they need may be there, only the first in line is woken, and the next follows once that one is under way or
has left. One who is refused again speaks for all of that rank who need as much. So a payment costs the same whether
ten wait or ten thousand.
"""

import sys
from collections import OrderedDict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import Enum, auto

from dormouse.books.limits import Refusal
from dormouse.jobs.job import Line, Rank


class Need(Enum):
    RESUME = auto()
    WALLET = auto()
    MODEL = auto()
    FUNDS = auto()
    ALLOWANCE = auto()  # room in a limit that all share
    DAY = auto()  # for a limit of the sender's or the job's own, so one's refusal says nothing of the next
    TIME = auto()
    TURN = auto()  # it was passed on, and its successor only has to come up


NEEDS = {
    Refusal.PAUSED: Need.RESUME,
    Refusal.WALLET_UNKNOWN: Need.WALLET,
    Refusal.MODEL_DOWN: Need.MODEL,
    Refusal.ASLEEP: Need.FUNDS,
    Refusal.NO_FUNDS: Need.FUNDS,
    Refusal.DAILY_LIMIT: Need.ALLOWANCE,
    Refusal.STRANGERS_LIMIT: Need.ALLOWANCE,
    Refusal.TICK_LIMIT: Need.DAY,
    Refusal.SENDER_LIMIT: Need.DAY,
    Refusal.BUYER_LIMIT: Need.DAY,
    Refusal.WATCH_BUDGET: Need.DAY,
    Refusal.GOAL_BUDGET: Need.DAY,
    Refusal.WATCHES_LIMIT: Need.ALLOWANCE,
}


@dataclass(frozen=True, slots=True)
class Wait:
    need: Need
    seconds: float = 0  # for TIME and MODEL
    msat: int = 0  # what its next call may cost, if that is why it was refused


@dataclass(frozen=True, slots=True)
class UnderWay:
    """The sender's job has got all that it needs to call the model."""

    sender: str


_List = tuple[Rank, int]  # and a size: those of one list need the same to within twice


class Waitlist:
    def __init__(self, wake: Callable[[str], None]) -> None:
        self._wake = wake
        self._lists: dict[Need, dict[_List, OrderedDict[tuple[str, Line], int]]] = {}  # with the round of joining
        self._places: dict[str, dict[Line, tuple[Need, _List]]] = {}
        self._woken_from: dict[str, list[tuple[Need, _List]]] = {}
        self._opened_in: dict[Need, int] = {}
        self._round = 0

    def lines_of(self, sender: str) -> Collection[Line]:
        return self._places.get(sender, {}).keys()

    def add(self, sender: str, line: Line, wait: Wait, rank: Rank) -> None:
        self.remove(sender, line)
        key = rank, wait.msat.bit_length()
        self._lists.setdefault(wait.need, {}).setdefault(key, OrderedDict())[sender, line] = self._round
        self._places.setdefault(sender, {})[line] = wait.need, key

    def remove(self, sender: str, line: Line) -> None:
        if place := self._places.get(sender, {}).pop(line, None):
            del self._lists[place[0]][place[1]][sender, line]
            if not self._places[sender]:
                del self._places[sender]

    def wake(self, sender: str) -> None:
        """Something of their own has changed. That shortens no wait for a time."""
        for line, (need, _) in list(self._places.get(sender, {}).items()):
            if need is not Need.TIME:
                self.remove(sender, line)
        self._wake(sender)

    def open(self, need: Need) -> None:
        """For those who wait now. One who is refused again waits for the next time."""
        self._round = self._opened_in[need] = self._round + 1
        self._wake_first(need, (Rank.OWN, 0))

    def pass_on(self, sender: str, refused: Wait | None = None) -> None:
        """The sender has had the try that they were woken for, if they were."""
        for need, (rank, size) in self._woken_from.pop(sender, ()):
            is_lacking = refused and refused.need is need and refused.msat.bit_length() <= size
            self._wake_first(need, (rank, sys.maxsize if is_lacking and need is not Need.DAY else size))

    def _wake_first(self, need: Need, start: _List) -> None:
        for key, waiting in sorted(self._lists.get(need, {}).items()):
            if key >= start and waiting and next(iter(waiting.values())) < self._opened_in[need]:
                sender, line = next(iter(waiting))
                self.remove(sender, line)
                self._woken_from.setdefault(sender, []).append((need, key))
                self._wake(sender)
                return
