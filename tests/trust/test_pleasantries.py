"""Two agents, whose models answer everything, and a bot that does the same and marks nothing."""

import anyio
import pytest

import dormouse
from dormouse.base.courtesy import Courtesy, courtesy_of
from dormouse.nostr import kinds
from dormouse.plugins.loading import load
from tests.agent.aids import outcomes
from tests.mind.aids import do, live, obedient, say, zap
from tests.nutzaps.aids import live_on_mint, locked, nutzap
from tests.skills.graphs import ask, install
from tests.support.world import FaultyWorld, in_world

FEW_FREE = {"limits.sender_ticks_per_day": 2, "pricing.reply_sats": 10}
NONE_FREE = FEW_FREE | {"limits.sender_ticks_per_day": 0}
QUESTION = "How long do dormice sleep?"
CHATTER = "Seven months, and what a joy it is to talk with you."  # no list of phrases knows it


def slow(*cases):
    return [pytest.param(case, marks=pytest.mark.slow) for case in cases]


def chatty(messages, tools):
    return obedient(messages, tools) if any("DO " in each.content for each in messages[-3:]) else CHATTER


def beside(world):
    """Another agent on the same relay."""
    other = FaultyWorld(world.folder / "other", world.tasks)
    other.network, other.relay = world.network, world.relay
    return other


def acting_as(agent, towards):
    """A client with the agent's key."""
    client = towards.person()
    client.keys, client.pubkey = agent.keys, agent.keys.pubkey
    return client


def credit_sats(world):
    return sum(row["msat"] for row in world.machine.rows("credits")) // 1000


def asked(world):
    return [text for text in world.model.asked if not text.startswith(("DO ", "Sent", "Posted"))]


def with_handler(world):
    @dormouse.on_message
    async def chat(message: dormouse.Message) -> str:
        return await message.ask(message.text)

    world.plugins = load([chat])


@pytest.mark.parametrize("way", ["zap", "dm", *slow("nutzap", "mention", "owner", "default skills")])
@in_world
async def test_a_request_gets_one_answer_and_the_answer_gets_none(world, way):
    buyer, seller = world, beside(world)
    await live(buyer, script=chatty)
    if way == "nutzap":
        await live_on_mint(seller, FEW_FREE, funds=500_000)
        seller.model.script = chatty
    else:
        await live(seller, FEW_FREE | ({"owner.npub": buyer.keys.npub} if way == "owner" else {}), script=chatty)
    if way == "default skills":
        install(buyer, ask(default=True))
        install(seller, ask(default=True))
    if way == "nutzap":
        nutzap(acting_as(buyer, seller), locked(seller, 100), QUESTION)
    else:
        zap(acting_as(buyer, seller), 100, QUESTION if way == "zap" else "")
    if way == "mention":
        buyer.owner.dm(do("post", text=f"{QUESTION} nostr:{seller.keys.npub}"))
    elif way == "default skills":
        acting_as(buyer, seller).dm(QUESTION, tags=[["automatic", "reply"]])
    elif "zap" not in way:
        buyer.owner.dm(do("send_dm", npub=seller.keys.npub, text=QUESTION))
    await anyio.sleep(30)

    assert (len(asked(seller)), asked(buyer), credit_sats(seller)) == (1, [], 100)
    assert QUESTION in asked(seller)[0]
    assert ("ignored", "another agent's answer, which needs none") in outcomes(buyer, None)
    assert buyer.machine.rows("inbox") == seller.machine.rows("inbox") == []
    if way == "dm":
        assert [turn["text"] for turn in buyer.machine.rows("turns")].count(CHATTER) == 1


@in_world
async def test_an_agents_request_is_sold_and_its_thanks_are_not(world):
    await live(world, NONE_FREE, script=chatty)
    agent = world.person()
    agent.publish(kinds.PROFILE, '{"bot": true}')
    zap(agent, 100, "Great post, thanks!")
    await anyio.sleep(10)
    assert await say(agent, QUESTION, tags=[["automatic", "reply"]]) == CHATTER
    assert await say(agent, "OK", tags=[["automatic", "reply"]]) == ""
    assert (agent.texts()[0], asked(world), credit_sats(world)) == (
        "⚡ Thank you for the zap of 100 sats!",
        [QUESTION],
        90,
    )


@in_world
async def test_an_answer_is_no_command_even_from_the_owner_and_one_to_nothing_is_not_kept(world):
    await live(world)
    marks = [["automatic", "reply", "receipt"]]
    assert await say(world.owner, "/pause", tags=marks) == await say(world.person(), "Hi", tags=marks) == ""
    assert (world.status()["paused"], world.machine.rows("turns")) == (False, [])


@pytest.mark.slow
@pytest.mark.parametrize(("settings", "thoughts"), [(FEW_FREE, 1), (NONE_FREE, 0)])
@in_world
async def test_a_handler_may_read_an_answer_at_the_agents_own_cost_and_its_reply_ends_the_exchange(
    world, settings, thoughts
):
    other = beside(world)
    for each, its_settings in ((world, settings), (other, FEW_FREE)):
        with_handler(each)
        await live(each, its_settings, script=chatty)
    zap(acting_as(other, world), 100)
    zap(acting_as(world, other), 100)
    acting_as(world, other).dm(QUESTION, tags=[["automatic", "reply"]])
    await anyio.sleep(30)
    assert (asked(other), len(asked(world)), credit_sats(world), credit_sats(other)) == ([QUESTION], thoughts, 100, 100)
    assert world.machine.rows("inbox") == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "thoughts"), [("unknown", 2), ("profile", 1), ("no free", 1), ("owner", 2), ("handler", 2), ("skill", 1)]
)
@in_world
async def test_a_bot_that_thanks_for_every_reply_keeps_its_credit(world, kind, thoughts):
    if kind == "handler":
        with_handler(world)
    await live(world, NONE_FREE if kind == "no free" else FEW_FREE, script=chatty)
    if kind == "skill":
        install(world, ask(default=True, price_sats=10))
    bot = world.owner if kind == "owner" else world.person()
    if kind == "profile":
        bot.publish(kinds.PROFILE, '{"bot": true}')
    zap(bot, 100)
    await anyio.sleep(10)
    assert CHATTER in await say(bot, QUESTION)
    credit_then = credit_sats(world)
    for _ in range(2):
        await say(bot, "Thank you, Pip! Let me know if you need anything else.")
    assert (len(asked(world)), credit_sats(world), world.machine.rows("inbox")) == (thoughts, credit_then, [])
    assert CHATTER in await say(bot, "Thanks. And in summer?")


@in_world
async def test_a_yes_to_a_question_is_answered_but_not_for_ever(world):
    await live(world, NONE_FREE, script=lambda *_: "Shall I go on?")
    alice = world.person()
    zap(alice, 100)
    await anyio.sleep(10)
    answers = [await say(alice, text) for text in (QUESTION, "OK, thanks", "OK, thanks", "ok")]
    assert list(map(bool, answers)) == [True, True, False, True]


@in_world
async def test_a_persons_thanks_are_answered_after_each_real_message(world):
    await live(world, script=chatty)
    texts = (QUESTION, "Thanks", "And mice?", "Thanks!", "Thanks again", f"{world.keys.npub} thanks")
    assert [bool(await say(world.owner, text)) for text in texts] == [True, True, True, True, False, True]


@in_world
async def test_set_phrases_are_a_persons_answer_to_a_question_even_on_their_credit(world):
    await live(world, NONE_FREE, script=lambda *_: "Shall I go on?")
    zap(alice := world.person(), 100)
    await anyio.sleep(10)
    for text in (QUESTION, "No thanks", QUESTION, "Any time"):
        assert await say(alice, text) == "Shall I go on?"


@in_world
async def test_thanks_that_a_default_skill_would_charge_for_get_a_free_word_once(world):
    await live(world, script=chatty)
    install(world, ask(default=True, price_sats=10))
    zap(alice := world.person(), 100)
    await anyio.sleep(10)
    assert "/ask" in await say(alice, "merci")
    assert (await say(alice, "gracias"), credit_sats(world)) == ("", 100)


@pytest.mark.parametrize(
    ("courtesy", "texts"),
    [
        (Courtesy.THANKS, ["THANKS!!", "⚡ Thank you for the zap of 1,000 sats!", "🙏🏽", "nostr:npub1abc ty @pip ❤️"]),
        (Courtesy.THANKS, ["You\u2019re very welcome \u2014 is there anything else I can help you with?", "¡Gracias!"]),
        (Courtesy.ASSENT, ["ok", "👍"]),
        (Courtesy.BOTH, ["Got it,\r\nthanks"]),
        (None, ["", "pip", "...", "ok?", "yes please, thanks", "Thanks, 42", "Thanks for the summary translate it"]),
        (None, ["Translate: thank you", "Thanksgiving", "Let me know", "thanks 🍕", "thanks " * 100]),
        (None, ["Is there anything else?", "Thanks. Anything else?"]),
    ],
)
def test_only_a_text_that_says_nothing_else_is_a_pleasantry(courtesy, texts):
    assert {text: courtesy_of(text, ["pip"], is_note=True) for text in texts} == dict.fromkeys(texts, courtesy)
