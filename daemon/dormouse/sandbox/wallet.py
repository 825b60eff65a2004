"""Play money. Its invoices are for regtest, so no real wallet will pay one; `receive` stands in for the payer."""

import secrets
from collections import deque
from collections.abc import Callable
from hashlib import sha256

from dormouse.clock import Clock
from dormouse.invoices import Invoice, Network, parse_invoice
from dormouse.store import agents, play
from dormouse.store.database import AgentStore
from dormouse.waiting import Changes
from dormouse.wallet.base import PLAY_MEMO, Outcome, Payment, PayState, WalletInfo
from dormouse.wallet.checks import check_invoice_request, cut_memo, hash_of, opaque_id

MAX_MEMO_CHARS = 150  # an invoice's description holds 639 bytes
REMEMBERED_INVOICES = 1000  # to know its own when it is asked to pay one

_CURRENCIES = {"mainnet": "bc", "testnet": "tb", "signet": "tbs", "regtest": "bcrt"}


def sign_invoice(
    preimage: bytes,
    amount_msat: int,
    memo: str,
    created_at: int,
    expiry_seconds: int,
    description_hash: str | None,
    network: Network = "regtest",
) -> Invoice:
    """A well-formed invoice from a node that does not exist."""
    import bolt11  # heavy, and many agents never make an invoice

    tags = bolt11.Tags()
    tags.add(bolt11.TagChar.payment_hash, sha256(preimage).hexdigest())
    tags.add(bolt11.TagChar.payment_secret, sha256(b"secret" + preimage).hexdigest())
    if description_hash is None:
        tags.add(bolt11.TagChar.description, cut_memo(memo))
    else:
        tags.add(bolt11.TagChar.description_hash, description_hash)
    tags.add(bolt11.TagChar.expire_time, expiry_seconds)
    invoice = bolt11.Bolt11(_CURRENCIES[network], created_at, tags, bolt11.MilliSatoshi(amount_msat))
    return parse_invoice(bolt11.encode(invoice, sha256(b"node" + preimage).hexdigest()))


class PlayWallet:
    def __init__(self, store: AgentStore, clock: Clock) -> None:
        self._store = store
        self._clock = clock
        self._issued: deque[str] = deque(maxlen=REMEMBERED_INVOICES)
        self._moved = Changes()

    async def balance_msat(self) -> int:
        return await self._store.run(play.balance_msat)

    async def settled_since(self, since: int) -> list[Payment]:
        return await self._store.run(play.settled_since, since)

    async def info(self) -> WalletInfo:
        agent = await self._store.run(agents.load)
        return WalletInfo(opaque_id("play", agent.pubkey), can_pay=True, network="regtest")

    async def create_invoice(
        self, amount_msat: int, memo: str, *, expiry_seconds: int = 3600, hashed_description: str | None = None
    ) -> Invoice:
        check_invoice_request(amount_msat, expiry_seconds)
        memo, now = f"{memo[:MAX_MEMO_CHARS]} (play money)", int(self._clock())
        invoice = sign_invoice(
            secrets.token_bytes(32), amount_msat, memo, now, expiry_seconds, hash_of(hashed_description)
        )
        self._issued.append(invoice.payment_hash)
        return invoice

    async def received_preimage(self, payment_hash: str) -> str | None:
        return "" if await self._store.run(play.has_received, payment_hash) else None

    async def pay(self, invoice: Invoice) -> Outcome:
        """The amount leaves the play balance and reaches nobody, unless the invoice is this wallet's own."""
        now = int(self._clock())
        if await self._store.run(play.has_sent, invoice.payment_hash):
            return Outcome(PayState.SETTLED)
        if invoice.network != "regtest":
            return Outcome(PayState.FAILED, words="Play money pays only regtest invoices, which start with lnbcrt.")
        if invoice.amount_msat is None or invoice.expires_at <= now:
            return Outcome(PayState.FAILED, words="The invoice has expired or names no amount. Ask for another.")
        payment = Payment(invoice.payment_hash, -invoice.amount_msat, 0, now, PLAY_MEMO)
        outcome = await self._store.change(play.send, payment, to_self=invoice.payment_hash in self._issued)
        self._moved.notify()
        return outcome

    async def lookup_payment(self, payment_hash: str) -> Outcome:
        return Outcome(PayState.SETTLED if await self._store.run(play.has_sent, payment_hash) else PayState.NOT_FOUND)

    async def receive(self, invoice: Invoice) -> None:
        """Paying one invoice twice adds its amount once."""
        payment = Payment(invoice.payment_hash, invoice.amount_msat or 0, 0, int(self._clock()), PLAY_MEMO)
        await self._store.change(play.add, payment)
        self._moved.notify()

    async def watch(self, on_change: Callable[[], None]) -> None:
        while True:
            on_change()
            await self._moved.wait()
