"""Makes the invoices that the agent hands out. Each use has a rate of its own, so that none crowds out another."""

from enum import Enum, auto

from dormouse.base.clock import DAY
from dormouse.base.errors import WalletError
from dormouse.base.precedence import goes_first
from dormouse.base.rates import Throttle
from dormouse.base.waiting import loop_time
from dormouse.config.identity import Identity
from dormouse.config.senders import is_stranger
from dormouse.lightning import memos
from dormouse.lightning.invoices import Invoice
from dormouse.store.agents import MSAT_PER_SAT
from dormouse.wallets.base import Wallet

MAX_INVOICE_SATS = 10_000_000
INVOICE_SECONDS = DAY  # it comes in a DM, which may be read the next morning
INVOICES_PER_MINUTE = 30  # for each use, to all strangers; more could use up the wallet's own rate limit
INVOICES_PER_MINUTE_EACH = 10  # so that one stranger cannot take them all


class InvoiceFor(Enum):
    REQUEST = auto()  # someone has asked for one
    ORDER = auto()
    NOTICE = auto()  # those have a rate already
    CUSTOMER = auto()  # whatever it is for, if they go first


class Invoicer:
    def __init__(self, identity: Identity, wallet: Wallet) -> None:
        self._identity = identity
        self._wallet = wallet
        self._rates: dict[InvoiceFor, Throttle] = {}

    async def make(self, amount_sats: int, payer: str, use: InvoiceFor = InvoiceFor.REQUEST) -> Invoice | None:
        """A stranger who pays it gets credit. None if no invoice can be made now."""
        identity = self._identity
        if not is_stranger(payer, identity.settings):
            return await self._create(amount_sats, f"{memos.FUNDS} {identity.name}", INVOICE_SECONDS)
        use = InvoiceFor.CUSTOMER if goes_first.get() else use
        rate = self._rates.setdefault(use, Throttle(each=INVOICES_PER_MINUTE_EACH, in_all=INVOICES_PER_MINUTE))
        if use is not InvoiceFor.NOTICE and rate.take_or_wait_seconds(payer, loop_time()):
            return None
        return await self.for_credit(amount_sats, payer, INVOICE_SECONDS)

    async def for_credit(self, amount_sats: int, buyer: str, seconds: int) -> Invoice | None:
        """The caller keeps to a rate of its own."""
        memo = memos.credit(buyer, self._identity.name, self._identity.keys.pubkey)
        return await self._create(amount_sats, memo, seconds)

    async def _create(self, amount_sats: int, memo: str, seconds: int) -> Invoice | None:
        try:
            amount_msat = min(max(1, amount_sats), MAX_INVOICE_SATS) * MSAT_PER_SAT
            return await self._wallet.create_invoice(amount_msat, memo, expiry_seconds=seconds)
        except WalletError as error:
            self._identity.log.warning("Could not make an invoice: %s", error)
            return None
