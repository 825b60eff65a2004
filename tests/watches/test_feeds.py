"""Feeds: by entry id, at set times, and over real HTTP."""

from datetime import UTC, datetime
from pathlib import Path

import anyio
import pytest

from dormouse.base.clock import DAY, HOUR
from dormouse.base.network import HttpClients, NetworkPolicy
from dormouse.config.secrets import Secrets
from dormouse.host.templates import read_template
from dormouse.nostr import kinds
from dormouse.tools import feeds
from dormouse.tools.base import ToolError
from dormouse.tools.feeds import Version, parse_feed, read_feed
from tests.agent.aids import begin_before_midnight, posting, restart, skip_ahead
from tests.mind.aids import SPARSE, pass_time
from tests.support.pages import ARTICLE, ATOM, JSON_FEED, RSS
from tests.support.scripted_http import Answer, scripted_server
from tests.support.world import NAME, RELAY, in_world
from tests.watches.aids import FEED, add, batches, counts, entry, live, revive, shown

LOOPBACK = NetworkPolicy(allow_private=True)


@in_world
async def test_entries_go_by_their_ids_through_restart_and_revival(world):
    await live(world)
    world.web.feeds[FEED] = listed = [entry("old")]
    watch = await add(world, feed=FEED, every=10)
    await anyio.sleep(30)
    assert world.model.prompts == []
    listed[:] = [entry("b"), entry("a", at=1000), entry("old")._replace(summary="edited")]
    await anyio.sleep(15)
    del listed[1:]
    await restart(world)
    listed[:] = [entry("c"), entry("b"), entry("a"), entry("old")]
    await revive(world)
    assert (batches(world), counts(world, watch)) == ([["a", "b"], ["c"]], (3, 0, 0))


@in_world
async def test_a_failing_feed_is_shown_and_asked_ever_less_and_loses_nothing_dated(world):
    await live(world)
    asked, read = [], world.web.read_feed
    world.web.read_feed = lambda url: asked.append(url) or read(url)
    await add(world, feed=FEED)
    await anyio.sleep(100)
    assert len(asked) <= 8
    assert "Watch 1: The feed cannot be read. There is no such feed." in world.status()["warnings"]
    now = int(world.clock())
    world.web.feeds[FEED] = [entry("meanwhile", now), entry("before", now - HOUR), entry("undated")]
    await anyio.sleep(150)
    assert shown(world) == ["meanwhile"]
    assert not any("Watch" in warning for warning in world.status()["warnings"])


@in_world
async def test_a_set_time_takes_the_newest_and_is_made_up_for_after_downtime(world):
    begin_before_midnight(world, 600)
    await live(world)
    world.web.feeds[FEED] = []
    watch = await add(world, feed=FEED, schedule="daily at 00:00")
    await world.machine.crash()
    skip_ahead(world, 2 * DAY + HOUR)
    world.web.feeds[FEED] = [entry(f"{number:02}") for number in reversed(range(35))]
    world.machine.start()
    await anyio.sleep(10)
    assert (batches(world), counts(world, watch)) == ([[f"{number:02}" for number in range(5, 35)]], (30, 0, 5))


@pytest.mark.slow
@in_world
async def test_the_digest_posts_what_is_new_at_eight_and_a_quiet_day_is_free(world):
    template = read_template(Path(__file__).parents[2] / "config/digest.toml")
    world.web.feeds[template.watches[0].feed] = listed = [entry("old")]
    world.model.script = lambda messages, tools: posting(messages[-1].content) if len(messages) == 2 else ""
    begin_before_midnight(world, HOUR)
    place = {"nostr.relays": [RELAY], "wallet.kind": "lnbits", "wallet.url": "https://wallet.example"}
    secrets = Secrets(nsec=world.keys.nsec(), lnbits_key="key")
    world.machine.registry.spawn(NAME, {**template.changes, **place, **SPARSE}, secrets, (), template.watches)
    world.wallet.receive(100_000)
    world.machine.look_seconds = 60
    world.machine.start()
    await anyio.sleep(5)
    listed.insert(0, entry("frost"))
    await pass_time(world, 34 * HOUR, step=HOUR)
    listed.insert(0, entry("noon"))
    await pass_time(world, 3 * HOUR, step=HOUR)
    [digest] = world.published(kinds.NOTE)
    assert "https://news.example/frost" in digest.content and "/old" not in digest.content
    assert (datetime.fromtimestamp(digest.created_at, UTC).hour, world.model.tools_offered) == (8, ["post"])
    assert len(batches(world)) == 1


@pytest.mark.parametrize("text", [RSS, ATOM, JSON_FEED, "\ufeff\r\n" + RSS], ids=["rss", "atom", "json", "untidy"])
def test_each_format_gives_the_same_entries(text):
    nuts, frost = parse_feed(["https://hedge.example/feed", ""], text.encode())
    assert frost[1:] == (1762153200, "First frost", "https://hedge.example/frost", "It is cold.")
    assert nuts.title == "Nuts & berries" and nuts.id != frost.id


def test_an_entrys_own_id_outlasts_a_new_title_and_link():
    def id_of(guid, word):
        item = f"<item><guid isPermaLink='false'>{guid}</guid><title>{word}</title><link>/{word}</link></item>"
        return parse_feed([FEED, ""], f"<rss><channel>{item}</channel></rss>".encode())[0].id

    assert id_of(1, "a") == id_of(1, "b") != id_of(2, "b")


@pytest.mark.parametrize("text", [ARTICLE, "", "{}", "[" * 100_000, "<rss"], ids=range(5))
def test_what_is_no_feed_is_refused(text):
    with pytest.raises(ToolError, match="feed"):
        parse_feed([FEED, ""], text.encode())


@pytest.mark.anyio
async def test_requests_are_conditional_and_an_unchanged_body_is_not_parsed(monkeypatch):
    parsed = []

    async def in_process(function, arguments, body):
        parsed.append(body)
        return function(arguments, body)

    monkeypatch.setattr(feeds, "run_in_child", in_process)
    whole = Answer(RSS.encode(), headers={"ETag": 'W/"1"', "Last-Modified": "Tue, 04 Nov 2025 09:30:00 GMT"})
    async with scripted_server(whole, Answer(b"", 304), whole) as server, HttpClients() as http:
        first = await read_feed(server.url, Version(), http, LOOPBACK)
        later = [await read_feed(server.url, first.version, http, LOOPBACK) for _ in range(2)]
        with pytest.raises(ToolError, match="private network"):
            await read_feed(server.url, Version(), http, NetworkPolicy())
    assert ([len(each.entries) for each in (first, *later)], len(parsed), len(server.requests)) == ([2, 0, 0], 1, 3)
    sent = [(each.headers.get("if-none-match"), each.headers.get("if-modified-since")) for each in server.requests]
    assert sent[:2] == [(None, None), tuple(whole.headers.values())]
