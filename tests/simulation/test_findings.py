"""Bugs of the kind that the simulation looks for, each in its smallest form: seeds change as actions are added."""

import anyio

from dormouse.clock import DAY, HOUR
from dormouse.nostr import kinds
from tests.support.world import RELAY, in_world

SLOW_SAVES = {"nostr.relays": [RELAY], "state.save_seconds": HOUR}


def reader_of(world, relay):
    person = world.person()
    person.publish(kinds.RELAY_LIST, tags=[["r", relay.url]])
    return person


async def lose_the_disk(world):
    await world.machine.crash()
    world.machine = world.new_machine()
    await world.machine.revive([RELAY])
    world.machine.start()
    await anyio.sleep(10)


@in_world
async def test_a_reply_that_only_the_agents_relay_had_reaches_its_reader_after_a_revival(world):
    theirs = world.network.add("wss://theirs.example", down=True)
    await world.live(SLOW_SAVES, funds=70_000)
    alice = reader_of(world, theirs)
    alice.dm("hello", kind=kinds.LEGACY_DM)
    await anyio.sleep(5)
    assert (alice.texts([world.relay])[-1], alice.texts([theirs])) == ("re: hello", [])

    await lose_the_disk(world)
    theirs.start()
    await anyio.sleep(60)
    assert alice.texts([theirs]) == ["re: hello"]


@in_world
async def test_a_reply_that_the_agents_relay_refused_at_first_is_not_written_again_after_a_revival(world):
    theirs = world.network.add("wss://theirs.example")
    await world.live(SLOW_SAVES, funds=70_000)
    alice = reader_of(world, theirs)
    world.relay.faults.refuse_events = "error: not now"
    alice.dm("hello", kind=kinds.LEGACY_DM)
    await anyio.sleep(5)
    world.relay.heal()
    await anyio.sleep(30)

    await lose_the_disk(world)
    assert alice.texts([theirs]) == ["re: hello"]


@in_world
async def test_a_payment_is_booked_though_the_last_listing_was_made_while_the_clock_was_ahead(world):
    await world.live({"wallet.poll_seconds": 600}, funds=70_000)
    world.machine.clock.jump(DAY)
    world.wallet.receive(1)
    await anyio.sleep(5)
    await world.machine.stop()
    world.machine.clock.jump(-DAY)
    world.wallet.receive(20)
    await anyio.sleep(2 * HOUR)
    world.machine.start()
    await anyio.sleep(5)
    assert sum(row["wallet_msat"] for row in world.machine.rows("ledger")) == 70_021_000
