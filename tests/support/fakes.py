"""A wallet and a model in memory, for faults and virtual time."""

import anyio

from dormouse.errors import WalletError
from dormouse.invoices import Invoice
from dormouse.model.base import Completion
from dormouse.wallet.base import Payment


class FakeWallet:
    """It lives outside the daemon, as a real one does, so it outlasts crashes and lost disks."""

    def __init__(self, clock):
        self.clock = clock
        self.payments = []
        self.invoices = {}
        self.down = False
        self.pushes = True
        self.latency = 0
        self.requests = 0
        self._watchers = []

    def receive(self, sats, payment_hash=None):
        """Returns the payment's hash."""
        payment_hash = payment_hash or f"{len(self.payments) + 1:064x}"
        self.payments.append(Payment(payment_hash, sats * 1000, 0, int(self.clock()), ""))
        if self.pushes:
            for on_change in self._watchers:
                on_change()
        return payment_hash

    async def balance_msat(self):
        await self._request()
        return sum(payment.amount_msat - payment.fee_msat for payment in self.payments)

    async def settled_since(self, since):
        await self._request()
        return [payment for payment in self.payments if payment.settled_at >= since]

    async def create_invoice(self, amount_msat, memo, *, expiry_seconds=3600):
        await self._request()
        now, payment_hash = int(self.clock()), f"{0xF << 252 | len(self.invoices):064x}"
        text = f"lnbcrt{amount_msat // 100}n1fake{len(self.invoices)}"
        self.invoices[text] = Invoice(text, payment_hash, amount_msat, "regtest", now, now + expiry_seconds, memo, None)
        return self.invoices[text]

    async def watch(self, on_change):
        self._watchers.append(on_change)
        try:
            on_change()
            await anyio.sleep_forever()
        finally:
            self._watchers.remove(on_change)

    async def _request(self):
        self.requests += 1
        await anyio.sleep(self.latency)
        if self.down:
            raise WalletError("The wallet is down.")


class FakeModel:
    """Echoes the last message, unless `script(messages, tools)` gives text or a Completion, or raises."""

    def __init__(self):
        self.script = None
        self.latency = 0
        self.prompts = []

    async def complete(self, messages, tools, max_tokens):
        self.prompts.append(list(messages))
        await anyio.sleep(self.latency)
        answer = self.script(messages, tools) if self.script else f"re: {messages[-1].content}"
        return Completion(answer) if isinstance(answer, str) else answer

    async def check(self):
        pass
