"""What someone wants bought."""

from dataclasses import dataclass
from typing import Any

from dormouse.base.errors import UsageError
from dormouse.config.sellers import MAX_PURCHASE_SATS, Service, read_service
from dormouse.work.buying.inputs import checked
from dormouse.work.buying.seam import Inputs


@dataclass(frozen=True, slots=True, repr=False)
class Order:
    target: str
    inputs: dict[str, Any]
    max_sats: int  # with 0, only a free answer is taken
    step: str = ""  # of the job that asked, if the purchase has another id since it waited for approval

    @property
    def service(self) -> Service:
        return read_service(self.target)


def read_order(target: str, inputs: Inputs, max_sats: int) -> Order:
    """Raises UsageError."""
    read_service(target)
    if not 0 <= max_sats <= MAX_PURCHASE_SATS:
        raise UsageError(f"The most to pay is a whole number of sats from 0 to {MAX_PURCHASE_SATS:,}.")
    return Order(target.strip(), checked(inputs), max_sats)
