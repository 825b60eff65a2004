"""An expert sells answers for a month, buys facts from a second agent, and pays a Routstr node for its thinking.

The expected report comes from the prices here, from what the customers got, and from the wallet and the node. None
of it is read from the ledger.
"""

from collections import Counter
from datetime import UTC, datetime

import anyio
import pytest

from dormouse.base.clock import DAY, HOUR
from dormouse.host import buying, customers, reporting
from dormouse.host.operations import Operations
from dormouse.models.base import Completion
from dormouse.work.buying.order import Order
from tests.agent.aids import agent_of, invoice_in
from tests.money.aids import (
    PUBLIC_URL,
    assert_books_agree,
    customer,
    open_node,
    own_invoice,
    row,
    zap_request,
)
from tests.money.test_thinking import ROUTSTR
from tests.simulation.pace import quickened
from tests.skills.graphs import ask, block, install, skill, through
from tests.support.neighbours import PublicPort, neighbour_of
from tests.support.world import NAME, in_world

PRICES = {"ask": 40, "research": 120}  # in sats, as is all below but the last two
FACT, FUNDS, ZAP, PREPAID, GIFT, REFUND = 30, 5000, 21, 1000, 40, 100
FEE_MSAT = 1001  # on each payment
CALL_MSAT = 1501 * 2 + 203 * 10  # the tokens read and written, at the node's prices
FEBRUARY = datetime(2027, 2, 1, tzinfo=UTC).timestamp()
QUIET = {"wallet.poll_seconds": DAY, "schedule.heartbeat_seconds": DAY}


def set_up(machine):
    """With its idle timers slowed, so that the days are cheap."""
    machine.public_url, machine.look_seconds, machine.stretch = PUBLIC_URL, DAY, 1000


async def lose_the_disk(world):
    await anyio.sleep(HOUR)  # by when it has saved
    await world.machine.crash()
    set_up(machine := world.new_machine())
    world.machine = machine
    await machine.revive()
    machine.start()
    await anyio.sleep(HOUR)


def think(messages, tools):
    question = messages[-1].content
    return Completion("" if "riddle" in question else f"An answer to {question}", (), 1501, 203)


def research(target):
    blocks = [block("q", "input"), block("fact", "buy", target=target, max_sats=str(FACT), inputs="q")]
    blocks += [block("ai", "ai_text"), block("out", "output")]
    links = "q.value>fact.q fact.result>ai.prompt ai.text>out.value"
    return skill("research", blocks, links, price_sats=PRICES["research"])


class Shop:
    """Acts for the customers, and tallies what they get."""

    def __init__(self, expert, library):
        self.expert, self.library = expert, library
        self.sold = Counter()  # by channel and skill, if bought credit paid for it
        self.calls = self.zaps = 0

    async def open(self):
        expert, library = self.expert, self.library
        self.node = open_node(expert)
        self.node.brain.script = think
        expert.wallet.fee_msat = FEE_MSAT
        for world in (expert, library):
            set_up(world.machine)
        expert.web.sites["expert.example"] = PublicPort(expert)
        expert.wallet.settle(expert.wallet.issue(FUNDS * 1000, f"Funds for {NAME}"))
        await library.live(QUIET | {"market.sell": ["nostr"]}, funds=100_000)
        install(
            library, through("fact", "template", "words", "text", {"template": "facts on {words}"}, price_sats=FACT)
        )
        trust = {"market.sell": ["http", "nostr"], "market.trusted_sellers": {library.keys.npub: 100}}
        await expert.live(QUIET | ROUTSTR | trust)
        install(expert, ask(price_sats=PRICES["ask"]), research(f"{library.keys.npub}/fact"))

    async def wait_for_day(self, day):
        """At noon."""
        await anyio.sleep(FEBRUARY + (day - 1) * DAY + 12 * HOUR - self.expert.clock())

    async def order_by_dm(self, person, name, question, *, pays):
        person.dm(f"/{name} {question}")
        await anyio.sleep(2)
        if pays:
            self.expert.wallet.settle(invoice_in(person.texts()[-1]))
            await anyio.sleep(2)
        self.calls += 1
        return next(text for text in reversed(person.texts()) if "runs once paid" not in text)

    async def sell_by_dm(self, person, name, question, *, pays):
        assert (await self.order_by_dm(person, name, question, pays=pays)).endswith(question)
        self.sold["dm", name] += 1

    async def sell_to_the_library(self, channel, name, question):
        place = f"https://expert.example/skills/{NAME}" if channel == "http" else self.expert.keys.npub
        order = Order(f"{place}/{name}", {"q": question}, PRICES[name])
        assert (await buying.buy(Operations(agent_of(self.library)), order)).result.endswith(question)
        self.sold[channel, name] += 1
        self.calls += 1

    async def be_zapped(self):
        self.expert.wallet.settle(await own_invoice(self.expert, zap_request(self.expert.person(), ZAP), ZAP))
        await anyio.sleep(2)
        self.zaps += 1


def report(world, month):
    now, settings = int(world.clock()), agent_of(world).identity.settings
    with world.machine.registry.reading(NAME) as tx:
        return reporting.report(tx, settings, reporting.period_of(tx, month, None, None, now), now)


async def live_through_february(shop):
    """Returns the bought credit, in sats, that customers have left."""
    expert = shop.expert
    for day in range(1, 29):
        await shop.wait_for_day(day)
        if day == 1:
            regular = await customer(expert, PREPAID)
        await shop.sell_by_dm(expert.person(), "ask", f"question {day}", pays=True)
        channel, name = ("http", "mcp")[day % 2], "research" if day % 3 == 0 else "ask"
        await shop.sell_to_the_library(channel, name, f"topic {day}")
        if day % 7 == 0:
            await shop.sell_by_dm(regular, "research", f"week {day // 7}", pays=False)
            await shop.be_zapped()
        if day == 10:  # a run fails, and its price stays the buyer's credit
            assert "is returned" in await shop.order_by_dm(expert.person(), "ask", "a riddle", pays=True)
        if day == 15:
            await lose_the_disk(expert)
        if day == 20:  # a gift earns nothing
            friend, agent = expert.person(), agent_of(expert)
            await agent.store.write(customers.grant, friend.pubkey, GIFT, agent.identity.settings, agent.store.now())
            assert (await shop.order_by_dm(friend, "ask", "a favour", pays=False)).endswith("a favour")
        if day == 25:
            invoice = shop.library.wallet.issue(REFUND * 1000)
            await customers.refund(Operations(agent_of(expert)), regular.pubkey, None, invoice)
    return PREPAID - 4 * PRICES["research"] - REFUND + PRICES["ask"]


def expected_report(shop, credit_left_sats):
    wallet, sold = shop.expert.wallet, shop.sold
    earned = {key: count * PRICES[key[1]] * 1000 for key, count in sold.items()}
    facts = sum(count for (_, name), count in sold.items() if name == "research")
    assert (sold.total(), facts, shop.node.charges) == (60, 13, [CALL_MSAT] * shop.calls)
    assert len(wallet.sent) == facts + 1 + len(shop.node.orders)  # the one is the refund
    revenue_msat = sum(earned.values()) + shop.zaps * ZAP * 1000
    costs = {
        "thinking_msat": shop.calls * CALL_MSAT,
        "purchases_msat": facts * FACT * 1000,
        "fees_msat": len(wallet.sent) * FEE_MSAT,
    }
    profit_msat = revenue_msat - sum(costs.values())
    held_msat = wallet.booked_msat + sum(shop.node.credit.values())
    assert held_msat == (FUNDS + credit_left_sats) * 1000 + profit_msat
    channels = {
        each: sum(msat for (channel, _), msat in earned.items() if channel == each) for each in ("dm", "http", "mcp")
    }
    return costs | {
        "revenue_msat": revenue_msat,
        "costs_msat": sum(costs.values()),
        "profit_msat": profit_msat,
        "customer_credit_msat": credit_left_sats * 1000,
        "opening_msat": FUNDS * 1000,
        "closing_msat": held_msat,
        "by channel": channels | {"zaps": shop.zaps * ZAP * 1000},
        "by skill": {each: sum(msat for (_, name), msat in earned.items() if name == each) for each in PRICES},
    }


def figures_of(found, expected):
    found = found | {
        "by channel": {each["channel"]: each["msat"] for each in found["revenue_by_channel"] if each["msat"]},
        "by skill": {each["skill"]: each["msat"] for each in found["revenue_by_skill"]},
    }
    return {key: found[key] for key in expected}


@pytest.fixture(autouse=True)
def unsigned_invoices():
    with quickened(real_timers=True):
        yield


@pytest.mark.slow
@in_world
async def test_its_report_agrees_with_figures_from_outside_the_ledger_and_outlasts_a_revival(world):
    shop = Shop(world, neighbour_of(world, "library"))
    await shop.open()
    expected = expected_report(shop, await live_through_february(shop))
    assert expected["profit_msat"] > 0 and row(world).owed_msat == 0

    await shop.wait_for_day(29)
    await shop.sell_to_the_library("mcp", "research", "March")
    found = report(world, "2027-02")
    assert (figures_of(found, expected), found["agrees_with_ledger"]) == (expected, True)
    assert_books_agree(world)

    library = report(shop.library, "2027-02")
    assert library["revenue_by_skill"][0]["msat"] == expected["purchases_msat"]
    assert library["purchases_msat"] == expected["by channel"]["http"] + expected["by channel"]["mcp"]

    await lose_the_disk(world)
    assert figures_of(report(world, "2027-02"), expected) == expected
    assert report(world, "2027-03")["revenue_msat"] == PRICES["research"] * 1000
