"""Purchases that the owner wrote into a skill or a plug-in."""

from dataclasses import replace

import anyio
import pytest

import dormouse
from dormouse.base.errors import UsageError
from dormouse.plugins.loading import load
from dormouse.work.buying import buyer, claims
from dormouse.work.mind.goals import NewGoal
from dormouse.work.skills.hiring_terms import CANNOT_HIRE
from tests.agent.aids import invoice_in, restart
from tests.buying.paywall import SELLER, URL, live_by_a_shop, page, revive
from tests.mind.aids import code_in, do, paid, say
from tests.selling.aids import Program
from tests.skills.graphs import block, install, skill, through
from tests.support.fakes import Fault
from tests.support.world import in_world

TRUSTED = {"market.trusted_sellers": {SELLER: 1000}}
TOO_DEAR = "its max_sats, with routing fees and any thinking, would pass"
NOT_PAID = f"it may not pay {SELLER}, since"
HIRE = {"target": URL, "max_sats": "10", "inputs": "theQuestion"}


def hire(price_sats=20, **config):
    return through("hire", "buy", "thequestion", "result", HIRE | config, price_sats=price_sats)


async def order(world, customer, text):
    world.wallet.settle(invoice_in(await say(customer, text)))
    await anyio.sleep(5)
    return customer.texts()[-1]


@in_world
async def test_a_customer_pays_for_a_run_that_hires_a_trusted_seller_once(world):
    shop = await live_by_a_shop(world, TRUSTED)
    install(world, hire())
    world.wallet.on_sent = lambda invoice: world.machine.kill()
    await order(world, customer := world.person(), "/hire why")
    await restart(world)
    await anyio.sleep(3)
    assert (customer.texts()[-1], paid(world)) == ("because", [5])
    assert shop.requests[-1].body == b'{"theQuestion": "why"}'


@in_world
async def test_a_stranger_gets_nothing_bought_without_a_price_or_a_trusted_seller(world):
    shop = await live_by_a_shop(world)
    install(world, hire(), replace(hire(9), name="cheap"), replace(hire(0, max_sats="0"), name="free"))
    for name in ("cheap", "free"):
        assert "I do not know that command" in await say(world.person(), f"/{name} why")
    assert CANNOT_HIRE in await say(world.person(), "/hire why")
    assert (shop.requests, world.owner.texts(), world.machine.rows("approvals")) == ([], [], [])
    assert await say(world.owner, "/cheap why") == "because"


@in_world
async def test_a_run_never_buys_for_more_than_its_price(world):
    await live_by_a_shop(world, TRUSTED)
    blocks = [block("q", "input"), *(block(each, "run_skill", skill="hire") for each in "ab"), block("out", "output")]
    install(world, hire(), skill("twice", blocks, "q.value>a.q a.out>b.q b.out>out.value", price_sats=10))
    assert "more than its price" in await order(world, world.person(), "/twice why")
    assert paid(world) == [5]


@in_world
async def test_runs_that_fail_after_their_purchase_cannot_drain_it(world):
    shop = await live_by_a_shop(world, TRUSTED | {"limits.daily_sats": 2000})
    shop.price_msat = 100_000
    blocks = [block("q", "input"), block("x", "buy", **HIRE | {"max_sats": "100"}), block("sum", "calculator", b="1")]
    links = "q.value>x.thequestion x.result>sum.a sum.result>out.value"
    install(world, skill("sum", [*blocks, block("out", "output")], links, price_sats=100))
    await order(world, customer := world.person(), "/sum why")
    for number in range(6):  # each failure has given the price back as credit
        await say(customer, f"/sum {number}")
    assert sum(paid(world)) == 2000 // 4 and CANNOT_HIRE in customer.texts()[-1]


@pytest.mark.parametrize("status", [422, 503])
@in_world
async def test_a_seller_who_fails_one_customer_is_not_paid_for_the_next(world, monkeypatch, status):
    monkeypatch.setattr(buyer, "FAILING_SECONDS", 0)
    shop = await live_by_a_shop(world, TRUSTED)
    install(world, hire())
    shop.once_paid = [page(status)] * 99
    await order(world, world.person(), "/hire 1")
    await anyio.sleep(10)
    assert CANNOT_HIRE in await say(world.person(), "/hire 2")
    assert (paid(world), len(world.wallet.invoices)) == ([5], 1)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({}, f"{NOT_PAID} market.trusted_sellers does not name them"),
        (TRUSTED | {"owner.autonomy": "supervised"}, f"{NOT_PAID} owner.autonomy is supervised"),
        ({"market.trusted_sellers": {SELLER: 5}}, f"{NOT_PAID} it would pass the seller's daily amount"),
        (TRUSTED | {"limits.tick_sats": 200}, f"{TOO_DEAR} limits.tick_sats"),
        (TRUSTED | {"limits.daily_sats": 250}, f"{TOO_DEAR} limits.daily_sats"),
    ],
)
@in_world
async def test_nobody_is_invoiced_for_a_run_that_may_not_hire_and_the_owner_sees_why(world, settings, reason):
    await live_by_a_shop(world, settings | {"market.sell": ["http"]})
    install(world, hire(400, max_sats="300"))
    program = Program(world)
    if "daily amount" in reason:
        assert (await program.buy("hire", {"q": "why"})).status_code == 200
    invoices = len(world.wallet.invoices)
    refused = await program.post("hire", {"q": "how"})
    assert (refused.status_code, CANNOT_HIRE in refused.text, SELLER in refused.text) == (503, True, False)
    assert CANNOT_HIRE in await say(world.person(), "/hire how")
    assert len(world.wallet.invoices) == invoices
    assert f"Customers cannot buy /hire: {reason}" in " ".join(world.status()["warnings"])


@pytest.mark.parametrize("fails", [False, True])
@in_world
async def test_a_seller_whose_payment_hangs_is_not_paid_again_unless_it_fails(world, fails):
    shop = await live_by_a_shop(world, TRUSTED)
    install(world, hire())
    world.wallet.faults = [Fault(pending_for=buyer.FAILING_SECONDS + 30, fails=fails)]
    await order(world, customer := world.person(), "/hire 1")
    await anyio.sleep(buyer.FAILING_SECONDS + 15)
    assert f"I am paying 5 sats to {SELLER}" in world.owner.texts()[-1]
    assert CANNOT_HIRE in await say(customer, "/hire 2")
    await anyio.sleep(120)
    assert (CANNOT_HIRE in await say(world.person(), "/hire 3")) is not fails
    if not fails:
        assert "not allowed here" in await say(customer, "/hire 4")
    assert (await say(customer, "/hire 1"), shop.wallet.booked_msat) == ("because", 5000)
    assert invoice_in(await say(world.person(), "/hire 5"))


@in_world
async def test_its_thinking_counts_in_what_a_run_would_cost(world):
    await live_by_a_shop(world, TRUSTED | {"limits.tick_sats": 350})
    blocks = [block("q", "input"), block("ai", "ai_text"), block("x", "buy", **HIRE | {"max_sats": "300"})]
    links = "q.value>ai.prompt ai.text>x.thequestion x.result>out.value"
    install(world, hire(500, max_sats="300"), skill("think", [*blocks, block("out", "output")], links, price_sats=500))
    assert invoice_in(await say(world.person(), "/hire why"))
    assert CANNOT_HIRE in await say(world.person(), "/think why")


@in_world
async def test_payments_that_fail_do_not_pile_up_their_inputs(world, monkeypatch):
    monkeypatch.setattr(claims, "UNPAID_KEPT", 1)
    await live_by_a_shop(world, TRUSTED)
    install(world, hire())
    world.wallet.faults = [Fault(fails=True)] * 3
    await order(world, customer := world.person(), "/hire 0")
    for number in (1, 2):
        await say(customer, f"/hire {number}")
    assert len(world.machine.rows("claims")) == 2
    assert (await say(customer, "/hire 2"), world.web.sites["shop.example"].wallet.booked_msat) == ("because", 5000)


@in_world
async def test_a_goal_that_an_earlier_life_may_have_worked_on_buys_nothing_through_a_skill(world):
    goal = NewGoal(do("hire", q="why"), schedule="in 2 minutes")
    await live_by_a_shop(world, TRUSTED, goals=[goal])
    await revive(world)
    install(world, hire(0))
    await anyio.sleep(130)
    assert paid(world) == [] and "before my revival" in "".join(world.owner.texts())


@in_world
async def test_a_block_that_needs_approval_ends_its_run_and_the_owner_gets_the_result(world):
    await live_by_a_shop(world, {"owner.autonomy": "supervised"})
    install(world, hire())
    said = await say(world.owner, "/hire why")
    assert "waits for the owner's approval" in said and paid(world) == []
    assert (await say(world.owner, f"/approve {code_in(said)}")).endswith("because")


@in_world
async def test_a_block_is_checked_when_it_is_saved(world):
    world.spawn()
    for wrong, complaint in [
        (hire(target="answer"), "has a wrong target"),
        (hire(max_sats="-1"), "needs a whole number"),
        (hire(inputs="theQuestion, 1x"), "needs names"),
        (through("hire", "buy", "target", "result", HIRE), 'has no input "target"'),
    ]:
        with pytest.raises(UsageError, match=complaint):
            install(world, wrong)


@in_world
async def test_a_handler_buys_once_through_a_crash_and_not_for_a_stranger(world):
    @dormouse.on_message
    async def ask(message):
        try:
            bought = await message.buy(URL, {"q": message.text}, max_sats=10)
        except dormouse.DormouseError as error:
            return str(error)
        return f"{bool(bought)} {bought.outcome} {bought.paid_sats} {bought.text}"

    world.plugins = load([ask])
    shop = await live_by_a_shop(world)
    assert "cannot buy" in await say(world.person(), "why")
    world.wallet.on_sent = lambda invoice: world.machine.kill()
    await say(world.owner, "why")
    await restart(world)
    await anyio.sleep(3)
    assert (world.owner.texts(), paid(world)) == (["True done 5 because"], [5])
    world.wallet.on_sent, shop.once_paid = lambda invoice: None, [page(400)]
    assert "False undelivered 5" in await say(world.owner, "how")
