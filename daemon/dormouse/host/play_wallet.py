"""Play money. Its invoices are for regtest, so no real wallet will pay one; `receive` stands in for the payer."""

import re
import secrets
from collections.abc import Callable
from hashlib import sha256

from coincurve import PrivateKey

from dormouse.base.clock import Clock
from dormouse.base.errors import UsageError
from dormouse.base.scheduler import Tasks
from dormouse.host import play_payments
from dormouse.lightning.invoices import Invoice, Network, parse_invoice
from dormouse.store import agents
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.wallets.base import PLAY_MEMO, Outcome, Payment, PayState, Wallet, WalletInfo
from dormouse.wallets.checks import check_invoice_request, cut_memo, hash_of, opaque_id

MAX_MEMO_CHARS = 150  # an invoice's description holds 639 bytes

_CURRENCIES = {"mainnet": "bc", "testnet": "tb", "signet": "tbs", "regtest": "bcrt"}
_INVOICE = re.compile(r"\bln(?:bc|tb)[0-9a-z]+", re.IGNORECASE | re.ASCII)


def invoice_in(text: str) -> str | None:
    """People paste the whole message that held it."""
    return max(_INVOICE.findall(text), key=len, default=None)


def sign_invoice(
    preimage: bytes,
    amount_msat: int,
    memo: str,
    created_at: int,
    expiry_seconds: int,
    description_hash: str | None,
    network: Network = "regtest",
    node: bytes | None = None,
) -> Invoice:
    """A well-formed invoice from a node that does not exist. `node` is its secret key, by default a new one."""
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
    return parse_invoice(bolt11.encode(invoice, (node or _node_key(preimage)).hex()))


def _node_key(seed: bytes) -> bytes:
    return sha256(b"node" + seed).digest()


def _is_made_by(pubkey: str, invoice: Invoice) -> bool:
    return invoice.payee == PrivateKey(_node_key(bytes.fromhex(pubkey))).public_key.format().hex()


def _payee_of(tx: Tx, invoice: Invoice) -> Tx | None:
    """The agent itself, or one of its home that the memo names."""
    sql = "SELECT id, pubkey FROM agents WHERE id = :agent OR instr(:memo, name)"
    for agent_id, pubkey in tx.rows(sql, memo=invoice.description or ""):
        if _is_made_by(pubkey, invoice):
            return tx if agent_id == tx.agent else Tx(tx.db, agent_id)
    return None


class PlayWallet:
    def __init__(self, store: AgentStore, clock: Clock) -> None:
        self._store = store
        self._clock = clock
        self._watchers: list[Callable[[], None]] = []

    async def balance_msat(self) -> int:
        return await self._store.read(play_payments.balance_msat)

    async def settled_since(self, since: int) -> list[Payment]:
        return await self._store.read(play_payments.settled_since, since)

    async def info(self) -> WalletInfo:
        agent = await self._store.read(agents.load)
        return WalletInfo(opaque_id("play", agent.pubkey), can_pay=True, network="regtest")

    async def create_invoice(
        self, amount_msat: int, memo: str, *, expiry_seconds: int = 3600, hashed_description: str | None = None
    ) -> Invoice:
        check_invoice_request(amount_msat, expiry_seconds)
        memo, now = f"{memo[:MAX_MEMO_CHARS]} (play money)", int(self._clock())
        preimage, node = secrets.token_bytes(32), await self._node()
        return sign_invoice(preimage, amount_msat, memo, now, expiry_seconds, hash_of(hashed_description), node=node)

    async def received_preimage(self, payment_hash: str) -> str | None:
        return "" if await self._store.read(play_payments.has_received, payment_hash) else None

    async def pay(self, invoice: Invoice) -> Outcome:
        """The amount leaves the play balance and reaches nobody, unless an agent of this home made the invoice."""
        now = int(self._clock())
        if await self._store.read(play_payments.has_sent, invoice.payment_hash):
            return Outcome(PayState.SETTLED)
        if invoice.network != "regtest":
            return Outcome(PayState.FAILED, words="Play money pays only regtest invoices, which start with lnbcrt.")
        if invoice.amount_msat is None or invoice.expires_at <= now:
            return Outcome(PayState.FAILED, words="The invoice has expired or names no amount. Ask for another.")
        memo = invoice.description or PLAY_MEMO
        payment = Payment(invoice.payment_hash, -invoice.amount_msat, 0, now, PLAY_MEMO)
        outcome = await self._store.write(lambda tx: play_payments.send(tx, payment, _payee_of(tx, invoice), memo))
        self._note_moved()
        return outcome

    async def lookup_payment(self, payment_hash: str) -> Outcome:
        return Outcome(
            PayState.SETTLED if await self._store.read(play_payments.has_sent, payment_hash) else PayState.NOT_FOUND
        )

    async def receive(self, invoice: Invoice) -> bool:
        """Returns whether it was unpaid, since paying one invoice twice adds its amount once."""
        memo = invoice.description or PLAY_MEMO  # it says whose credit the payment buys
        payment = Payment(invoice.payment_hash, invoice.amount_msat or 0, 0, int(self._clock()), memo)
        is_new = await self._store.write(play_payments.add, payment)
        self._note_moved()
        return is_new

    async def pay_as_buyer(self, text: str) -> Invoice:
        """Has the invoice in `text` paid as if by whoever was sent it. Raises UsageError where a real wallet would."""
        invoice = parse_invoice(invoice_in(text) or "")
        if not await self._is_own(invoice):
            raise UsageError("This agent did not make that invoice. Give one that it sent on play money.")
        if invoice.expires_at <= self._clock():
            raise UsageError("That invoice has expired. Ask the agent for another.")
        if not await self.receive(invoice):
            raise UsageError("That invoice has been paid already.")
        return invoice

    def watch(self, tasks: Tasks, on_change: Callable[[], None]) -> None:
        self._watchers.append(on_change)
        tasks.on_close(lambda: self._watchers.remove(on_change))
        on_change()

    def _note_moved(self) -> None:
        for on_change in self._watchers:
            on_change()

    async def _node(self) -> bytes:
        """The same in every process and after a revival, so that the wallet always knows its own invoices."""
        return _node_key(bytes.fromhex((await self._store.read(agents.load)).pubkey))

    async def _is_own(self, invoice: Invoice) -> bool:
        return _is_made_by((await self._store.read(agents.load)).pubkey, invoice)


def play_wallet(wallet: Wallet) -> PlayWallet:
    if not isinstance(wallet, PlayWallet):
        raise UsageError("This agent has a real wallet, so pay its invoice from a Lightning wallet.")
    return wallet
