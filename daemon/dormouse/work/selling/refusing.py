"""Why a program gets neither an invoice nor a run. Each channel has its own way to say it."""

import math
from enum import Enum, auto

from dormouse.base.errors import DormouseError


class Reason(Enum):
    NO_SUCH_SKILL = auto()
    BAD_INPUTS = auto()
    FORBIDDEN = auto()
    BUSY = auto()  # past a rate or a limit
    UNAVAILABLE = auto()
    USED_UP = auto()  # the payment has bought its run, whose result is no longer kept


class NotSoldError(DormouseError):
    """Its words are for the buyer."""

    def __init__(self, reason: Reason, words: str, retry_seconds: float = 0) -> None:
        super().__init__(words)
        self.reason, self.retry_seconds = reason, math.ceil(retry_seconds)


def too_many(what: str, seconds: float) -> NotSoldError:
    return NotSoldError(Reason.BUSY, f"Too many {what}. Try again in {math.ceil(seconds)} seconds.", seconds)


def unavailable(why: str, seconds: float = 60) -> NotSoldError:
    return NotSoldError(Reason.UNAVAILABLE, f"It cannot be done just now: {why}. Try again later.", seconds)
