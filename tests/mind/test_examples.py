"""The agents in config/, each spawned from its file and living the life that the file promises."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import anyio
import pytest

from dormouse.base.clock import DAY, HOUR, MINUTE
from dormouse.host.templates import read_template
from dormouse.models.base import Message
from dormouse.nostr import kinds
from tests.agent.aids import invoice_in
from tests.mind.aids import SHOP, code_in, do, live, obedient, paid, pass_time, say, zap
from tests.support.world import in_world

pytestmark = pytest.mark.slow

CONFIG = Path(__file__).parents[2] / "config"
FUNDS = 21_000


async def live_as(world, name, script):
    template = read_template(CONFIG / f"{name}.toml")
    await live(world, template.changes, goals=template.goals, funds=FUNDS, script=script)
    assert world.status()["state"] == "active"


@in_world
async def test_the_answering_agent_gives_two_answers_free_and_earns_on_the_rest(world):
    await live_as(world, "answers", lambda messages, tools: f"About {messages[-1].content}")
    alice = world.person()
    assert [await say(alice, question) for question in ("owls", "moss")] == ["About owls", "About moss"]
    offer = await say(alice, "frost")
    assert "cost 50 sats each" in offer
    world.wallet.settle(invoice_in(offer))
    await anyio.sleep(3)
    assert alice.texts()[-1] == "About frost"

    zap(alice, 120)
    alice.mention("nuts")
    await anyio.sleep(3)
    assert [note.content for note in world.published(kinds.NOTE)] == ["About nuts"]
    public = world.model.prompts[-1][0].content
    assert "in a day: 2. Any further one takes 50 sats." in public and "Their credit" not in public
    assert "Your credit: 70 sats" in await say(alice, "/status")
    assert world.status()["balance_sats"] == FUNDS + 50 + 120 - 4 * 20


@in_world
async def test_the_assistant_remembers_reminds_asks_before_paying_and_hears_nobody_else(world):
    await live_as(world, "assistant", obedient)
    stranger = world.person()
    stranger.mention("hello")
    assert ([await say(stranger, text) for text in ("hello", "/status")], world.model.prompts) == (["", ""], [])

    await say(world.owner, do("remember", text="My dentist is in Mill Lane"))
    await say(world.owner, do("set_reminder", text="Time for the dentist", when="in 2 hours"))
    await pass_time(world, 119 * MINUTE, step=119 * MINUTE)
    assert "Reminder 1: Time for the dentist" not in world.owner.texts()
    await anyio.sleep(MINUTE)
    assert world.owner.texts().count("Reminder 1: Time for the dentist") == 1

    await say(world.owner, "Where is the dentist?")
    assert "Mill Lane" in world.model.prompts[-1][0].content
    request = await say(world.owner, do("pay", to=SHOP, sats=21))
    assert paid(world) == []
    await say(world.owner, f"/approve {code_in(request)}")
    assert (paid(world), world.published(kinds.NOTE)) == ([21], [])


@in_world
async def test_the_community_host_writes_one_article_each_friday_and_is_free_in_between(world):
    def writer(messages, tools):
        orders = do("read_hashtag", hashtag="dormice")
        orders += do("publish_article", title=re.search(r"It is \w+ (\S+)", messages[0].content)[1], markdown="News")
        return obedient([messages[0], Message("user", orders), *messages[2:]], tools)

    await live_as(world, "community", writer)
    await pass_time(world, 14 * DAY, step=8 * HOUR)
    days = [datetime.fromtimestamp(article.created_at, UTC) for article in world.published(kinds.ARTICLE)]
    assert len(days) == 2 and {f"{day - timedelta(hours=16):%a}" for day in days} == {"Fri"}
    assert world.status()["owed_sats"] == 2 * 20
    assert "At most 1250 words fit." in world.model.prompts[-1][0].content
    assert "- 1 that only list_posts shows" in world.model.prompts[-1][0].content
