"""The mint of a run, and what it and the payers know of the money. Nothing here reads the daemon's books."""

import json
import random
from dataclasses import dataclass, field

import anyio

from dormouse.base.clock import HOUR, MINUTE
from dormouse.cashu.keysets import Keyset
from dormouse.cashu.proofs import Signature, unblind
from dormouse.cashu.seed import Seed
from dormouse.wallets.base import PayState
from tests.simulation.bank import Sending
from tests.support.fake_mint import FAULTS, OPERATIONS, FakeMint

RESTORE_BATCH, RESTORE_GAP = 100, 300  # as NUT-13 advises other wallets
MOVES_MONEY = ("mint", "swap", "melt")
_STATES = {"PAID": PayState.SETTLED, "PENDING": PayState.PENDING, "UNPAID": PayState.FAILED}


@dataclass
class Offer:
    """One payment to the agent. Each has senders of its own, so their credit is that payment's alone."""

    words: str
    senders: list  # the payer, and then whoever copied it; nobody for the owner's
    proofs: tuple = ()
    deposit: object = None  # the mint's record of the invoice
    is_good: bool = True
    brought_sats: int = 0  # after the mint's fee
    collections: list = field(default_factory=list)  # the life that asked for each, and when
    longest_chance: float = 0  # seconds on end in which an invoice could have been collected


@dataclass(frozen=True)
class Melting:
    """A melt, as the bank sees any payment."""

    melt: object

    @property
    def invoice(self):
        return self.melt.invoice

    @property
    def state(self):
        return _STATES[self.melt.state]


class Market:
    def __init__(self, sim, seed):
        self._sim, self._rng = sim, random.Random(f"mint {seed}")
        rng = self._rng
        fee_ppk, version = rng.choice([0, 100, 100, 1000]), rng.choice(["00", "01", "01"])
        self.mint = mint = FakeMint(sim.world.clock, fee_ppk=fee_ppk, version=version, dleq=rng.random() < 0.15)
        mint.quote_seconds = 15 * MINUTE  # the asking after an unpaid one is most of what a life costs
        mint.lightning.peers = [sim.bank.shop]
        sim.world.mints[mint.url] = mint
        self.fault_chance = rng.choice([0.1, 0.3, 0.5])  # of a request that moves money; a fifth of it for the others
        self.offers = []
        self.strangers_proofs = []  # all that the mint has issued to others
        self.takers = {}  # of the agent's nutzaps, by bill
        self.quoted_at = {}  # by payment hash
        self._askers = {}  # the life that last sent each request, and when: a late one can outlive its sender
        self._request, self._answer = mint.request, mint._answer
        mint.request, mint._answer = self._faulty_request, self._watched_answer

    def issue(self, sats, locked_to=None, **options):
        token = self.mint.issue(sats, locked_to, **options)
        self.strangers_proofs += token.proofs
        return token

    def offer(self, words, senders, **fields):
        self.offers.append(Offer(f"offer {len(self.offers) + 1}, {words}", senders, **fields))
        self._sim.note(self.offers[-1].words)
        return self.offers[-1]

    def unspent(self, proofs):
        return [proof for proof in proofs if self.mint.books.state(proof.y) == "UNSPENT"]

    def restore(self):
        """The unspent proofs that another wallet finds from the words alone."""
        books, found = self.mint.books, []
        seed = Seed.from_words(Seed.of_agent(self._sim.world.keys.secret_bytes()).words)
        for keyset_id in books.keysets:
            keyset, first, end = Keyset(keyset_id, books.public_keys[keyset_id]), 0, RESTORE_GAP
            while first < end:
                outputs = seed.outputs(keyset_id, first, [1] * RESTORE_BATCH)
                first += RESTORE_BATCH
                for output in (each for each in outputs if each.blinded in books.signed):
                    found.append(unblind(output, Signature.from_json(books.signed[output.blinded]), keyset))
                    end = first + RESTORE_GAP
        return self.unspent(found)

    async def _faulty_request(self, path, seconds, body=None):
        sim, mint, rng = self._sim, self.mint, self._rng
        name = path.removeprefix("/v1/")
        operation = OPERATIONS.get(name) or OPERATIONS[name.rpartition("/")[0] + "/"]
        chance = self.fault_chance / (1 if operation in MOVES_MONEY else 5)
        if not (sim.is_calm or mint.down) and rng.random() < chance:
            mint.fail_next(operation, fault := rng.choice(FAULTS))
            sim.note(f"the mint's {operation}: {fault}")
            sim.count("requests to the mint that met a fault")
            if fault == "request late":
                sim.world.tasks.start_soon(self._deliver_late, rng.choice([0.5, 20, 2 * MINUTE]))
        if operation in MOVES_MONEY:
            self._askers[json.dumps(body)] = sim.lives.current, anyio.current_time()
        if operation == "melt":
            mint.melts = "paid" if sim.is_calm else rng.choice(["paid", "paid", "pending", "pending", "failed"])
            mint.routing_fee = rng.randrange(3)
        return await self._request(path, seconds, body)

    async def _deliver_late(self, seconds):
        await anyio.sleep(seconds)
        self.mint.deliver_late()

    def _watched_answer(self, operation, argument):
        sim, mint = self._sim, self.mint
        reply = self._answer(operation, argument)
        if operation in MOVES_MONEY:
            sim.note(f"the mint answers a {operation} with {reply.status} {reply.body.get('code', '')}")
        if reply.status == 200:
            if operation == "mint_quote":
                self.quoted_at[mint.deposits[reply.body["quote"]].invoice.payment_hash] = anyio.current_time()
            elif operation == "melt":
                self._note_melt(argument["quote"])
            elif operation in MOVES_MONEY:
                self._note_collection(argument)
            if operation in (*MOVES_MONEY, "mint_quote", "melt_quote"):
                sim.lives.step(f"a {operation.replace('_', ' ')}")
        return reply

    def _note_collection(self, request):
        secrets = {proof["secret"] for proof in request.get("inputs", ())}
        deposit = self.mint.deposits.get(request.get("quote"))
        for offer in self.offers:
            if (deposit and offer.deposit is deposit) or any(proof.secret in secrets for proof in offer.proofs):
                offer.brought_sats += sum(output["amount"] for output in request["outputs"])
                offer.collections.append(self._askers[json.dumps(request)])
                self._sim.note(f"collected: {offer.words}")

    def _note_melt(self, quote_id):
        sim, melt = self._sim, self.mint.melt_quotes[quote_id]
        if all(each.payment.melt is not melt for each in sim.bank.sendings):
            sim.bank.sendings.append(Sending(Melting(melt), sim.lives.current, anyio.current_time()))
        if melt.state == "PENDING":
            sim.count("melts left pending")
            seconds, paid = self._rng.choice([3, MINUTE, 20 * MINUTE, HOUR]), self._rng.random() < 0.6
            sim.world.tasks.start_soon(self._settle, quote_id, seconds, paid)

    async def _settle(self, quote_id, seconds, paid):
        await anyio.sleep(seconds)
        self._sim.note(f"{quote_id} {'is paid' if paid else 'fails'}")
        self.mint.settle(quote_id, paid)
