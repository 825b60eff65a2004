"""What an agent that is put away must not forget or sleep through."""

import anyio
import pytest

from dormouse.base.clock import DAY, HOUR, MINUTE
from dormouse.host.away import fleet as away_fleet
from dormouse.host.room import Room
from dormouse.relays.paging import Pager
from dormouse.store import agents
from dormouse.work.mind import goals
from tests.fleet.aids import Fleet
from tests.fleet.test_away import OTHER, away, for_days, loaded
from tests.fleet.test_wallets import on_one_server
from tests.mind.test_model_troubles import Server, refusing, saying
from tests.support.fakes import Fault
from tests.support.world import RELAY, in_world

pytestmark = pytest.mark.slow

ADDRESS = "owner@home.example"


@in_world
async def test_it_hears_again_when_a_clock_that_was_ahead_is_set_right(world):
    fleet, (name,) = await away(world, 1)
    world.machine.clock.jump(DAY)
    world.relay.stop()
    world.relay.start()
    await anyio.sleep(3 * MINUTE)
    world.relay.stop()
    world.relay.start()
    await anyio.sleep(3 * MINUTE)
    world.machine.clock.jump(-DAY)
    await anyio.sleep(3 * MINUTE)
    fleet.dm(alice := world.person(), name, "/ping")
    await anyio.sleep(3 * MINUTE)
    assert fleet.answers(alice) == [(name, "pong")]


@in_world
async def test_a_message_that_waited_for_the_wallet_is_answered_after_a_restart(world):
    fleet, (_, name) = await away(world, 2)
    fleet.wallets[name].down = True
    await anyio.sleep(2 * MINUTE)
    fleet.dm(alice := world.person(), name, "hello")
    await anyio.sleep(2 * MINUTE)
    await world.machine.stop()
    fleet.wallets[name].down = False
    await fleet.start(2 * MINUTE)
    assert (name, "re: hello") in fleet.answers(alice)


@in_world
async def test_one_that_never_falls_quiet_keeps_no_other_from_starting(world):
    world.network.add(OTHER).stop()
    world.machine.room = Room(few=0, visiting=1, idle_seconds=5)
    fleet = Fleet(world)
    [revived] = fleet.spawn(1, {"nostr.relays": [RELAY, OTHER]})
    [other] = fleet.spawn(1)
    with world.machine.registry.changing(revived) as tx:  # it waits to read its own replies on the dead relay
        agents.update(tx, recall_since=int(world.clock()))
    await fleet.start(5 * MINUTE)
    assert world.relay.query({"authors": [fleet.keys[other].pubkey]})


@in_world
async def test_a_stop_while_the_rows_are_read_loads_nobody(world, monkeypatch):
    world.machine.room, fleet = Room(few=0), Fleet(world)
    fleet.spawn(1, {"network.apart": True})
    restore = away_fleet.Fleet._restore

    async def stopped_meanwhile(self, some):
        world.machine.host.stop()
        await anyio.sleep(0.1)
        await restore(self, some)

    monkeypatch.setattr(away_fleet.Fleet, "_restore", stopped_meanwhile)
    await fleet.start(MINUTE)
    assert world.machine.host is None


@in_world
async def test_a_model_without_tools_is_found_out_once_and_paid_for_one_heartbeat(world):
    world.model = Server(lambda asked: refusing(400, "does not support tools") if "tools" in asked else saying("Hi"))
    fleet, (name,) = await away(world, 1, {"schedule.heartbeat_seconds": MINUTE})
    with world.machine.registry.changing(name) as tx:
        goals.add_written(tx, goals.NewGoal("Count sheep"), "UTC", int(world.clock()))
    await anyio.sleep(3 * MINUTE)
    world.model = Server(saying("Hi"))  # each load makes a new client
    fleet.dm(world.person(), name, "hello")
    await anyio.sleep(MINUTE)
    assert ["tools" in asked for asked in world.model.requests] == [False]


async def sweeping(world):
    for_days(world)
    world.web.lightning_address(ADDRESS)
    settings = {"wallet.max_sats": 100_000, "wallet.sweep_to": ADDRESS, "wallet.poll_seconds": 5 * MINUTE}
    fleet, (name,) = await away(world, 1, settings)
    return fleet, name


@in_world
async def test_a_sweep_that_is_too_large_goes_in_parts(world):
    fleet, name = await sweeping(world)
    wallet = fleet.wallets[name]
    wallet.choose_fault = lambda invoice: Fault(fails=invoice.amount_msat > 5_000_000)
    wallet.receive(8000)
    await anyio.sleep(HOUR)
    assert wallet.sent


@in_world
async def test_a_failed_sweep_is_tried_again_though_a_message_came_between(world):
    fleet, name = await sweeping(world)
    wallet = fleet.wallets[name]
    wallet.faults.append(Fault(fails=True))
    wallet.receive(8000)
    await anyio.sleep(5 * MINUTE)
    fleet.dm(world.person(), name, "/ping")
    await anyio.sleep(HOUR)
    assert len(wallet.attempts) > 1


@in_world
async def test_a_strangers_message_costs_no_reading_of_the_wallet(world):
    world.web.lightning_address(ADDRESS, signer=world.person().keys.pubkey)
    fleet, (name,) = await away(world, 1, {"profile.lud16": ADDRESS, "wallet.poll_seconds": HOUR})
    requests = fleet.wallets[name].requests
    fleet.dm(world.person(), name, "/ping")
    await anyio.sleep(MINUTE)
    assert fleet.wallets[name].requests == requests


@in_world
async def test_an_address_that_answers_again_is_no_longer_shown_as_broken(world):
    for_days(world)
    world.machine.room = Room(few=0, idle_seconds=5)
    await world.live({"profile.lud16": ADDRESS, "wallet.poll_seconds": HOUR}, funds=100_000)
    await anyio.sleep(MINUTE)
    [agent_id] = world.machine.host.reports()
    assert world.machine.host.report_of(agent_id)["zap_problem"]
    world.web.lightning_address(ADDRESS, signer=world.person().keys.pubkey)
    await anyio.sleep(HOUR)
    assert (world.machine.host.report_of(agent_id)["zap_problem"], loaded(world)) == (None, [])


@in_world
async def test_a_heartbeat_with_no_goal_does_not_keep_it_for_its_wallets_turn(world, monkeypatch):
    world.machine.room, (fleet, _) = Room(few=0, idle_seconds=5), on_one_server(world, monkeypatch)
    *_, idle, working = fleet.spawn(16)
    now = int(world.clock())
    for name in (idle, working):
        with world.machine.registry.changing(name) as tx:
            agents.update(tx, next_beat_at=now - 1)
            if name == working:
                goals.add_written(tx, goals.NewGoal("Count sheep"), "UTC", now)
    await fleet.start(15)
    assert world.machine.registry.get(idle).wallet_read_at is None
    assert {idle, working} & set(loaded(world)) == {working}
    await anyio.sleep(2 * MINUTE)
    assert world.machine.registry.get(working).tick_count == 1


@in_world
async def test_catching_up_reads_each_head_once(world, monkeypatch):
    _, names = await away(world, 6)
    sent, feed = [], Pager.feed

    def counting(self, page):
        if "#d" in self.query:
            sent.extend(page.events)
        return feed(self, page)

    monkeypatch.setattr(Pager, "feed", counting)
    world.relay.hang_up()
    await anyio.sleep(MINUTE)
    assert (len(sent), loaded(world)) == (len(names), [])
