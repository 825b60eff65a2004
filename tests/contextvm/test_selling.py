"""The agent as an MCP server on Nostr."""

import json

import anyio
import pytest

from dormouse.books import credit
from dormouse.channels.contextvm import server
from dormouse.host.retiring import retire
from dormouse.host.room import Room
from dormouse.nostr import kinds
from dormouse.nostr.keys import Keys
from tests.agent.aids import agent_of, restart, skip_ahead
from tests.contextvm.aids import EPHEMERAL, LIGHTNING, PLAIN, SIX_BY_THREE, STORED, Peer, open_shop
from tests.skills.graphs import block, divide, install, skill
from tests.support.world import NAME, in_world


def announced(world):
    """Each tool's name, and its price."""
    [event] = world.published(kinds.MCP_TOOLS)
    prices = {tag[1]: tag[2:] for tag in event.tags if tag[0] == "cap"}
    return {tool["name"]: prices.get(f"tool:{tool['name']}") for tool in json.loads(event.content)["tools"]}


async def change(world, settings):
    await world.machine.stop()
    world.machine.registry.change_settings(NAME, settings)
    world.machine.start()
    await anyio.sleep(5)


@pytest.mark.parametrize(("triggers", "envelopes"), [(["dm"], [PLAIN, STORED, EPHEMERAL]), (["mention"], [STORED])])
@in_world
async def test_a_call_is_billed_and_answered_in_the_envelope_that_it_came_in(world, triggers, envelopes):
    world.network.add("wss://two.example")
    await open_shop(world, {"schedule.triggers": triggers})
    for envelope in envelopes:
        buyer = Peer(world)
        request = await buyer.buy(envelope=envelope, id="first")
        bill, accepted, answer = buyer.replies(request)
        assert (bill["params"]["amount"], bill["params"]["pmi"]) == (21, LIGHTNING)
        assert accepted["method"] == "notifications/payment_accepted"
        assert (answer["id"], answer["result"]["structuredContent"]) == ("first", {"result": "2"})
        assert {(kind, event.pubkey) for kind, event, _ in buyer.heard} == {(envelope, world.keys.pubkey)}
    assert agent_of(world).report()["invalid_events"] == 0
    assert world.machine.rows("outbox") == []


@in_world
async def test_the_announcement_follows_the_skills_and_is_withdrawn(world):
    await open_shop(world, None, divide(price_sats=21), divide("secret", private=True))
    assert announced(world) == {"divide": ("21", "sats")}
    assert {("support_encryption",), ("pmi", LIGHTNING)} < set(world.published(kinds.MCP_SERVER)[0].tags)

    install(world, divide("gratis", price_sats=0))
    await anyio.sleep(65)
    assert announced(world) == {"divide": ("21", "sats"), "gratis": None}
    first = world.published(kinds.MCP_TOOLS)
    await restart(world)
    assert world.published(kinds.MCP_TOOLS) == first

    await world.machine.crash()
    world.machine = world.new_machine()
    await world.machine.revive()
    world.machine.registry.change_settings(NAME, {"market.sell": ["http"]})
    world.machine.start()
    await anyio.sleep(15)
    assert announced(world) == {}
    assert world.published(kinds.MCP_SERVER)[0].content == "{}"


@in_world
async def test_a_retired_seller_announces_no_tools(world):
    await open_shop(world)
    assert announced(world)
    assert await retire(agent_of(world)) == []
    assert announced(world) == {}
    assert [(event.tags, event.content) for event in world.published(kinds.MCP_SERVER)] == [((), "{}")]


@in_world
async def test_an_agent_that_does_not_sell_is_silent_and_counts_no_call_as_invalid(world):
    await world.live()
    buyer = Peer(world)
    await buyer.request("ping", envelope=STORED)
    await buyer.request("ping")
    assert buyer.heard == world.published(kinds.MCP_SERVER) == world.published(kinds.MCP_TOOLS) == []
    assert agent_of(world).report()["invalid_events"] == 0


@in_world
async def test_each_request_that_sells_nothing_gets_its_answer_and_no_invoice(world):
    buyer = await open_shop(world)
    [hello] = buyer.replies(await buyer.request("initialize", {"protocolVersion": "2025-03-26"}))
    assert (hello["result"]["protocolVersion"], hello["result"]["serverInfo"]["name"]) == ("2025-03-26", NAME)
    assert buyer.replies(await buyer.request("ping"))[0]["result"] == {}
    [listed] = buyer.replies(await buyer.request("tools/list"))
    assert listed["result"]["tools"][1]["inputSchema"]["required"] == ["a", "b"]
    assert buyer.texts(await buyer.call("gratis")) == ["2"]

    assert buyer.error(await buyer.request("prompts/list"))["code"] == -32601
    assert buyer.error(await buyer.request("tools/list", {"cursor": [1]}))["code"] == -32602
    assert buyer.error(await buyer.call(tags=[["pmi", "bitcoin-cashu"]]))["code"] == -32000
    for tool, inputs in (("absent", {}), ("divide", {"a": "six", "b": 3}), ("divide", [6, 3]), (None, {})):
        assert buyer.error(await buyer.call(tool, inputs))["code"] == -32602
    assert buyer.error(await buyer.call("divide", {"\ud800" * 3000: 1}))["code"] == -32602
    deep = json.loads("[" * 100 + "]" * 100)
    assert buyer.error(await buyer.call(key=deep))["code"] == -32700

    broken = [buyer.send(buyer.sign(text)) for text in ("[" * 5000, '{"id": true, "method": "ping"}', '{"id": 1}')]
    unanswered = [
        buyer.send(buyer.sign({"method": "notifications/initialized"})),
        buyer.send(buyer.sign({"method": "tools/call", "params": {"name": "divide", "arguments": SIX_BY_THREE}})),
        buyer.send(buyer.sign("What?", [["e", "0" * 64]])),
        buyer.send(buyer.sign({"id": None, "error": {"code": -32700}})),
        buyer.send(buyer.sign({"id": 1, "method": "ping"}, to=Keys.generate().pubkey), STORED),
        buyer.send(buyer.sign({"id": 2, "method": "ping"}, to=Keys.generate().pubkey), EPHEMERAL),
    ]
    await anyio.sleep(2)
    assert [buyer.error(each)["code"] for each in broken] == [-32700, -32600, -32600]
    assert not any(map(buyer.replies, unanswered))
    assert "pay_req" not in str([body for _, _, body in buyer.heard])


@in_world
async def test_asking_again_is_free_and_buying_again_is_not(world):
    buyer = await open_shop(world)
    buyer.begin_session()
    first, second = await buyer.call(id=1), await buyer.call(inputs={"b": 3, "a": 6}, id=2)
    assert buyer.invoices(first) == buyer.invoices(second)
    await buyer.pay(second)
    assert buyer.texts(first) == buyer.texts(second) == ["2"]

    buyer.send(second)
    assert buyer.texts(await buyer.call(id=2)) == ["2"]  # the same message in a new event
    assert buyer.texts(second) == ["2", "2"]

    again = await buyer.call(id=3)
    assert buyer.invoices(again) not in ([], buyer.invoices(first))
    buyer.send(second, EPHEMERAL)  # a replay belongs to the earlier purchase still
    await anyio.sleep(2)
    assert buyer.texts(second) == ["2", "2", "2"]

    stranger = Peer(world)
    assert stranger.invoices(await stranger.call()) not in ([], buyer.invoices(again))


@pytest.mark.parametrize("has_sessions", [False, True])
@in_world
async def test_a_client_that_lost_its_line_gets_a_prompt_result_again_under_a_new_id(world, has_sessions):
    buyer = await open_shop(world)
    for number in range(3):
        if has_sessions:
            buyer.begin_session()
        request = await (buyer.call if number else buyer.buy)()
        assert (buyer.texts(request), len(buyer.invoices(request))) == (["2"], int(not number))
        await anyio.sleep(70)
    await anyio.sleep(100)
    assert buyer.invoices(await buyer.call())


@in_world
async def test_a_result_that_was_bought_encrypted_is_never_sent_plain(world):
    buyer = await open_shop(world)
    public = await buyer.call()
    private = await buyer.buy(envelope=EPHEMERAL)
    buyer.send(public)  # anyone could
    assert buyer.invoices(await buyer.call())
    assert buyer.texts(private) == buyer.texts(await buyer.call(envelope=STORED)) == ["2"]
    assert not [body for envelope, _, body in buyer.heard if envelope == PLAIN and "result" in body]


@in_world
async def test_an_old_request_in_a_new_wrap_fetches_its_result_and_starts_nothing(world):
    buyer = await open_shop(world)
    bought, free = await buyer.buy(), await buyer.call("gratis")
    declined = await buyer.call(inputs={"a": 8, "b": 2})
    skip_ahead(world, 7200)
    await buyer.buy("divide", {"a": 9, "b": 3})
    await agent_of(world).store.write(credit.buy, buyer.keys.pubkey, 21_000, int(world.clock()))
    for request in (bought, free, declined):
        buyer.send(request, EPHEMERAL)
    await anyio.sleep(3)
    assert [buyer.texts(each) for each in (bought, free, declined)] == [["2", "2"], ["2"], []]
    assert await agent_of(world).store.read(credit.of, buyer.keys.pubkey) == 21_000


@in_world
async def test_a_new_request_counts_in_a_wrap_that_is_backdated_as_a_dms_is(world):
    buyer = await open_shop(world)
    request = buyer.send(buyer.sign({"id": 1, "method": "ping"}), STORED, backdated=40_000)
    await anyio.sleep(2)
    assert buyer.replies(request)


@pytest.mark.parametrize("sells", [[], ["http"]])
@in_world
async def test_an_invoice_that_is_paid_after_selling_stops_brings_its_result(world, sells):
    buyer = await open_shop(world)
    request = await buyer.call()
    await change(world, {"market.sell": sells})
    await buyer.pay(request)
    assert buyer.texts(request) == ["2"]


@in_world
async def test_a_key_of_the_buyers_own_says_which_purchase_is_meant(world):
    buyer = await open_shop(world)
    one, two = await buyer.call(key="one"), await buyer.call(key="two")
    assert buyer.invoices(one) != buyer.invoices(two)
    await buyer.pay(one)
    skip_ahead(world, 86_400)
    await anyio.sleep(70)
    assert buyer.texts(await buyer.call(key="one")) == ["2"]


@pytest.mark.parametrize("mishap", ["late", "cancelled", "restart", "unsent"])
@in_world
async def test_a_result_that_the_buyer_may_have_missed_is_given_once_more(world, mishap):
    buyer = await open_shop(world)
    buyer.begin_session()
    request = await buyer.call(id=7)
    await anyio.sleep(60 if mishap == "late" else 0)
    world.relay.faults.refuse_events = "error: busy" if mishap == "unsent" else None
    await buyer.pay(request)
    world.relay.faults.refuse_events = None
    if mishap == "cancelled":
        buyer.send(buyer.sign({"method": "notifications/cancelled", "params": {"requestId": 7}}))
    if mishap in ("restart", "unsent"):
        await restart(world)
    await anyio.sleep(10 if mishap == "restart" else 400)
    buyer.begin_session()
    assert buyer.texts(await buyer.call()) == ["2"]
    assert buyer.invoices(await buyer.call())


@pytest.mark.parametrize("loses_disk", [False, True])
@in_world
async def test_a_payment_made_while_it_is_down_brings_the_result_unasked(world, loses_disk):
    buyer = await open_shop(world, {"state.save_seconds": 5})
    request = await buyer.call("ask", {"q": "why"}, envelope=STORED)
    await anyio.sleep(10)
    await world.machine.crash()
    await buyer.pay(request)
    if loses_disk:
        world.machine = world.new_machine()
        await world.machine.revive()
    world.machine.start()
    await anyio.sleep(15)
    [result] = set(buyer.texts(request))
    assert buyer.texts(await buyer.call("ask", {"q": "why"}, envelope=STORED)) == [result]
    assert len(set(buyer.invoices(request))) == len(world.model.prompts) == 1


@pytest.mark.parametrize(("triggers", "envelope"), [(["dm"], PLAIN), (["dm"], STORED)])
@in_world
async def test_a_seller_that_is_put_away_is_loaded_by_a_call_and_by_its_payment(world, triggers, envelope):
    async def wait_until_away():
        await anyio.sleep(120)
        assert not any(each.agent for each in world.machine.host.supervisors.values())

    world.machine.room = Room(few=0, idle_seconds=5)
    buyer = await open_shop(world, {"schedule.triggers": triggers, "state.save_seconds": 10})
    announcement = world.published(kinds.MCP_TOOLS)
    await wait_until_away()
    request = await buyer.call(envelope=envelope)
    await wait_until_away()
    await buyer.pay(request)
    assert (len(buyer.invoices(request)), buyer.texts(request)) == (1, ["2"])
    assert world.published(kinds.MCP_TOOLS) == announcement


@in_world
async def test_a_run_that_was_paid_for_is_answered_after_selling_stops(world):
    buyer = await open_shop(world)
    request = await buyer.call("ask", {"q": "why"})
    world.model.latency = 20
    await buyer.pay(request)
    await world.machine.crash()
    world.machine.registry.change_settings(NAME, {"market.sell": []})
    world.machine.start()
    await anyio.sleep(60)
    assert len(buyer.texts(request)) == 1


@in_world
async def test_a_failed_run_is_tried_again_without_a_new_invoice(world):
    buyer, by_zero = await open_shop(world), {"a": 1, "b": 0}
    tries = [await buyer.buy("divide", by_zero)] + [await buyer.call("divide", by_zero) for _ in range(3)]
    results = [buyer.replies(each)[-1]["result"] for each in tries]
    assert [(each["isError"], "_meta" in each) for each in results] == [(True, True)] * 3 + [(True, False)]
    assert [len(buyer.invoices(each)) for each in tries] == [1, 0, 0, 0]


@in_world
async def test_a_flood_is_bounded_and_keeps_no_customer_from_a_result(world, monkeypatch):
    monkeypatch.setattr(server, "REQUESTS", (5, 10))
    monkeypatch.setattr(server, "LISTINGS", (2, 4))
    monkeypatch.setattr(server, "REFUSALS", (1, 3))
    customer = await open_shop(world)
    await customer.buy(key="mine")
    crowd = [Peer(world) for _ in range(5)]
    for number in range(12):
        for each in crowd:
            each.send(each.sign({"id": number, "method": "tools/list" if number % 2 else "ping"}))
    await anyio.sleep(2)
    bodies = [body for each in crowd for _, _, body in each.heard]
    assert sum("result" in body for body in bodies) == 9 + 4
    assert [body["error"]["data"]["retryAfter"] > 0 for body in bodies if "error" in body] == [True] * 3
    assert customer.texts(await customer.call(key="mine")) == ["2"]


@in_world
async def test_long_lists_are_paged_and_long_results_fit_an_event(world):
    def echo(name, about=""):
        blocks = [block("q", "input", about=about), block("out", "output")]
        return skill(name, blocks, "q.value>out.value", price_sats=0, description="é" * 200)

    buyer = await open_shop(world, None, *(echo(f"echo{number}") for number in range(30)))
    names, params = [], {}
    while params is not None:
        [listed] = buyer.replies(await buyer.request("tools/list", params, envelope=EPHEMERAL))
        names.append([tool["name"] for tool in listed["result"]["tools"]])
        params = {"cursor": listed["result"]["nextCursor"]} if "nextCursor" in listed["result"] else None
    assert len(names) == 2
    assert sorted(names[0] + names[1]) == sorted(f"echo{number}" for number in range(30))

    assert buyer.texts(await buyer.call("echo0", {"q": "x" * 30_000}, envelope=EPHEMERAL)) == ["x" * 30_000]
    [cut] = buyer.texts(await buyer.call("echo0", {"q": "x" * 50_000}))
    assert cut.startswith("x" * 35_000)
    assert cut.endswith("does not fit a Nostr event.]")
