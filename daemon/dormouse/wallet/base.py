"""What an agent needs of a wallet. Every failure is a `WalletError`, never a balance of zero."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from dormouse.invoices import Invoice


@dataclass(frozen=True, slots=True)
class Payment:
    """Money that has moved. A wallet that pays itself has two of these with one hash."""

    payment_hash: str
    amount_msat: int
    """Positive when received, negative when sent; without the fee."""
    fee_msat: int
    """Never negative."""
    settled_at: int
    """Unix seconds, by the wallet's clock."""
    memo: str = field(repr=False)
    """Untrusted, and perhaps private: the other party may have written it."""


class Wallet(Protocol):
    async def balance_msat(self) -> int:
        """What the wallet holds now."""

    async def create_invoice(self, amount_msat: int, memo: str, *, expiry_seconds: int = 3600) -> Invoice:
        """An invoice for exactly this amount. A wallet that would round it refuses instead."""

    async def settled_since(self, since: int) -> list[Payment]:
        """Every payment that settled at or after `since`, however old its invoice; oldest first."""

    async def watch(self, on_change: Callable[[], None]) -> None:
        """Until cancelled, call `on_change` when money may have moved, and after each (re)connection.

        A call is only a hint to read the wallet: it may be repeated, forged or missing.
        """
