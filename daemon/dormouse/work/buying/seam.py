"""What a purchase needs of a seller, whatever protocol they speak. A seller's side never touches money or the books."""

from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from dormouse.base.clock import MINUTE
from dormouse.base.errors import DormouseError
from dormouse.config.sellers import Service

MAX_CLAIM_CHARS = 32_000  # snapshots hold it until the result has come
WORKING_SECONDS = 5 * MINUTE  # for a seller who says that they are working on it
OWN_SERVICE = "That is the agent's own service, and it never buys from itself."

Inputs = Mapping[str, Any]  # JSON


class SellerError(DormouseError):
    """The seller refused, failed or made no sense, and asking again would not help.

    The message is our own sentence, without the seller's name. `words` are the seller's, and untrusted.
    """

    def __init__(self, message: str, words: str = "") -> None:
        super().__init__(message)
        self.words = words


class NotYetError(SellerError):
    """No answer, a passing failure, "still working", or a demand for payment after it was made."""

    def __init__(
        self, message: str, words: str = "", *, wait_seconds: float | None = None, is_working: bool = False
    ) -> None:
        """A seller who `is_working` has said so, and is waited for longer."""
        super().__init__(message, words)
        self.wait_seconds = wait_seconds
        self.is_working = is_working


@dataclass(frozen=True, slots=True, repr=False)
class Offer:
    invoice: str  # as the seller sent it; the purchase decodes and checks it
    claim: str
    """All that `collect` needs besides the inputs, even in another process. It is stored before the payment."""
    stated_msat: int | None = None  # the lowest price that the seller has named for it, if any


@dataclass(frozen=True, slots=True, repr=False)
class Delivery:
    text: str  # untrusted; the purchase bounds it


class Seller(Protocol):
    """One service, for one purchase. Each call has its own deadline, and raises only SellerError or RelayError.

    A RelayError means that our own relays failed, which is not held against the seller.
    """

    async def input_schema(self) -> Mapping[str, Any] | None:
        """The JSON Schema of the inputs, or None if the seller does not say. Asked only if a text may be a number."""

    async def price_on_credit_msat(self) -> int:
        """What the seller may take from the agent's credit there, without a bill, as far as they list it. Else 0."""

    async def ask(self, inputs: Inputs, key: str) -> Offer | Delivery:
        """The first demand for payment, or the result if there is none. Each try at a purchase has the same `key`."""

    async def collect(self, inputs: Inputs, claim: str, preimage: str) -> Delivery:
        """After the payment: on the object that was asked, or after a restart on a new one. One attempt.

        It is called again after NotYetError. `preimage` is hex, or empty if the wallet gave none.
        """


OpenSeller = Callable[[Service], AbstractAsyncContextManager[Seller]]
"""It stays open from before `ask` until after `collect`, so that a result sent during the payment is not missed."""
