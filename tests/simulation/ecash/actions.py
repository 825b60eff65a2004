"""People pay the agent with invoices, nutzaps and tokens, the owner has it pay, and the mint changes."""

import json
import re
from dataclasses import replace

import anyio

from dormouse.base.clock import MINUTE
from dormouse.cashu.locks import SigningKey
from dormouse.cashu.tokens import encode
from dormouse.nostr import kinds
from tests.simulation.actions import money, people
from tests.simulation.actions.spells import changed, some_seconds
from tests.simulation.cast import Correspondent

LOOK_SECONDS = 10
_DM_KINDS = [kinds.GIFT_WRAP, kinds.LEGACY_DM]
_INVOICE = re.compile(r"lnbcrt[0-9a-f]{64}")
_TAKERS_KEY = SigningKey(bytes([7]) * 32)


def _newcomer(sim):
    return Correspondent(sim.world, f"payer{len(sim.market.offers) + 1}", sim.relays)


def _some_sats(sim):
    return sim.rng.choice([21, 100, 500, 2100])


def _write(sim, person, text):
    people.send(sim, person, sim.rng.choice(_DM_KINDS), text, people.some_relays(sim))


def _later(sim, act):
    async def wait_and_act(seconds):
        await anyio.sleep(seconds)
        act()

    sim.world.tasks.start_soon(wait_and_act, sim.rng.choice([0, 0.5, 5, 10 * MINUTE]))


def fund(sim, sats):
    token = sim.market.issue(sats)
    sim.market.offer(f"the owner's token of {sats} sats", [], proofs=token.proofs)
    _write(sim, sim.owner, encode(token))


async def send_a_token(sim):
    """It may be sent again, by its owner or by someone else who has it."""
    person, token = _newcomer(sim), sim.market.issue(sats := _some_sats(sim))
    offer = sim.market.offer(f"a token of {sats} sats", [person], proofs=token.proofs)
    _write(sim, person, encode(token, sim.rng.choice([3, 4])))
    sim.count("tokens")
    if sim.rng.random() < 0.3:
        offer.senders += [_newcomer(sim)] * sim.rng.randrange(2)
        _later(sim, lambda: _write(sim, offer.senders[-1], f"cashu:{encode(token)}"))
        sim.count("tokens sent again")


async def send_a_bad_token(sim):
    market, person, flaw = sim.market, _newcomer(sim), sim.rng.choice(["spent", "forged", "locked"])
    token = market.issue(64, _TAKERS_KEY.public if flaw == "locked" else None)
    if flaw == "spent":
        market.mint.spend(token.proofs)
    elif flaw == "forged":
        token = replace(token, proofs=(replace(token.proofs[0], secret=sim.rng.randbytes(32).hex(), dleq=None),))
    market.offer(f"a {flaw} token", [person], proofs=token.proofs, is_good=False)
    _write(sim, person, encode(token))
    sim.count("tokens that were spent, forged or locked")


async def nutzap(sim):
    """Someone else may publish its proofs again, or one of them."""
    wanted = {"kinds": [kinds.NUTZAP_TERMS], "authors": [sim.world.keys.pubkey]}
    if not (terms := [event for relay in sim.relays for event in relay.query(wanted)]):
        return
    person, token = _newcomer(sim), sim.market.issue(sats := _some_sats(sim), "02" + terms[0].tag("pubkey"))
    offer = sim.market.offer(f"a nutzap of {sats} sats", [person], proofs=token.proofs)

    def publish(sender, proofs):
        tags = [["proof", json.dumps(proof.to_json())] for proof in proofs]
        tags += [["u", token.mint], ["unit", token.unit], ["p", sim.world.keys.pubkey]]
        sender.publish(kinds.NUTZAP, "", tags, relays=people.some_relays(sim))

    publish(person, token.proofs)
    sim.count("nutzaps")
    if sim.rng.random() < 0.4:
        offer.senders.append(_newcomer(sim))
        _later(sim, lambda: publish(offer.senders[-1], sim.rng.choice([token.proofs, token.proofs[-1:]])))
        sim.count("nutzaps republished")


async def pay_an_invoice(sim):
    person = _newcomer(sim)
    _write(sim, person, f"/fund {sim.rng.choice([400, 1000])}")
    sim.world.tasks.start_soon(_pay_when_invoiced, sim, person, sim.rng.choice([0, 0, 30, 5 * MINUTE]))


async def _pay_when_invoiced(sim, person, delay):
    mint = sim.market.mint
    for seconds in (1, 3, 30, 5 * MINUTE):
        await anyio.sleep(seconds)
        if found := _INVOICE.search(" ".join(person.texts())):
            await anyio.sleep(delay)
            deposit = next(each for each in mint.deposits.values() if each.invoice.bolt11 == found[0])
            if sim.world.clock() < deposit.invoice.expires_at:
                mint.pay(deposit.invoice)
                sim.count("invoices paid")
                await _time_the_chance(sim, sim.market.offer(f"invoice {found[0][6:14]}", [person], deposit=deposit))
            return


async def _time_the_chance(sim, offer):
    market, seconds = sim.market, 0
    while not offer.deposit.issued and sim.world.clock() < offer.deposit.invoice.expires_at:
        offer.longest_chance = max(offer.longest_chance, seconds)
        await anyio.sleep(LOOK_SECONDS)
        is_well = sim.lives.is_up and not (sim.lives.disk_is_full or market.mint.down)
        seconds = seconds + LOOK_SECONDS if is_well else 0


async def ask_for_a_payment(sim):
    money.order(sim, sim.owner, sim.rng.choice(_DM_KINDS), people.some_relays(sim))


async def ask_for_a_nutzap(sim):
    """To someone who takes only those."""
    taker = _newcomer(sim)
    tags = [["relay", relay.url] for relay in people.some_relays(sim)]
    tags += [["mint", sim.market.mint.url], ["pubkey", _TAKERS_KEY.public[2:]]]
    taker.publish(kinds.NUTZAP_TERMS, tags=tags, relays=sim.relays)
    _write(sim, sim.owner, "{} nutzap this")
    sim.market.takers[sim.messages[-1].token] = taker


async def spend_with_the_words(sim):
    """The owner restores the words in another wallet, and takes some of the money."""
    if proofs := [proof for proof in sim.market.restore() if sim.rng.random() < 0.3]:
        sim.note(f"the owner takes {sim.market.mint.spend(proofs)} sats with the words")
        sim.count("withdrawals with the words")


async def take_the_mint_down(sim):
    sim.for_a_while("mint", changed(sim.market.mint, down=True), some_seconds(sim.rng), "the mint is down")
    sim.count("outages of the mint")


async def rotate_the_keyset(sim):
    keyset = sim.market.mint.rotate(fee_ppk=sim.rng.choice([0, 100, 1000]), version=sim.rng.choice(["00", "01"]))
    sim.note(f"the mint rotates to {keyset.id[:8]}, at {keyset.input_fee_ppk} ppk")
    sim.count("rotations of the keyset")


WORK = [send_a_token, nutzap, pay_an_invoice, ask_for_a_payment, ask_for_a_payment, ask_for_a_nutzap]
ACTIONS = {
    send_a_token: 3,
    send_a_bad_token: 1.5,
    nutzap: 3,
    pay_an_invoice: 3,
    ask_for_a_payment: 3,
    ask_for_a_nutzap: 2,
    spend_with_the_words: 0.7,
    take_the_mint_down: 1.2,
    rotate_the_keyset: 1,
}
