"""One agent leaves a daemon that goes on running."""

import logging

import anyio
import pytest

from dormouse.base.errors import DormouseError, RelayError
from dormouse.cli import cards
from dormouse.host import handover
from tests.fleet.aids import Fleet
from tests.support.world import NAME, in_world


async def hand_over(machine):
    with machine.registry.changing(NAME) as tx:
        handover.ask(tx, is_running=machine.status()["running"])
    while True:
        await anyio.sleep(0.1)
        with machine.registry.reading(NAME) as tx:
            if handover.is_done(tx):
                return


@in_world
async def test_a_running_tick_finishes_here_and_what_comes_later_is_answered_there(world):
    await world.live(funds=100_000)
    alice, there = world.person(), world.new_machine()
    world.model.latency = 4
    alice.dm("first")
    await anyio.sleep(1)
    alice.dm("second")

    await hand_over(world.machine)
    alice.dm("third")
    await anyio.sleep(30)
    assert alice.texts() == ["re: first"]
    with pytest.raises(DormouseError, match="Handed over"):
        await hand_over(world.machine)

    await there.revive()
    there.start()
    await anyio.sleep(30)
    assert alice.texts() == ["re: first", "re: second", "re: third"]
    assert (there.status()["owed_sats"], world.status()["running"]) == (300, False)


@in_world
async def test_it_is_logged_and_shown_as_no_fault(world, caplog):
    caplog.set_level(logging.INFO, "dormouse")
    await world.live(funds=100_000)
    await hand_over(world.machine)
    await anyio.sleep(2)

    assert [record.levelname for record in caplog.records if "Handed over" in record.message] == ["INFO"]
    assert cards.state_text(world.status()).endswith("(handed over)")


@in_world
async def test_if_no_relay_takes_its_state_it_stays(world):
    await world.live(funds=100_000)
    world.owner.dm("first")
    await anyio.sleep(5)
    world.relay.faults.refuse_events = "blocked: full"

    with pytest.raises(RelayError, match="goes on running here"):
        await hand_over(world.machine)

    world.relay.heal()
    world.owner.dm("second")
    await anyio.sleep(30)
    assert world.owner.texts() == ["re: first", "re: second"]


@in_world
async def test_a_crash_calls_it_off(world):
    await world.live(funds=100_000)
    await world.machine.crash()
    with pytest.raises(DormouseError, match="nothing to stop"):
        await hand_over(world.machine)
    with world.machine.registry.changing(NAME) as tx:
        handover.ask(tx, is_running=True)

    world.machine.start()
    await anyio.sleep(3)
    with world.machine.registry.changing(NAME):
        world.owner.dm("still here?")
    await anyio.sleep(5)
    assert (world.owner.texts(), world.status()["running"]) == (["re: still here?"], True)


@in_world
async def test_a_single_round_passes_over_it_unless_there_is_no_other(world):
    fleet, alice, machine = Fleet(world), world.person(), world.machine
    gone, stays = fleet.spawn(2)
    with machine.registry.changing(gone) as tx:
        handover.ask(tx, is_running=True)
        handover.conclude(tx, saved=True)

    async def error_of_round():
        machine.error = None
        machine.start(once=True)
        await machine.ended()
        return machine.error

    for name in (gone, stays):
        fleet.dm(alice, name, "/ping now")
    assert (await error_of_round(), fleet.answers(alice)) == (None, [(stays, "pong now")])
    world.relay.stop()
    assert isinstance(await error_of_round(), RelayError)
    machine.registry.delete(stays)
    assert "Handed over" in str(await error_of_round())
