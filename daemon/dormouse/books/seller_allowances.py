"""What is left today of the amount that the owner lets the agent pay a seller without approval.

Only the settings name such a seller, and only the address that is called is compared with them.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from dormouse.books.limits import today
from dormouse.books.payments import Intent, Purpose
from dormouse.books.purchases import PaymentRefusedError
from dormouse.config.settings import Settings
from dormouse.store import agents
from dormouse.store.agents import MSAT_PER_SAT
from dormouse.store.connection import Tx

if TYPE_CHECKING:
    from dormouse.config.sellers import Service


class PastAllowanceError(PaymentRefusedError):
    """The owner may still approve it."""


@dataclass(frozen=True, slots=True)
class Allowance:
    seller: str  # as the settings name it
    daily_msat: int

    def left_msat(self, tx: Tx, now: int) -> int:
        return self._left_on(tx, today(agents.load(tx), now))

    def check(self, tx: Tx, intent: Intent) -> None:
        """In the transaction that reserves for the payment, so that purchases side by side cannot overrun it."""
        if intent.amount_msat > self._left_on(tx, intent.day):
            raise PastAllowanceError("The price would pass the seller's daily amount in market.trusted_sellers.")

    def _left_on(self, tx: Tx, day: int) -> int:
        """The agents of a site share its amount, or it could have any number of them."""
        paid_msat = tx.value(
            "SELECT total(amount_msat) FROM payments WHERE agent = :agent AND day = :day AND purpose = :purpose "
            "AND state != 'failed' AND instr(payee || '/', :seller || '/') = 1",
            day=day,
            purpose=Purpose.SERVICE,
            seller=self.seller,
        )
        return max(0, self.daily_msat - int(paid_msat))


def allowance_for(service: "Service", settings: Settings) -> Allowance | None:
    """If both a site and one of its agents are named, the agent's amount counts."""
    trusted = settings.market.trusted_sellers
    seller = max(filter(service.is_sold_by, trusted), key=len, default=None)
    return Allowance(seller, trusted[seller] * MSAT_PER_SAT) if seller else None
