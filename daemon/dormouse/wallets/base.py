"""What an agent needs of a wallet. Every failure is a `WalletError`, never a balance of zero."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Protocol, cast

from dormouse.lightning.invoices import Invoice
from dormouse.wallets.limitations import Limitation

if TYPE_CHECKING:  # the quick commands load no asyncio
    from dormouse.base.scheduler import Tasks
    from dormouse.cashu.tokens import Token
    from dormouse.store.connection import Tx

MIN_FEE_RESERVE_MSAT = 2000  # LNbits'
MIN_NWC_FEE_RESERVE_MSAT = 10_000  # Alby Hub's and Electrum's
MIN_MINT_FEE_RESERVE_MSAT = 10_000  # a mint sets aside up to 2% for routing, and at least a few sats
INPUT_FEES_MSAT = 5000  # what it may charge on top, for the proofs that pay
PROBE_MSAT = 1_000_000  # for an invoice that only tries the wallet: some make no small ones
PLAY_MEMO = "play money"  # on a payment of the play wallet that has no memo of its own
MINT_FEES_MEMO = "mint fees"  # on what a mint charged for changing the wallet's own proofs
RECOVERED_MEMO = "found at the mint"  # on ecash of the agent's that its records lacked


class PayState(StrEnum):
    """What is known of an outgoing payment."""

    SETTLED = "settled"
    """This wallet has paid it, now or earlier."""
    FAILED = "failed"
    """The wallet says for certain that nothing was or will be paid."""
    PENDING = "pending"
    """In flight, or not known: the money may be gone."""
    NOT_FOUND = "not_found"
    """From a lookup only. Soon after a payment was sent, the wallet may just not have it yet."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """What became of an outgoing payment."""

    state: PayState
    fee_msat: int = 0
    """What a settled payment cost beyond its amount."""
    words: str = ""
    """Why it failed or is in doubt. They are logged and stored, so they hold no secret."""
    request_lifetime_seconds: int = 900
    """For how long after it was sent the request may still reach the wallet."""
    has_expired: bool = False
    """Of a PENDING one: the wallet says only "expired", so it has failed unless the balance still lacks it."""
    preimage: str = field(default="", repr=False, compare=False)
    """Of a settled payment, in hex, if the wallet knows it. Most sellers of a service want it as proof."""


@dataclass(frozen=True, slots=True)
class WalletInfo:
    """Which wallet a connection opens, and what it may do there."""

    id: str
    """The same for two connections to one wallet, as far as can be known. It holds no secret."""
    can_pay: bool
    network: str | None
    """As in `Invoice.network`, or None if the wallet does not say."""
    can_list: bool = True
    """If not, `settled_since` knows only of payments that this process made, asked for or was told of."""
    can_invoice: bool = True
    caps_balance: bool = False
    """If so, `balance_msat` is only the least that the wallet holds, and may stand still while money moves."""
    limitations: tuple[Limitation, ...] = ()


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
    description: str = field(default="", repr=False)
    """The full description or zap request, where the wallet keeps it. As untrusted as the memo."""


class Wallet(Protocol):
    """What an agent needs of a Lightning wallet. A call that cannot tell raises `WalletError`, and never guesses."""

    async def balance_msat(self) -> int:
        """What the wallet holds now."""

    async def info(self) -> WalletInfo:
        """Which wallet this is, and what this connection to it may do."""

    async def create_invoice(
        self, amount_msat: int, memo: str, *, expiry_seconds: int = 3600, hashed_description: str | None = None
    ) -> Invoice:
        """An invoice for exactly this amount. A wallet that would round it refuses instead.

        With `hashed_description`, the invoice carries the SHA-256 of that text instead of the memo.
        A wallet that cannot do that raises `NoDescriptionHashError`.
        """

    async def received_preimage(self, payment_hash: str) -> str | None:
        """None unless this incoming invoice is settled; empty if it is, but its preimage is not known."""

    async def pay(self, invoice: Invoice) -> Outcome:
        """One attempt. It never raises `WalletError`: silence or an odd reply is PENDING.

        An invoice that this wallet has paid before is SETTLED. After a cancellation the outcome is unknown.
        """

    async def lookup_payment(self, payment_hash: str) -> Outcome:
        """What became of an outgoing payment. Raises `WalletError` if the wallet cannot say."""

    async def settled_since(self, since: int) -> list[Payment]:
        """Every payment that settled at or after `since`, however old its invoice; oldest first.

        A wallet that keeps no date of settling dates a payment by its invoice, and adds those that may be that late.
        """

    def watch(self, tasks: "Tasks", on_change: Callable[[], None]) -> None:
        """Until `tasks` are closed, call `on_change` when money may have moved, and after each (re)connection.

        A call is only a hint to read the wallet: it may be repeated, forged or missing.
        Only an open socket of the wallet's own may keep a task. A wallet that leaves this out is only polled.
        """
        return


class TokenRefusal(StrEnum):
    """Why a token moved nothing. Each value ends a sentence that begins "The token"."""

    MALFORMED = "cannot be read"
    OTHER_MINT = "is from a mint that this agent does not use"
    OTHER_UNIT = "is not in sats"
    LOCKED = "is locked to another key"
    FORGED = "is not valid at its mint"
    SPENT = "has been spent"
    DUST = "is worth no more than the mint's fee for taking it"
    TOO_LARGE = "has too many proofs"
    BUSY = "came while too many others were waiting"


@dataclass(frozen=True, slots=True)
class Taking:
    """What has become of a token that the wallet was given. With neither field set, it still waits for the mint."""

    amount_msat: int = 0
    """What it brought, after the mint's fee."""
    refusal: TokenRefusal | None = None

    @property
    def is_waiting(self) -> bool:
        return not (self.amount_msat or self.refusal)


@dataclass(frozen=True, slots=True)
class TakingEnded:
    """The store's news that a queued token was taken or refused. A crash loses it, and `taking` still tells."""

    reference: str


BeforeSending = Callable[[], Awaitable[str | None]]
"""Awaited once a payment is in the wallet's tables, and before the mint hears of it. Returns why not to send it."""


class EcashWallet(Wallet, Protocol):
    """A wallet that also takes and makes Cashu tokens.

    A `reference` is the caller's lasting name for one token. It stands where a payment hash would: in `settled_since`,
    in `lookup_payment` and in the ledger. It must hold no secret.
    """

    @property
    def mint_url(self) -> str:
        """The only mint that it deals with."""

    @property
    def lock_pubkey(self) -> str:
        """What others lock tokens to: 66 hex digits that begin with 02. It is not the agent's own key."""

    async def known_info(self) -> WalletInfo:
        """As `info`, but it asks for no invoice, so the network may be unknown."""

    def queue_token(
        self, tx: "Tx", reference: str, token: "Token | str", memo: str, *, goes_first: bool = False
    ) -> Taking:
        """Keeps a token, to be swapped after the commit. A known reference gives its state, and queues nothing.

        What the token alone shows to be bad is refused at once, and is not stored.
        """

    def taking(self, tx: "Tx", reference: str) -> Taking | None:
        """None if the reference is unknown. A refusal by the mint is kept for a day, and an income for a week."""

    async def take_token(self, reference: str, token: "Token | str", memo: str) -> Taking:
        """Queues a token and swaps it now. If the mint does not answer it goes on waiting, and is swapped later."""

    async def pay(self, invoice: Invoice, before_sending: BeforeSending | None = None) -> Outcome:
        """As any wallet's."""

    async def make_token(
        self, reference: str, amount_sats: int, locked_to: str | None, before_sending: BeforeSending | None = None
    ) -> Outcome:
        """As `pay`, and SETTLED once the token exists. Call it through `Payer.pay_token`, which keeps the books."""

    async def token_made(self, reference: str) -> "Token | None":
        """The same each time. It is kept for a week, and after that until it has been claimed, unless it is locked."""

    async def take_back(self, reference: str, memo: str) -> Taking:
        """Of a plain token that it made, as an income under `back-REFERENCE`. One that was claimed is SPENT."""


def as_ecash(wallet: Wallet) -> EcashWallet | None:
    return cast(EcashWallet, wallet) if hasattr(type(wallet), "queue_token") else None


def is_watched(wallet: Wallet) -> bool:
    return getattr(type(wallet), "watch", Wallet.watch) is not Wallet.watch


def fee_reserve_msat(amount_msat: int, wallet_kind: str | None = None) -> int:
    """What to set aside for routing: 1%, and no less than the wallet itself sets aside, where that is known."""
    if wallet_kind == "cashu":
        return max(MIN_MINT_FEE_RESERVE_MSAT, amount_msat // 50) + INPUT_FEES_MSAT
    is_small = wallet_kind in (None, "lnbits", "play")
    return max(MIN_FEE_RESERVE_MSAT if is_small else MIN_NWC_FEE_RESERVE_MSAT, amount_msat // 100)
