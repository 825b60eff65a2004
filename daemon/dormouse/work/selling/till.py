"""All that programs can make the agent ask of its wallet, within a share of the wallet's own rate."""

from collections.abc import Sequence
from hashlib import sha256

from dormouse.base.clock import MINUTE
from dormouse.base.rates import PerMinuteEach
from dormouse.base.scheduler import Scheduler
from dormouse.base.token_buckets import Rates, TokenBuckets
from dormouse.base.waiting import loop_time
from dormouse.books.invoicing import Invoicer
from dormouse.books.treasury import Treasury
from dormouse.config.identity import Identity
from dormouse.jobs.job import Channel
from dormouse.lightning.invoices import Invoice
from dormouse.store.agents import MSAT_PER_SAT
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.wallets.base import Wallet, as_ecash
from dormouse.work.selling.refusing import too_many, unavailable

INVOICE_SECONDS = 10 * MINUTE  # a program pays at once
# Of those that stay unpaid. Each leaves room under the one before, since many buyers can share an address.
INVOICES_PER_MINUTE = 30  # on each channel
INVOICES_PER_MINUTE_EACH = 25
INVOICES_PER_MINUTE_ALIKE = 20  # for one client's same request
LOOKUPS_PER_MINUTE_EACH = 10  # of one payment
# Of wallet.requests_per_minute, for all agents on the wallet's server.
INVOICES_SHARE = 0.2
LOOKUPS_SHARE = 0.05  # for buyers without the preimage
PROVEN_LOOKUPS_SHARE = 0.15


def proves(preimage: str, payment_hash: str) -> bool:
    try:
        return sha256(bytes.fromhex(preimage)).hexdigest() == payment_hash
    except ValueError:
        return False


class Till:
    def __init__(
        self,
        identity: Identity,
        store: AgentStore,
        scheduler: Scheduler,
        *,
        wallet: Wallet,
        invoicer: Invoicer,
        treasury: Treasury,
    ) -> None:
        self._store = store
        self._wallet = wallet
        self._invoicer = invoicer
        self._treasury = treasury
        self._invoices = TokenBuckets()
        self._latest: dict[str, Rates] = {}  # what they counted against, by payment hash
        self._lookups = PerMinuteEach(LOOKUPS_PER_MINUTE_EACH)
        server, limit = (
            identity.settings.wallet.url or identity.keys.pubkey,
            identity.settings.wallet.requests_per_minute,
        )
        self._all_invoices, self._all_lookups, self._proven_lookups = (
            scheduler.pacer(
                ("programs", server, limit, share), MINUTE / (limit * share), burst=max(1, int(limit * share))
            )
            for share in (INVOICES_SHARE, LOOKUPS_SHARE, PROVEN_LOOKUPS_SHARE)
        )

    async def invoice(self, channel: Channel, client: str, buyer: str, price_msat: int, terms: str) -> Invoice:
        """Paying it buys credit for `buyer`. Raises NotSoldError."""
        rates: Rates = {
            channel: INVOICES_PER_MINUTE,
            (channel, client): INVOICES_PER_MINUTE_EACH,
            (channel, client, terms): INVOICES_PER_MINUTE_ALIKE,
        }
        if seconds := self._all_invoices.wait_seconds() or self._invoices.take_or_wait_seconds(rates):
            raise too_many("invoices have been asked for", seconds)
        self._all_invoices.book()
        if as_ecash(self._wallet) and not await self._store.read(self._mint_has_room):
            raise too_many("invoices are unpaid", INVOICE_SECONDS)
        if invoice := await self._invoicer.for_credit(price_msat // MSAT_PER_SAT, buyer, INVOICE_SECONDS):
            self._latest[invoice.payment_hash] = rates
            if len(self._latest) > 2 * INVOICES_PER_MINUTE:
                del self._latest[next(iter(self._latest))]
            return invoice
        raise unavailable("the wallet made no invoice")

    def note_paid(self, payment_hashes: Sequence[str]) -> None:
        for each in payment_hashes:
            self._invoices.give_back(self._latest.pop(each, {}))

    async def look_up(self, payment_hash: str, preimage: str = "") -> bool | None:
        """Whether the wallet says that it is paid, in which case it has been read. None if it is not their turn.

        A preimage proves nothing, but a flood cannot know one, so those who have it get turns of their own.
        Raises WalletError.
        """
        now, turns = loop_time(), self._proven_lookups if proves(preimage, payment_hash) else self._all_lookups
        if self._lookups.wait_seconds(payment_hash, now) or turns.wait_seconds():
            return None
        self._lookups.take(payment_hash, now)
        turns.book()
        if await self._wallet.received_preimage(payment_hash) is None:
            return False
        await self._treasury.read()
        return True

    def _mint_has_room(self, tx: Tx) -> bool:
        """A Cashu wallet keeps each unpaid invoice, and half of its room is left to people."""
        from dormouse.wallets.cashu import quotes

        ecash = as_ecash(self._wallet)
        assert ecash
        return quotes.has_room(tx, ecash.mint_url, self._store.now(), goes_first=False, share=0.5)
