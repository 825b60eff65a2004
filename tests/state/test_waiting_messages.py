"""A snapshot only names a stranger's waiting message, and a revived agent reads it from the relays again."""

import anyio
import pytest

from dormouse.base.clock import DAY, HOUR, MINUTE
from dormouse.config.secrets import Secrets
from dormouse.host.backup import read_backup, write_backup
from dormouse.host.revival import Overrides, install
from dormouse.nostr import kinds
from dormouse.state import contents
from dormouse.work import pruning
from tests.agent.aids import skip_ahead
from tests.state.aids import TWO, live, noise, plain_text, record, revived, run, saved_rows, slots, state_refused
from tests.state.test_revival import WAYS, answers
from tests.support.world import NAME, in_world

pytestmark = pytest.mark.slow


async def paused(world, settings=None):
    await live(world, settings)
    world.machine.registry.set_paused(NAME, True)
    await anyio.sleep(2)


async def resumed(machine, seconds=10):
    machine.registry.set_paused(NAME, False)
    return await run(machine, seconds)


async def days_later(world, days):
    """The relays have been read up to then, and that is saved."""
    await world.machine.stop()
    skip_ahead(world, days * DAY)
    await run(world.machine)
    await world.machine.stop()


def new_machine_now(world):
    machine = world.new_machine()
    machine.clock.skew = world.machine.clock.skew
    return machine


async def revived_now(world):
    await (machine := new_machine_now(world)).revive()
    return machine


@pytest.mark.parametrize("way", WAYS)
@in_world
async def test_it_has_no_copy_and_is_answered_once_however_long_it_has_waited(world, way):
    await live(world)
    alice = world.person()
    WAYS[way](alice, "answered")
    await anyio.sleep(3)
    world.machine.registry.set_paused(NAME, True)
    WAYS[way](alice, "marzipan")
    await anyio.sleep(3)
    await days_later(world, 5)
    assert "marzipan" not in plain_text(world, world.relay)

    await (await resumed(await revived_now(world))).stop()
    machine = await run(await revived_now(world))
    assert answers(world, alice) == ["re: answered", "re: marzipan"]
    assert machine.rows("unstarted") == []


@in_world
async def test_the_thread_above_a_mention_is_saved_only_once_that_is_started(world):
    await paused(world)
    alice = world.person()
    alice.mention("what of that?", tags=[["e", alice.publish(kinds.NOTE, "marzipan").id, "", "root"]])
    await anyio.sleep(5)
    await world.machine.stop()
    assert "marzipan" in world.machine.rows("journal")[0]["value"]
    assert "marzipan" not in plain_text(world, world.relay)

    world.model.latency = HOUR
    await resumed(world.machine)
    world.wallet.receive(1)
    await anyio.sleep(3)
    assert "marzipan" in saved_rows(world, world.relay)["journal"][0]["value"]


@in_world
async def test_it_is_taken_again_though_the_horizon_has_passed_it(world, monkeypatch):
    monkeypatch.setattr(contents, "SEEN_IDS", 1)
    await paused(world)
    alice, bob = world.person(), world.person()
    alice.dm("marzipan", kind=kinds.LEGACY_DM)
    for _ in range(3):
        await anyio.sleep(2)
        bob.dm("/ping", kind=kinds.LEGACY_DM)
    await anyio.sleep(2)
    await world.machine.stop()

    machine = await revived(world)
    assert machine.rows("agents")[0]["horizon"] > machine.rows("unstarted")[0]["at"]
    await resumed(machine)
    assert (alice.texts(), len(bob.texts())) == (["re: marzipan"], 3)


@in_world
async def test_one_that_was_answered_after_the_snapshot_is_not_answered_again(world):
    await paused(world)
    alice = world.person()
    alice.dm("marzipan")
    await anyio.sleep(2)
    await world.machine.stop()
    with state_refused(world.relay):
        await (await resumed(world.machine)).crash()

    machine = await revived(world)
    assert len(machine.rows("unstarted")) == 1
    await resumed(machine)
    assert (alice.texts(), machine.rows("unstarted"), machine.status()["owed_sats"]) == (["re: marzipan"], [], 100)


@in_world
async def test_reading_again_brings_back_none_that_was_forgotten_or_dropped(world):
    await paused(world, {"limits.waiting_messages": 3})
    alice, bob, carol = world.person(), world.person(), world.person()
    alice.dm("waits")
    await anyio.sleep(2)
    for text in ("kept", "kept too", "dropped"):
        carol.dm(text)
        await anyio.sleep(2)
    bob.dm("forgotten")
    await anyio.sleep(2)
    bob.dm("/forget")
    await anyio.sleep(2)
    await world.machine.crash()

    await resumed(await revived(world))
    assert (alice.texts(), len(bob.texts()), carol.texts()) == (["re: waits"], 1, ["re: kept"])


@pytest.mark.parametrize("meanwhile", ["another revival", "/forget"])
@in_world
async def test_one_whose_relay_is_away_at_the_revival(world, meanwhile):
    two = world.network.add(TWO)
    await paused(world)
    alice = world.person()
    alice.dm("marzipan", kind=kinds.LEGACY_DM, relays=[two])
    await anyio.sleep(2)
    await days_later(world, 1)
    two.stop()
    machine = await resumed(await revived_now(world))
    if meanwhile == "/forget":
        alice.dm("/forget")
        await anyio.sleep(3)
    await machine.stop()
    two.start()
    await run(await revived_now(world), 20)
    assert alice.texts().count("re: marzipan") == (meanwhile != "/forget")


@in_world
async def test_one_that_no_relay_has_any_more_is_given_up_in_the_end(world, monkeypatch):
    await paused(world)
    event = world.person().mention("marzipan")
    await anyio.sleep(2)
    await world.machine.stop()
    world.relay.remove(event)
    machine = await resumed(await revived(world))
    assert len(machine.rows("unstarted")) == 1
    await machine.stop()
    monkeypatch.setattr(pruning, "STRANGERS_WAIT_SECONDS", 0)
    assert (await run(machine)).rows("unstarted") == []


@in_world
async def test_a_backup_file_has_a_copy(world):
    await paused(world)
    alice = world.person()
    event = alice.mention("marzipan")
    await anyio.sleep(2)
    await world.machine.stop()
    write_backup(world.machine.registry, NAME, world.folder / "backup", None)
    world.relay.remove(event)
    other = world.new_machine()
    found = read_backup(world.folder / "backup").open(world.keys)
    install(other.registry, world.keys, found, Overrides(None, {}, Secrets()))
    await resumed(other)
    assert answers(world, alice) == ["re: marzipan"]


@in_world
async def test_100_long_waiting_messages_leave_a_strict_relays_allowance_to_the_owner(world):
    world.machine.look_seconds = MINUTE
    await live(world, {"state.save_seconds": 60})
    world.relay.faults.rate_limit = 40, HOUR
    world.owner.dm("/pause")
    await anyio.sleep(3)
    arrived, mallory = record(world.relay), world.person()
    for _ in range(100):
        mallory.dm(noise(8000), kind=kinds.LEGACY_DM)
    await anyio.sleep(2 * MINUTE)
    world.owner.dm("/goal add Write a poem")
    await anyio.sleep(3)

    assert len(world.machine.rows("inbox")) == 100
    assert (len(world.owner.texts()), set(slots(arrived))) == (2, {"state"})
    assert [row["text"] for row in (await revived(world)).rows("goals")] == ["Write a poem"]


@pytest.mark.parametrize("who", ["owner", "follows"])
@in_world
async def test_refused_messages_leave_nothing_in_the_snapshot(world, who):
    await live(world, {"access.who": who, "state.save_seconds": 60, "limits.waiting_messages": 30})
    await anyio.sleep(2 * MINUTE)
    before, arrived = saved_rows(world, world.relay), record(world.relay)
    strangers = [world.person() for _ in range(40 if who == "owner" else 20)]
    for stranger in strangers:
        stranger.dm("let me in", kind=kinds.LEGACY_DM)
    await anyio.sleep(2 * MINUTE)
    await world.machine.stop()
    assert saved_rows(world, world.relay) == before
    assert arrived == [] or who == "follows"  # they are named while the follow list is looked up

    machine = await run(await revived(world), 20)
    assert sum(row["times"] for row in machine.rows("history") if row["outcome"] == "refused") == len(strangers)
    assert not any(stranger.texts() for stranger in strangers)
