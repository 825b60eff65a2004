"""Watches of hashtags and authors take each new note once."""

import anyio

from dormouse.base.clock import DAY, HOUR
from dormouse.host.status import settings_of
from dormouse.nostr import kinds
from dormouse.work.watches import items, watches
from tests.agent.aids import restart, skip_ahead
from tests.mind.aids import do, obedient, posts
from tests.support.world import NAME, in_world
from tests.watches.aids import add, batches, counts, live, note, noticed, revive, shown


@in_world
async def test_new_notes_come_in_batches_and_a_quiet_source_calls_no_model(world):
    await live(world)
    alice = world.person()
    note(alice, "before")
    watch = await add(world, hashtags=["#Nuts, berries"], every=60)
    await anyio.sleep(100)
    assert world.model.prompts == []
    note(alice, "one")
    await anyio.sleep(1)
    note(alice, "two", "Berries")
    await anyio.sleep(1)
    note(alice, "three")
    note(alice, "elsewhere", "cheese")
    await anyio.sleep(55)
    assert batches(world) == [["one"]]
    await anyio.sleep(100)
    assert batches(world) == [["one"], ["two", "three"]]
    assert counts(world, watch) == (3, 0, 0)


@in_world
async def test_only_what_is_new_and_someone_elses_own_word_is_taken(world):
    second, pest = world.network.add("wss://two.example"), world.person()
    await live(world, {"access.block": [pest.keys.npub], "access.who": "owner"})
    alice, itself, now = world.person(), world.person(), int(world.clock())
    itself.keys = world.keys
    note(alice, "there before, and dated ahead", created_at=now + 600)
    await add(world, hashtags=["nuts"])
    note(alice, "dated before", created_at=now - 5)
    note(alice, "dated next year", created_at=now + 365 * DAY)
    note(alice, "expired", tags=[["expiration", str(now)]])
    note(alice, "a bot's answer", tags=[["automatic", "reply"]])
    note(itself, "its own")
    note(pest, "blocked")
    note(alice, "by a fast clock", created_at=now + 500)
    twice = note(alice, "on two relays")
    await anyio.sleep(600)
    alice.send(twice, [second])
    note(alice, "late", relays=[second], created_at=now + 10)
    await restart(world)
    assert shown(world) == ["by a fast clock", "late", "on two relays"]


@in_world
async def test_notes_of_a_downtime_are_handled_once_through_restart_and_revival(world):
    await live(world)
    watch, alice = await add(world, hashtags=["nuts"]), world.person()
    note(alice, "00")
    await anyio.sleep(2)
    await world.machine.crash()
    for number in range(1, 36):
        skip_ahead(world, 10 * HOUR)
        note(alice, f"{number:02}")
    world.machine.start()
    await anyio.sleep(30)
    await revive(world)
    assert shown(world) == [f"{number:02}" for number in range(36)]
    assert (len(batches(world)), counts(world, watch)) == (3, (36, 0, 0))


@in_world
async def test_a_batch_that_has_acted_goes_on_after_a_crash_and_is_not_repeated_after_a_revival(world):
    await live(world, script=obedient)
    world.model.latency = 10
    watch, alice = await add(world, hashtags=["nuts"]), world.person()
    note(alice, do("post", text="first"))
    await anyio.sleep(15)
    await restart(world)
    await anyio.sleep(15)
    assert counts(world, watch) == (1, 0, 0)
    note(alice, do("message_owner", text="second"))
    await anyio.sleep(12)
    await revive(world)
    await anyio.sleep(30)
    assert (posts(world), len(world.owner.texts())) == (["first"], 1)
    assert counts(world, watch) == (1, 0, 1)


@in_world
async def test_a_batch_that_has_only_begun_to_think_is_handled_after_a_revival(world):
    await live(world, {"state.save_seconds": 1}, script=obedient)
    world.model.latency = 10
    watch = await add(world, hashtags=["nuts"])
    note(world.person(), do("post", text="once"))
    await anyio.sleep(5)
    await revive(world)
    await anyio.sleep(30)
    assert (posts(world), counts(world, watch)) == (["once"], (1, 0, 0))


@in_world
async def test_an_author_is_read_and_answered_from_their_own_write_relay(world):
    await live(world, script=obedient)
    alice, theirs = world.person(), world.network.add("wss://alice.example")
    alice.publish(kinds.RELAY_LIST, tags=[["r", "wss://alice.example", "write"]])
    await add(world, authors=[f"nostr:{alice.keys.npub}"])
    world.model.will_call("react", note=note(alice, "far away", relays=[theirs]).id)
    note(world.person(), "someone else", relays=[theirs])
    await anyio.sleep(30)
    assert (shown(world), len(world.published(kinds.REACTION))) == (["far away"], 1)


@in_world
async def test_each_watch_gets_a_note_and_one_that_is_removed_gets_no_more(world):
    await live(world)
    alice, registry = world.person(), world.machine.registry
    first = await add(world, hashtags=["nuts"])
    note(alice, "early")
    await add(world, hashtags=["nuts"], do="Count these.")
    note(alice, "both")
    await anyio.sleep(3)
    with registry.changing(NAME) as tx:
        watches.remove(tx, first, settings_of(registry.home, registry.get(NAME))[0], registry.now())
    await noticed(world)
    note(alice, "late")
    await anyio.sleep(3)
    assert shown(world) == ["both", "both", "early", "late"]


@in_world
async def test_ids_that_are_forgotten_do_not_bring_their_notes_back(world, monkeypatch):
    monkeypatch.setattr(items, "SEEN_IDS", 3)
    await live(world)
    await add(world, hashtags=["nuts"])
    for number in range(6):
        note(world.person(), str(number))
        await anyio.sleep(2)
    await restart(world)
    assert (shown(world), len(world.machine.rows("watch_seen"))) == (list("012345"), 3)


@in_world
async def test_run_once_reads_and_handles_what_is_new(world):
    world.spawn()
    world.wallet.receive(100_000)
    await add(world, hashtags=["nuts"])
    note(world.person(), "meanwhile")
    world.machine.start(once=True)
    await world.machine.ended()
    assert shown(world) == ["meanwhile"]
