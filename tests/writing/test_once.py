"""Nothing is done twice to one note, and few are written to unasked."""

import json
from dataclasses import replace

import anyio
import pytest

import dormouse
from dormouse.base.clock import DAY
from dormouse.base.errors import DormouseError
from dormouse.jobs.job import Channel, DueGoals, Job
from dormouse.jobs.journal import Journal
from dormouse.jobs.rights import HEARTBEAT, Act
from dormouse.models.base import ToolCall
from dormouse.nostr import kinds
from dormouse.nostr.events import sign_event
from dormouse.nostr.keys import Keys
from dormouse.nostr.references import code_of
from dormouse.testing.relays import MemoryRelay
from dormouse.work.mind.actions import load_action
from dormouse.work.mind.policy import Situation
from dormouse.work.mind.publishing import deeds
from dormouse.work.mind.publishing.deeds import Deed, Verb
from dormouse.work.mind.toolkit import Tick
from tests.agent.aids import agent_of, restart, skip_ahead
from tests.mind.aids import code_in, do, live, posts, say
from tests.support.world import NAME, in_world
from tests.writing.aids import hold_snapshot, note_of, order, someones_note

KINDS = (kinds.NOTE, kinds.REPOST, kinds.REACTION)


def everything_to(note, text="Hm"):
    return [
        ("post", {"text": text, "reply_to": note.id}),
        ("post", {"text": text, "quote": note_of(note)}),
        ("repost", {"note": note.id}),
        ("react", {"note": note.id, "reaction": text[0]}),
    ]


def counts(world):
    return [len(world.published(kind)) for kind in KINDS]


async def call(world, tool, arguments, rights=HEARTBEAT, *, tainted=False):
    """The result of a call by a tick with those rights. Nothing is committed."""
    journal = Journal(agent_of(world).store, "job", {})
    situation = Situation(rights, agent_of(world).identity.settings.owner.autonomy, 0, tainted)
    tick = Tick(Job("job", Channel.HEARTBEAT, "", 0, DueGoals()), journal, "", situation, [])
    return await agent_of(world).mind.faculties.toolbox.call(tick, ToolCall("", tool, json.dumps(arguments)), "key")


async def done(world, tool, arguments, rights=HEARTBEAT, *, tainted=False):
    result = await call(world, tool, arguments, rights, tainted=tainted)
    if result.effect:
        await agent_of(world).store.write(result.effect)
    return result.text


@in_world
async def test_of_two_ticks_side_by_side_one_acts_and_a_restart_forgets_nothing_that_relays_lack(world):
    note = someones_note(world)
    await live(world)
    world.relay.faults.refuse_events = "error: busy"
    for tool, arguments in everything_to(note):
        first, second = await call(world, tool, arguments), await call(world, tool, arguments)
        await agent_of(world).store.write(first.effect)
        with pytest.raises(DormouseError, match="already"):
            await agent_of(world).store.write(second.effect)
    await restart(world)
    for each in [*everything_to(note, "Again"), ("post", {"text": f"Look: nostr:{note_of(note)}"})]:
        assert "already" in await done(world, *each)
    world.relay.heal()
    await anyio.sleep(60)
    assert counts(world) == [2, 1, 1]


@in_world
async def test_a_revival_from_a_snapshot_that_lags_knows_its_deeds_and_the_days_counts(world):
    note, alice = someones_note(world), world.person()
    await live(world, {"limits.unasked_per_day": 3, "limits.reactions_per_day": 2})
    revive = hold_snapshot(world)
    for each in [*everything_to(note), ("publish_article", {"title": "T", "markdown": "One", "identifier": "t"})]:
        await done(world, *each)
    assert await order(world, "send_dm", npub=alice.pubkey, text="Hello") == "Sent."
    [first] = world.published(kinds.ARTICLE)
    await revive()

    assert {row["verb"] for row in world.machine.rows("deeds")} >= {*deeds.TO_A_NOTE}
    for each in everything_to(note, "Again"):
        assert "already" in await done(world, *each)
    for each in everything_to(someones_note(world)):
        assert "today's cap" in await done(world, *each)
    await order(world, "publish_article", title="T", markdown="Two")
    [second] = world.published(kinds.ARTICLE)
    assert (second.content, second.tag("published_at")) == ("Two", first.tag("published_at"))
    assert (counts(world), alice.texts()) == ([2, 1, 1], ["Hello"])


@in_world
async def test_a_post_that_an_earlier_life_made_on_approval_is_not_made_again(world):
    await live(
        world, {"owner.autonomy": "supervised"}, goals=[do("post", text="Once") + do("update_goal", id=1, done=True)]
    )
    [request], revive = world.owner.texts(), hold_snapshot(world)
    assert await say(world.owner, f"/approve {code_in(request)}") == "Posted."
    await revive()
    assert await say(world.owner, f"/approve {code_in(request)}") == "Posted before the revival."
    assert posts(world) == ["Once"]


@in_world
async def test_two_approvals_for_one_note_give_one_reply(world):
    note = someones_note(world)
    goal = do("post", text="One", reply_to=note.id) + do("post", text="Two", reply_to=note.id)
    await live(world, {"owner.autonomy": "supervised"}, goals=[goal])
    first, second = [await say(world.owner, f"/approve {code_in(request)}") for request in world.owner.texts()]
    assert (first, "already" in second, counts(world)) == ("Replied.", True, [1, 0, 0])


@in_world
async def test_relays_know_what_the_record_has_dropped_and_an_article_is_one_note_in_all_versions(world):
    alice = world.person()
    article = alice.publish(kinds.ARTICLE, "One", [["d", "sleep"]])
    await live(world)
    for each in everything_to(article):
        await done(world, *each)
    await anyio.sleep(2)
    with world.machine.registry.changing(NAME) as tx:
        later = int(world.clock()) + 1
        deeds.add(tx, [Deed(verb, str(n), later) for verb in deeds.TO_A_NOTE for n in range(deeds.KEPT_OF_EACH)])
        deeds.prune(tx, later)
        assert deeds.done_to(tx, [article]) == {article.id: []}
        assert len(deeds.latest(tx, Verb.POST)) == 2
        tx.execute("DELETE FROM deeds")
    for each in everything_to(alice.publish(kinds.ARTICLE, "Two", [["d", "sleep"]])):
        assert "already" in await done(world, *each)
    assert [len(world.published(kind)) for kind in (kinds.COMMENT, kinds.GENERIC_REPOST)] == [1, 1]


@in_world
async def test_a_mention_gets_one_reply_whoever_comes_first_and_that_is_not_unasked(world):
    await live(world, {"limits.unasked_per_day": 0})
    alice = world.person()
    answered = alice.mention("Hello?")
    await anyio.sleep(3)
    assert [row["text"] for row in world.machine.rows("deeds")] == [""]
    assert "already" in await done(world, "post", {"text": "Hi", "reply_to": answered.id})

    await say(world.owner, "/pause")
    waiting = alice.mention("Anyone?")
    await anyio.sleep(3)
    assert "Replied" in await done(world, "post", {"text": "Hi", "reply_to": waiting.id})
    await say(world.owner, "/resume")
    assert counts(world) == [2, 0, 0]


@in_world
async def test_each_person_who_did_not_ask_counts_against_the_days_cap(world):
    await live(world, {"limits.unasked_per_day": 3})
    two = " ".join(world.person().keys.npub for _ in range(2))
    assert "Posted" in await done(world, "post", {"text": f"Hi {two}"})
    assert "limits.unasked_per_day" in await done(world, "post", {"text": f"Again {two}"})
    assert "limits.unasked_per_day" in await done(world, "publish_article", {"title": "T", "markdown": two})
    assert "Replied" in await done(world, "post", {"text": "Hi", "reply_to": someones_note(world).id})
    assert "limits.unasked_per_day" in await done(world, "send_dm", {"npub": world.person().pubkey, "text": "Hi"})
    assert "Posted" in await done(world, "post", {"text": f"Hi {world.owner.keys.npub}"})
    assert "Reacted" in await done(world, "react", {"note": someones_note(world).id})
    skip_ahead(world, DAY)
    assert "Posted" in await done(world, "post", {"text": f"Again {two}"})


@in_world
async def test_by_itself_it_leaves_another_agents_answers_alone_and_marks_its_own(world):
    theirs = someones_note(world, tags=[["automatic", "reply"]])
    await live(world)
    for each in everything_to(theirs)[:2]:
        assert "Another agent" in await done(world, *each)
    await order(world, "post", text="Hi", reply_to=theirs.id)
    assert [event.tag("automatic") for event in world.published(kinds.NOTE)] == ["reply"]


@in_world
async def test_a_tick_is_held_to_its_acts_and_its_notes_on_every_path(world):
    given, other = someones_note(world), someones_note(world)
    article = world.person().publish(kinds.ARTICLE, "Text", [["d", "a"]])
    await live(world)
    acts = [Act.REPLY, Act.PUBLISH, Act.REPOST, Act.REACT]

    def rights(*acts):
        return replace(HEARTBEAT, acts=frozenset(acts), only_notes=frozenset({given.id}))

    for act in acts:
        outcomes = [(await call(world, *each, rights(act))).outcome == "done" for each in everything_to(given)]
        assert outcomes == [act is each for each in acts]
    names = [note_of(other), code_of(given.id, other.pubkey), code_of(article.address), world.person().keys.npub]
    texts = [*names, f"{note_of(given)} " * 20 + names[-1]]
    for each in [
        *everything_to(other),
        ("repost", {"note": code_of(article.address)}),
        *(("post", {"text": f"nostr:{text}", "reply_to": given.id}) for text in texts),
    ]:
        assert (await call(world, *each, rights(*acts))).effect is None
    assert "Posted" in await done(world, "post", {"text": code_of(given.id, given.pubkey)}, rights(Act.PUBLISH))


@pytest.mark.parametrize(
    ("stored", "act"),
    [
        ({"kind": "post", "text": "Hi"}, Act.PUBLISH),
        ({"kind": "react", "event_id": "a" * 64, "author": "b" * 64, "event_kind": 1, "reaction": "+"}, Act.REACT),
    ],
)
def test_approvals_of_earlier_releases_load(stored, act):
    assert load_action(json.dumps(stored)).act is act


@in_world
async def test_outside_text_erases_nothing_without_the_owners_word(world):
    await live(world, {"owner.autonomy": "autonomous"})
    elsewhere = sign_event(world.keys, kinds.ARTICLE, "By another client", [["d", "old"]], int(world.clock()))
    world.relay.add(elsewhere)
    assert "Published" in await done(world, "publish_article", {"title": "T", "markdown": "One"}, tainted=True)
    erasures = [
        ("publish_article", {"title": "t", "markdown": "Two"}),
        ("publish_article", {"title": "U", "markdown": "Two", "identifier": "old"}),
        ("delete_note", {"note": elsewhere.id}),
    ]
    for tainted, outcome in ((False, "done"), (True, "needs approval")):
        assert [(await call(world, *each, tainted=tainted)).outcome for each in erasures] == [outcome] * 3
    await done(world, *erasures[0], tainted=True)
    await anyio.sleep(2)
    [request] = world.owner.texts()
    assert "outside text" in request and await say(world.owner, f"/approve {code_in(request)}") == "Updated."


def test_a_revival_with_handlers_keeps_no_id_of_a_message_that_is_ignored_for_its_date(dormouse_agent, monkeypatch):
    monkeypatch.setattr(MemoryRelay, "_refusal", lambda *_: None)

    @dormouse.on_message
    async def greet(message):
        return "Hello"

    agent = dormouse_agent(greet)
    world, date = agent._world, int(agent.now.timestamp()) + 400 * DAY
    event = sign_event(Keys.generate(), kinds.NOTE, "Hi", [["p", world.keys.pubkey]], date)
    agent._stage.call(lambda: world.relay.add(event), then_wait=True)
    agent.revive()
    assert not any(date in row.values() for row in world.machine.rows("seen"))
