"""A wallet of play money that lives outside the daemon, as a real one does, and so outlasts crashes and lost disks."""

from collections.abc import Callable
from functools import lru_cache
from hashlib import sha256

from anyio.lowlevel import checkpoint

from dormouse.base.clock import Clock
from dormouse.base.scheduler import Tasks
from dormouse.host import play_wallet
from dormouse.lightning.invoices import Invoice, Network
from dormouse.wallets.base import Outcome, Payment, PayState, WalletInfo, fee_reserve_msat
from dormouse.wallets.checks import check_invoice_request, hash_of

sign_invoice = lru_cache(maxsize=1024)(play_wallet.sign_invoice)  # 10 ms each, and tests ask for the same ones


class MemoryWallet:
    """Paying an invoice of the wallet itself, or of one in `peers`, credits that wallet. Give each its own `name`."""

    def __init__(self, clock: Clock, name: str = "wallet", network: Network = "regtest") -> None:
        self.clock = clock
        self.name = name
        self.network = network
        self.payments: list[Payment] = []
        self.invoices: dict[str, Invoice] = {}  # by their text
        self.peers: list[MemoryWallet] = []
        self.on_sent: Callable[[Invoice], None] = lambda invoice: None
        self._issued: dict[str, tuple[Invoice, str, str]] = {}  # by hash: with its preimage and hashed description
        self._watchers: list[Callable[[], None]] = []

    @property
    def booked_msat(self) -> int:
        return sum(payment.amount_msat - payment.fee_msat for payment in self.payments)

    def receive(self, sats: int, payment_hash: str | None = None) -> str:
        """Returns the payment's hash."""
        payment_hash = payment_hash or f"{len(self.payments) + 1:064x}"
        self._book(Payment(payment_hash, sats * 1000, 0, int(self.clock()), ""))
        return payment_hash

    def settle(self, invoice: Invoice | str) -> str:
        """Someone pays this wallet's invoice, given as itself, its text or its hash; twice counts once."""
        known = self.invoices.get(invoice, invoice) if isinstance(invoice, str) else invoice
        invoice, _, description = self._issued[known if isinstance(known, str) else known.payment_hash]
        if not self.has_received(invoice.payment_hash):
            memo, amount_msat = invoice.description or "", invoice.amount_msat or 0
            self._book(Payment(invoice.payment_hash, amount_msat, 0, int(self.clock()), memo, description))
        return invoice.payment_hash

    def issue(
        self,
        amount_msat: int,
        memo: str = "",
        *,
        expiry_seconds: int = 3600,
        hashed_description: str | None = None,
        description_hash: str | None = None,
    ) -> Invoice:
        """`create_invoice`, with no waiting."""
        preimage = sha256(f"{self.name} {len(self._issued)}".encode()).digest()
        description_hash = description_hash or hash_of(hashed_description)
        invoice = sign_invoice(
            preimage, amount_msat, memo, int(self.clock()), expiry_seconds, description_hash, self.network
        )
        self.invoices[invoice.bolt11] = invoice
        self._issued[invoice.payment_hash] = invoice, preimage.hex(), hashed_description or ""
        return invoice

    def issuer_of(self, payment_hash: str) -> "MemoryWallet | None":
        """This wallet or a peer."""
        return next((each for each in (self, *self.peers) if payment_hash in each._issued), None)

    def preimage(self, payment_hash: str) -> str:
        """Of an invoice of this wallet or a peer, paid or not; else empty."""
        issuer = self.issuer_of(payment_hash)
        return issuer._issued[payment_hash][1] if issuer else ""

    def has_received(self, payment_hash: str) -> bool:
        return any(each.payment_hash == payment_hash and each.amount_msat > 0 for each in self.payments)

    async def info(self) -> WalletInfo:
        await self._request()
        return WalletInfo(f"fake:{self.name}", can_pay=True, network=self.network)

    async def balance_msat(self) -> int:
        await self._request()
        return self.booked_msat

    async def settled_since(self, since: int) -> list[Payment]:
        await self._request()
        return [payment for payment in self.payments if payment.settled_at >= since]

    async def create_invoice(
        self, amount_msat: int, memo: str, *, expiry_seconds: int = 3600, hashed_description: str | None = None
    ) -> Invoice:
        await self._request()
        check_invoice_request(amount_msat, expiry_seconds)
        return self.issue(amount_msat, memo, expiry_seconds=expiry_seconds, hashed_description=hashed_description)

    async def received_preimage(self, payment_hash: str) -> str | None:
        await self._request()
        return self.preimage(payment_hash) if self.has_received(payment_hash) else None

    async def pay(self, invoice: Invoice) -> Outcome:
        await self._request()
        if not self._has_sent(invoice.payment_hash):
            if refusal := self._refusal(invoice, self.booked_msat):
                return Outcome(PayState.FAILED, words=refusal)
            self._send(invoice, fee_msat=0)
        await checkpoint()  # a crash here finds the money gone and the answer unheard
        return Outcome(PayState.SETTLED, preimage=self.preimage(invoice.payment_hash))

    async def lookup_payment(self, payment_hash: str) -> Outcome:
        await self._request()
        if not self._has_sent(payment_hash):
            return Outcome(PayState.NOT_FOUND)
        return Outcome(PayState.SETTLED, preimage=self.preimage(payment_hash))

    def watch(self, tasks: Tasks, on_change: Callable[[], None]) -> None:
        self._watchers.append(on_change)
        tasks.on_close(lambda: self._watchers.remove(on_change))
        on_change()

    def _has_sent(self, payment_hash: str) -> bool:
        return any(each.payment_hash == payment_hash and each.amount_msat < 0 for each in self.payments)

    def _refusal(self, invoice: Invoice, free_msat: int) -> str | None:
        if invoice.amount_msat is None or invoice.network != self.network or invoice.expires_at <= self.clock():
            return "The invoice has no amount, is for another network or has expired."
        if any(wallet.has_received(invoice.payment_hash) for wallet in (self, *self.peers)):
            return "Someone else has paid the invoice."
        if free_msat < invoice.amount_msat + fee_reserve_msat(invoice.amount_msat):
            return "Insufficient balance."
        return None

    def _send(self, invoice: Invoice, fee_msat: int) -> None:
        memo, amount_msat = invoice.description or "", invoice.amount_msat or 0
        self._book(Payment(invoice.payment_hash, -amount_msat, fee_msat, int(self.clock()), memo))
        if issuer := self.issuer_of(invoice.payment_hash):
            issuer.settle(invoice)
        self.on_sent(invoice)

    def _book(self, payment: Payment) -> None:
        self.payments.append(payment)
        self._push()

    def _push(self) -> None:
        for on_change in self._watchers:
            on_change()

    async def _request(self) -> None:
        await checkpoint()
