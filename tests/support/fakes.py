"""The wallet of `dormouse.testing`, with faults: lost requests and answers, slow payments and fees."""

import asyncio
from dataclasses import dataclass, replace

import anyio

from dormouse.base.errors import WalletError
from dormouse.lightning.invoices import Invoice
from dormouse.testing.wallet import MemoryWallet
from dormouse.wallets.base import Outcome, PayState, fee_reserve_msat


@dataclass(frozen=True)
class Fault:
    """What befalls one call of `pay`. The fields combine; times are seconds from the call."""

    request_lost: bool = False  # the wallet never hears of it
    answer_lost: bool = False  # the wallet acts, and the caller is told PENDING
    pending_for: float = 0
    fails: bool = False  # in the end
    not_found_for: float = 0  # lookups deny it meanwhile
    failed_for: float = 0  # it is called FAILED meanwhile, and then it settles


@dataclass
class Outgoing:
    invoice: Invoice
    fee_msat: int
    fault: Fault
    began: float
    state: PayState = PayState.PENDING


class FakeWallet(MemoryWallet):
    """Each `pay` takes the first of `faults`, or else asks `choose_fault(invoice)`.

    Every call is in `attempts`, every payment that the wallet took on is in `outgoing`, and those that moved money
    are in `sent`.
    """

    def __init__(self, clock, name="wallet", network="regtest"):
        super().__init__(clock, name, network)
        self.down = False
        self.pushes = True
        self.latency = 0
        self.requests = 0
        self.can_pay = True
        self.fee_msat = 0  # or a function of the amount
        self.holds_funds = True  # while a payment is pending, the balance lacks its amount and fee reserve
        self.faults = []
        self.choose_fault = lambda invoice: Fault()
        self.attempts = []
        self.outgoing = []

    @property
    def sent(self):
        return [each for each in self.outgoing if each.state is PayState.SETTLED]

    async def info(self):
        return replace(await super().info(), can_pay=self.can_pay)

    async def balance_msat(self):
        return await super().balance_msat() - (self._held_msat() if self.holds_funds else 0)

    async def pay(self, invoice):
        self.attempts.append(invoice)
        fault = self.faults.pop(0) if self.faults else self.choose_fault(invoice)
        silence = Outcome(PayState.PENDING, words="The wallet did not answer.")
        try:
            await self._request()
        except WalletError:
            return silence
        if fault.request_lost:
            return silence
        outcome = self._take_on(invoice, fault)
        await anyio.sleep(self.latency)  # a crash here finds the money gone and the answer unheard
        return silence if fault.answer_lost else outcome

    async def lookup_payment(self, payment_hash):
        await self._request()
        payment = self._latest(payment_hash)
        if payment is None or self.clock() < payment.began + payment.fault.not_found_for:
            return Outcome(PayState.NOT_FOUND)
        return self._outcome(payment)

    def _take_on(self, invoice, fault):
        earlier = self._latest(invoice.payment_hash)
        if earlier and earlier.state is not PayState.FAILED:
            return self._outcome(earlier)
        if not self.can_pay:
            return Outcome(PayState.FAILED, words="This connection may not pay.")
        if refusal := self._refusal(invoice, self.booked_msat - self._held_msat()):
            return Outcome(PayState.FAILED, words=refusal)
        fee_msat = self.fee_msat(invoice.amount_msat) if callable(self.fee_msat) else self.fee_msat
        payment = Outgoing(invoice, fee_msat, fault, self.clock())
        self.outgoing.append(payment)
        if seconds := max(fault.pending_for, fault.failed_for):
            asyncio.get_running_loop().call_later(seconds, self._resolve, payment)
        else:
            self._resolve(payment)
        return self._outcome(payment)

    def _resolve(self, payment):
        if payment.fault.fails:
            payment.state = PayState.FAILED
            self._push()
        else:
            payment.state = PayState.SETTLED
            self._send(payment.invoice, payment.fee_msat)

    def _outcome(self, payment):
        if payment.state is PayState.SETTLED:
            return Outcome(PayState.SETTLED, payment.fee_msat, preimage=self.preimage(payment.invoice.payment_hash))
        if payment.state is PayState.FAILED or payment.fault.failed_for:
            return Outcome(PayState.FAILED, words="No route was found.")
        return Outcome(PayState.PENDING)

    def _latest(self, payment_hash):
        return next((each for each in reversed(self.outgoing) if each.invoice.payment_hash == payment_hash), None)

    def _held_msat(self):
        amounts = [each.invoice.amount_msat for each in self.outgoing if self._outcome(each).state is PayState.PENDING]
        return sum(amount + fee_reserve_msat(amount) for amount in amounts)

    def _push(self):
        if self.pushes:
            super()._push()

    async def _request(self):
        self.requests += 1
        await anyio.sleep(self.latency)
        if self.down:
            raise WalletError("The wallet is down.")
