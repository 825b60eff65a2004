"""Order, side-by-side chats, and what the model is shown."""

import re

import anyio

from dormouse.models.base import ContextOverflowError
from dormouse.work import canned, requests, ticks
from tests.agent.aids import LEGACY, RICH, count_of, crowd, raising, restart, write_in_order
from tests.support.world import in_world


def said(prompt):
    """Without the dates of the turns."""
    return [re.sub(r"^\[\w{3} [\d :-]{16}\] ", "", message.content) for message in prompt[1:]]


@in_world
async def test_five_chats_on_a_three_second_model_take_three_seconds(world):
    world.model.latency = 3
    await world.live(funds=RICH)
    people = crowd(world, 5, "hello")
    await anyio.sleep(3.1)
    assert count_of(people, "re: hello") == 5


@in_world
async def test_a_busy_model_holds_up_neither_the_owner_nor_commands(world):
    world.model.latency = 10
    await world.live({"model.max_parallel": 2}, funds=RICH)
    people = crowd(world, 5, "hello")
    await anyio.sleep(1)
    [pinger] = crowd(world, 1, "/ping x")
    world.owner.dm("mine")
    await anyio.sleep(1)
    assert (pinger.texts(), len(world.model.prompts)) == (["pong x"], 3)
    await anyio.sleep(9.1)
    assert (world.owner.texts(), count_of(people, "re: hello")) == (["re: mine"], 2)


@in_world
async def test_one_senders_messages_are_answered_in_order_each_knowing_the_last(world):
    world.model.latency = 3
    await world.live(funds=RICH)
    alice = world.person()
    write_in_order(alice, "one", "/ping two", "three")
    await anyio.sleep(10)
    assert alice.texts() == ["re: one", "pong two", "re: three"]
    assert said(world.model.prompts[-1]) == ["one", "re: one", "three"]


@in_world
async def test_order_holds_across_a_paged_catch_up_and_shows_in_the_dates(world):
    await world.live(funds=RICH)
    await world.machine.stop()
    world.relay.max_results, world.relay.faults.latency = 4, 0.5
    texts = [f"message {number}" for number in range(15)]
    write_in_order(world.owner, *texts)
    await anyio.sleep(60)
    world.machine.start()
    await anyio.sleep(30)
    world.relay.max_results = 500
    assert world.owner.texts() == [f"re: {text}" for text in texts]
    assert len({message.created_at for message in world.owner.messages()}) == len(texts)


@in_world
async def test_a_message_sent_during_a_catch_up_waits_for_the_senders_older_ones(world):
    await world.live(funds=RICH)
    await world.machine.stop()
    world.relay.max_results, world.relay.faults.latency = 3, 1
    alice = world.person()
    alice.dm("older", kind=LEGACY)
    await anyio.sleep(5)
    write_in_order(world.person(), *["/ping"] * 20, kind=LEGACY)
    await anyio.sleep(30)
    world.machine.start()
    await anyio.sleep(5)
    alice.dm("newer", kind=LEGACY)
    await anyio.sleep(40)
    assert alice.texts() == ["re: older", "re: newer"]


@in_world
async def test_histories_are_apart_by_person_and_private_from_public_and_outlast_a_restart(world):
    await world.live(funds=RICH)
    alice, bob = world.person(), world.person()
    alice.dm("my secret")
    await anyio.sleep(2)
    await restart(world)
    for send, text in [(bob.dm, "bob here"), (alice.mention, "in public"), (alice.dm, "again")]:
        send(text)
        await anyio.sleep(2)
    assert [said(prompt) for prompt in world.model.prompts[1:]] == [
        ["bob here"],
        ["in public"],
        ["my secret", "re: my secret", "again"],
    ]


@in_world
async def test_history_gives_way_when_the_models_context_is_full(world):
    await world.live(funds=RICH)
    alice = world.person()
    alice.dm("one")
    await anyio.sleep(2)

    def small(messages, tools):
        if len(messages) > 2:
            raise ContextOverflowError("too long")
        return "it fits"

    world.model.script = small
    alice.dm("two")
    await anyio.sleep(2)
    world.model.script = raising(ContextOverflowError("too long"))
    alice.dm("three")
    await anyio.sleep(2)
    assert alice.texts() == ["re: one", "it fits", ticks.TOO_LONG_FOR_MODEL]
    assert world.status()["owed_sats"] == 200


@in_world
async def test_an_oversize_dm_gets_a_free_word_on_why(world):
    await world.live(funds=RICH)
    [alice] = crowd(world, 1, "x" * (requests.MAX_MESSAGE_CHARS + 1))
    await anyio.sleep(2)
    assert (alice.texts(), world.model.prompts) == ([canned.TOO_LONG], [])


@in_world
async def test_when_the_model_says_nothing_nothing_is_published(world):
    world.model.script = lambda messages, tools: " "
    await world.live(funds=RICH)
    [alice] = crowd(world, 1, "hello")
    alice.mention("hello")
    await anyio.sleep(2)
    assert (alice.texts(), world.published(1), world.status()["owed_sats"]) == ([], [], 200)
