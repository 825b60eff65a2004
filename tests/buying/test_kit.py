"""The seller of the kit for users' tests."""

import pytest

import dormouse
from dormouse.testing import SentPayment, TestAgent


@pytest.mark.parametrize("url", ["https://shop.example/double", "https://shop.example/skills/hazel/double"])
def test_a_handler_buys_from_it_once_through_a_crash(url):
    @dormouse.on_message
    async def double(message):
        bought = await message.buy(url, {"n": message.text}, max_sats=10)
        return bought.text if bought else bought.outcome

    with TestAgent(double) as agent:
        shop = agent.seller(url, price_sats=5, answer=lambda inputs: inputs["n"] * 2)
        with agent.crash_after("payment"):
            agent.owner.dm("4")
        agent.restart()
        assert (agent.owner.dms, shop.orders, agent.payments) == (["44"], [{"n": "4"}], [SentPayment(url, 5)])
        shop.answer = None
        assert ("undelivered" in agent.owner.dm("x"), shop.received_sats) == (True, 10)
