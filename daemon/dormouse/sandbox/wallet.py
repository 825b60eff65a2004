"""Play money. Its invoices are for regtest, so no real wallet will pay one; `receive` stands in for the payer."""

import secrets
from collections.abc import Callable
from hashlib import sha256

import anyio

from dormouse.clock import Clock
from dormouse.errors import WalletError
from dormouse.invoices import Invoice, Network, parse_invoice
from dormouse.store import play
from dormouse.store.database import AgentStore
from dormouse.wallet.base import Payment, cut_memo

MAX_MEMO_CHARS = 150  # an invoice's description holds 639 bytes

_CURRENCIES = {"mainnet": "bc", "testnet": "tb", "signet": "tbs", "regtest": "bcrt"}


def sign_invoice(
    preimage: bytes,
    amount_msat: int,
    memo: str,
    created_at: int,
    expiry_seconds: int,
    hashed_description: str | None,
    network: Network = "regtest",
) -> Invoice:
    """A well-formed invoice from a node that does not exist."""
    import bolt11  # heavy, and many agents never make an invoice

    tags = bolt11.Tags()
    tags.add(bolt11.TagChar.payment_hash, sha256(preimage).hexdigest())
    tags.add(bolt11.TagChar.payment_secret, sha256(b"secret" + preimage).hexdigest())
    if hashed_description is None:
        tags.add(bolt11.TagChar.description, cut_memo(memo))
    else:
        tags.add(bolt11.TagChar.description_hash, sha256(hashed_description.encode()).hexdigest())
    tags.add(bolt11.TagChar.expire_time, expiry_seconds)
    invoice = bolt11.Bolt11(_CURRENCIES[network], created_at, tags, bolt11.MilliSatoshi(amount_msat))
    return parse_invoice(bolt11.encode(invoice, sha256(b"node" + preimage).hexdigest()))


class PlayWallet:
    def __init__(self, store: AgentStore, clock: Clock) -> None:
        self._store = store
        self._clock = clock
        self._watchers: list[Callable[[], None]] = []

    async def balance_msat(self) -> int:
        return await self._store.run(play.balance_msat)

    async def settled_since(self, since: int) -> list[Payment]:
        return await self._store.run(play.settled_since, since)

    async def create_invoice(self, amount_msat: int, memo: str, *, expiry_seconds: int = 3600) -> Invoice:
        import bolt11  # heavy, and many agents never make an invoice

        if amount_msat <= 0:
            raise WalletError("An invoice needs an amount above zero.")
        tags = bolt11.Tags()
        tags.add(bolt11.TagChar.payment_hash, secrets.token_hex(32))
        tags.add(bolt11.TagChar.payment_secret, secrets.token_hex(32))
        tags.add(bolt11.TagChar.description, f"{memo[:MAX_MEMO_CHARS]} (play money)")
        tags.add(bolt11.TagChar.expire_time, expiry_seconds)
        invoice = bolt11.Bolt11("bcrt", int(self._clock()), tags, bolt11.MilliSatoshi(amount_msat))
        return parse_invoice(bolt11.encode(invoice, secrets.token_hex(32)))

    async def receive(self, invoice: Invoice) -> None:
        """Paying one invoice twice adds its amount once."""
        payment = Payment(invoice.payment_hash, invoice.amount_msat or 0, 0, int(self._clock()), "play money")
        await self._store.change(play.add, payment)
        for on_change in self._watchers:
            on_change()

    async def watch(self, on_change: Callable[[], None]) -> None:
        self._watchers.append(on_change)
        try:
            on_change()
            await anyio.sleep_forever()
        finally:
            self._watchers.remove(on_change)
