"""No proof is lost or counted twice, by the mint's and the payers' own view."""

from dormouse.cashu.proofs import total
from dormouse.lightning.nutzaps import read_nutzap
from dormouse.nostr import kinds
from tests.simulation import internals
from tests.simulation.checks.base import Check
from tests.simulation.checks.health import Health
from tests.simulation.ecash import excuses


class Proofs(Check):
    """All that the mint owes is the agent's, a payer's or a payee's, and the wallet and the ledger have the agent's."""

    def __init__(self, sim):
        super().__init__(sim)
        self._forgotten = []

    def revived(self, life, position, heads, began):
        self._forgotten += excuses.forgotten_nutzaps(self.sim, life, position, heads, began)

    def ended(self):
        sim, market, life = self.sim, self.sim.market, self.sim.lives.current
        restored = {proof.y: proof.amount for proof in market.restore()}
        held = {y: amount for y, amount, _ in life.rows(internals.PROOFS)}
        given = {proof.y: proof for events in _nutzaps(sim).values() for each in events for proof in each.proofs}
        others_sats = total(market.unspent([*market.strangers_proofs, *given.values()]))
        own_sats = market.mint.outstanding - others_sats
        for sats in excuses.undelivered_sats(sim, self._forgotten, given.values()):
            sim.excuse(excuses.NUTZAP_FORGOTTEN, "not restored", f"{sats} sats are locked to a payee who lacks them")
            own_sats -= sats
        sim.count("proofs that the mint signed", len(market.mint.books.signed))

        missing_sats = own_sats - sum(restored.values())
        sim.require(not missing_sats, "not restored", f"{missing_sats} sats are nobody's, and the words miss them")
        lost = [amount for y, amount in restored.items() if y not in held]
        sim.require(not lost, "proof lost", f"the wallet lacks unspent proofs of {lost}")
        spent = [amount for y, amount in held.items() if market.mint.books.state(y) != "UNSPENT"]
        sim.require(not spent, "spent proof kept", f"the wallet has spent proofs of {spent}")
        tied = [amount for _, amount, held_by in life.rows(internals.PROOFS) if held_by]
        sim.require(not tied, "proof tied up", f"proofs of {tied} are still held")

        totals, booked_msat = life.rows(internals.TOTALS)[0], sum(row["wallet_msat"] for row in life.ledger())
        balance_msat = life.value(internals.ECASH_BALANCE)
        sim.require(balance_msat == own_sats * 1000, "balance", f"it is {balance_msat} msat, of {own_sats} sats")
        agrees = booked_msat == totals["wallet_msat"] == balance_msat and not totals["drift_msat"]
        sim.require(agrees, "ledger", f"it has {booked_msat} msat, and the wallet {balance_msat}: {dict(totals)}")


class Takings(Check):
    """Each good payment is collected, and its senders together get what it brought as credit, once."""

    def ended(self):
        sim, life = self.sim, self.sim.lives.current
        for offer in sim.market.offers:
            if offer.deposit and not offer.deposit.issued:
                sim.excuse(excuses.for_an_uncollected_invoice(sim, offer), "not collected", offer.words)
            elif offer.is_good:
                sim.require(not sim.market.unspent(offer.proofs), "not collected", offer.words)
            credit_sats = sum(life.value(internals.CREDIT_OF, each.pubkey) for each in offer.senders) / 1000
            words = f"{offer.words} brought {offer.brought_sats} sats, and gave {credit_sats} of credit"
            sim.require(credit_sats <= offer.brought_sats, "credited twice", words)
            if offer.senders and credit_sats < offer.brought_sats:
                sim.excuse(excuses.for_missing_credit(sim, offer), "not credited", words)
            sim.count("payments collected", bool(offer.collections))


class Bills(Check):
    """No bill is paid twice or unasked, and the books know how each payment ended."""

    def ended(self):
        sim, bank = self.sim, self.sim.bank
        for bill in sorted({bank.bill_of(each) for each in bank.sendings}):
            sim.count("bills paid", bool(bank.paid(bill)))
            sim.require(len(bank.paid(bill)) <= bank.orders[bill], "paid twice", bill)
        for bill, tokens in _nutzaps(sim).items():
            sim.count("nutzaps that the agent sent", bool(tokens))
            different = {frozenset(proof.y for proof in token.proofs) for token in tokens}
            sim.require(len(different) <= 1, "paid twice", f"{bill}, by nutzap")
        paid = {each.hash for each in bank.sendings if not each.has_failed}
        for payment_hash, state in sim.lives.current.rows(internals.PAYMENTS):
            words = f"{payment_hash[:8]} is {state} in the books"
            if state == "open":
                sim.excuse(excuses.for_an_open_payment(sim, payment_hash), "outcome", words)
            elif bank.shop.issuer_of(payment_hash):
                sim.require((state == "settled") == (payment_hash in paid), "outcome", words)


def _nutzaps(sim):
    """The tokens that each payee finds on the relays, by bill."""
    return {
        bill: [
            read_nutzap(event)
            for relay in sim.relays
            for event in relay.query({"kinds": [kinds.NUTZAP], "#p": [taker.pubkey]})
        ]
        for bill, taker in sim.market.takers.items()
    }


CHECKS = [Health, Proofs, Takings, Bills]
