"""Bugs of the kind that the simulation looks for, each in its smallest form: seeds change as actions are added."""

import json
import math

import anyio
import pytest

from dormouse.base.clock import DAY, HOUR, MINUTE
from dormouse.lightning.zaps import check_request, make_receipt, make_request
from dormouse.models.base import Completion, ToolCall
from dormouse.nostr import kinds
from dormouse.nostr.keys import Keys
from tests.money.test_thinking import ask, notices, with_routstr
from tests.simulation import internals
from tests.state.aids import TWO, head_of, remember, state_refused
from tests.support.fakes import FakeWallet, Fault
from tests.support.world import RELAY, in_world

pytestmark = pytest.mark.slow

SLOW_SAVES = {"nostr.relays": [RELAY], "state.save_seconds": HOUR}
SHOP = "shop@pay.example"


def reader_of(world, relay):
    person = world.person()
    person.publish(kinds.RELAY_LIST, tags=[["r", relay.url]])
    return person


def pays_the_shop(world, then=lambda: "done"):
    def script(messages, tools):
        if messages[-1].role == "tool":
            return then()
        return Completion("", (ToolCall("call", "pay", json.dumps({"to": SHOP, "sats": 50})),))

    world.web.lightning_address(SHOP)
    world.model.script = script


def add_daily_goal(world):
    internals.add_goal(world.machine, "Pay the shop", "every 24 hours")


async def lose_the_disk(world):
    await world.machine.crash()
    world.machine = world.new_machine()
    await world.machine.revive([RELAY])
    world.machine.start()
    await anyio.sleep(10)


@in_world
async def test_a_reply_that_only_the_agents_relay_had_reaches_its_reader_after_a_revival(world):
    theirs = world.network.add("wss://theirs.example", down=True)
    await world.live(SLOW_SAVES, funds=70_000)
    alice = reader_of(world, theirs)
    alice.dm("hello", kind=kinds.LEGACY_DM)
    await anyio.sleep(5)
    assert (alice.texts([world.relay])[-1], alice.texts([theirs])) == ("re: hello", [])

    await lose_the_disk(world)
    theirs.start()
    await anyio.sleep(60)
    assert alice.texts([theirs]) == ["re: hello"]


@in_world
async def test_a_reply_that_the_agents_relay_refused_at_first_is_not_written_again_after_a_revival(world):
    theirs = world.network.add("wss://theirs.example")
    await world.live(SLOW_SAVES, funds=70_000)
    alice = reader_of(world, theirs)
    world.relay.faults.refuse_events = "error: not now"
    alice.dm("hello", kind=kinds.LEGACY_DM)
    await anyio.sleep(5)
    world.relay.heal()
    await anyio.sleep(30)

    await lose_the_disk(world)
    assert alice.texts([theirs]) == ["re: hello"]


@in_world
async def test_a_payment_is_booked_though_the_last_listing_was_made_while_the_clock_was_ahead(world):
    await world.live({"wallet.poll_seconds": 600}, funds=70_000)
    world.machine.clock.jump(DAY)
    world.wallet.receive(1)
    await anyio.sleep(5)
    await world.machine.stop()
    world.machine.clock.jump(-DAY)
    world.wallet.receive(20)
    await anyio.sleep(2 * HOUR)
    world.machine.start()
    await anyio.sleep(5)
    assert sum(row["wallet_msat"] for row in world.machine.rows("ledger")) == 70_021_000


@pytest.mark.parametrize("kind", [kinds.CHAT, kinds.LEGACY_DM])
@pytest.mark.parametrize("waits_in_the_snapshot", [False, True])
@in_world
async def test_an_order_dated_after_the_revival_by_a_fast_clock_is_not_paid_again(world, kind, waits_in_the_snapshot):
    pays_the_shop(world)
    await world.live(SLOW_SAVES | {"owner.autonomy": "autonomous"}, funds=70_000)
    world.model.latency = 5
    world.owner.dm("pay the shop", kind=kind, created_at=int(world.clock()) + 5 * MINUTE)
    if waits_in_the_snapshot:
        world.wallet.receive(1)
        await anyio.sleep(2)
    with state_refused(world.relay):
        await anyio.sleep(7)
        await world.machine.crash()
    assert (len(world.wallet.sent), world.owner.texts()) == (1, [])

    await lose_the_disk(world)
    assert len(world.wallet.sent) == 1
    assert "may be paid already" in world.owner.texts()[0]


@in_world
async def test_an_approval_dated_after_the_revival_by_a_fast_clock_is_not_paid_again(world):
    pays_the_shop(world)
    await world.live(SLOW_SAVES | {"owner.autonomy": "supervised"}, funds=70_000)
    world.owner.dm("pay the shop")
    await anyio.sleep(5)
    [approval] = world.machine.rows("approvals")
    world.wallet.on_sent = lambda _: world.machine.kill()
    with state_refused(world.relay):
        world.owner.dm(f"/approve {approval['id']}", created_at=int(world.clock()) + 5 * MINUTE)
        await world.machine.ended()

    await lose_the_disk(world)
    assert len(world.wallet.sent) == 1
    assert "may be paid already" in world.owner.texts()[-1]


@in_world
async def test_a_goal_that_falls_due_just_after_a_revival_on_a_slow_clock_is_not_paid_again(world):
    pays_the_shop(world)
    await world.live(SLOW_SAVES | {"schedule.heartbeat_seconds": 60}, funds=70_000)
    add_daily_goal(world)
    await anyio.sleep(3)
    with state_refused(world.relay):
        await anyio.sleep(70)
        await world.machine.crash()
    assert len(world.wallet.sent) == 1

    machine = world.new_machine()
    machine.clock.jump(-5 * MINUTE)
    await machine.revive([RELAY])
    machine.start()
    await anyio.sleep(7 * MINUTE)
    assert (len(world.wallet.sent), len(machine.rows("approvals"))) == (1, 1)


@in_world
async def test_a_heartbeat_that_pays_and_then_fails_does_not_pay_again_at_the_next_beat(world):
    pays_the_shop(world, then=lambda: 1 / 0)
    await world.live({"schedule.heartbeat_seconds": 60}, funds=70_000)
    add_daily_goal(world)
    await anyio.sleep(4 * MINUTE)
    assert len(world.wallet.sent) == 1


@pytest.mark.parametrize("restarts", [False, True])
@in_world
async def test_a_goal_is_paid_once_though_the_clock_is_set_back_during_its_tick(world, restarts):
    pays_the_shop(world)
    await world.live({"schedule.heartbeat_seconds": 60}, funds=70_000)
    add_daily_goal(world)
    await anyio.sleep(70)
    await world.machine.stop()
    world.model.latency = 4
    world.machine.clock.jump(DAY)
    world.machine.start()
    await anyio.sleep(2)
    world.machine.clock.jump(-DAY)
    await anyio.sleep(4)
    if restarts:
        await world.machine.crash()
        world.machine.start()
    await anyio.sleep(10)
    for clock in (world.clock, world.machine.clock):
        clock.jump(DAY)
    await anyio.sleep(3 * MINUTE)
    assert len(world.wallet.sent) == 2


@in_world
async def test_a_zap_that_came_while_the_wallet_was_down_is_credited_after_a_revival_hours_later(world):
    server, alice = Keys.generate(), world.person()
    world.machine.look_seconds = HOUR
    world.web.lightning_address("pip@zaps.example", world.wallet, signer=server.pubkey)
    await world.live({"profile.lud16": "pip@zaps.example", "wallet.poll_seconds": HOUR}, funds=70_000)
    world.wallet.down = True
    request = make_request(alice.keys, world.keys.pubkey, 500_000, [RELAY], int(world.clock())).to_json()
    invoice = world.wallet.issue(500_000, hashed_description=request)
    world.wallet.settle(invoice)
    alice.send(make_receipt(server, request, invoice.bolt11, int(world.clock())))
    await anyio.sleep(2 * HOUR)
    await world.machine.stop()
    world.machine.start()
    await anyio.sleep(10)

    world.wallet.down, world.wallet.pushes = False, False
    await lose_the_disk(world)
    assert [(row["pubkey"], row["msat"]) for row in world.machine.rows("credits")] == [(alice.pubkey, 500_000)]


@in_world
async def test_of_two_small_relays_both_get_the_state(world):
    world.relay.faults.information = {"limitation": {"max_content_length": 8196}}
    smaller = world.network.add(TWO, information={"limitation": {"max_content_length": 4096}})
    await world.live(funds=70_000)
    remember(world.machine, 20_000)
    await anyio.sleep(10)
    assert head_of(smaller).content == head_of(world.relay).content


@in_world
async def test_a_receipt_reaches_the_one_relay_of_ours_that_the_sender_named_though_it_was_down(world):
    two = world.network.add(TWO)
    await world.live(funds=70_000)
    request = make_request(world.person().keys, world.keys.pubkey, 21_000, [TWO], int(world.clock())).to_json()
    checked = check_request(request, world.keys.pubkey, 21_000, world.clock())
    invoice = await internals.zap_invoice(world.machine, 21_000, request, checked)
    two.stop()
    world.wallet.settle(invoice)
    await anyio.sleep(5)
    two.start()
    await anyio.sleep(60)
    assert len(two.query({"kinds": [kinds.ZAP_RECEIPT]})) == 1


@in_world
async def test_a_top_up_on_its_way_is_not_made_again_after_the_clock_was_set_back(world):
    master = world.web.master = FakeWallet(world.clock, "master")
    master.peers, master.faults = [world.wallet], [Fault(), Fault(pending_for=MINUTE)]
    master.receive(100_000)
    await world.live({"top_up.below_sats": 2000, "top_up.add_sats": 3000, "top_up.daily_sats": 30_000})
    world.machine.clock.jump(-10 * MINUTE)
    world.wallet.receive(-3000)
    await anyio.sleep(5)
    world.wallet.receive(1)
    await anyio.sleep(MINUTE)
    assert len(master.sent) == 2


@pytest.mark.parametrize("restarts", [False, True])
@in_world
async def test_a_payment_on_its_way_is_not_called_failed_by_a_clock_that_has_leapt(world, restarts):
    pays_the_shop(world)
    world.wallet.faults = [Fault(answer_lost=True, pending_for=2 * MINUTE, not_found_for=MINUTE)]
    await world.live({"owner.autonomy": "autonomous"}, funds=70_000)
    world.owner.dm("pay the shop")
    await anyio.sleep(5)
    world.machine.clock.jump(2 * DAY)
    if restarts:
        await world.machine.crash()
        world.machine.start()
    await anyio.sleep(30)
    assert [row["state"] for row in world.machine.rows("payments")] == ["open"]


@in_world
async def test_credit_that_goes_while_a_top_up_is_missing_is_booked_and_the_owner_hears_of_the_top_up(world):
    node = await with_routstr(world)
    await ask(world, "one")
    node.shows_after_seconds, node.completion_token_msat = math.inf, 300  # the credit covers no call at that price
    await ask(world, "two", 32)
    node.completion_token_msat, node.credit = 10, dict.fromkeys(node.credit, 0)
    await anyio.sleep(20 * MINUTE)
    [purchase] = world.wallet.attempts[1:]
    assert world.machine.rows("agents")[0]["credit_msat"] == purchase.amount_msat
    assert any("has not shown" in text for text in notices(world))
