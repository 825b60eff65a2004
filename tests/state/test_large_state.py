"""What a save costs follows what has changed, however much is stored."""

import random
from dataclasses import asdict

import anyio
import pytest

from dormouse.base.clock import DAY, HOUR, MINUTE
from dormouse.books import credit
from dormouse.books.ledger import Entry, EntryKind
from dormouse.config.secrets import Secrets
from dormouse.host.retiring import retire
from dormouse.jobs import inbox
from dormouse.nostr.events import sign_event
from dormouse.nostr.keys import Keys
from dormouse.state import contents, manager, packing, share, snapshot, snapshots
from dormouse.state import format as state_format
from dormouse.state.fetching import best_snapshot
from dormouse.store import agents
from dormouse.store.connection import transaction
from dormouse.work.mind import conversations
from dormouse.work.mind.conversations import Turn
from tests.state.aids import (
    TWO,
    add_goal,
    live,
    memories,
    noise,
    plain_text,
    record,
    remember,
    revived,
    run,
    saved_rows,
    slots,
    state_events,
)
from tests.state.crowd import add_customers, in_format_1
from tests.support.world import NAME, in_world

pytestmark = pytest.mark.slow

CUSTOMERS = 10_000
STEPS_BETWEEN_COUNTS = 1000


def size_of(relay):
    return sum(len(event.content) for event in state_events(relay)) * 9 // 16  # it is in base 64 twice over


def say(machine, person, text):
    with machine.registry.changing(NAME) as tx:
        conversations.add_turns(tx, person.pubkey, [Turn("user", text)], public=False, now=1)


def watch_steps(monkeypatch):
    """For each transaction of a save from now on: SQLite's instructions in thousands, and the bytes compressed."""
    steps, plain_seal, plain_pack = [], manager.seal, state_format.pack_lines

    def count():
        steps[-1][0] += 1

    def pack_lines(lines):
        steps[-1][1] += sum(map(len, lines))
        return plain_pack(lines)

    def seal(tx, *arguments, **options):
        steps.append([0, 0])
        tx.db.set_progress_handler(count, STEPS_BETWEEN_COUNTS)
        try:
            return plain_seal(tx, *arguments, **options)
        finally:
            tx.db.set_progress_handler(None, 0)

    monkeypatch.setattr(manager, "seal", seal)
    for module in (packing, snapshot):
        monkeypatch.setattr(module, "pack_lines", pack_lines)
    return steps


@in_world
async def test_10_000_customers_come_back_from_6325d40_and_then_cost_a_few_events_a_change(world, monkeypatch):
    await live(world)
    await world.machine.stop()
    alice = world.person()
    with world.machine.registry.changing(NAME) as tx:
        add_customers(tx, CUSTOMERS, int(world.clock()))
        conversations.add_turns(tx, alice.pubkey, [Turn("user", "my secret is marzipan")], public=False, now=1)
        await anyio.sleep(5)
        for event in in_format_1(tx, world.keys, int(world.clock())):
            world.relay.add(event)
    assert size_of(world.relay) > 10_000_000
    assert len({event.created_at for event in state_events(world.relay)}) == 1

    machine = await revived(world)
    assert memories(machine) == memories(world.machine)
    steps = watch_steps(monkeypatch)
    await run(machine, 30)
    assert all(event.tag("state_version") == "4" for event in state_events(world.relay))
    # Reading each of the 50,000 rows once would take over 1,000,000 instructions, and compressing them 17 MB.
    assert len(steps) > 200
    assert max(instructions for instructions, _ in steps) < 250
    assert max(compressed for _, compressed in steps) < 1_000_000

    arrived = record(world.relay)
    steps.clear()
    world.wallet.receive(1)
    await anyio.sleep(10)
    assert (slots(arrived), len(steps)) == (["state"], 1)

    arrived.clear()
    alice.dm("/forget")
    await anyio.sleep(10)
    assert (len(arrived), slots(arrived)[-1]) == (2, "state")
    assert "marzipan" not in plain_text(world, world.relay)
    await machine.crash()
    saved = saved_rows(world, world.relay)
    assert sorted(row["text"] for row in saved["turns"]) == memories(machine)
    assert len(saved["credits"]) == CUSTOMERS


@in_world
async def test_parts_that_share_a_second_beyond_a_relays_cap_are_found_and_emptied(world):
    await live(world)
    await world.machine.stop()
    with world.machine.registry.changing(NAME) as tx:
        add_customers(tx, 30, int(world.clock()), chars=20_000)
        await anyio.sleep(5)
        for event in in_format_1(tx, world.keys, int(world.clock())):
            world.relay.add(event)
    world.relay.max_results = 12
    old = {event.content for event in state_events(world.relay)}
    assert len(old) > 2 * world.relay.max_results

    machine = await run(await revived(world), 10)
    assert memories(machine) == memories(world.machine)
    assert old.isdisjoint(event.content for event in state_events(world.relay))
    agent = machine.host.supervisor_of(NAME).agent
    agent.cut_off()
    assert await retire(agent) == []
    assert not any(event.content for event in state_events(world.relay))


@in_world
async def test_forgetting_costs_one_event_for_each_pack_with_that_persons_words(world):
    await live(world)
    alice, bob = world.person(), world.person()
    for number in range(8):
        say(world.machine, alice if number % 2 else bob, f"marzipan {number}" if number % 2 else "nougat")
        with world.machine.registry.changing(NAME) as tx:  # after every key, so that those two are packed first
            conversations.add_turns(tx, f"z{number}", [Turn("user", noise(38_000))], public=False, now=1)
        await anyio.sleep(2)
    with world.machine.database() as db:
        db.execute("DELETE FROM turns WHERE text = 'marzipan 1'")  # as when it is summed up
    arrived = record(world.relay)
    alice.dm("/forget")
    await anyio.sleep(3)

    assert (len(arrived), slots(arrived)[-1]) == (5, "state")
    assert "marzipan" not in plain_text(world, world.relay)
    assert sorted(row["text"] for row in saved_rows(world, world.relay)["turns"]) == memories(world.machine)


@in_world
async def test_forgotten_words_do_not_come_back_from_a_relay_that_was_away(world):
    two = world.network.add(TWO)
    await live(world)
    alice = world.person()
    say(world.machine, alice, "my secret is marzipan")
    remember(world.machine, 70_000, "z")
    await anyio.sleep(3)
    two.stop()
    alice.dm("/forget")
    await anyio.sleep(3)
    await world.machine.crash()
    two.start()
    two.faults.latency = 1  # its copy is the last to arrive
    assert "marzipan" in plain_text(world, two)

    await run(await revived(world), 30)
    assert "marzipan" not in plain_text(world, world.relay) + plain_text(world, two)


@in_world
async def test_a_goal_goes_ahead_of_a_backlog_of_conversations(world):
    await live(world)
    arrived = record(world.relay, lambda event: len(arrived) < 6)
    remember(world.machine, 1_000_000)
    add_goal(world.machine, "write a poem")
    await anyio.sleep(3)
    assert [row["text"] for row in (await revived(world)).rows("goals")] == ["write a poem"]

    del world.relay.add
    await world.machine.stop()
    assert memories(await revived(world)) == memories(world.machine)


@in_world
async def test_once_a_relay_has_shown_its_limit_snapshots_leave_half_of_it_to_replies(world):
    world.machine.look_seconds = MINUTE
    await live(world)
    world.relay.faults.rate_limit = 40, HOUR
    remember(world.machine, 5_000_000)
    await anyio.sleep(HOUR + 20 * MINUTE)

    arrived = record(world.relay)
    for number in range(12):  # an answer and its copy are two events
        world.owner.dm("/ping")
        await anyio.sleep(10 * MINUTE)
        assert len(world.owner.texts()) == number + 1
    assert 30 <= len(arrived) <= 40 + share.BURST
    assert "state" in slots(arrived)


@pytest.mark.parametrize("room", [packing.FULL_ROOM, 2184])
def test_whatever_is_done_to_the_rows_a_snapshot_equals_a_plain_reading_of_them(tmp_path, monkeypatch, room):
    monkeypatch.setattr(contents, "SEEN_IDS", 150)
    monkeypatch.setattr(contents, "SEEN_FUTURE_IDS", 20)
    monkeypatch.setattr(contents, "LEDGER_ROWS", 30)
    monkeypatch.setattr(contents, "TRIMMED_AT_ONCE", 7)
    monkeypatch.setattr(packing, "PACK_LINES", 40)
    random.seed(room)
    keys, now = Keys.generate(), 100 * DAY
    with transaction(tmp_path / "db") as db:
        tx = agents.create(db, NAME, keys.pubkey, "{}", now=0, horizon=0)
        for _ in range(40):
            now += random.choice([1, 1, HOUR, DAY, -DAY])
            for _ in range(random.choice([1, 10, 100])):
                _change_something(tx, now)
            while True:
                outline = snapshot.seal(tx, packing.Packer(keys, room), Secrets(), now)
                if outline:
                    snapshots.confirm(tx, outline.position.number, now)
                    if not contents.has_unsaved(tx):
                        break
            drafts = [snapshots.draft(tx, name) for _, name in outline.fingerprints]
            found, _ = best_snapshot(keys, [sign_event(keys, d.kind, d.content, d.tags, now) for d in drafts])
            assert sorted(found.lines) == sorted(contents.every_line(tx, now))


def _change_something(tx, now):
    person, number = f"person {random.randrange(30)}", random.randrange(1000)
    match random.randrange(8):
        case 0:
            inbox.mark_seen(tx, f"{number}", now + random.randrange(-HOUR, HOUR))
        case 1:
            credit.adjust(tx, person, random.choice([-1, 1]))
        case 2:
            agents.set_value(tx, person, noise(number))
        case 3:
            tx.append("ledger", asdict(Entry(now, EntryKind.THINKING)))
        case 4:
            tally = {"day": now // DAY, "who": person, "ticks": number, "msat": 0}
            tx.insert("spending", tally, on_conflict=random.choice(["REPLACE", "IGNORE"]))
        case 5 if number < 200:
            conversations.forget(tx, person)
            agents.erase_from_snapshots(tx, person)
        case _:
            conversations.add_turns(tx, person, [Turn("user", noise(number))], public=False, now=now)


@in_world
async def test_an_idle_agent_has_no_task_for_its_snapshots(world):
    await live(world)
    world.person().dm("/ping")  # a routine save is now due in some minutes
    await anyio.sleep(30)
    assert not world.machine.host.supervisor_of(NAME).agent._sending._scopes
    arrived = record(world.relay)
    await anyio.sleep(5 * MINUTE)
    assert slots(arrived) == ["state"]
