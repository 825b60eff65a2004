"""Programs buy by L402 from the real agent, on virtual time."""

import itertools
from dataclasses import replace

import anyio
import pytest

from dormouse.base.clock import DAY
from dormouse.books.periods import Period
from dormouse.books.report import report_of
from dormouse.host.pulse import hold_home
from dormouse.host.status import every_status
from dormouse.work.selling import calls, running
from tests.agent.aids import restart, skip_ahead
from tests.nutzaps.aids import live_on_mint
from tests.selling.aids import SIX_BY_THREE, TWO, Challenge, Program, open_shop, owed_sats, revive, together
from tests.skills.graphs import ask, block, divide, install, skill, through
from tests.skills.test_functions import plug_in, weighing
from tests.skills.test_in_agent import reply
from tests.support.world import NAME, in_world

pytestmark = pytest.mark.slow

WHY = {"q": "why"}


async def days_pass(world, days):
    for _ in range(days):
        skip_ahead(world, DAY)
        await restart(world)


def count_answers(world):
    numbers = itertools.count(1)
    world.model.script = lambda *_: f"answer {next(numbers)}"


@in_world
async def test_the_catalogue_has_the_schemas_and_prices_of_what_strangers_may_run(world):
    plug_in(world, weighing(price_sats=5))
    program = await open_shop(world)
    install(world, divide("secret", private=True), through("shout", "post", "text", "status"))

    offers = {each["name"]: each for each in (await program.request("GET", "/Skills/PIP/")).json()["skills"]}
    assert {name: each["price_sats"] for name, each in offers.items()} == {"ask": 200, "divide": 21, "weigh": 5}
    assert offers["divide"]["input_schema"]["properties"] == {"a": {"type": "number"}, "b": {"type": "number"}}
    assert offers["divide"]["output_schema"]["properties"] == {"result": {"type": "string"}}
    weigh = offers["weigh"]["input_schema"]
    assert (weigh["required"], weigh["properties"]["count"]["type"]) == (["animal"], "integer")

    assert (await program.buy("Weigh/", {"Animal": "dormouse", "count": 3})).json() == {"outputs": {"result": "51 g"}}
    assert (await program.post("weigh", {"animal": "dormouse", "count": 101})).status_code == 400
    assert {(await program.post(name, WHY)).status_code for name in ("secret", "shout", "nothing")} == {404}
    preflight = await program.request("OPTIONS", f"/skills/{NAME}/divide")
    assert "Authorization" in preflight.headers["access-control-allow-headers"]


@in_world
async def test_nothing_is_sold_until_the_owner_says_so_and_status_says_when_there_is_no_port(world):
    program = await open_shop(world, {"market.sell": ["nostr"]})
    assert (await program.request("GET", f"/skills/{NAME}")).status_code == 404
    assert (await program.post("divide", SIX_BY_THREE)).status_code == 404

    world.machine.registry.change_settings(NAME, {"market.sell": "HTTP"})
    for is_listening in (False, True):
        with hold_home(world.machine.home, is_listening=is_listening):
            [status] = every_status(world.machine.home)
        assert any("listens on no port" in warning for warning in status["warnings"]) is not is_listening


@in_world
async def test_bad_inputs_get_no_invoice(world):
    program = await open_shop(world)
    wrong = [{"a": 6}, {"a": "six", "b": 3}, {"a": [6], "b": 3}, {"a": 1, "A": 2, "b": 3}, SIX_BY_THREE | {"c": 1}, [6]]
    wrong += [b"a=6", b'{"a": NaN, "b": 1}', b"[" * 100_000, b'{"a": %s, "b": 1}' % (b"9" * 5000), b""]
    assert {(await program.post("divide", each)).status_code for each in wrong} == {400}
    assert (await program.post("ask", {"q": "x" * 64_001})).status_code == 400
    assert (await program.post("ask", bytes(2**20 + 1))).status_code == 413
    assert not world.wallet.invoices
    assert (await program.buy("ask", b'\xef\xbb\xbf{"q": "\\ud800"}\r\n')).status_code == 200


@in_world
async def test_only_the_agents_own_wallet_proves_a_payment(world):
    program = await open_shop(world)
    world.wallet.pushes = False
    challenge = Challenge.of(await program.post("divide", SIX_BY_THREE))
    preimage = world.wallet.preimage(world.wallet.invoices[challenge.invoice].payment_hash)
    assert Challenge.of(await program.post("divide", SIX_BY_THREE, challenge, preimage=preimage)) == challenge

    world.wallet.settle(challenge.invoice)
    world.wallet.payments[-1] = replace(world.wallet.payments[-1], memo="")  # as some wallets list it
    world.wallet.down = True
    assert (await program.post("divide", SIX_BY_THREE, challenge)).status_code == 503
    world.wallet.down = False
    assert (await program.post("divide", SIX_BY_THREE, challenge, preimage="00" * 32)).json() == TWO
    with world.machine.registry.reading(NAME) as tx:
        report = report_of(tx, Period(0, int(world.clock()) // DAY))
    assert report.agrees
    assert [(each.channel, each.item, each.msat) for each in report.sold] == [("http", "divide", 21_000)]
    assert owed_sats(world) == 0


@in_world
async def test_a_payment_buys_one_run_of_its_inputs_at_the_price_that_was_named(world):
    program = await open_shop(world)
    install(world, divide("halve", price_sats=21))
    paid = await program.pay_for("divide", SIX_BY_THREE)
    install(world, divide(price_sats=500), replacing="divide")
    skip_ahead(world, 3600)
    await anyio.sleep(5)
    assert owed_sats(world) == 21

    forged = replace(paid, token=paid.token[:-8] + "AAAAAAA=")
    for name, inputs, token in (("divide", {"a": 9, "b": 3}, paid), ("halve", SIX_BY_THREE, paid)):
        assert Challenge.of(await program.post(name, inputs, token)).invoice != paid.invoice
    assert Challenge.of(await program.post("divide", SIX_BY_THREE, forged)).invoice != paid.invoice
    assert (await program.post("divide", {"b": 3, "a": 6}, paid)).json() == TWO
    assert owed_sats(world) == 0

    await days_pass(world, 6)
    assert (await program.post("divide", SIX_BY_THREE, paid)).json() == TWO
    await days_pass(world, 2)
    assert world.machine.rows("program_calls") == []
    assert (await program.post("divide", SIX_BY_THREE, paid)).status_code == 410
    await revive(world)
    assert (await program.post("divide", SIX_BY_THREE, paid)).status_code == 410


@in_world
async def test_repeats_get_the_same_result_side_by_side_and_after_a_crash_and_a_revival(world):
    program = await open_shop(world)
    count_answers(world)
    world.model.latency = 5
    paid = await program.pay_for("ask", WHY)
    answers = await together(*(program.post("ask", WHY, paid) for _ in range(5)))
    await revive(world)
    answers.append(await program.post("ask", WHY, paid))
    assert [each.json() for each in answers] == [{"outputs": {"out": "answer 1"}}] * 6

    paid = await program.pay_for("ask", WHY)
    with anyio.move_on_after(2):
        await program.post("ask", WHY, paid)
    await restart(world)
    assert (await program.post("ask", WHY, paid)).json() == {"outputs": {"out": "answer 2"}}

    paid = await program.pay_for("ask", WHY)
    await revive(world)
    assert (await program.post("ask", WHY, paid)).json() == {"outputs": {"out": "answer 3"}}
    assert (owed_sats(world), len(world.wallet.invoices)) == (0, 3)


@in_world
async def test_a_failed_run_is_tried_again_a_few_times_and_stays_a_debt(world, monkeypatch):
    program = await open_shop(world)
    by_zero = {"a": 1, "b": 0}
    paid = await program.pay_for("divide", by_zero)
    answers = [await program.post("divide", by_zero, paid) for _ in range(5)]
    expected = [(500, 3), (500, 2), (500, 1), (422, 0), (422, 0)]
    assert [(each.status_code, each.json()["tries_left"]) for each in answers] == expected
    assert [each.headers.get("retry-after") for each in answers] == ["5", "20", "60", None, None]
    assert "division by zero" in answers[0].json()["reason"]
    assert sum(row["outcome"] == "failed" for row in world.machine.rows("history")) == calls.MAX_FAILURES

    paid = await program.pay_for("divide", SIX_BY_THREE)
    with monkeypatch.context() as patch:
        patch.setattr(running.ProgramCalls, "_conclude", lambda *_, **__: 1 / 0)
        assert (await program.post("divide", SIX_BY_THREE, paid)).status_code == 500
    assert (len(world.status()["parked"]), owed_sats(world)) == (1, 42)
    assert (await program.post("divide", SIX_BY_THREE, paid)).json() == TWO
    assert (world.status()["parked"], owed_sats(world)) == ([], 21)


@in_world
async def test_a_run_that_is_slow_or_held_up_goes_on_and_is_fetched_later(world):
    program = await open_shop(world, {"model.timeout_seconds": 500})
    world.model.latency = 300
    paid = await program.pay_for("ask", WHY)
    late = await program.post("ask", WHY, paid)
    assert (late.status_code, late.headers["retry-after"]) == (503, "5")
    assert (await program.post("ask", WHY, paid)).status_code == 200

    world.model.latency, world.model.is_down = 0, True
    paid = await program.pay_for("ask", WHY)
    assert "model is unavailable" in (await program.post("ask", WHY, paid)).json()["reason"]
    world.model.is_down = False
    world.machine.registry.change_settings(NAME, {"market.sell": []})  # what was sold is still done
    await anyio.sleep(300)
    assert (len(world.model.prompts), owed_sats(world), len(world.wallet.invoices)) == (2, 0, 2)


@in_world
async def test_a_payment_wakes_the_agent_and_none_is_asked_for_that_would_not_run(world):
    program = await open_shop(world, {"runway.spawn_grace_seconds": 0}, funds=0)
    install(world, ask("dear", price_sats=5000))
    assert "asleep" in (await program.post("ask", WHY)).json()["reason"]
    await reply(world.owner, "/pause")
    assert "paused" in (await program.post("divide", SIX_BY_THREE)).json()["reason"]
    assert not world.wallet.invoices
    await reply(world.owner, "/resume")
    assert (await program.buy("dear", WHY)).json() == {"outputs": {"out": "re: why"}}


@in_world
async def test_buyers_with_no_key_are_on_no_access_list(world):
    program = await open_shop(world, {"access.who": "follows"})
    assert (await program.request("GET", f"/skills/{NAME}")).status_code == 403
    assert (await program.post("divide", SIX_BY_THREE)).status_code == 403


@in_world
async def test_free_skills_are_under_strangers_limits(world):
    program = await open_shop(world, {"limits.sender_ticks_per_day": 2, "limits.strangers_daily_sats": 300})
    count_answers(world)
    install(world, ask("free"))
    once = {"idempotency-key": "k"}
    answers = [await program.post("free", WHY, headers=headers) for headers in (once, once, {}, {})]
    assert [each.json()["outputs"]["out"] for each in answers[:3]] == ["answer 1", "answer 1", "answer 2"]
    answers += [await program.post("free", WHY, client="203.0.113.2") for _ in range(2)]
    assert [each.status_code for each in answers[3:]] == [429, 200, 429]
    assert [row for row in world.machine.rows("saved_rows") if row["name"] == "program_calls"] == []


@in_world
async def test_an_unpaid_flood_writes_nothing_and_starves_neither_payers_nor_people(world):
    program = await open_shop(world)
    world.wallet.pushes = False
    early = Challenge.of(await program.post("divide", SIX_BY_THREE))
    await anyio.sleep(10)
    requests, writes = world.wallet.requests, []
    world.machine.on_write = lambda: writes.append(1)

    flood = [await program.post("ask", {"q": n}, client=f"203.0.113.{n}") for n in range(2, 100)]
    tokens = [(n, Challenge.of(each)) for n, each in enumerate(flood, 2) if each.status_code == 402]
    assert (len(tokens), flood[-1].status_code) == (30, 429)
    await together(*(program.post("ask", {"q": n}, token, client=f"203.0.113.{n}") for n, token in tokens))
    assert (writes, world.model.prompts) == ([], [])
    assert world.wallet.requests - requests < 45

    preimage = world.wallet.preimage(world.wallet.settle(early.invoice))
    began = anyio.current_time()
    assert (await program.post("divide", SIX_BY_THREE, early, preimage=preimage)).json() == TWO
    assert anyio.current_time() - began < 1
    assert "lnbcrt" in await reply(world.person(), "/divide 6 3")


@in_world
async def test_an_agent_on_ecash_sells_and_keeps_room_for_peoples_invoices(world, monkeypatch):
    mint = await live_on_mint(world, {"market.sell": ["http"]}, funds=0)
    install(world, divide(price_sats=21))
    program = Program(world)
    paid = Challenge.of(await program.post("divide", SIX_BY_THREE))
    mint.pay(paid.invoice)
    assert (await program.post("divide", SIX_BY_THREE, paid)).json() == TWO

    monkeypatch.setattr("dormouse.wallets.cashu.quotes.MAX_UNPAID", 4)
    assert [(await program.post("divide", SIX_BY_THREE)).status_code for _ in range(3)] == [402, 402, 429]
    assert "lnbcrt" in await reply(world.person(), "/divide 6 3")


@in_world
async def test_an_invoice_that_is_paid_does_not_count_against_its_buyer(world):
    program = await open_shop(world)
    assert {(await program.buy("divide", SIX_BY_THREE)).status_code for _ in range(27)} == {200}


@in_world
async def test_a_buyer_who_shares_a_floods_address_is_served_within_seconds(world):
    program = await open_shop(world)
    assert [(await program.post("ask", WHY)).status_code for _ in range(30)] == [402] * 20 + [429] * 10
    assert (await program.buy("divide", SIX_BY_THREE)).json() == TWO

    for n in range(310):
        refusal = await program.post("ask", {"q": n})
    assert refusal.status_code == 429
    await anyio.sleep(3)
    assert (await program.buy("divide", SIX_BY_THREE)).json() == TWO


@in_world
async def test_a_made_up_token_is_no_way_past_the_rate(world, monkeypatch):
    monkeypatch.setattr("dormouse.web.skill_routes.REQUESTS_PER_MINUTE_EACH", 2)
    program = await open_shop(world)
    answers = [await program.post("divide", b"[", Challenge("made-up", "")) for _ in range(3)]
    assert [each.status_code for each in answers] == [400, 400, 429]


@in_world
async def test_an_unpaid_token_gets_its_own_invoice_however_often_it_is_sent(world):
    program = await open_shop(world)
    unpaid = Challenge.of(await program.post("divide", SIX_BY_THREE))
    for _ in range(10):
        assert Challenge.of(await program.post("divide", SIX_BY_THREE, unpaid, preimage="00" * 32)) == unpaid


@in_world
async def test_repeats_side_by_side_ask_the_wallet_once(world):
    program = await open_shop(world)
    world.wallet.pushes = False
    paid = await program.pay_for("divide", SIX_BY_THREE)
    requests = world.wallet.requests
    answers = await together(*(program.post("divide", SIX_BY_THREE, paid) for _ in range(10)))
    assert [each.json() for each in answers] == [TWO] * 10
    assert world.wallet.requests - requests <= 4


@in_world
async def test_those_who_have_paid_are_served_after_selling_has_stopped(world):
    program = await open_shop(world)
    unpaid = Challenge.of(await program.post("ask", WHY))
    paid = await program.pay_for("divide", SIX_BY_THREE)
    world.machine.registry.change_settings(NAME, {"market.sell": []})
    await anyio.sleep(10)
    for _ in range(2):
        assert (await program.post("divide", SIX_BY_THREE, paid)).json() == TWO
        await restart(world)
    for token in (None, unpaid, paid, Challenge("made-up", "")):
        assert (await program.post("ask", WHY, token)).status_code == 404
    assert (owed_sats(world), len(world.wallet.invoices)) == (0, 2)


@in_world
async def test_tries_that_cost_a_small_agent_too_much_wait_for_the_next_day(world):
    program = await open_shop(world, funds=10_000)
    blocks = [block("q", "input"), block("x", "ai_text"), block("c", "calculator", b="1"), block("out", "output")]
    install(world, skill("guess", blocks, "q.value>x.prompt x.text>c.a c.result>out.value", price_sats=200))
    paid = await program.pay_for("guess", WHY)
    answers = [await program.post("guess", WHY, paid) for _ in range(3)]
    assert [each.status_code for each in answers] == [500, 500, 503]
    world.model.script = lambda *_: "1"
    skip_ahead(world, int(answers[-1].headers["retry-after"]))
    assert (await program.post("guess", WHY, paid)).json() == {"outputs": {"out": "2"}}
