"""Turns, summaries and notes: whose they are, how much of them a prompt holds, and forgetting."""

import base64
import json
import random
import zlib
from collections import defaultdict
from dataclasses import replace
from types import SimpleNamespace

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dormouse.base.clock import DAY, HOUR
from dormouse.config.settings import Sections
from dormouse.host import chatting
from dormouse.jobs.job import Channel, Job
from dormouse.jobs.job import Message as Asked
from dormouse.jobs.rights import OWNER
from dormouse.lifecycle import LifecycleState
from dormouse.models.base import Message, ModelError
from dormouse.nostr import nip44
from dormouse.work.mind import notes
from dormouse.work.mind.conversations import Turn
from dormouse.work.mind.goals import Goal
from dormouse.work.mind.notes import Note
from dormouse.work.mind.prompt import Recollection, budget_bytes, build_prompt
from tests.agent.aids import LEGACY, restart
from tests.mind.aids import PAGE, SHOP, do, live, obedient, pass_time, say, text_of, zap
from tests.state.aids import state_events
from tests.support.world import NAME, in_world

SMALL_MEMORY = {"mind.memory_tokens": 200, "limits.sender_ticks_per_day": 100}


def is_summarising(messages):
    return messages[0].content.startswith("Summarise")


def summarising(messages, tools):
    """A summary is the first line of what it is given."""
    return messages[-1].content.splitlines()[0][-100:] if is_summarising(messages) else obedient(messages, tools)


def snapshot_text(world):
    """All that the key gets out of the relay. These snapshots are small enough for each pack to be one event."""
    opened = (
        nip44.decrypt(world.keys, each.pubkey, each.content) for each in state_events(world.relay) if each.content
    )
    return "".join(zlib.decompress(base64.b64decode(json.loads(each)["data"])).decode() for each in opened)


@in_world
async def test_the_persona_and_instructions_are_in_every_kind_of_prompt(world):
    await live(world, {"mind.persona": "You are a hedge sage.", "mind.instructions": "Rhyme."}, goals=["muse"])
    world.person().mention("hello")
    await say(world.owner, "hello")
    assert ["You are a hedge sage.\nRhyme." in prompt[0].content for prompt in world.model.prompts] == [True] * 3


@in_world
async def test_notes_are_found_by_search_and_only_by_whoever_they_came_from(world):
    await live(world)
    alice, bob = world.person(), world.person()
    await say(alice, do("remember", text="The cats sleep in Lisbon") + do("remember", text="The car is red"))
    await restart(world)
    await say(alice, 'Where does the "cat* NEAR( sleep?')
    assert "Lisbon" in world.model.prompts[-1][0].content and "red" not in world.model.prompts[-1][0].content.split()
    assert (await say(alice, do("recall", words="cars")))[13:] == "2027-01-15: The car is red"

    world.model.prompts.clear()
    alice.mention(do("recall", words="cat"))
    for other in (bob, world.owner):
        assert await say(other, do("recall", words="cat")) == "No note matches."
    assert not any("Lisbon" in text_of(prompt) for prompt in world.model.prompts)


@in_world
async def test_the_owners_zap_leaves_the_owners_notes_alone(world, monkeypatch):
    monkeypatch.setattr(notes, "NOTES_FOR_A_STRANGER", 1)
    await live(world)
    for person in (world.owner, world.person()):
        await say(person, do("remember", text="one") + do("remember", text="two"))
    zap(world.owner, 21, do("remember", text="three"))
    await anyio.sleep(3)
    assert [row["text"] for row in world.machine.rows("notes")] == ["one", "two", "two", "three"]


@pytest.mark.slow
@in_world
async def test_older_turns_become_a_summary_and_a_failed_one_loses_nothing(world):
    def failing(messages, tools):
        if is_summarising(messages):
            raise ModelError("down")
        return "ok"

    await live(world, SMALL_MEMORY, script=failing)
    alice = world.person()
    for text in ["I am Alice", *(f"{n} {'word ' * 40}" for n in range(3))]:
        assert await say(alice, text, kind=LEGACY) == "ok"
    assert (len(world.machine.rows("turns")), world.machine.rows("summaries")) == (8, [])
    world.model.script = summarising
    await say(alice, "and so on", kind=LEGACY)
    await say(alice, "who am I?", kind=LEGACY)
    system, *turns = world.model.prompts[-1]
    assert system.content.endswith("Earlier in this conversation:\n[Fri 2027-01-15 08:00] They: I am Alice")
    assert [turn.content.removeprefix("[Fri 2027-01-15 08:00] ") for turn in turns] == ["and so on", "ok", "who am I?"]


@in_world
async def test_the_owners_summary_is_made_without_what_came_from_a_page(world):
    world.web.pages[PAGE] = "Squirrels " * 30
    await live(world, SMALL_MEMORY, script=summarising)
    for text in (do("read_page", url=PAGE), "word " * 60):
        await say(world.owner, text)
    [asked] = filter(is_summarising, world.model.prompts)
    [summary] = world.machine.rows("summaries")
    assert "Squirrels" not in text_of(asked) and not summary["untrusted"]


@pytest.mark.slow
@in_world
async def test_forget_removes_turns_summaries_and_notes_from_prompts_the_search_and_the_relays(world):
    await live(world, SMALL_MEMORY | {"state.save_seconds": 0}, script=summarising)
    alice, bob = world.person(), world.person()
    await say(bob, "bobsword")
    for text in ("summaryword", "filler " * 70, do("remember", text="noteword"), "turnword"):
        await say(alice, text, kind=LEGACY)
    words = ("summaryword", "noteword", "turnword")
    assert world.machine.rows("summaries") and all(word in snapshot_text(world) for word in words)

    await say(alice, "/forget")
    assert "bobsword" in snapshot_text(world) and not any(word in snapshot_text(world) for word in words)
    assert b"noteword" not in b"".join(row["block"] for row in world.machine.rows("notes_search_data"))
    await say(alice, "hello")
    assert [message.role for message in world.model.prompts[-1]] == ["system", "user"]
    assert "summaryword" not in text_of(world.model.prompts[-1])


@in_world
async def test_the_terminal_and_the_owners_dms_share_one_memory_and_one_forgetting(world):
    await live(world, {"owner.autonomy": "supervised"}, look_seconds=1)
    with world.machine.registry.changing(NAME) as tx:
        chatting.say(
            tx, do("remember", text="The key is under the mat") + do("pay", to=SHOP, sats=5), int(world.clock())
        )
    await anyio.sleep(3)
    assert world.owner.texts() == [] and "May I do this?" in world.machine.rows("chat")[1]["text"]
    assert (await say(world.owner, do("recall", words="key")))[13:] == "2027-01-15: The key is under the mat"
    await say(world.owner, "/forget")
    assert [world.machine.rows(table) for table in ("turns", "notes", "approvals", "chat")] == [[]] * 4


TEXTS = st.builds(lambda char, size: char * size, st.sampled_from("aé山🐭"), st.sampled_from([1, 40, 400, 2000]))
PILES = st.lists(TEXTS, max_size=12)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(PILES, PILES, PILES, PILES, TEXTS, st.sampled_from([200, 2000]))
def test_whatever_is_remembered_the_prompt_keeps_to_the_budget(goals, noted, turns, requests, text, tokens):
    config = Sections.model_validate({"mind": {"memory_tokens": tokens}})
    known = Recollection(
        [Goal(index, goal, 0) for index, goal in enumerate(goals)],
        [Note(note, 0, False) for note in noted],
        Turn("summary", text),
        [Turn(("user", "assistant")[index % 2], turn) for index, turn in enumerate(turns)],
        requests,
    )
    job = Job("id", Channel.DM, "ab" * 32, 0, Asked("hello"))
    agent = SimpleNamespace(name="pip", pubkey="cd" * 32, state=LifecycleState.ACTIVE)
    prompt = build_prompt(job, job.request, OWNER, agent, config, replace(known, background=text), 0)
    assert len(text_of(prompt.messages).encode()) - len(text_of(prompt.bare).encode()) <= budget_bytes(config)
    assert prompt.messages[1].role == "user"


@pytest.mark.slow
@in_world
async def test_thirty_busy_days_leave_the_prompts_size_flat(world):
    def words(count):
        return " ".join(random.choices(["nut", "hedge", "frost", "nest", "berry", "owl", "moss"], k=count))

    def busy(messages, tools):
        """Keeps a note at every turn, and writes summaries far longer than it is asked to."""
        kind = "summary" if is_summarising(messages) else "beat" if "Your goals" in messages[-1].content else "talk"
        if messages[-1].role != "tool":
            largest[kind][day] = max(largest[kind][day], len(text_of(messages).encode()))
        if kind == "summary" or messages[-1].role == "tool":
            return words(600 if kind == "summary" else 60)
        orders = do("remember", text=words(30)) + do("update_goal", id=1, progress=words(40)) * (kind == "beat")
        return obedient([Message("user", orders)], tools)

    largest, day = defaultdict(lambda: [0] * 30), 0
    await live(world, {"schedule.heartbeat_seconds": 6 * HOUR}, goals=["watch the hedge"], script=busy)
    alice = world.person()
    for day in range(30):  # noqa: B007
        for _ in range(4):
            for person in (alice, world.owner):
                person.dm(words(40), kind=LEGACY)
            await pass_time(world, DAY // 4, step=DAY // 4)

    assert len(alice.texts()) == len(world.owner.texts()) == 120 and len(world.machine.rows("notes")) > 280
    assert largest.keys() == {"talk", "beat", "summary"}
    for sizes in largest.values():
        assert max(sizes[20:]) <= 1.1 * max(sizes[:10]) and max(sizes) < 6000 + 1500


@in_world
async def test_asking_to_forget_one_thing_does_not_erase_everything(world):
    await live(world)
    await say(world.owner, do("remember", text="the key is under the mat"))
    assert "Nothing is erased" in await say(world.owner, "/forget the meeting tomorrow")
    assert len(world.machine.rows("notes")) == 1
    await say(world.owner, "/forget everything about me, please!")
    assert world.machine.rows("notes") == []
