"""Nutzaps that the agent sends."""

import json

import anyio
import pytest

from dormouse.base.clock import DAY, MINUTE
from dormouse.cashu.locks import SigningKey, unlock
from dormouse.lightning.nutzaps import names_another_sender, read_nutzap
from dormouse.nostr import kinds
from dormouse.nostr.keys import to_bech32
from dormouse.wallets.base import Outcome, PayState
from dormouse.wallets.cashu.wallet import CashuWallet
from tests.agent.aids import restart
from tests.money.aids import calling, move_to_new_machine, pay
from tests.nutzaps.aids import MINT, held_sats, live_on_mint
from tests.support.world import in_world

THEIR_KEY, THEIR_RELAY, THEIR_SPELLING = SigningKey(bytes([7]) * 32), "wss://theirs.example", "https://Mint.example/"


def taker(world, *mint, key=THEIR_KEY.public[2:]):
    """Someone who takes only nutzaps."""
    person = world.person()
    tags = [["relay", THEIR_RELAY], ["mint", *(mint or [THEIR_SPELLING])], ["pubkey", key]]
    person.publish(kinds.NUTZAP_TERMS, tags=tags)
    return person


def redeem(mint, event):
    return mint.spend([unlock(proof, THEIR_KEY) for proof in read_nutzap(event).proofs])


@in_world
async def test_the_zap_tool_nutzaps_someone_who_takes_only_those(world):
    mint = await live_on_mint(world, {"owner.autonomy": "autonomous"}, dleq=True)
    relay, bob = world.network.add(THEIR_RELAY), taker(world)
    note = bob.publish(kinds.NOTE, "a poem")
    world.model.script = calling("zap", to=to_bech32("note", bytes.fromhex(note.id)), sats=21, comment="lovely")
    world.owner.dm("zap it")
    await anyio.sleep(10)
    assert world.owner.texts()[-1] == f"Paid 21 sats to the author of note {note.id}, with a fee of 0 sats."
    [event] = relay.query({"kinds": [kinds.NUTZAP], "#p": [bob.pubkey]})
    assert (event.content, *map(event.tag, "uek")) == ("lovely", THEIR_SPELLING, note.id, "1")
    token = read_nutzap(event)
    assert all(proof.dleq for proof in token.proofs) and names_another_sender(token, bob.pubkey)
    assert not names_another_sender(token, world.keys.pubkey)
    assert (redeem(mint, event), held_sats(world)) == (21, 19_979)


@in_world
async def test_a_nutzap_that_cannot_be_sent_is_refused_and_costs_nothing(world):
    await live_on_mint(world)
    refusals = [
        await pay(world, "a", taker(world, "https://other.example").keys.npub, 21),
        await pay(world, "b", taker(world, MINT, "usd").keys.npub, 21),
        await pay(world, "c", taker(world, key="f" * 64).keys.npub, 21),
        await pay(world, "d", taker(world).keys.npub, 5000),
    ]
    assert refusals[0] == f"They take only nutzaps, and not from this agent's mint, {MINT}."
    assert all("No profile of theirs with a Lightning address" in text for text in refusals[1:3])
    assert "would pass limits.tick_sats" in refusals[3]
    assert (held_sats(world), world.machine.rows("unsent_nutzaps")) == (20_000, [])


@in_world
async def test_a_lightning_address_is_preferred(world):
    mint = await live_on_mint(world)
    bob = taker(world)
    bob.publish(kinds.PROFILE, json.dumps({"lud16": "bob@pay.example"}))
    mint.lightning.peers.append(wallet := world.web.lightning_address("bob@pay.example", signer=bob.pubkey))
    await pay(world, "a", bob.keys.npub, 21)
    assert (wallet.booked_msat, world.published(kinds.NUTZAP)) == (21_000, [])


@pytest.mark.parametrize("recover", [restart, move_to_new_machine])
@in_world
async def test_a_nutzap_goes_out_once_after_a_crash_at_the_swap(world, recover):
    mint = await live_on_mint(world, {"owner.autonomy": "autonomous"})
    relay, bob = world.network.add(THEIR_RELAY), taker(world)
    world.model.script = calling("zap", to=bob.keys.npub, sats=21)
    mint.on_request = lambda operation, body: operation == "swap" and world.machine.kill()
    world.owner.dm("zap bob")
    await world.machine.ended()
    mint.on_request = lambda operation, body: None
    await recover(world)
    await anyio.sleep(60)
    [event] = relay.query({"kinds": [kinds.NUTZAP]})
    assert (redeem(mint, event), held_sats(world), world.machine.rows("unsent_nutzaps")) == (21, 19_979, [])


@in_world
async def test_a_nutzap_in_doubt_goes_out_when_the_mint_answers(world):
    mint = await live_on_mint(world)
    relay, bob = world.network.add(THEIR_RELAY), taker(world)
    mint.on_request = lambda operation, body: setattr(mint, "down", operation == "swap")
    mint.fail_next("swap", "answer lost")
    assert (await pay(world, "a", bob.keys.npub, 21)).state == "open"
    mint.heal()
    await anyio.sleep(60)
    assert (await pay(world, "a", bob.keys.npub, 21)).state == "settled"
    [event] = relay.query({"kinds": [kinds.NUTZAP]})
    assert (redeem(mint, event), held_sats(world)) == (21, 19_979)


@in_world
async def test_one_that_never_reached_the_wallet_is_released_though_it_is_dated_ahead(world, monkeypatch):
    async def record_nothing(*arguments):
        return Outcome(PayState.PENDING)

    await live_on_mint(world)
    monkeypatch.setattr(CashuWallet, "make_token", record_nothing)
    bob = taker(world)
    world.machine.clock.jump(DAY)
    assert (await pay(world, "a", bob.keys.npub, 21)).state == "open"
    world.machine.clock.jump(-DAY)
    await anyio.sleep(20 * MINUTE)
    assert [row["state"] for row in world.machine.rows("payments")] == ["failed"]
