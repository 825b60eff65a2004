"""A Cashu mint in memory, with real cryptography and faults, behind the real client.

tests/cashu/test_mint_contract.py holds it to Nutshell. It uses no randomness and no time but its clock's.
"""

import json
from collections import defaultdict, deque
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from hashlib import sha256

import anyio
from anyio.lowlevel import checkpoint

from dormouse.base.endpoint import NoReplyError, Reply
from dormouse.base.errors import UsageError
from dormouse.cashu.amounts import split
from dormouse.cashu.keysets import Keyset
from dormouse.cashu.locks import locked_output
from dormouse.cashu.proofs import Signature, make_output, unblind
from dormouse.cashu.tokens import Token
from dormouse.lightning.invoices import Invoice, parse_invoice
from dormouse.testing.wallet import MemoryWallet
from dormouse.wallets.cashu.mint import Mint
from dormouse.wallets.cashu.mint_errors import Code
from tests.support.fake_mint_books import Books, RefusalError, is_signed, require

OPERATIONS = {  # named as the client's methods; a path that ends in a slash is followed by an id
    "info": "info",
    "keysets": "keysets",
    "keys/": "keys",
    "mint/quote/bolt11": "mint_quote",
    "mint/quote/bolt11/": "mint_quote_state",
    "mint/bolt11": "mint",
    "swap": "swap",
    "melt/quote/bolt11": "melt_quote",
    "melt/quote/bolt11/": "melt_quote_state",
    "melt/bolt11": "melt",
    "checkstate": "states",
    "restore": "restore",
}
FAULTS = ("request lost", "request late", "answer lost", "answer garbled", "rate limited", "error", "error afterwards")

_parse_invoice = lru_cache(maxsize=1024)(parse_invoice)


@dataclass
class Deposit:
    invoice: Invoice
    pubkey: str | None
    issued: bool = False


@dataclass
class Melt:
    invoice: Invoice
    amount: int
    fee_reserve: int
    state: str = "UNPAID"
    inputs: dict = field(default_factory=dict)
    input_fee: int = 0
    blanks: list = field(default_factory=list)
    change: list = field(default_factory=list)


class FakeMint:
    """`lightning` is its node, a `MemoryWallet` that never runs dry: join it to others through their `peers`.

    `dleq=False` leaves out the DLEQ proofs, which are most of the computing on both sides.
    """

    def __init__(self, clock, url="https://mint.example", *, fee_ppk=0, version="01", lightning=None, dleq=True):
        self.clock = clock
        self.url = url
        self.lightning = lightning or MemoryWallet(clock, url)
        self.books = Books(url, dleq)
        self.books.add_keyset(version, fee_ppk, None)
        self.nuts = {7, 8, 9, 10, 11, 12, 20}  # without 20 it locks no quote
        self.takes_descriptions = True
        self.quote_seconds = 3600  # as on Nutshell, even a paid quote cannot be minted after that
        self.down = False
        self.melts = "paid"  # or "pending", until `settle`, or "failed"
        self.routing_fee = 0  # in sats, up to the quote's reserve
        self.requests = []  # the operations that reached it
        self.on_request = lambda operation, body: None  # called as one arrives
        self.deposits = {}
        self.melt_quotes = {}
        self.fees_taken = 0  # for inputs and routing, and change that found no blank output
        self._faults = defaultdict(deque)
        self._late = []

    def client(self):
        return Mint(self)

    @property
    def keyset(self):
        """The active one."""
        return [*self.books.keysets.values()][-1]

    @property
    def outstanding(self):
        """The sats that it owes: signed and not spent, pending ones too."""
        return sum(each["amount"] for each in self.books.signed.values()) - sum(self.books.spent.values())

    @property
    def pending_melts(self):
        return [quote_id for quote_id, melt in self.melt_quotes.items() if melt.state == "PENDING"]

    def fail_next(self, operation, *faults):
        """The next calls of that method of the client meet these `FAULTS`. A late one waits for `deliver_late`."""
        assert operation in OPERATIONS.values() and set(faults) <= set(FAULTS)
        self._faults[operation] += faults

    def deliver_late(self):
        while self._late:
            self._answer(*self._late.pop(0))

    def heal(self):
        self.down, self.melts = False, "paid"
        self._faults.clear()

    def rotate(self, *, fee_ppk=None, version=None, final_expiry=None):
        fee_ppk = self.keyset.input_fee_ppk if fee_ppk is None else fee_ppk
        return self.books.add_keyset(version or self.keyset.id[:2], fee_ppk, final_expiry)

    def pay(self, invoice):
        """Someone pays one of its invoices, given as itself, its text or its hash."""
        self.lightning.settle(invoice)

    def issue(self, sats, locked_to=None, *, amounts=None, secret=None):
        """A stranger's token. `amounts` chooses its coins; `secret` makes each one's secret from a nonce."""
        keyset, proofs = Keyset(self.keyset.id, self.books.public_keys[self.keyset.id]), []
        for amount in amounts or split(sats):
            nonce, r = (sha256(f"{self.url} {use} {len(self.books.signed)}".encode()).digest() for use in "nr")
            if locked_to:
                output = locked_output(amount, keyset.id, locked_to, nonce)
            else:
                output = make_output(amount, keyset.id, secret(nonce.hex()) if secret else nonce.hex(), r)
            proofs.append(unblind(output, Signature.from_json(self.books.sign(output.to_json())), keyset))
        return Token(self.url, tuple(proofs))

    def spend(self, proofs):
        """Someone takes these coins out of the mint. Raises `RefusalError` if they cannot."""
        amounts, _ = self.books.check_inputs([proof.to_input() for proof in proofs], self.clock())
        self.books.spent |= amounts
        return sum(amounts.values())

    def settle(self, quote_id, paid=True):
        """Ends a pending melt."""
        melt = self.melt_quotes[quote_id]
        assert melt.state == "PENDING"
        self.books.pending = {y: sats for y, sats in self.books.pending.items() if y not in melt.inputs}
        self.books.pending_outputs -= {blank["B_"] for blank in melt.blanks}
        melt.state = "PAID" if paid else "UNPAID"
        if paid:
            routing_fee, left = min(self.routing_fee, melt.fee_reserve), sum(melt.inputs.values()) - melt.amount
            coins = split(left - melt.input_fee - routing_fee)[::-1]
            change = zip(melt.blanks, coins, strict=False)
            melt.change = [self.books.sign(blank | {"amount": coin}) for blank, coin in change]
            self.books.spent |= melt.inputs
            self.fees_taken += left - sum(each["amount"] for each in melt.change)
            self.lightning._send(melt.invoice, routing_fee * 1000)

    async def request(self, path, seconds, body=None):
        await checkpoint()
        if self.down:
            raise NoReplyError("cannot be reached", worth_retrying=True, sent=False)
        path, name = path.removeprefix("/v1/"), path.rpartition("/")[2]
        operation = OPERATIONS.get(path) or OPERATIONS[path.removesuffix(name)]
        argument = name if body is None else json.loads(json.dumps(body))
        fault = self._faults[operation].popleft() if self._faults[operation] else None
        if fault == "rate limited":
            return Reply(429, {"retry-after": "10"}, {"detail": "Rate limit exceeded."})
        if fault == "request late":
            self._late.append((operation, argument))
        reply = None if fault in ("request lost", "request late", "error") else self._answer(operation, argument)
        await checkpoint()  # a crash here finds the work done and the answer unheard
        if fault in ("request lost", "request late", "answer lost"):
            await anyio.sleep(seconds)
            raise NoReplyError("did not answer in time")
        if fault in ("error", "error afterwards"):
            return Reply(400, {}, {"detail": "database is locked", "code": 0})
        return Reply(502, {}, None) if fault == "answer garbled" else reply

    def _answer(self, operation, argument):
        self.requests.append(operation)
        self.on_request(operation, argument)
        try:
            return Reply(200, {}, getattr(self, f"_{operation}")(argument))
        except RefusalError as refusal:
            return Reply(400, {}, {"detail": "refused", "code": refusal.code})

    def _info(self, _):
        method = {"method": "bolt11", "unit": "sat", "options": {"description": self.takes_descriptions}}
        nuts = {str(number): {"supported": True} for number in self.nuts}
        return {"name": "Fake mint", "nuts": nuts | {"4": {"methods": [method]}, "5": {"methods": [method]}}}

    def _keysets(self, _):
        return {"keysets": [asdict(info) for info in self.books.keysets.values()]}

    def _keys(self, keyset_id):
        require(keyset_id in self.books.keysets, Code.KEYSET_UNKNOWN)
        keys = {str(amount): key for amount, key in self.books.public_keys[keyset_id].items()}
        return {"keysets": [{"id": keyset_id, "unit": "sat", "keys": keys}]}

    def _mint_quote(self, body):
        require(body["amount"] > 0, Code.UNSTATED)
        require(self.takes_descriptions or "description" not in body, Code.NOT_ALLOWED)
        memo = body.get("description", "")
        invoice = self.lightning.issue(body["amount"] * 1000, memo, expiry_seconds=self.quote_seconds)
        quote_id = f"deposit-{len(self.deposits)}"
        self.deposits[quote_id] = Deposit(invoice, body.get("pubkey") if 20 in self.nuts else None)
        return self._mint_quote_state(quote_id)

    def _mint_quote_state(self, quote_id):
        require(quote_id in self.deposits, Code.UNSTATED)
        deposit = self.deposits[quote_id]
        invoice = deposit.invoice
        state = "ISSUED" if deposit.issued else "PAID" if self._is_paid(invoice) else "UNPAID"
        quote = {"quote": quote_id, "request": invoice.bolt11, "expiry": invoice.expires_at}
        return quote | {"state": state, "pubkey": deposit.pubkey}

    def _mint(self, body):
        sats = self.books.check_outputs(body["outputs"])
        state, deposit = self._mint_quote_state(body["quote"])["state"], self.deposits[body["quote"]]
        require(state != "ISSUED", Code.QUOTE_ISSUED)
        require(state == "PAID", Code.QUOTE_UNPAID)
        require(sats * 1000 == deposit.invoice.amount_msat, Code.INVALID_TRANSACTION)
        require(self.clock() <= deposit.invoice.expires_at, Code.INVALID_TRANSACTION)
        if deposit.pubkey:
            message = body["quote"] + "".join(output["B_"] for output in body["outputs"])
            require(is_signed(deposit.pubkey, message.encode(), body.get("signature", "")), Code.QUOTE_SIGNATURE)
        deposit.issued = True
        return {"signatures": [self.books.sign(output) for output in body["outputs"]]}

    def _swap(self, body):
        inputs, fee = self.books.check_inputs(body["inputs"], self.clock())
        require(self.books.check_outputs(body["outputs"]) + fee == sum(inputs.values()), Code.INVALID_TRANSACTION)
        self.books.spent |= inputs
        self.fees_taken += fee
        return {"signatures": [self.books.sign(output) for output in body["outputs"]]}

    def _melt_quote(self, body):
        known = (node.invoices.get(body["request"]) for node in (self.lightning, *self.lightning.peers))
        try:
            invoice = next(filter(None, known), None) or _parse_invoice(body["request"])
        except UsageError:
            raise RefusalError(Code.UNSTATED) from None
        require(invoice.amount_msat, Code.UNSTATED)
        is_own = invoice.bolt11 in self.lightning.invoices
        require(not (is_own and self._is_paid(invoice)) and not self._has_melted(invoice), Code.INVALID_TRANSACTION)
        sats, quote_id = -(-invoice.amount_msat // 1000), f"melt-{len(self.melt_quotes)}"
        self.melt_quotes[quote_id] = Melt(invoice, sats, 0 if is_own else max(2, -(-sats // 100)))
        return self._melt_quote_state(quote_id)

    def _melt_quote_state(self, quote_id):
        require(quote_id in self.melt_quotes, Code.UNSTATED)
        melt = self.melt_quotes[quote_id]
        has_preimage = melt.state == "PAID" and melt.invoice.bolt11 not in self.lightning.invoices
        preimage = self.lightning.preimage(melt.invoice.payment_hash) if has_preimage else None
        quote = {"quote": quote_id, "amount": melt.amount, "fee_reserve": melt.fee_reserve, "state": melt.state}
        return quote | {"expiry": melt.invoice.expires_at, "payment_preimage": preimage, "change": melt.change}

    def _melt(self, body):
        require(body["quote"] in self.melt_quotes, Code.UNSTATED)
        melt = self.melt_quotes[body["quote"]]
        require(melt.state == "UNPAID", Code.INVALID_TRANSACTION)
        self.books.check_outputs(body["outputs"], blank=True)
        inputs, fee = self.books.check_inputs(body["inputs"], self.clock())
        require(sum(inputs.values()) >= melt.amount + melt.fee_reserve + fee, Code.INVALID_TRANSACTION)
        require(not self._has_melted(melt.invoice), Code.INVALID_TRANSACTION)
        is_payable = self.clock() < melt.invoice.expires_at and not self._is_paid(melt.invoice)
        require(is_payable and self.melts != "failed", Code.PAYMENT_FAILED)
        melt.state, melt.inputs, melt.input_fee, melt.blanks = "PENDING", inputs, fee, body["outputs"]
        self.books.pending |= inputs
        self.books.pending_outputs |= {blank["B_"] for blank in melt.blanks}
        if self.melts == "paid":
            self.settle(body["quote"])
        return self._melt_quote_state(body["quote"])

    def _states(self, body):
        return {"states": [{"Y": y, "state": self.books.state(y)} for y in body["Ys"]]}

    def _restore(self, body):
        known = [output for output in body["outputs"] if output["B_"] in self.books.signed]
        return {"outputs": known, "signatures": [self.books.signed[output["B_"]] for output in known]}

    def _has_melted(self, invoice):
        melts = (each for each in self.melt_quotes.values() if each.state != "UNPAID")
        return any(each.invoice.payment_hash == invoice.payment_hash for each in melts)

    def _is_paid(self, invoice):
        issuer = self.lightning.issuer_of(invoice.payment_hash)
        return issuer is not None and issuer.has_received(invoice.payment_hash)
