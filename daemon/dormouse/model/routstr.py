"""Thinking paid in sats, from prepaid credit at a Routstr node."""

from dataclasses import dataclass, field
from typing import Literal

from dormouse.invoices import Invoice


@dataclass(frozen=True, slots=True)
class TopUp:
    """Both fields are secrets: the node gives the key to whoever shows either."""

    invoice_id: str = field(repr=False)
    invoice: Invoice = field(repr=False)


@dataclass(frozen=True, slots=True)
class TopUpStatus:
    state: Literal["pending", "paid", "expired"]
    api_key: str | None = field(default=None, repr=False)
