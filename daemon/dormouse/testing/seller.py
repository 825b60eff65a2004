"""A service that an agent under test can buy."""

import json
from collections.abc import Callable
from hashlib import sha256
from typing import Any

from dormouse.base.network import Page, WebRequest
from dormouse.store.agents import MSAT_PER_SAT
from dormouse.testing.wallet import MemoryWallet

Answer = str | Callable[[dict[str, Any]], str | None] | None


class Seller:
    """A URL that speaks L402, as `agent.seller()` gives it."""

    def __init__(self, wallet: MemoryWallet, price_msat: int, answer: Answer) -> None:
        self.answer: Answer = answer
        """The result, or a function of the inputs that gives it. With None it takes the money and fails."""
        self.orders: list[dict[str, Any]] = []
        """The inputs of each purchase that was paid for, oldest first."""
        self._wallet = wallet
        self._price_msat = price_msat
        self._served: set[str] = set()

    @property
    def received_sats(self) -> int:
        """All that the agent has paid it."""
        return self._wallet.booked_msat // MSAT_PER_SAT

    async def __call__(self, request: WebRequest) -> Page:
        paid_hash = sha256(bytes.fromhex(request.headers.get("Authorization", "").partition(":")[2])).hexdigest()
        if not self._wallet.has_received(paid_hash):
            invoice = self._wallet.issue(self._price_msat)
            challenge = f'L402 token="{invoice.payment_hash}", invoice="{invoice.bolt11}"'
            return Page(402, {"www-authenticate": challenge}, b"")
        inputs = json.loads(request.body or b"{}")
        if paid_hash not in self._served:
            self._served.add(paid_hash)
            self.orders.append(inputs)
        result = self.answer(inputs) if callable(self.answer) else self.answer
        return Page(422, {}, b"") if result is None else Page(200, {}, result.encode())
