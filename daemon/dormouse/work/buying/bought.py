"""What came of a purchase, as a value."""

from dataclasses import dataclass

from dormouse.books.payments import SETTLED, Intent
from dormouse.skills.limits import MAX_VALUE_CHARS
from dormouse.store.connection import Tx
from dormouse.work.buying import asked, claims

_CUT = f"\n[The rest is cut off: a result has at most {MAX_VALUE_CHARS:,} characters.]"


@dataclass(frozen=True, slots=True, repr=False)
class Bought:
    """Once the asker has the result, `close` ends the claim."""

    result: str | None = None  # untrusted
    intent: Intent | None = None  # if there was a price
    problem: str = ""  # why there is no result, in our own words
    words: str = ""  # the seller's, and untrusted
    was_paid_earlier: bool = False
    may_come: bool = True  # the result can still be asked for
    is_undelivered: bool = False  # it is held against the seller
    listed_msat: int = 0  # what the seller, who sent no bill, may have taken from credit
    asked_key: str = ""  # of a result that came without a bill

    @property
    def paid_msat(self) -> int:
        return self.intent.amount_msat if self.intent and self.intent.state == SETTLED else 0

    def close(self, tx: Tx) -> None:
        if self.intent and self.result is not None:
            claims.close(tx, self.intent.id)
        if self.asked_key:
            asked.forget(tx, self.asked_key)


def bounded(result: str) -> str:
    return result if len(result) <= MAX_VALUE_CHARS else result[: MAX_VALUE_CHARS - len(_CUT)] + _CUT
