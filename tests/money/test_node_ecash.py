"""Paying Routstr nodes with ecash, and taking credit back from them."""

import json
import logging

import anyio
import pytest

from dormouse.books import ledger, node_credit
from dormouse.models.base import Completion, ModelError
from tests.agent.aids import agent_of, restart
from tests.money.aids import entries, move_to_new_machine, pass_time, row
from tests.money.node_aids import FIRST, SECOND, TWO_NODES, accounts, assert_credit_agrees, open_nodes, rechoose
from tests.money.test_thinking import ask, notices, replies
from tests.support.fake_mint import FakeMint
from tests.support.routstr import Till
from tests.support.world import NAME, in_world

FUNDS = 4096
ONLY_SECOND = f"{SECOND}#other/name"


@pytest.fixture(autouse=True)
def _short_scans(monkeypatch):
    monkeypatch.setattr("dormouse.wallets.cashu.audit.GAP", 1)


async def with_ecash(world, *, fee_ppk=0):
    mint = FakeMint(world.clock, fee_ppk=fee_ppk, dleq=False)
    world.mints[mint.url] = mint
    first, second = open_nodes(world, mint.lightning)
    for node in (first, second):
        node.till, node.mints = Till(mint.client()), [mint.url]
    await world.live(TWO_NODES | {"wallet.kind": "cashu", "wallet.url": mint.url})
    await agent_of(world).wallet.take_token("funds", mint.issue(FUNDS), "Funds for pip")
    await anyio.sleep(5)
    return mint, first, second


def assert_all_is_counted_once(world, mint, *nodes):
    """Against the mint: whatever it owes that no node holds is in the wallet."""
    agent, in_tills = row(world), sum(proof.amount for node in world.web.nodes.values() for proof in node.till.proofs)
    assert agent.wallet_msat == agent.booked_msat == (mint.outstanding - in_tills) * 1000
    assert (agent.reserved_msat, agent.drift_msat) == (0, 0)
    assert_credit_agrees(world, *nodes)
    with world.machine.registry.reading(NAME) as tx:
        assert ledger.flow_since(tx, 0)[0] == 0  # money that came back was not earned


def once_at(node, moment, act):
    def around(now):
        if now == moment:
            node.around_ecash = lambda _: None
            act()

    node.around_ecash = around


def break_off():
    raise ModelError("The node broke off the connection.")


async def interrupted(world, node, moment, interruption, begin):
    once_at(node, moment, world.machine.kill if interruption else break_off)
    await begin()
    if interruption:
        await interruption(world)
    await anyio.sleep(30)


def spends_most_of_a_top_up(*_):
    return Completion("re: ok", (), 40_000, 1000)  # 90 sats


@in_world
async def test_it_pays_with_ecash_where_the_node_takes_its_mint_and_else_by_lightning(world):
    mint, first, second = await with_ecash(world, fee_ppk=100)
    first.brain.script, second.mints = spends_most_of_a_top_up, ["https://other.example"]
    await ask(world, "one", 2)
    await ask(world, "two", 2)
    assert (len(first.credit), sum(first.credit.values()), first.orders) == (1, 2 * (99_000 - 90_000), {})
    first.down = True
    await ask(world, "three", 5)
    assert (len(replies(world)), len(second.orders), second.till.proofs) == (3, 1, [])
    assert_all_is_counted_once(world, mint, first, second)


@pytest.mark.parametrize("interruption", [None, restart, move_to_new_machine])
@pytest.mark.parametrize("has_key", [False, True])
@pytest.mark.slow
@in_world
async def test_a_token_that_the_node_took_unheard_ends_as_credit(world, interruption, has_key):
    mint, first, second = await with_ecash(world)
    first.brain.script = spends_most_of_a_top_up
    if has_key:
        await ask(world, "earlier", 2)
    await interrupted(world, first, "after deposit", interruption, lambda: ask(world, seconds=2))
    assert (len(replies(world)), row(world).wallet_msat) == (1 + has_key, (FUNDS - 100 - 100 * has_key) * 1000)
    assert (len(first.credit), entries(world, "credit")) == (1, [])
    assert_all_is_counted_once(world, mint, first, second)


@pytest.mark.parametrize("interruption", [None, restart, move_to_new_machine])
@pytest.mark.slow
@in_world
async def test_a_token_that_the_node_never_took_comes_back(world, interruption):
    mint, first, second = await with_ecash(world)

    def go_down(_moment):
        first.down = True
        if interruption:
            world.machine.kill()
        break_off()

    first.around_ecash = go_down
    await ask(world, seconds=2)
    if interruption:
        await interruption(world)
    await anyio.sleep(30)
    assert (replies(world), first.credit, row(world).wallet_msat) == (["re: hello"], {}, (FUNDS - 100) * 1000)
    assert_all_is_counted_once(world, mint, first, second)


@pytest.mark.slow
@in_world
async def test_a_node_that_refuses_a_token_is_paid_by_lightning(world):
    mint, first, second = await with_ecash(world)
    first.around_ecash, second.down = lambda _: break_off(), True
    await ask(world, "one", 20)
    assert (replies(world), len(first.orders), row(world).wallet_msat) == (["re: one"], 1, (FUNDS - 100) * 1000)
    assert_all_is_counted_once(world, mint, first, second)


@pytest.mark.slow
@in_world
async def test_a_token_that_is_spent_and_never_credited_is_booked_as_that_nodes_loss(world):
    mint, first, second = await with_ecash(world)
    once_at(first, "after deposit", lambda: (first.credit.clear(), break_off()))
    await ask(world, seconds=20)
    assert row(world).wallet_msat == (FUNDS - 100) * 1000  # nothing more is bought while it may yet show
    await pass_time(world, 300)
    assert [(entry.why, entry.credit_msat) for entry in entries(world, "credit")] == [("never showed", -100_000)]
    with world.machine.registry.reading(NAME) as tx:
        assert node_credit.loss_msat(tx, FIRST) == 100_000 - sum(first.charges)
    assert replies(world) == ["re: hello"]
    assert_all_is_counted_once(world, mint, first, second)


@pytest.mark.parametrize("interruption", [None, restart, move_to_new_machine])
@pytest.mark.slow
@in_world
async def test_the_credit_at_a_removed_node_comes_back_once_though_the_answer_is_lost(world, interruption, caplog):
    caplog.set_level(logging.DEBUG, "dormouse")
    mint, first, second = await with_ecash(world)
    await ask(world, seconds=2)
    [(key, left_msat)] = first.credit.items()
    await interrupted(world, first, "after refund", interruption, lambda: rechoose(world, ONLY_SECOND))
    assert (row(world).wallet_msat // 1000, first.credit) == (FUNDS - 100 + left_msat // 1000, {key: 0})
    assert [each.url for each in accounts(world)] == [SECOND]
    assert_all_is_counted_once(world, mint, second)
    seen = json.dumps([caplog.text, world.status(), world.owner.texts()])
    assert ("Refund from" in seen, key in seen, "cashuB" in seen) == (True, False, False)


@pytest.mark.slow
@in_world
async def test_a_refund_waits_for_a_node_that_is_down_and_for_a_relay_that_keeps_its_record(world):
    mint, first, _ = await with_ecash(world)
    await ask(world, seconds=2)
    first.down = True
    await rechoose(world, seconds=60)
    assert ([each.state for each in accounts(world)], row(world).credit_msat) == (["left"], 0)
    first.down, world.relay.faults.refuse_events = False, "blocked: not today"
    await anyio.sleep(120)
    assert ([each.state for each in accounts(world)], first.refunds) == (["being refunded"], {})
    world.relay.faults.refuse_events = None
    await anyio.sleep(700)
    assert (accounts(world), row(world).wallet_msat // 1000) == ([], FUNDS - 1)
    assert_all_is_counted_once(world, mint)


@pytest.mark.slow
@in_world
async def test_a_refund_of_another_mint_is_kept_for_the_owner_and_that_mint_is_never_dialled(world):
    mint, first, second = await with_ecash(world)
    await ask(world, seconds=2)
    other, own_till = FakeMint(world.clock, "https://other.example", dleq=False), first.till
    world.mints[other.url], first.till = other, Till(other.client())
    first.till.proofs = list(other.issue(128).proofs)
    once_at(first, "after refund", other.requests.clear)
    await rechoose(world, ONLY_SECOND)
    await move_to_new_machine(world)
    [token], first.till = first.refunds.values(), own_till
    [kept] = [each for each in accounts(world) if each.url == FIRST]
    assert (kept.secret, "mint that this agent does not use" in kept.state, other.requests) == (token, True, [])
    [notice] = [text for text in notices(world) if "did not come back" in text]
    assert token not in notice
    assert_all_is_counted_once(world, mint, second)


@in_world
async def test_no_refund_is_asked_of_a_node_that_does_not_use_the_agents_mint(world):
    _, first, _ = await with_ecash(world)
    first.mints = []
    await ask(world, seconds=5)
    await rechoose(world, ONLY_SECOND)
    [(key, left_msat)] = first.credit.items()
    assert [(each.state, each.credit_msat, each.secret) for each in accounts(world)[1:]] == [("left", left_msat, key)]
