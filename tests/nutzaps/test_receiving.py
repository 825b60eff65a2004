"""Nutzaps that come in."""

import json
from dataclasses import replace

import anyio
import pytest

import dormouse
from dormouse.base.clock import DAY, MINUTE
from dormouse.host.retiring import retire
from dormouse.nostr import kinds
from dormouse.nostr.keys import Keys
from dormouse.plugins.loading import load
from dormouse.wallets.cashu import tokens
from tests.agent.aids import agent_of, restart
from tests.money.aids import credit_sats, live, move_to_new_machine, own_invoice, pass_time, zap_request
from tests.nutzaps.aids import MINT, forged, held_sats, live_on_mint, lock_key, locked, nutzap, thanks
from tests.support.fake_mint import FakeMint
from tests.support.world import NAME, RELAY, in_world


@in_world
async def test_the_terms_are_announced_and_withdrawn_with_the_wallet(world):
    await live_on_mint(world, funds=0)
    [terms] = world.published(kinds.NUTZAP_TERMS)
    assert {("relay", RELAY), ("mint", MINT, "sat")} < set(terms.tags)
    assert len(terms.tag("pubkey")) == 64 and terms.tag("pubkey") != world.keys.pubkey

    await world.machine.stop()
    world.machine.registry.change_settings(NAME, {"wallet.kind": "lnbits"})
    world.machine.start()
    await anyio.sleep(5)
    assert world.published(kinds.NUTZAP_TERMS)[0].tags == (("client", "dormouse"),)


@in_world
async def test_retiring_withdraws_the_terms(world):
    await live_on_mint(world, funds=0)
    assert await retire(agent_of(world)) == []
    assert world.published(kinds.NUTZAP_TERMS)[0].tags == ()


@in_world
async def test_another_wallet_leaves_another_clients_terms_alone(world):
    elsewhere = world.person()
    elsewhere.keys = world.keys
    theirs = elsewhere.publish(kinds.NUTZAP_TERMS, tags=[["mint", MINT]])
    await live(world)
    assert world.published(kinds.NUTZAP_TERMS) == [theirs]


@in_world
async def test_a_nutzap_wakes_a_dormant_agent_and_its_comment_is_answered(world):
    await live_on_mint(world, {"runway.spawn_grace_seconds": 0}, funds=0, fee_ppk=100)
    assert world.status()["state"] == "dormant"
    alice, bob = world.person(), world.person()
    nutzap(alice, locked(world, 20_000), "good morning")
    nutzap(bob, locked(world, 21))
    await anyio.sleep(5)
    assert world.status()["state"] != "dormant"
    assert "good morning" in alice.texts()[0] and bob.texts() == [thanks(20)]
    assert (held_sats(world), credit_sats(world, bob)) == (20_019, 20)


@in_world
async def test_zap_handlers_get_a_nutzap(world):
    @dormouse.on_zap
    async def count(zap):
        return f"{zap.sats} for {zap.text}"

    world.plugins = load([count])
    await live_on_mint(world)
    nutzap(alice := world.person(), locked(world, 32), "tea")
    await anyio.sleep(5)
    assert alice.texts() == ["32 for tea"]


@in_world
async def test_money_is_taken_from_a_blocked_sender_and_with_zaps_left_out(world):
    alice, blocked = world.person(), world.person()
    await live_on_mint(world, {"schedule.triggers": ["dm"], "access.block": [blocked.keys.npub]}, funds=0)
    nutzap(alice, locked(world, 32))
    nutzap(blocked, locked(world, 64))
    nutzap(blocked, forged(locked(world, 64)))
    await anyio.sleep(5)
    assert (held_sats(world), credit_sats(world, alice), alice.texts(), blocked.texts()) == (96, 32, [], [])


@in_world
async def test_each_proof_counts_once_however_it_is_republished(world):
    await live_on_mint(world, funds=0)
    alice, thief = world.person(), world.person()
    token = locked(world, 112)
    small, *_ = token.proofs
    nutzap(thief, replace(token, proofs=(replace(token.proofs[1], signature=small.signature),)))
    nutzap(thief, replace(token, proofs=(small,)))
    await anyio.sleep(3)
    nutzap(alice, token)
    await anyio.sleep(3)
    nutzap(alice, token, "again")
    nutzap(thief, replace(token, proofs=token.proofs[::-1]))
    await anyio.sleep(3)
    assert (held_sats(world), credit_sats(world, thief), credit_sats(world, alice)) == (112, 16, 96)
    assert alice.texts() == [thanks(96), "I did not take your nutzap: it has been spent."]


@in_world
async def test_a_copy_gets_nothing_if_it_is_later_or_the_proofs_name_their_sender(world):
    mint = await live_on_mint(world, funds=0)
    alice, bob, thief = world.person(), world.person(), world.person()
    world.relay.max_results = 2  # several pages, the newest first
    await world.machine.stop()
    secret = {"data": lock_key(world), "tags": [["P", bob.pubkey]]}
    plain, named = (
        locked(world, 32),
        mint.issue(64, secret=lambda nonce: json.dumps(["P2PK", secret | {"nonce": nonce}])),
    )
    for person, token in ((alice, plain), (thief, plain), (thief, named), (bob, named)):
        nutzap(person, token)
        await anyio.sleep(2)
    world.machine.start()
    await anyio.sleep(10)
    assert [credit_sats(world, person) for person in (alice, bob, thief)] == [32, 64, 0]


@in_world
async def test_a_bad_nutzap_moves_nothing_and_its_sender_is_told(world):
    mint = await live_on_mint(world, funds=0, fee_ppk=1000)
    other, spent = FakeMint(world.clock, "https://other.example"), mint.issue(8)
    mint.spend(spent.proofs)
    bad = {
        "is not valid at its mint": forged(locked(world, 64)),
        "has been spent": spent,
        "is locked to another key": mint.issue(8, "02" + Keys.generate().pubkey),
        "is not in sats": replace(locked(world, 8), unit="usd"),
        f"is from a mint that this agent does not use. I take ecash of {MINT} only": other.issue(8, lock_key(world)),
        "is worth no more than the mint's fee for taking it": locked(world, 2, amounts=[1, 1]),
        "cannot be read": replace(spent, proofs=()),
    }
    senders = {why: world.person() for why in bad}
    for why, token in bad.items():
        nutzap(senders[why], token, "answer me")
    await anyio.sleep(10)
    await restart(world)
    assert {why: person.texts() for why, person in senders.items()} == {
        why: [f"I did not take your nutzap: it {why}."] for why in bad
    }
    assert (held_sats(world), mint.fees_taken, other.requests, world.model.prompts) == (0, 0, [], [])


@in_world
async def test_a_nutzap_outwaits_the_mint_and_a_lost_disk(world):
    mint = await live_on_mint(world, funds=0)
    mint.down = True
    nutzap(alice := world.person(), locked(world, 32))
    await anyio.sleep(5)
    await pass_time(world, 3 * DAY)
    world.owner.dm("/status")  # for a snapshot, with the cursor
    await anyio.sleep(60)
    await move_to_new_machine(world)
    assert alice.texts() == []
    mint.down = False
    await pass_time(world, DAY)
    assert (held_sats(world), credit_sats(world, alice), alice.texts()) == (32, 32, [thanks(32)])
    await move_to_new_machine(world)
    assert (held_sats(world), credit_sats(world, alice), alice.texts()) == (32, 32, [thanks(32)])


@in_world
async def test_the_cursor_stays_behind_a_nutzap_for_which_there_was_no_room(world, monkeypatch):
    await live_on_mint(world, funds=0)
    with monkeypatch.context() as patch:
        patch.setattr(tokens, "MAX_WAITING", 0)
        nutzap(alice := world.person(), locked(world, 32))
        await anyio.sleep(1)
        await pass_time(world, 3 * DAY)
        assert alice.texts() == []
    await restart(world)
    assert alice.texts() == [thanks(32)]


@in_world
async def test_an_agent_that_reads_only_nutzaps_forgets_old_refusals(world):
    await live_on_mint(world, {"schedule.triggers": []}, funds=0)
    nutzap(world.person(), replace(locked(world, 8), unit="usd"))
    await anyio.sleep(1)
    assert world.machine.rows("seen")
    for _ in range(4):
        await pass_time(world, 3 * DAY)
    assert world.machine.rows("seen") == []


@pytest.mark.parametrize("writes", range(1, 10, 2))
@in_world
async def test_a_crash_on_the_way_leaves_one_credit_and_one_thanks(world, writes):
    await live_on_mint(world, funds=0)
    left = iter(range(writes - 1, -1000, -1))
    world.machine.on_write = lambda: next(left) or world.machine.kill()
    nutzap(alice := world.person(), locked(world, 32))
    await anyio.sleep(5)
    assert world.machine.host is None
    await restart(world)
    await anyio.sleep(30)
    assert (held_sats(world), credit_sats(world, alice), alice.texts()) == (32, 32, [thanks(32)])


@in_world
async def test_one_run_takes_what_came_while_it_was_stopped(world):
    await live_on_mint(world, funds=0)
    await world.machine.stop()
    nutzap(alice := world.person(), locked(world, 32))
    world.machine.start(once=True)
    await world.machine.ended()
    assert (held_sats(world), alice.texts()) == (32, [thanks(32)])


@in_world
async def test_a_flood_is_bounded_and_loses_no_payer(world, monkeypatch):
    monkeypatch.setattr(tokens, "MAX_WAITING", 20)
    mint = await live_on_mint(world, funds=0, dleq=True)
    nutzap(world.person(), locked(world, 1))  # the wallet learns the mint's keys
    await anyio.sleep(5)
    bait, flooders, asked = locked(world, 64), [world.person() for _ in range(50)], len(mint.requests)
    for number, person in enumerate(flooders):
        nutzap(person, forged(bait, str(number)))
    proven, bare, token = world.person(), world.person(), locked(world, 16)
    nutzap(bare, replace(token, proofs=(replace(token.proofs[0], dleq=None),)), created_at=int(world.clock()) + 1)
    nutzap(proven, locked(world, 32))
    await anyio.sleep(30)
    assert len(world.machine.rows("tenders")) <= 20 and mint.requests[asked:].count("swap") <= 16
    await anyio.sleep(35)
    assert (proven.texts(), bare.texts()) == ([thanks(32)], [])
    await anyio.sleep(200)
    assert (bare.texts(), held_sats(world), world.machine.rows("tenders")) == ([thanks(16)], 49, [])


@in_world
async def test_the_lightning_address_takes_a_zap_with_a_plain_invoice(world):
    mint = await live_on_mint(world, funds=0)
    request = zap_request(alice := world.person(), 32)
    invoice = await own_invoice(world, request, 32)
    mint.pay(invoice)
    await anyio.sleep(15)
    [receipt] = world.published(kinds.ZAP_RECEIPT)
    assert (receipt.tag("bolt11"), receipt.tag("description")) == (invoice.bolt11, request.to_json())
    assert (invoice.description_hash, credit_sats(world, alice), alice.texts()) == (None, 32, [thanks(32)])


@in_world
async def test_a_nutzap_that_a_clock_far_ahead_passed_over_is_taken_once_the_clock_is_right(world):
    await live_on_mint(world, funds=0)
    world.machine.clock.jump(2 * DAY)
    await anyio.sleep(MINUTE)
    world.relay.hang_up()  # it subscribes again from a cursor set by the wrong clock
    await anyio.sleep(MINUTE)
    nutzap(alice := world.person(), locked(world, 32))
    await anyio.sleep(5)
    assert held_sats(world) == 0
    world.machine.clock.jump(-2 * DAY)
    await anyio.sleep(MINUTE)
    assert (held_sats(world), credit_sats(world, alice)) == (32, 32)
