"""A skill in place of the model."""

import anyio
import pytest

from dormouse.base.errors import UsageError
from tests.mind.aids import do, obedient, posts, say
from tests.skills.graphs import ask, block, divide, install, skill, through
from tests.support.world import NAME, in_world
from tests.watches.aids import FEED, METERED, add, counts, edit, entry, live, note, noticed, post, standing

pytestmark = pytest.mark.slow

SHOUT = through("shout", "post", "text", "status")


@in_world
async def test_it_runs_for_each_note_with_the_watchs_rights_and_waits_while_paused(world):
    await live(world)
    install(world, SHOUT)
    allowed = await add(world, hashtags=["a"], skill="/Shout", allow=["post"])
    refused = await add(world, hashtags=["b"], skill="shout", allow=["reply"])
    world.machine.registry.set_paused(NAME, True)
    await noticed(world)
    for text, tag in (("one", "a"), ("two", "a"), ("three", "a"), ("four", "b")):
        note(world.person(), text, tag)
    await anyio.sleep(10)
    assert posts(world) == []
    world.machine.registry.set_paused(NAME, False)
    await noticed(world)
    await anyio.sleep(10)
    assert (posts(world), world.model.prompts, world.owner.texts()) == (["one", "three", "two"], [], [])
    assert [counts(world, allowed), counts(world, refused)] == [(3, 0, 0), (0, 0, 1)]


@in_world
async def test_a_posts_members_are_its_inputs_and_the_owner_gets_the_output_or_the_fault(world):
    await live(world)
    install(world, divide())
    hook = await add(world, hook="sums", skill="divide")
    await post(world, hook, '{"A": 6, "b": "3", "other": {"x": 1}}')
    await post(world, hook, '{"a": 7}')
    await anyio.sleep(5)
    done, skipped = world.owner.texts()
    assert done.startswith("/divide, for hook sums:\n2\n")
    assert "The input b is missing" in skipped and '{"a": 7}' in skipped
    assert counts(world, hook) == (1, 0, 1)


@in_world
async def test_an_input_named_items_takes_the_whole_batch(world):
    await live(world)
    blocks = [block("items", "input"), block("out", "output")]
    install(world, skill("list", blocks, "items.value>out.value"))
    world.web.feeds[FEED] = []
    await add(world, feed=FEED, skill="list")
    world.web.feeds[FEED] = [entry("b"), entry("a")]
    await anyio.sleep(5)
    [text] = world.owner.texts()
    assert text.index("Title a | https://news.example/a") < text.index("Title b")


@in_world
async def test_its_thinking_is_within_the_budget_and_it_recalls_nothing_of_the_owners(world):
    await live(world, script=obedient)
    await say(world.owner, do("remember", text="The nuts are under the oak"))
    install(world, ask(), through("peek", "recall", "words", "text"))
    thinking = await add(world, hashtags=["nuts"], skill="ask", daily_sats=200)
    peeking = await add(world, hashtags=["nuts"], skill="peek")
    for _ in range(5):
        note(world.person(), "nuts")
    await anyio.sleep(20)
    assert (counts(world, thinking), standing(world, thinking)["spent_today_sats"]) == ((2, 0, 3), 200)
    assert counts(world, peeking) == (5, 0, 0) and "oak" not in "".join(world.owner.texts())


@in_world
async def test_status_warns_of_a_watch_whose_skill_is_gone(world):
    world.spawn()
    install(world, SHOUT)
    await add(world, hashtags=["nuts"], skill="shout")
    install(world, ask(), replacing="shout")
    assert any("no longer has the skill /shout" in warning for warning in world.status()["warnings"])


@in_world
async def test_a_skill_whose_inputs_no_note_can_fill_is_refused(world):
    world.spawn()
    install(world, divide())
    with pytest.raises(UsageError, match="needs a, b"):
        await add(world, hashtags=["nuts"], skill="divide")


@pytest.mark.parametrize("obstacle", ["outage", "budget"])
@in_world
async def test_a_post_outwaits_what_stops_its_skills_call_to_the_model(world, obstacle):
    await live(world, METERED)
    install(world, ask())
    hook = await add(world, hook="ci", skill="ask", daily_sats=1 if obstacle == "budget" else 1000)
    world.model.is_down = obstacle == "outage"
    await post(world, hook, "Why?")
    await anyio.sleep(3)
    assert counts(world, hook) == (0, 1, 0)
    world.model.is_down = False
    await edit(world, hook, daily_sats=2000)
    await anyio.sleep(20)
    assert counts(world, hook) == (1, 0, 0)
