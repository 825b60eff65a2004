"""What strangers can cost, who is let in, and when an exchange ends."""

import anyio
import pytest

from dormouse.base.clock import DAY, MINUTE
from dormouse.config.secrets import Secrets
from dormouse.nostr import kinds
from dormouse.nostr.dm import write_dm
from dormouse.nostr.keys import Keys
from dormouse.nostr.threads import reply_to
from tests.agent.aids import LEGACY, RICH, count_of, crowd, outcomes
from tests.mind.aids import SPARSE, live, pass_time, say, zap
from tests.support.world import NAME, RELAY, in_world


def chatty(messages, tools):
    return "And you?"


def answer(person, parent, text):
    kind, tags = reply_to(parent, RELAY)
    return person.publish(kind, text, tags)


@pytest.mark.slow
@in_world
async def test_a_thousand_fresh_keys_cost_the_allowance_and_the_owner_and_payers_get_through(world):
    await live(world, script=chatty)
    people = crowd(world, 500, "hello", kind=LEGACY)
    for _ in range(500):
        world.person().mention("hello")
    assert await say(world.owner, "hello") == "And you?"
    await anyio.sleep(5 * MINUTE)
    assert count_of(people, "And you?") + len(world.published(kinds.NOTE)) == 50
    assert world.status()["owed_sats"] == 5000 + 100

    payer = world.person()
    zap(payer, 150)
    await anyio.sleep(2)
    assert await say(payer, "hello") == "And you?"
    assert await say(world.owner, "again") == "And you?"
    assert len(world.model.prompts) == 53


@in_world
async def test_fresh_keys_that_fill_the_inbox_push_out_no_payers_message(world):
    await live(world, {"limits.waiting_messages": 5, "limits.strangers_daily_sats": 0}, script=chatty)
    payer = world.person()
    zap(payer, 150)
    await anyio.sleep(3)
    crowd(world, 8, "hello", kind=LEGACY)
    await anyio.sleep(3)
    assert (world.status()["waiting"], await say(payer, "hello")) == (5, "And you?")


@pytest.mark.slow
@pytest.mark.parametrize("way", ["thread", kinds.CHAT, LEGACY])
@in_world
async def test_two_agents_that_answer_each_other_stop_and_stay_stopped(world, way):
    settings = SPARSE | {"limits.sender_ticks_per_day": 3, "schedule.heartbeat_seconds": DAY}
    other = world.person()
    wiring = {"nostr.relays": [RELAY], "wallet.kind": "lnbits", "wallet.url": "https://wallet.example"}
    world.machine.registry.spawn("other", wiring | settings, Secrets(nsec=other.keys.nsec(), lnbits_key="key"))
    await live(world, settings, script=chatty)
    if way == "thread":
        other.mention("hello")
    else:
        other.dm("hello", kind=way)
    await anyio.sleep(2 * MINUTE)

    def talk():
        return [event.id for event in world.relay.events if event.kind in (kinds.NOTE, kinds.GIFT_WRAP, LEGACY)]

    said = talk()
    assert len(world.model.prompts) == 1  # an agent's answer starts no tick
    await pass_time(world, 2 * DAY, step=DAY)
    assert (len(world.model.prompts), talk()) == (1, said)


@in_world
async def test_a_foreign_bot_that_answers_even_notices_gets_the_allowance_and_one_notice(world):
    await live(world, {"limits.sender_ticks_per_day": 3}, script=chatty)
    bot, rounds = world.person(), 0
    while await say(bot, f"I am a bot. {rounds}"):
        rounds += 1
        assert rounds < 10
    assert (rounds, len(world.model.prompts)) == (4, 3)
    assert "free replies are used up" in bot.texts()[-1]


@in_world
async def test_a_canned_notice_of_another_agent_is_not_answered(world):
    await live(world)
    other = Keys.generate()
    for text in ("I am asleep.", "/help"):
        tags = [["automatic", "notice"]]
        event, _ = write_dm(other, world.keys.pubkey, text, kind=kinds.CHAT, created_at=int(world.clock()), tags=tags)
        world.relay.add(event)
    await anyio.sleep(3)
    assert (world.model.prompts, world.machine.rows("inbox"), outcomes(world, "command")) == ([], [], [])


@in_world
async def test_a_mention_comes_with_its_thread_and_an_inherited_tag_invites_nothing(world):
    await live(world, script=chatty)
    alice, bob = world.person(), world.person()
    root = bob.publish(kinds.NOTE, "Do dormice dream?")
    question = alice.mention("You should know", tags=[["e", root.id, RELAY, "root", bob.pubkey]])
    await anyio.sleep(2)
    assert "Do dormice dream?" in world.model.prompts[0][0].content
    [reply] = world.published(kinds.NOTE)

    aside = answer(bob, question, "Why ask a bot?")
    assert world.keys.pubkey in aside.tag_values("p")
    await anyio.sleep(2)
    assert (len(world.model.prompts), outcomes(world, "mention")[-1][0]) == (1, "ignored")

    answer(alice, aside, f"Let it speak, nostr:{world.keys.npub}")
    answer(bob, reply, "I do")
    await anyio.sleep(2)
    assert len(world.published(kinds.NOTE)) == 3
    assert any("You: And you?" in prompt[0].content for prompt in world.model.prompts[1:])


@in_world
async def test_silence_publishes_nothing(world):
    await live(world, script=lambda messages, tools: " [Silent]. ")
    alice = world.person()
    alice.mention("ok bye")
    assert (await say(alice, "ok bye"), world.published(kinds.NOTE)) == ("", [])
    assert outcomes(world, "dm") == outcomes(world, "mention") == [("silent", "1 step")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("who", "let_in"),
    [
        ("anyone", {"owner", "allowed", "followed", "unknown"}),
        ("follows", {"owner", "allowed", "followed"}),
        ("owner", {"owner", "allowed"}),
    ],
)
@in_world
async def test_who_may_talk(world, who, let_in):
    people = {name: world.person() for name in ("allowed", "followed", "blocked", "unknown")} | {"owner": world.owner}
    npubs = {name: person.keys.npub for name, person in people.items()}
    world.owner.publish(kinds.FOLLOWS, tags=[["p", people[name].pubkey] for name in ("followed", "blocked")])
    people["unknown"].publish(kinds.FOLLOWS, tags=[["p", people["unknown"].pubkey], ["p", world.keys.pubkey]])
    lists = {"access.allow": [npubs["allowed"], npubs["blocked"]], "access.block": [npubs["blocked"], npubs["owner"]]}
    await live(world, {"access.who": who, **lists})
    for person in people.values():
        person.dm("hello", kind=LEGACY)
        person.dm("/ping", kind=LEGACY)
        person.mention("hello")
    await anyio.sleep(3)
    assert {name: len(person.texts()) for name, person in people.items()} == {n: 2 * (n in let_in) for n in people}
    assert len(world.published(kinds.NOTE)) == len(let_in)
    assert (world.status()["owed_sats"], world.status()["waiting"]) == (200 * len(let_in), 0)


@in_world
async def test_a_new_follow_and_a_new_block_count_at_once_and_a_blocked_zap_still_funds(world):
    await live(world, {"access.who": "follows"}, look_seconds=1)
    alice = world.person()
    assert await say(alice, "one") == ""
    world.owner.publish(kinds.FOLLOWS, tags=[["p", alice.pubkey]])
    await anyio.sleep(10)
    assert await say(alice, "two") == "ok"
    world.machine.registry.change_settings(NAME, {"access.block": [alice.keys.npub]})
    await anyio.sleep(5)
    zap(alice, 1000, "let me in")
    assert (await say(alice, "three"), world.status()["wallet_sats"]) == ("", RICH + 1000)
