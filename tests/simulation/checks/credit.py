"""Each zap has one row with its sender's name, and each person's credit is what they paid less what they used."""

from dormouse.nostr import kinds, nip44
from tests.simulation.checks import excuses
from tests.simulation.checks.answers import answers_by_message
from tests.simulation.checks.base import Check


class Credit(Check):
    def ended(self):
        sim, life = self.sim, self.sim.lives.current
        zaps = [message for message in sim.messages if message.is_zap]
        lost = {zap.id for zap in zaps if excuses.for_a_nameless_zap(sim, zap)}
        sim.count(f"excused, zap without a name: {excuses.INVOICE_LOST}", len(lost))
        for zap in zaps:
            if zap.issuer and zap.id not in lost:
                self._has_one_receipt(zap)
        answers = answers_by_message(sim)
        for person in sim.people:
            bought = {key: msat for key, (who, msat) in sim.bank.bought.items() if who is person and key not in lost}
            named = life.db.execute("SELECT ref FROM ledger WHERE kind = 'income' AND who = ?", (person.pubkey,))
            differing = bought.keys() ^ {ref for (ref,) in named}
            sim.require(not differing, "credit", f"{person.name}'s payments, and the rows in their name: {differing}")
            possible = {sum(bought.values())}
            for message in (message for message in sim.messages if message.writer is person):
                # Of two answers to one message, which a lost disk can excuse, only one is charged for.
                prices = {self._price_msat(answer) for answer in answers[message]} or {0}
                prices |= {0} if message.id in lost else set()
                sim.count("replies paid from credit", any(prices))
                possible = {left - price for left in possible for price in prices}
            held = life.value("SELECT total(msat) FROM credits WHERE pubkey = ?", person.pubkey)
            sim.require(held in possible, "credit", f"{person.name} has {held:.0f} msat, not {sorted(possible)}")

    def _price_msat(self, answer):
        keys = self.sim.world.keys
        sealed = next((tag[2] for tag in answer.tags if tag[0] == "automatic" and len(tag) > 2), None)
        return int(nip44.decrypt(keys, keys.pubkey, sealed).split()[1]) if sealed else 0

    def _has_one_receipt(self, zap):
        sim = self.sim
        wanted = {"kinds": [kinds.ZAP_RECEIPT], "authors": [sim.world.keys.pubkey]}

        def on(relays):
            return {event.id for relay in relays for event in relay.query(wanted) if zap.id in event.tag("bolt11")}

        receipts = on(sim.world.network.relays.values())
        sim.require(len(receipts) == 1, "receipt", f"{zap} has {len(receipts)} receipts")
        if not on(zap.writer.reads) and sim.require(
            len(sim.lives.all) > zap.issuer.number, "receipt", f"{zap}: unseen"
        ):
            sim.count("excused, receipt only on the agent's relays: the disk was lost before the sender's had it")
