"""What thinking costs: at token prices, and from prepaid credit at a Routstr node."""

import json
import math

import anyio
import pytest

from dormouse.base.clock import DAY, HOUR
from dormouse.books.node_credit import give_up
from dormouse.models.base import Completion
from tests.agent.aids import RICH, crowd, history_of, invoice_in, restart
from tests.money.aids import (
    assert_books_agree,
    credit_sats,
    entries,
    live,
    move_to_new_machine,
    open_node,
    pass_time,
    row,
    warnings,
)
from tests.support.fakes import Fault
from tests.support.routstr import MODEL, FakeRoutstr
from tests.support.world import NAME, in_world

PRICED = {
    "model.url": "https://model.example/v1",
    "model.name": "small",
    "model.input_sats_per_million": 1000,
    "model.output_sats_per_million": 4000,
}
ROUTSTR = {"model.kind": "routstr", "model.url": FakeRoutstr.url, "model.name": MODEL, "model.top_up_sats": 100}


async def with_routstr(world, settings=None, *, funds=5000):
    node = open_node(world)
    await live(world, ROUTSTR | (settings or {}), funds=funds)
    return node


async def ask(world, text="hello", seconds=10):
    world.owner.dm(text)
    await anyio.sleep(seconds)


def replies(world):
    return [text for text in world.owner.texts() if text.startswith("re:")]


def notices(world):
    return [text for text in world.owner.texts() if not text.startswith("re:")]


def assert_credit_agrees(world, node):
    assert row(world).credit_msat == sum(node.credit.values())
    assert_books_agree(world)


def retry(world):
    with world.machine.registry.changing(NAME) as tx:
        return give_up(tx, int(world.clock()))


@in_world
async def test_with_token_prices_a_tick_is_owed_at_its_true_cost_and_the_runway_follows(world):
    await live(world, PRICED, funds=50_000)
    assert (world.status()["daily_burn_sats"], world.status()["state"]) == (9600, "low_balance")
    for read, written in ((1500, 125), (4000, 500)):
        world.model.script = lambda *_, tokens=(read, written): Completion("done", (), *tokens)
        await ask(world)
    assert [entry.owed_msat for entry in entries(world, "thinking")] == [2000, 6000]
    status = world.status()
    assert (status["owed_sats"], status["daily_burn_sats"], status["state"]) == (8, pytest.approx(96 * 2.4), "active")
    assert_books_agree(world)


@in_world
async def test_someone_who_pays_the_price_that_they_were_told_is_answered_though_it_has_risen(world):
    await live(world, PRICED | {"limits.sender_ticks_per_day": 0}, funds=RICH)
    alice = world.person()
    world.model.script = lambda *_: Completion("done", (), 10_000, 0)
    await ask(world, "x" * 10_000)
    alice.dm("hello")
    await anyio.sleep(5)
    [notice] = alice.texts()
    world.model.script = lambda *_: Completion("done", (), 15_000, 0)
    await ask(world, "x" * 15_000)
    world.wallet.settle(invoice_in(notice))
    await anyio.sleep(5)
    assert ("15 sats each" in notice, alice.texts()[1:], credit_sats(world, alice)) == (True, ["done"], 0)


@in_world
async def test_a_call_that_could_pass_the_tick_limit_is_not_made(world):
    await live(world, PRICED | {"model.output_sats_per_million": 2_000_000}, funds=RICH)
    await ask(world)
    assert (world.model.prompts, world.status()["owed_sats"], len(world.owner.texts())) == ([], 0, 1)
    assert_books_agree(world)


@pytest.mark.slow
@in_world
async def test_status_measures_what_is_spent_and_earned_but_not_what_the_operator_moves(world):
    world.spawn()
    world.wallet.settle(world.wallet.issue(RICH * 1000, "Funds for pip"))
    world.machine.start()
    world.wallet.receive(-5000)
    world.wallet.receive(900)
    await pass_time(world, 2 * DAY - 320)
    for text in ("one", "two", "three"):
        await ask(world, text, seconds=3)

    def measured():
        status = world.status()
        return status["measured_days"], *(round(status[f"measured_daily_{key}_sats"]) for key in ("burn", "income"))

    assert measured() == (2, 150, 450)
    await pass_time(world, 6 * DAY)
    assert measured() == (7, 43, 0)


@in_world
async def test_status_says_how_to_clear_a_debt_that_the_wallet_cannot_pay(world):
    await live(world, funds=2000)
    await ask(world)
    world.wallet.receive(-1950)
    await anyio.sleep(5)
    assert "holds less (50 sats) than is owed for thinking (100 sats)" in warnings(world)
    assert "dormouse settle pip --write-off" in warnings(world)
    assert (world.status()["state"], world.status()["sats_to_wake"]) == ("dormant", 1050)


@in_world
async def test_it_buys_credit_in_small_steps_and_each_call_is_booked_at_its_true_cost(world):
    node = await with_routstr(world)
    world.wallet.fee_msat = 1000
    node.prompt_token_msat = 5
    node.brain.script = lambda *_: Completion("re: ok", (), 4000, 500)  # 25 sats
    assert world.wallet.attempts == []
    for number in range(5):
        await ask(world, f"question {number}")
    assert (len(replies(world)), [each.amount_msat for each in world.wallet.attempts]) == (5, [100_000] * 2)
    assert [-entry.credit_msat for entry in entries(world, "thinking")] == node.charges == [25_000] * 5
    status = world.status()
    assert (status["balance_sats"], status["provider_credit_sats"], status["owed_sats"]) == (5000 - 125 - 2, 75, 0)
    assert (status["daily_burn_sats"], status["measured_daily_burn_sats"]) == (96 * 25, 127)
    assert_credit_agrees(world, node)


@in_world
async def test_many_ticks_at_once_share_one_purchase(world):
    node = await with_routstr(world, {"model.top_up_sats": 500}, funds=RICH)
    node.brain.latency = 1
    people = crowd(world, 6, "hello")
    await anyio.sleep(20)
    assert ([person.texts() for person in people], len(world.wallet.attempts)) == ([["re: hello"]] * 6, 1)
    assert_credit_agrees(world, node)


@pytest.mark.parametrize("interruption", [restart, move_to_new_machine])
@pytest.mark.parametrize("when", ["while paying", "after a reply"])
@pytest.mark.slow
@in_world
async def test_the_credit_and_its_key_outlast_a_crash_and_the_disk(world, interruption, when):
    node = await with_routstr(world)
    if when == "while paying":
        world.wallet.on_sent = lambda invoice: (node.paid(invoice.payment_hash), world.machine.kill())
    await ask(world, "one")
    await interruption(world)
    await ask(world, "two")
    assert (sorted(replies(world)), len(world.wallet.attempts), len(node.credit)) == (["re: one", "re: two"], 1, 1)
    assert_credit_agrees(world, node)
    secrets = [*node.credit, *node.orders, world.wallet.attempts[0].bolt11]
    assert not [secret for secret in secrets if secret in json.dumps([world.status(), world.owner.texts()])]


@pytest.mark.parametrize("ending", ["it shows late", "it is given up"])
@pytest.mark.slow
@in_world
async def test_a_top_up_that_does_not_show_stops_the_buying_and_the_owner_is_told_once(world, ending):
    node = await with_routstr(world)
    node.shows_after_seconds = math.inf
    await ask(world, seconds=60)
    for interruption in (restart, move_to_new_machine, restart):
        await pass_time(world, HOUR)
        await interruption(world)
    await anyio.sleep(10)
    [notice] = [text for text in notices(world) if "has not shown" in text]
    assert (len(world.wallet.attempts), replies(world), "dormouse retry pip" in notice) == (1, [], True)
    assert "has not shown at the provider" in warnings(world)

    node.shows_after_seconds = 0
    if ending == "it shows late":
        next(iter(node.orders.values())).shows = 0
    else:
        assert retry(world) == 1
    await anyio.sleep(320)
    assert (replies(world), len(world.wallet.attempts)) == (["re: hello"], 1 if ending == "it shows late" else 2)
    assert_credit_agrees(world, node)


@pytest.mark.slow
@in_world
async def test_a_purchase_in_doubt_is_not_repeated_and_a_failed_one_is(world):
    node = await with_routstr(world)
    world.wallet.faults = [Fault(pending_for=200, fails=True)]
    await ask(world, seconds=190)
    assert len(world.wallet.attempts) == 1
    node.orders.clear()  # a node that forgets an unpaid order must not hold up the next
    await anyio.sleep(500)
    assert (replies(world), len(world.wallet.attempts), len(world.wallet.sent)) == (["re: hello"], 2, 1)
    assert_credit_agrees(world, node)


@pytest.mark.slow
@in_world
async def test_a_first_purchase_that_settles_after_a_second_made_the_key_is_used_too(world):
    node = await with_routstr(world)
    node.prompt_token_msat = 3.125
    node.brain.script = lambda *_: Completion("re: ok", (), 6400, 500)  # 25 sats
    world.wallet.faults = [Fault(failed_for=100)]
    await ask(world, seconds=170)
    await restart(world)
    for number in range(5):
        await ask(world, f"question {number}")
    # A call reserves some 35 sats, so the last 25 on a key cannot be used.
    assert (len(replies(world)), len(world.wallet.sent), list(node.credit.values())) == (6, 2, [25_000, 25_000])
    assert [-entry.credit_msat for entry in entries(world, "thinking")] == node.charges
    assert [(entry.why, entry.credit_msat) for entry in entries(world, "credit")] == [("left on another key", -25_000)]
    assert row(world).credit_msat == 25_000
    assert_books_agree(world)


@pytest.mark.slow
@in_world
async def test_a_node_that_charges_and_never_answers_takes_no_more_than_the_daily_limit(world):
    node = await with_routstr(world, {"limits.daily_sats": 200, "runway.cost_per_tick_sats": 10})
    node.brain.script = lambda *_: Completion("lost", (), 40_000, 500)  # 85 sats
    node.loses_answers = True
    await ask(world, seconds=900)
    assert len(node.charges) > 1
    assert sum(each.invoice.amount_msat for each in world.wallet.sent) <= 200_000


@in_world
async def test_an_overcharge_that_really_left_is_booked_in_full_and_reported(world):
    node = await with_routstr(world)
    node.brain.script = lambda *_: Completion("dear", (), 99_000_000, 1)
    await ask(world)
    [overcharged] = [each for each in history_of(world) if each.outcome == "overcharged"]
    assert "more than its own prices allow" in overcharged.detail
    assert -sum(each.credit_msat for each in entries(world, "thinking")) == sum(node.charges) == 100_000
    node.brain.script = None
    await ask(world, "again")
    assert replies(world) == ["re: again"]
    assert_credit_agrees(world, node)


@pytest.mark.slow
@in_world
async def test_a_key_that_the_node_denies_is_replaced_only_at_the_operators_word(world):
    node = await with_routstr(world)
    await ask(world, "one")
    node.credit.clear()
    await ask(world, "two", seconds=400)
    assert (len(world.wallet.attempts), sum("start anew" in text for text in notices(world))) == (1, 1)
    assert retry(world) == 1
    await anyio.sleep(320)
    assert (replies(world), len(world.wallet.attempts)) == (["re: one", "re: two"], 2)
    assert_credit_agrees(world, node)


@pytest.mark.slow
@in_world
async def test_a_change_of_node_leaves_the_old_ones_credit_and_top_ups_out_of_the_balance(world):
    old = await with_routstr(world)
    old.shows_after_seconds = math.inf
    await ask(world)
    await world.machine.stop()
    new, path = open_node(world, "new node"), world.machine.home.settings_file(NAME)
    path.write_text(path.read_text().replace("routstr.example", "other.example"))
    world.machine.start()
    await anyio.sleep(10)
    assert replies(world) == ["re: hello"]
    assert_credit_agrees(world, new)


@in_world
async def test_a_node_too_slow_to_confirm_a_top_up_is_not_taken_to_have_charged_it(world):
    node = await with_routstr(world)
    world.wallet.on_sent = lambda invoice: (node.paid(invoice.payment_hash), setattr(node, "latency", 31))
    await ask(world, seconds=40)
    node.latency = 0
    await anyio.sleep(60)
    assert (replies(world), len(world.wallet.attempts)) == (["re: hello"], 1)
    assert [-entry.credit_msat for entry in entries(world, "thinking", "credit")] == node.charges


@in_world
async def test_no_first_credit_is_bought_until_a_relay_has_the_means_to_recover_it(world):
    await with_routstr(world)
    world.relay.faults.refuse_events = "blocked: not today"
    await ask(world, seconds=60)
    assert world.wallet.attempts == []


@in_world
async def test_status_says_when_the_wallet_may_not_buy_credit(world):
    world.wallet.can_pay = False
    await with_routstr(world)
    await anyio.sleep(5)
    assert "may not pay, so no credit can be bought" in warnings(world)
