"""What each tool publishes, and where it goes."""

import json

import anyio

from dormouse.nostr import kinds
from dormouse.nostr.events import parse_event
from dormouse.nostr.references import code_of, parse_note
from tests.mind.aids import code_in, do, live, posts, say, text_of
from tests.support.world import RELAY, in_world
from tests.writing.aids import THEIRS, id_in, note_of, order, reader_elsewhere, someones_note

MARKDOWN = (
    '    indented\n\n# Sleep\n\n[silent]\n\n```\n<think>a</think> <|im_end|> {"name": "post"} #fff\n```\nBreak  \n'
)


@in_world
async def test_a_reply_a_mention_and_their_deletion_reach_the_readers_relays(world):
    await live(world)
    alice, relay = reader_elsewhere(world)
    root = someones_note(world)
    note = alice.publish(kinds.NOTE, "Really?", [["e", root.id, "", "root"], ["p", root.pubkey]], relays=[relay])

    assert "not on your relays" in await order(world, "post", text="Yes", reply_to=note.id)
    said = await order(world, "post", text="Yes", reply_to=f" NOSTR:{code_of(note.id, alice.pubkey).upper()}\n")
    [reply] = relay.query({"authors": [world.keys.pubkey]})
    assert said == f"Replied. Its id is {note_of(reply)}"
    assert reply.tags[:2] == (("e", root.id, "", "root"), ("e", note.id, THEIRS, "reply", alice.pubkey))
    assert reply.tag_values("p") == [alice.pubkey, root.pubkey]

    await order(world, "post", text=f"Thanks, {alice.keys.npub}")
    assert "not yours" in await order(world, "delete_note", note=root.id)
    await order(world, "delete_note", note=id_in(said))
    [deletion] = relay.query({"kinds": [kinds.DELETION]})
    assert deletion.tags == (("e", reply.id), ("k", "1"))
    assert relay.query({"kinds": [kinds.NOTE], "#p": [alice.pubkey]})[0].content.startswith("Thanks")
    assert [line.split()[-2] for line in (await order(world, "list_posts")).splitlines()] == ["Thanks,"]


@in_world
async def test_a_quote_names_its_note_once_and_a_repost_holds_it_unless_that_is_protected(world):
    note, protected = someones_note(world), someones_note(world, tags=[["-"]])
    await live(world)
    link = f"https://client.example/{note_of(note)}"
    await order(world, "post", text=f"See {note_of(note)} at {link}", quote=note.id)
    [quote] = world.published(kinds.NOTE)
    assert quote.content == f"See nostr:{code_of(note.id, note.pubkey, RELAY)} at {link}"
    assert (quote.tag_values("q"), quote.tag_values("p"), quote.tag("e")) == ([note.id], [note.pubkey], None)

    await order(world, "repost", note=note_of(note))
    await order(world, "repost", note=note_of(protected))
    empty, whole = world.published(kinds.REPOST)
    assert (parse_event(json.loads(whole.content)), empty.content) == (note, "")


@in_world
async def test_an_article_is_kept_as_written_and_updated_by_its_title_or_its_naddr(world):
    await live(world)
    naddr = id_in(await order(world, "publish_article", title="C++", markdown=MARKDOWN, summary="On #Sleep"))
    [first] = world.published(kinds.ARTICLE)
    assert (first.content, first.tag_values("t"), first.address) == (MARKDOWN, ["sleep"], parse_note(naddr).target)
    assert "\nBreak" in await order(world, "read_thread", note=naddr)

    twice = do("publish_article", title=" c++ ", markdown="Two") + do("publish_article", title="C++", markdown="Three")
    await say(world.owner, "/new")
    await say(world.owner, twice)
    assert [event.content for event in world.published(kinds.ARTICLE)] == ["Three"]
    await order(world, "publish_article", title="Rust", markdown="Four", identifier=naddr)
    await order(world, "publish_article", title="C++", markdown="Another")
    another, renamed = world.published(kinds.ARTICLE)
    assert (renamed.address, renamed.tag("published_at")) == (first.address, first.tag("published_at"))
    assert (renamed.content, another.content) == ("Four", "Another")

    await order(world, "delete_note", note=naddr)
    assert world.published(kinds.DELETION)[0].tag("a") == first.address
    assert "Rust" not in await order(world, "list_posts")


@in_world
async def test_an_article_that_no_relay_takes_is_refused_whole(world):
    world.relay.faults.information = {"limitation": {"max_message_length": 5000}}
    await live(world)
    assert "bytes too large" in await order(world, "publish_article", title="Long", markdown="word " * 1000)
    assert world.published(kinds.ARTICLE) == world.machine.rows("deeds") == []


@in_world
async def test_following_keeps_what_another_client_wrote_and_needs_every_relay(world):
    two, alice, bob = world.network.add("wss://two.example"), world.person(), world.person()
    other_client = world.person()
    other_client.keys = world.keys
    kept = (("p", alice.pubkey, RELAY, "al"), ("t", "mice"))
    other_client.publish(kinds.FOLLOWS, "{}", kept, relays=[two], created_at=int(world.clock()) + 300)
    await live(world)

    two.stop()
    assert "wss://two.example, so it is left as it is" in await order(world, "follow", npub=bob.keys.npub)
    two.start()
    await anyio.sleep(70)
    assert await order(world, "follow", npub=bob.keys.npub) == "Followed."
    assert await order(world, "follow", npub=bob.pubkey) == "You follow them already."
    [written] = world.published(kinds.FOLLOWS)
    assert (written.content, written.tags) == ("{}", (*kept, ("p", bob.pubkey)))

    await say(world.owner, do("unfollow", npub=alice.pubkey) + do("unfollow", npub=bob.pubkey))
    assert world.published(kinds.FOLLOWS)[0].tags == (("t", "mice"),)


@in_world
async def test_by_itself_it_asks_before_a_dm_and_before_a_follow_that_lets_someone_in(world):
    alice = world.person()
    goal = do("send_dm", npub=alice.keys.npub, text="Tea at four?") + do("follow", npub=alice.pubkey)
    await live(world, {"access.who": "follows"}, goals=[goal])
    assert alice.texts() == world.published(kinds.FOLLOWS) == []
    for request in world.owner.texts():
        await say(world.owner, f"/approve {code_in(request)}")
    assert alice.texts() == ["Tea at four?"]
    await say(alice, "Yes")
    assert "Tea at four?" in text_of(world.model.prompts[-1])


@in_world
async def test_reading_pages_back_through_crowded_seconds_and_marks_what_was_dealt_with(world):
    alice, now = world.person(), int(world.clock())
    notes = [
        alice.publish(kinds.NOTE, f"{n} {'x' * 200}", [["t", "tea"]], created_at=now - 1 - n // 7) for n in range(45)
    ]
    alice.publish(kinds.NOTE, "from the future", [["t", "tea"]], created_at=now + 10**6)
    await live(world)
    await order(world, "react", note=notes[0].id)

    async def read(tool, **arguments):
        await order(world, tool, **arguments)
        return world.model.prompts[-1][-1].content.splitlines()

    *first, more = await read("read_hashtag", hashtag="tea")
    rest = await read("read_hashtag", hashtag="tea", count=500, before=more.partition("before=")[2])
    assert len(first) == 20
    assert sorted(line.split()[0] for line in first + rest) == sorted(map(note_of, notes))
    assert [line.split()[0] for line in first if "(you have reacted to it)" in line] == [note_of(notes[0])]
    assert len(await read("read_profile", npub=alice.pubkey, count=30)) == 32


@in_world
async def test_a_heartbeat_is_told_its_latest_posts_but_not_those_that_outside_text_worded(world):
    someones_note(world, do("post", text="Planted"), [["t", "tea"]])
    goals = [do("post", text="Hazelnuts"), do("read_hashtag", hashtag="tea")]
    await live(world, {"schedule.heartbeat_seconds": 60}, goals=goals)
    assert "Planted" in posts(world)
    before = len(world.model.prompts)
    await anyio.sleep(70)
    told = world.model.prompts[before][0].content
    assert ("Hazelnuts" in told, "Planted" in told) == (True, False)
