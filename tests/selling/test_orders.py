"""Calls of buyers who have a key, whose orders the agent keeps."""

import anyio
import pytest

from dormouse.jobs.job import Channel
from dormouse.work.selling import calls
from dormouse.work.selling.calls import State
from dormouse.work.selling.refusing import NotSoldError, Reason
from tests.selling.aids import SIX_BY_THREE, open_shop, owed_sats, revive, together
from tests.skills.graphs import block, divide, install, skill, through
from tests.skills.test_in_agent import reply
from tests.support.world import NAME, in_world

pytestmark = pytest.mark.slow


async def call(world, person, name, inputs, **options):
    async with world.machine.host.loaded(NAME) as agent:
        asked = await agent.seller.ask(Channel.MCP, person.keys.pubkey, name, inputs, **options)
        return await agent.seller.result(asked, 60)


@in_world
async def test_an_order_has_one_invoice_and_runs_once_paid_though_the_agent_was_down(world):
    await open_shop(world)
    alice = world.person()
    orders = await together(*(call(world, alice, "ask", {"q": "why"}) for _ in range(3)))
    [invoice] = {order.invoice for order in orders}
    await world.machine.crash()
    world.wallet.settle(invoice)
    world.machine.start()
    await anyio.sleep(10)
    assert len(world.model.prompts) == 1
    assert (await call(world, alice, "ask", {"q": "why"})).outputs == {"out": "re: why"}
    assert (await call(world, alice, "ask", {"q": "why"}, key="again")).state is State.INVOICED
    assert (len(world.model.prompts), owed_sats(world), alice.texts()) == (1, 0, [])


@in_world
async def test_a_payment_for_an_order_that_a_revival_lost_still_buys_its_run(world):
    await open_shop(world)
    await world.machine.stop()
    world.machine.start()
    await anyio.sleep(10)
    alice = world.person()
    invoice = (await call(world, alice, "divide", SIX_BY_THREE)).invoice
    await revive(world)
    assert world.machine.rows("program_calls") == []
    world.wallet.settle(invoice)
    await anyio.sleep(1)
    assert (await call(world, alice, "divide", SIX_BY_THREE)).outputs == {"result": "2"}


@in_world
async def test_a_failed_runs_credit_is_kept_for_its_own_inputs(world):
    await open_shop(world)
    alice = world.person()
    world.wallet.settle((await call(world, alice, "divide", {"a": 1, "b": 0})).invoice)
    await anyio.sleep(1)
    assert (await call(world, alice, "divide", SIX_BY_THREE)).state is State.INVOICED
    assert (await call(world, alice, "divide", {"a": 1, "b": 0})).tries_left == 2


@in_world
async def test_the_owners_key_is_a_strangers_and_the_access_lists_hold(world):
    mallory = world.person()
    await open_shop(world, {"access.block": [mallory.keys.npub]})
    blocks = [block("q", "input"), block("x", "remember"), block("out", "output")]
    install(world, divide("secret", private=True), skill("keep", blocks, "q.value>x.text q.value>out.value"))
    install(world, through("show", "recall", "words", "text"))
    await reply(world.owner, "/keep the safe's code")
    assert "code" in await reply(world.owner, "/show safe")

    assert "code" not in str((await call(world, world.owner, "show", {"q": "safe"})).outputs)
    assert (await call(world, world.owner, "divide", SIX_BY_THREE)).state is State.INVOICED
    for person, name, reason in ((world.owner, "secret", Reason.NO_SUCH_SKILL), (mallory, "divide", Reason.FORBIDDEN)):
        with pytest.raises(NotSoldError) as refusal:
            await call(world, person, name, SIX_BY_THREE)
        assert refusal.value.reason is reason


@in_world
async def test_orders_are_bounded_and_forget_erases_a_buyers(world, monkeypatch):
    monkeypatch.setattr(calls, "_ORDERS", calls._Room("state = 'invoiced'", 2, 10_000))
    await open_shop(world)
    alice = world.person()
    orders = [await call(world, alice, "divide", {"a": n, "b": 1}) for n in range(4)]
    assert {row["id"] for row in world.machine.rows("program_calls")} == {order.id for order in orders[2:]}
    await reply(alice, "/forget")
    assert world.machine.rows("program_calls") == []
