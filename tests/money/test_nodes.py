"""Several Routstr nodes: moving to the next while one is down, and the books meanwhile."""

import math
from dataclasses import replace

import anyio
import pytest

from dormouse.base.errors import UsageError
from dormouse.books import ledger, node_credit, payments
from dormouse.books.ledger import Entry, EntryKind
from dormouse.books.payments import SETTLED, Intent
from dormouse.config.parsing import apply, in_force
from dormouse.models.base import Completion
from dormouse.store import agents
from dormouse.work.tracing import reading
from tests.agent.aids import agent_of, restart
from tests.money.aids import assert_books_agree, live, move_to_new_machine, row
from tests.money.node_aids import FIRST, SECOND, TWO_NODES, assert_credit_agrees, open_nodes, rechoose, shares
from tests.money.test_thinking import ask, notices, replies, retry
from tests.support.world import NAME, in_world

BASE = {"nostr.relays": "wss://one.example", "wallet.kind": "nwc", "model.name": "small"}


async def with_two_nodes(world, settings=None):
    nodes = open_nodes(world)
    await live(world, TWO_NODES | (settings or {}), funds=5000)
    return nodes


def test_nodes_are_taken_as_people_type_them_and_each_counts_once():
    typed = (
        " HTTPS://B.example/v1/#acme/Big, https://a.example/ https://c.example/v1/chat/completions https://b.example"
    )
    chosen = {"model.kind": "routstr", "model.url": "https://a.example/v1", "model.fallbacks": typed}
    assert in_force(apply({}, BASE | chosen)).model.nodes == [
        ("https://a.example/v1", "small"),
        ("https://b.example/v1", "acme/Big"),
        ("https://c.example/v1", "small"),
    ]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model.fallbacks": "b.example"}, "should be a URL"),
        ({"model.fallbacks": [f"https://{n}.example" for n in range(8)]}, "at most 7"),
        ({"model.fallbacks": "https://b.example", "model.url": "https://a.example"}, "set model.kind=routstr"),
    ],
)
def test_a_bad_list_of_nodes_is_refused(changes, words):
    with pytest.raises(UsageError, match=words):
        in_force(apply({}, BASE | changes))


@pytest.mark.slow
@in_world
async def test_it_moves_to_the_next_node_and_back_and_a_flapping_one_is_bought_from_once(world):
    first, second = await with_two_nodes(world)
    await ask(world, "one", 2)
    assert (len(first.charges), second.credit) == (1, {})
    for number, interruption in enumerate((restart, move_to_new_machine), 1):
        first.down = True
        await ask(world, f"down {number}", 2)
        assert (len(first.charges), len(second.charges)) == (number, number)
        first.down = False
        await (interruption(world) if number > 1 else anyio.sleep(60))
        await ask(world, f"up {number}", 2)
        assert (len(first.charges), len(second.charges)) == (number + 1, number)
    assert (len(replies(world)), len(world.wallet.attempts)) == (5, 2)
    assert_credit_agrees(world, first, second)
    assert_books_agree(world)


@in_world
async def test_a_trace_names_each_nodes_model_and_a_small_top_up_grows_to_cover_the_call(world):
    first, second = await with_two_nodes(world, {"log.traces": True, "model.top_up_sats": 1})
    first.down = True
    await ask(world, "one", 2)
    assert (replies(world), len(world.wallet.attempts)) == (["re: one"], 1)
    with world.machine.registry.reading(NAME) as tx:
        entries = reading.find(tx, "last", agent_of(world).identity.settings, int(world.clock()))["entries"]
    calls = [each.get("model", each["type"]) for each in entries if each["type"] in ("prompt", "answer", "no answer")]
    assert calls == [first.model_id, "no answer", second.model_id, "answer"]


@pytest.mark.slow
@in_world
async def test_the_order_can_change_and_a_removed_node_counts_again_when_it_returns(world):
    first, second = await with_two_nodes(world)
    await ask(world, "one", 2)
    await rechoose(world, f"{SECOND}#other/name", f"{FIRST}#acme/small")
    await ask(world, "two", 2)
    assert_credit_agrees(world, first, second)
    await rechoose(world, f"{SECOND}#other/name")
    assert_credit_agrees(world, second)
    assert (shares(world)[FIRST], first.refunds) == (sum(first.credit.values()), {})  # this wallet takes no tokens
    await rechoose(world, f"{FIRST}#acme/small", f"{SECOND}#other/name")
    await ask(world, "three", 2)
    assert (len(replies(world)), len(world.wallet.attempts)) == (3, 2)
    assert_credit_agrees(world, first, second)


@pytest.mark.slow
@in_world
async def test_a_top_up_that_does_not_show_delays_the_next_nodes_and_is_reported_once(world):
    first, second = await with_two_nodes(world)
    first.shows_after_seconds = math.inf
    await ask(world, "one", 290)
    assert (replies(world), len(world.wallet.attempts)) == ([], 1)
    await anyio.sleep(320)
    await restart(world)
    await ask(world, "two", 2)
    assert (len(replies(world)), len(world.wallet.attempts)) == (2, 2)
    assert sum("has not shown" in text for text in notices(world)) == 1
    assert shares(world) == {FIRST: 100_000, SECOND: sum(second.credit.values())}
    assert retry(world) == 1
    assert_credit_agrees(world, first, second)


@pytest.mark.slow
@in_world
async def test_a_node_that_takes_credit_and_gives_no_answer_gets_two_top_ups_until_the_owner_trusts_it_again(world):
    first, second = await with_two_nodes(world)
    first.brain.script = lambda *_: Completion("lost", (), 99_000_000, 1)
    first.loses_answers = True
    for number in range(4):
        await ask(world, f"question {number}", 250)
    assert (len(replies(world)), first.charges) == (4, [100_000] * 2)
    assert sum("gave no answer" in text for text in notices(world)) == 1
    assert_credit_agrees(world, first, second)
    first.brain.script, first.loses_answers = None, False
    retry(world)
    await restart(world)
    await ask(world, "again", 2)
    assert len(first.charges) == 3


@in_world
async def test_the_key_the_credit_and_a_purchase_of_the_release_with_one_node_carry_over(world):
    first, second = open_nodes(world)
    key = first.new_key(40)
    top_up = await first.request_top_up(100, key)
    first.paid(top_up.invoice.payment_hash)
    world.spawn(TWO_NODES | {"model.url": SECOND, "model.name": "other/name", "model.fallbacks": f"{FIRST}#acme/small"})
    with world.machine.registry.changing(NAME) as tx:
        agents.set_value(tx, "provider", FIRST)
        agents.set_value(tx, f"key at {FIRST}", key)
        agents.set_value(tx, "disowned key", f"key at {FIRST}")
        ledger.append(tx, Entry(0, EntryKind.CREDIT, credit_msat=140_000))
        paid = Intent("credit-1", "credit", "", "the model's provider", "0" * 64, 100_000, 102_000, 0, 0, SETTLED)
        payments.save(tx, replace(paid, awaited=top_up.invoice_id))
    world.wallet.receive(5000)
    second.down = True
    world.machine.start()
    await ask(world)
    assert (replies(world), world.wallet.attempts) == (["re: hello"], [])
    assert row(world).credit_msat == 140_000 - first.charges[0]
    assert_credit_agrees(world, first, second)
    with world.machine.registry.changing(NAME) as tx:
        assert node_credit.give_up(tx, 0) == 0
