"""The real host with many agents, on virtual time."""

import json

import anyio
import pytest

from dormouse.base import scheduler
from dormouse.books import treasury
from dormouse.channels import heartbeat
from dormouse.host import host, lookout, roster
from dormouse.host.room import Room
from dormouse.nostr import kinds
from tests.fleet.aids import Fleet, most_within
from tests.support.world import NAME, in_world

pytestmark = pytest.mark.slow


@in_world
async def test_agents_started_in_waves_share_one_socket_and_each_answers_once(world, monkeypatch):
    monkeypatch.setattr(host, "WAVE", 5)
    fleet, alice = Fleet(world), world.person()
    names = fleet.spawn(12)
    for name in names:
        fleet.dm(alice, name, "/ping before")
    await fleet.start(10)
    assert [len(socket.subscriptions) for socket in world.relay.sockets] == [4]
    world.relay.stop()
    for name in names:
        fleet.dm(alice, name, "/ping meanwhile")
    world.relay.start()
    await anyio.sleep(10)
    assert fleet.answers(alice) == sorted((name, f"pong {word}") for name in names for word in ("before", "meanwhile"))
    assert [len(socket.subscriptions) for socket in world.relay.sockets] == [4]


@in_world
async def test_agents_are_added_changed_and_removed_while_the_others_run_on(world, monkeypatch):
    monkeypatch.setattr(lookout, "AGENTS_PER_ROUND", 1)
    fleet, alice, registry = Fleet(world), world.person(), world.machine.registry
    steady, changed, edited, removed = fleet.spawn(4)
    await fleet.start()
    running = world.machine.host.supervisor_of(steady).agent
    [added] = fleet.spawn()
    registry.change_settings(changed, {"profile.about": "changed"})
    with world.machine.home.settings_file(edited).open("a") as file:
        file.write('\n[profile]\nabout = "edited"\n')
    registry.delete(removed)
    await anyio.sleep(10)
    for name in fleet.keys:
        fleet.dm(alice, name, "/ping now")
    await anyio.sleep(1)
    assert fleet.answers(alice) == [(name, "pong now") for name in (steady, changed, edited, added)]
    abouts = {json.loads(event.content)["about"] for event in world.relay.query({"kinds": [kinds.PROFILE]})}
    assert abouts == {"", "changed", "edited"}
    assert world.machine.host.supervisor_of(steady).agent is running
    assert [len(socket.subscriptions) for socket in world.relay.sockets] == [4]


@in_world
async def test_every_report_shows_a_lost_relay_at_once(world, monkeypatch):
    monkeypatch.setattr(lookout, "AGENTS_PER_ROUND", 0)
    fleet = Fleet(world)
    fleet.spawn(3)

    def states():
        return {json.loads(row["report"])["relays"][0]["state"] for row in world.machine.rows("agents")}

    await fleet.start()
    assert states() == {"listening"}
    world.relay.stop()
    await anyio.sleep(1)
    assert states() == {"down"}


@in_world
async def test_a_stalled_wallet_and_a_flood_delay_no_other_agent(world):
    fleet, alice = Fleet(world), world.person()
    stalled, flooded, other = fleet.spawn(3)
    fleet.wallets[stalled].latency = 10_000
    await fleet.start()
    for flooder in [world.person() for _ in range(4)]:
        for _ in range(50):
            fleet.dm(flooder, flooded, "/ping")
    fleet.dm(alice, stalled, "hello")
    fleet.dm(world.owner, stalled, "/ping free")
    fleet.dm(alice, other, "hello")
    await anyio.sleep(0.1)
    assert fleet.answers(alice) == [(other, "re: hello")]
    assert fleet.answers(world.owner) == [(stalled, "pong free")]


@in_world
async def test_an_agent_kept_apart_has_its_own_socket(world):
    fleet = Fleet(world)
    fleet.spawn(2)
    fleet.spawn(1, {"network.apart": True})
    await fleet.start(10)
    assert [len(socket.subscriptions) for socket in world.relay.sockets] == [4, 4]


@in_world
async def test_everyones_snapshots_on_a_slow_relay_leave_room_for_replies(world):
    world.relay.faults.seconds_per_event = 0.2
    world.machine.look_seconds = 30
    fleet, alice = Fleet(world), world.person()
    names = fleet.spawn(80, {"wallet.requests_per_minute": 100_000})  # so all find their funds, and save, at once
    await fleet.start(20)
    fleet.dm(alice, names[-1], "/ping now")
    await anyio.sleep(10)
    assert fleet.answers(alice) == [(names[-1], "pong now")]
    await anyio.sleep(100)
    assert (len(world.relay.query({"kinds": [kinds.AGENT_STATE]})), len(world.relay.dials)) == (80, 1)


@in_world
async def test_snapshots_and_heartbeats_of_agents_that_start_together_are_spread_out(world, monkeypatch):
    monkeypatch.setattr(heartbeat, "BEATS_AT_ONCE", 2)
    monkeypatch.setattr(treasury, "POLLS_AT_ONCE", 2)
    monkeypatch.setattr(scheduler, "CHORES_PER_SECOND", 4)
    fleet = Fleet(world)
    fleet.spawn(40, funds=0)  # a payment is saved at once
    world.machine.room = Room(few=40)
    world.machine.look_seconds = 30
    await fleet.start(60)
    saves = [event.created_at for event in world.relay.query({"kinds": [kinds.AGENT_STATE]})]
    beats = [row["next_beat_at"] for row in world.machine.rows("agents")]
    assert (len(saves), all(beats)) == (40, True)
    assert most_within(1, saves) <= 7
    assert most_within(1, beats) <= 6


@in_world
async def test_a_fleet_with_too_little_time_to_stop_saves_its_first_waves_and_loses_nothing(world, monkeypatch, caplog):
    monkeypatch.setattr(host, "WAVE", 1)
    monkeypatch.setattr(host, "WAVE_PATIENCE_SECONDS", 7)
    fleet, alice = Fleet(world), world.person()
    names = fleet.spawn(5)
    await fleet.start(10)
    for name in names:
        fleet.dm(alice, name, "/ping once")
    await anyio.sleep(1)
    world.relay.faults.seconds_per_event = 5
    before, began = {row["name"]: row["saved_at"] for row in world.machine.rows("agents")}, anyio.current_time()
    await world.machine.stop()
    assert anyio.current_time() - began <= host.SHUTDOWN_SECONDS
    assert [row["name"] for row in world.machine.rows("agents") if row["saved_at"] > before[row["name"]]] == names[:3]
    assert "last snapshot of 2 agents" in caplog.text
    world.relay.faults.seconds_per_event = 0
    await fleet.start(10)
    assert fleet.answers(alice) == [(name, "pong once") for name in names]


@in_world
async def test_a_commands_change_shows_at_once_in_a_fleet_too_large_to_read_at_each_look(world, monkeypatch):
    monkeypatch.setattr(roster, "AGENTS_PER_LOOK", 0.01)
    fleet = Fleet(world)
    fleet.spawn(2)
    await fleet.start()
    [added] = fleet.spawn()
    await anyio.sleep(1)
    assert world.machine.host.supervisor_of(added).agent


@pytest.mark.parametrize("steps", range(8))
@in_world
async def test_a_stop_reaches_an_agent_that_is_between_two_lives(world, steps):
    await world.live()
    agent = world.machine.host.supervisor_of(NAME).agent
    world.machine.registry.change_settings(NAME, {"profile.about": "changed"})
    await agent._sending._ended.until(lambda: not (agent._sending.is_open or agent._sending._scopes))
    for _ in range(steps):
        await anyio.lowlevel.checkpoint()
    with anyio.fail_after(host.SHUTDOWN_SECONDS):
        await world.machine.stop()


@in_world
async def test_agents_that_keep_coming_do_not_prolong_the_start(world, monkeypatch):
    """The garbage collector is off until a pulse finds the start over."""
    monkeypatch.setattr(host, "WAVE", 1)
    fleet, starting, plain_run = Fleet(world), [], host.Host.run

    async def run(self, *, once):
        def on_pulse():
            starting.append(self.is_starting)
            fleet.spawn()

        await plain_run(self, on_pulse, once=once)

    monkeypatch.setattr(host.Host, "run", run)
    fleet.spawn(4)
    await fleet.start(2)
    assert (starting[0], starting[-1]) == (True, False)
