"""Each tool as a tick uses it, and the record that ticks leave."""

import json

import anyio
import pytest

from dormouse.nostr import kinds, nip44
from dormouse.nostr.keys import Keys, to_bech32
from dormouse.tools.function import tool
from tests.agent.aids import RICH, history_of, invoice_in
from tests.mind.aids import PAGE, SHOP, calls, do, goals_of, live, paid, posts, say
from tests.support.world import RELAY, in_world


def note_id(event):
    return f"nostr:{to_bech32('note', bytes.fromhex(event.id))}"


@in_world
async def test_post_react_and_message_owner(world):
    note = world.person().publish(kinds.NOTE, "gm")
    orders = (
        do("post", text=" Hello ") + do("react", note=note_id(note), reaction="🐭") + do("message_owner", text="Hi")
    )
    await live(world, goals=[orders])
    [reaction] = world.published(kinds.REACTION)
    assert (reaction.content, reaction.tag("e"), reaction.tag("p")) == ("🐭", note.id, note.pubkey)
    assert (posts(world), world.owner.texts()) == (["Hello"], ["Hi"])


@in_world
async def test_reading_a_profile_a_thread_a_hashtag_and_a_page(world):
    alice, bob = world.person(), world.person()
    alice.publish(kinds.PROFILE, json.dumps({"name": "Alice", "about": "Keeps\nmice", "website": 7}))
    bob.publish(kinds.PROFILE, "[[[")
    root = alice.publish(kinds.NOTE, "First", [["t", "mice"]], created_at=int(world.clock()) - 9)
    middle = bob.publish(kinds.NOTE, "Second", [["e", root.id, RELAY, "root"]], created_at=int(world.clock()) - 5)
    alice.publish(kinds.NOTE, "Third", [["e", root.id, RELAY, "root"], ["e", middle.id, RELAY, "reply"]])
    await live(world)

    async def read(tool, **arguments):
        return [line.rpartition(": ")[2] for line in (await say(world.owner, do(tool, **arguments))).splitlines()]

    assert await read("read_profile", npub=alice.keys.npub) == ["Alice", "Keeps mice", "First", "Third"]
    assert await read("read_profile", npub=bob.pubkey) == ["No profile.", "Second"]
    assert await read("read_thread", note=note_id(middle)) == ["First", "Second", "Third"]
    assert await read("read_thread", note="0" * 64) == ["That note is not on your relays."]
    assert await read("read_hashtag", hashtag="#MICE") == ["First"]
    assert await read("read_page", url=PAGE) == ["There is no such page."]


@in_world
async def test_pay_and_zap(world):
    alice = world.person()
    purse = world.web.lightning_address("alice@pay.example", signer=Keys.generate().pubkey)
    world.wallet.peers.append(purse)
    alice.publish(kinds.PROFILE, json.dumps({"lud16": "alice@pay.example"}))
    note = alice.publish(kinds.NOTE, "gm")
    await live(world)
    orders = do("pay", to="lightning:Alice@pay.example", sats="10") + do("pay", to=purse.issue(20_000).bolt11)
    orders += do("zap", to=alice.keys.npub, sats=30) + do("zap", to=note_id(note), sats=40, comment="nice")
    await say(world.owner, orders)
    assert (paid(world), await purse.balance_msat()) == ([10, 20, 30, 40], 100_000)
    request = json.loads(world.web.invoice_requests[-1][1]["nostr"])
    assert (request["content"], request["pubkey"]) == ("nice", world.keys.pubkey) and ["e", note.id] in request["tags"]
    assert world.status()["wallet_sats"] == RICH - 100


@in_world
async def test_an_invoice_reaches_the_person_as_it_is_and_buys_them_credit(world):
    await live(world)
    alice = world.person()
    world.wallet.settle(invoice_in(await say(alice, do("make_invoice", sats=300))))
    await anyio.sleep(3)
    assert "Your credit: 300 sats" in await say(alice, "/status")


@in_world
async def test_adding_and_rewording_goals(world):
    await live(world, {"schedule.timezone": "Asia/Tokyo"})
    await say(world.owner, do("add_goal", text="water\nplants", schedule="Daily at 7", priority="high"))
    await say(world.owner, do("reword_goal", id=1, text="water the ferns"))
    listed = "1. water the ferns (high, daily at 07:00 Asia/Tokyo, next Sat 2027-01-16 07:00 Asia/Tokyo)"
    assert await say(world.owner, "/goal") == listed
    await say(world.owner, do("reword_goal", id=1, schedule=""))
    assert goals_of(world)[0]["schedule"] is None and goals_of(world)[0]["due_at"] <= world.clock()


@in_world
async def test_wrong_arguments_are_explained_and_do_nothing(world):
    await live(world)
    for orders, explanations in [
        (do("post", text=" ") + do("post", text=["x"]) + do("make_invoice", sats=0), ["text:", "sats:"]),
        (do("pay", to=SHOP, sats=-1) + do("pay", to=SHOP, sats=1.5) + do("pay", to=SHOP), ["how many sats"]),
        (do("pay", to="nobody", sats=1) + do("zap", to=SHOP, sats=1), ["Use pay"]),
        (do("add_goal", text="x", schedule="soon") + do("update_goal", id=10**30, done=True), ["daily at", "no goal"]),
    ]:
        answer = await say(world.owner, orders)
        assert all(words in answer for words in explanations), answer
    assert {outcome for _, outcome in calls(world)} == {"failed"}
    assert (paid(world), posts(world), goals_of(world)) == ([], [], [])


@in_world
async def test_an_outside_tool_is_offered_and_run_only_at_its_level(world):
    ran = []

    def of_level(level):
        async def function(who: str) -> str:
            """Records its caller."""
            ran.append((who, level))
            return "ran"

        return tool(name=f"for_{level}", trust=level)(function)

    def orders(who):
        return "".join(do(each.name, who=who) for each in world.web.tools)

    world.web.tools += map(of_level, ["stranger", "heartbeat", "owner"])
    await live(world, goals=[orders("beat") + do("update_goal", id=1, done=True)])
    await say(world.person(), orders("alice"))
    await say(world.owner, orders("boss"))
    assert ran == [
        *[("beat", "stranger"), ("beat", "heartbeat"), ("alice", "stranger")],
        *[("boss", "stranger"), ("boss", "heartbeat"), ("boss", "owner")],
    ]


@in_world
async def test_history_has_each_ticks_steps_tools_refusals_and_cost_and_none_of_its_words(world):
    await live(world)
    alice = world.person()
    await say(alice, do("remember", text="hazel") + do("post", text="hazel") + do("hazel"))
    [tick] = history_of(world, "dm")
    assert (tick.sender, tick.outcome, tick.steps, tick.cost_msat) == (alice.pubkey, "answered", 2, 100_000)
    assert tick.detail == "2 steps, remember, post (refused), unknown (refused)"
    assert "hazel" not in str(world.machine.rows("history"))


@pytest.mark.parametrize("publish", [False, True])
@in_world
async def test_tick_results_are_published_only_if_asked_and_only_the_owner_can_read_them(world, publish):
    world.model.latency = 1
    await live(world, {"state.publish_ticks": True} if publish else None)
    for _ in range(2):
        await say(world.person(), do("remember", text="hazel"))
    results = world.published(kinds.TICK_RESULT)
    assert len(results) == 2 * publish
    for result in results:
        tags = [result.tag(name) for name in ("trigger", "status", "cost", "duration")]
        content = json.loads(nip44.decrypt(world.owner.keys, world.keys.pubkey, result.content))
        assert (tags, content) == (["dm", "answered", "100", "2000"], [{"name": "remember", "outcome": "done"}])
