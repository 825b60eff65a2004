"""Idle agents are put away, and lose nothing by it."""

import gc
import json
import logging
import shutil

import anyio
import pytest

from dormouse.agent import Agent
from dormouse.base.clock import DAY, HOUR, MINUTE
from dormouse.config.settings_file import change_settings
from dormouse.host import handover
from dormouse.host.file_marks import FileMarks
from dormouse.host.room import Room
from dormouse.host.services import Services
from dormouse.lifecycle import LifecycleState
from dormouse.nostr import kinds
from dormouse.nostr.dm import write_dm
from dormouse.relays.sharing import batches, keeping
from dormouse.relays.slots import Room as SocketRoom
from dormouse.relays.slots import SubscriptionLimit, Traffic
from dormouse.relays.subscription_table import SubscriptionTable
from dormouse.testing.machine import Machine
from dormouse.work.mind import goals
from tests.fleet.aids import Fleet
from tests.support.fake_web import with_adapters
from tests.support.world import RELAY, in_world

OTHER = "wss://two.example"
IDLE = 5


@pytest.fixture
def loads(monkeypatch):
    """The name of each agent that is built, in order."""
    names, plain = [], Services.agent

    def agent(self, agent_id, identity, *args, **kwargs):
        names.append(identity.name)
        return plain(self, agent_id, identity, *args, **kwargs)

    monkeypatch.setattr(Services, "agent", agent)
    return names


async def away(world, count=3, settings=None, *, funds=100_000, **room):
    """So many agents, all put away."""
    world.machine.room = Room(**{"few": 0, "idle_seconds": IDLE, **room})
    world.machine.look_seconds = max(world.machine.look_seconds, 15)
    fleet = Fleet(world)
    names = fleet.spawn(count, settings, funds=funds)
    await fleet.start(20)
    assert loaded(world) == []
    return fleet, names


def loaded(world):
    return sorted(each.name for each in world.machine.host.supervisors.values() if each.agent)


def wrap(fleet, person, name, text):
    now = int(fleet.world.clock())
    person.send(write_dm(person.keys, fleet.keys[name].pubkey, text, kind=kinds.CHAT, created_at=now)[0])


def for_days(world):
    world.machine.look_seconds, world.machine.stretch = HOUR, 30


def heads(fleet, relay, name):
    return relay.query({"kinds": [kinds.AGENT_STATE], "authors": [fleet.keys[name].pubkey]})


@in_world
async def test_a_message_loads_its_own_agent_which_asks_the_relay_only_about_the_sender(world, loads, caplog):
    fleet, (_, name, _) = await away(world)
    alice, asked = world.person(), world.relay.received["REQ"]
    loads.clear()
    caplog.set_level(logging.INFO)
    fleet.dm(alice, name, "/ping 1")
    await anyio.sleep(0.01)
    assert (fleet.answers(alice), loads) == ([(name, "pong 1")], [name])
    assert world.relay.received["REQ"] == asked + 1
    await anyio.sleep(10 * MINUTE)
    assert (loaded(world), loads, caplog.messages) == ([], [name], [])
    gc.collect()
    assert not [
        each for each in gc.get_objects() if isinstance(each, Agent) and each.store.clock is world.machine.clock
    ]


@in_world
async def test_each_shows_as_running_and_listening_until_its_relay_goes(world):
    await away(world)

    def shown():
        return {(each["running"], each["relays"][0]["state"]) for each in map(_report, world.machine.rows("agents"))}

    assert shown() == {(True, "listening")}
    world.relay.stop()
    await anyio.sleep(20)
    assert shown() == {(True, "down")}
    world.relay.start()
    await anyio.sleep(MINUTE)
    assert (shown(), loaded(world)) == ({(True, "listening")}, [])


def _report(row):
    return json.loads(row["report"])


@pytest.mark.slow
@in_world
async def test_no_message_falls_into_a_hand_over(world):
    fleet, (name, _) = await away(world, 2, {"state.save_seconds": 0}, idle_seconds=1)
    world.relay.faults.latency = 0.03
    alice = world.person()
    for number in range(24):  # around the moment at which it is put away
        fleet.dm(alice, name, f"/ping {number}a")
        await anyio.sleep(0.001 * number)
        fleet.dm(alice, name, f"/ping {number}b")
        await anyio.sleep(1 + 0.07 * number + 15 * (number % 2))
    await anyio.sleep(2 * MINUTE)
    assert fleet.answers(alice) == sorted((name, f"pong {number}{each}") for number in range(24) for each in "ab")


@pytest.mark.parametrize("trouble", ["restart", "crash", "outage", "flood"])
@in_world
async def test_what_comes_meanwhile_is_answered_once_and_loads_nobody_else(world, loads, monkeypatch, trouble):
    fleet, (herald, name, answered, _) = await away(world, 4)
    alice = world.person()
    wrap(fleet, alice, answered, "/ping before")  # every catch-up finds it again for two days
    await anyio.sleep(10 * MINUTE)
    loads.clear()
    if trouble == "outage":
        world.relay.stop()
    elif trouble == "flood":
        monkeypatch.setattr(keeping, "MAX_CHARS_EACH", keeping.LEAST_EVENT_CHARS)
    else:
        await (world.machine.stop() if trouble == "restart" else world.machine.crash())
    for text in ("/ping 1", "/ping 2"):
        now = int(world.clock())
        world.relay.add(write_dm(alice.keys, fleet.keys[name].pubkey, text, kind=kinds.CHAT, created_at=now)[0])
    await anyio.sleep(3)
    if trouble == "outage":
        world.relay.start()
    elif trouble != "flood":
        await fleet.start()
    await anyio.sleep(MINUTE)
    assert fleet.answers(alice) == [(name, "pong 1"), (name, "pong 2"), (answered, "pong before")]
    assert sorted(loads) == ([herald, name] if trouble in ("restart", "crash") else [name])


@in_world
async def test_one_that_is_loaded_at_the_stop_is_put_away_too(world, loads):
    fleet, (herald, name) = await away(world, 2, idle_seconds=HOUR)
    fleet.dm(world.person(), name, "hello")
    await anyio.sleep(3)
    await world.machine.stop()
    loads.clear()
    await fleet.start(10)
    assert loads == [herald]


@pytest.mark.slow
@in_world
async def test_weeks_of_heartbeats_and_polls_load_nothing_and_its_cursors_and_horizon_move_on(world, loads):
    for_days(world)
    fleet, (name,) = await away(world, 1, {"wallet.poll_seconds": HOUR})
    wrap(fleet, world.person(), name, "/ping")
    written_at = world.clock()
    await anyio.sleep(HOUR)
    loads.clear()
    await anyio.sleep(6 * DAY)
    assert loads == []
    await anyio.sleep(6 * DAY)
    assert loads == [name]  # to take the message's id out of its snapshot
    [row] = world.machine.rows("agents")
    assert (world.machine.rows("seen"), row["horizon"] > written_at) == ([], True)
    assert row["wallet_read_at"] > world.clock() - 2 * HOUR
    assert min(each["at"] for each in world.machine.rows("cursors")) > world.clock() - 2 * HOUR


@pytest.mark.slow
@in_world
async def test_a_goal_is_worked_on_at_the_first_heartbeat_after_its_date(world, loads):
    for_days(world)
    _, (name,) = await away(world, 1, {"wallet.poll_seconds": HOUR})
    with world.machine.registry.changing(name) as tx:
        goal = goals.add_written(tx, goals.NewGoal("Count sheep", schedule="every 2 hours"), "UTC", int(world.clock()))
    world.machine.host.look_now()
    await anyio.sleep(5 * HOUR)
    ticks = [each["at"] for each in world.machine.rows("history") if each["steps"]]
    assert len(ticks) >= 2
    assert all(0 <= at - goal.due_at - number * 2 * HOUR <= 15 * MINUTE for number, at in enumerate(ticks))
    assert len(loads) <= len(ticks) + 2


@in_world
async def test_a_payment_wakes_a_dormant_one_and_a_withdrawal_is_told_to_its_owner(world):
    owner = world.person()
    settings = {"runway.spawn_grace_seconds": 1, "owner.npub": owner.keys.npub}
    fleet, (name,) = await away(world, 1, settings, funds=0)
    assert not world.machine.registry.get(name).state.is_awake
    fleet.wallets[name].receive(100_000)
    await anyio.sleep(1)
    assert world.machine.registry.get(name).state is LifecycleState.ACTIVE
    await anyio.sleep(10 * MINUTE)
    told = len(fleet.answers(owner))
    assert loaded(world) == []
    await fleet.wallets[name].pay(world.wallet.issue(99_000_000))
    await anyio.sleep(2 * MINUTE)
    assert world.machine.registry.get(name).state is not LifecycleState.ACTIVE
    assert len(fleet.answers(owner)) == told + 1


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["profile", "everything"])
@in_world
async def test_a_relay_that_loses_its_events_gets_them_again(world, loads, loss):
    for_days(world)
    fleet, (name, _) = await away(world, 2, {"wallet.poll_seconds": HOUR})
    wanted = {"authors": [fleet.keys[name].pubkey]} | ({"kinds": [kinds.PROFILE]} if loss == "profile" else {})
    lost = world.relay.query(wanted)
    for event in lost:
        world.relay.remove(event)
    loads.clear()
    if loss == "everything":  # as after a new disk
        world.relay.stop()
        world.relay.start()
    await anyio.sleep(6 * HOUR if loss == "profile" else MINUTE)
    assert (len(world.relay.query(wanted)), loads) == (len(lost), [name])


@pytest.mark.slow
@in_world
async def test_it_is_put_away_while_a_relay_is_down_which_gets_its_state_when_it_is_back(world):
    other = world.network.add(OTHER)
    other.stop()
    fleet, (name,) = await away(world, 1, {"nostr.relays": [RELAY, OTHER]})
    other.start()
    await anyio.sleep(5 * MINUTE)
    assert [each.content for each in heads(fleet, other, name)] == [heads(fleet, world.relay, name)[0].content]
    assert loaded(world) == []


@pytest.mark.parametrize("is_running", [True, False])
@in_world
async def test_a_later_life_elsewhere_makes_it_stand_down_before_it_answers(world, tmp_path, is_running):
    fleet, (_, name) = await away(world, 2)
    if not is_running:
        await world.machine.stop()
    world.keys, elsewhere = fleet.keys[name], Machine(world, tmp_path / "elsewhere")
    await elsewhere.revive()
    elsewhere.start()
    await anyio.sleep(10)
    await elsewhere.stop()
    fleet.dm(alice := world.person(), name, "/ping")
    if not is_running:
        await fleet.start()
    await anyio.sleep(10)
    assert world.machine.registry.get(name).stood_down
    assert fleet.answers(alice) == []


@pytest.mark.slow
@pytest.mark.parametrize("is_of_whole_disk", [False, True])
@in_world
async def test_of_two_copies_of_a_home_each_agent_goes_on_in_one(world, tmp_path, monkeypatch, is_of_whole_disk):
    if is_of_whole_disk:
        monkeypatch.setattr(FileMarks, "of", lambda self, name: 1)
    fleet, names = await away(world)
    await world.machine.stop()
    twin = Machine(world, tmp_path / "twin")
    shutil.copytree(world.machine.home.path, twin.home.path, dirs_exist_ok=True)
    twin.room, plain = world.machine.room, twin._services
    twin._services = lambda *parts: with_adapters(plain(*parts), wallet=fleet._fake_wallet)
    await fleet.start(20)
    twin.start()
    await anyio.sleep(30)
    for name in names:
        assert sum(not each.registry.get(name).stood_down for each in (world.machine, twin)) == 1


@pytest.mark.slow
@in_world
async def test_strangers_who_write_to_all_have_only_so_many_loaded_and_get_round_no_limit(world):
    settings = {"limits.sender_messages_per_minute": 1}
    fleet, names = await away(world, 8, settings, called=2, visiting=1, idle_seconds=MINUTE)
    alice, most = world.person(), 0
    for text in ("/ping 1", "/ping 2"):
        for name in names:
            fleet.dm(alice, name, text)
        for _ in range(100):
            await anyio.sleep(0.2)
            most = max(most, len(world.machine.host.supervisors))
        assert fleet.answers(alice) == [(name, "pong 1") for name in names]
    await anyio.sleep(2 * MINUTE)
    assert (most, len(fleet.answers(alice))) == (2, 16)


@pytest.mark.slow
@in_world
async def test_a_first_start_loads_a_few_at_a_time_and_answers_the_last_agent_at_once(world):
    world.machine.room = Room(few=0, visiting=2)
    fleet, alice, most = Fleet(world), world.person(), 0
    *_, last = fleet.spawn(8)
    await fleet.start(0.3)
    fleet.dm(alice, last, "/ping")
    await anyio.sleep(0.3)
    assert fleet.answers(alice) == [(last, "pong")]
    for _ in range(50):
        await anyio.sleep(0.2)
        most = max(most, len(world.machine.host.supervisors))
    assert (most, len(world.relay.query({"kinds": [kinds.AGENT_STATE]}))) == (3, 8)


@pytest.mark.slow
@in_world
async def test_a_command_an_edit_and_a_request_each_load_it(world, caplog):
    fleet, (edited, broken, leaving, asked) = await away(world, 4)
    home, host = world.machine.home, world.machine.host
    change_settings(home.settings_file(edited), {"profile.about": "Edited."})
    home.settings_file(broken).write_text("[nostr")
    with world.machine.registry.changing(leaving) as tx:
        handover.ask(tx, is_running=True)
    async with host.loaded(asked) as agent:
        await anyio.sleep(MINUTE)
        assert (agent.identity.name, loaded(world)) == (asked, [broken, asked])
    [profile] = world.relay.query({"kinds": [kinds.PROFILE], "authors": [fleet.keys[edited].pubkey]})
    assert "Edited." in profile.content
    assert "Keeping the last good settings" in caplog.text
    assert handover.was_the_reason(world.machine.registry.get(leaving).stood_down)
    await anyio.sleep(MINUTE)
    assert loaded(world) == [broken]


@pytest.mark.slow
@in_world
async def test_where_dms_need_auth_each_is_loaded_to_sign_in_and_its_socket_then_listens_for_it(world, loads):
    fleet, names = await away(world)
    loads.clear()
    world.relay.faults.auth, world.relay.faults.auth_kinds = "before_refusal", (kinds.GIFT_WRAP, kinds.LEGACY_DM)
    world.relay.stop()
    world.relay.start()
    await anyio.sleep(12 * MINUTE)
    assert (loaded(world), sorted(loads)) == ([], names)
    alice, signed_in = world.person(), world.relay.received["AUTH"]
    for number in range(2):
        fleet.dm(alice, names[0], f"/ping {number}")
        await anyio.sleep(MINUTE)
    assert fleet.answers(alice) == [(names[0], "pong 0"), (names[0], "pong 1")]
    assert world.relay.received["AUTH"] == signed_in


@in_world
async def test_one_that_is_kept_apart_stays_loaded(world):
    fleet, _ = await away(world, 2)
    [name] = fleet.spawn(1, {"network.apart": True})
    await anyio.sleep(5 * MINUTE)
    assert loaded(world) == [name]


@in_world
async def test_one_that_fails_starts_again_and_is_put_away_again(world):
    fleet, (name,) = await away(world, 1)
    async with world.machine.host.loaded(name):
        world.machine.host.supervisor_of(name).note_failure(RuntimeError("planted"))
    await anyio.sleep(MINUTE)
    assert world.machine.host.supervisors == {}
    fleet.dm(alice := world.person(), name, "/ping")
    await anyio.sleep(1)
    assert fleet.answers(alice) == [(name, "pong")]


@pytest.mark.slow
@in_world
async def test_a_reminder_has_it_loaded_on_time_also_after_a_restart(world):
    owner = world.person()
    fleet, (_, name) = await away(world, 2, {"owner.npub": owner.keys.npub})
    fleet.dm(owner, name, "/remind in 20 minutes feed the cat")
    await anyio.sleep(10 * MINUTE)
    await world.machine.stop()
    await fleet.start(9 * MINUTE)
    before = len(fleet.answers(owner))
    assert loaded(world) == []
    await anyio.sleep(MINUTE + 2)
    assert len(fleet.answers(owner)) == before + 1


@pytest.mark.slow
@in_world
async def test_a_fleet_restarts_within_strfrys_limits_and_on_a_relay_that_searches_ten_keys(world, loads, monkeypatch):
    monkeypatch.setattr(keeping, "MAX_KEYS", 12)
    monkeypatch.setattr(batches, "MAX_KEYS", 12)
    faults = world.relay.faults
    faults.max_subscriptions, faults.max_filter_values, faults.max_searched_tags = 20, 2047, 10
    fleet, (herald, *_, last) = await away(world, 60)
    await world.machine.stop()
    fleet.dm(alice := world.person(), last, "/ping")
    loads.clear()
    await fleet.start(10)
    assert (fleet.answers(alice), loads) == ([(last, "pong")], [herald, last])
    assert {each["relays"][0]["state"] for each in world.machine.host.reports().values()} == {"listening"}


def test_a_socket_takes_no_more_filters_than_a_relay_may_hold_for_it():
    async def main():
        table = SubscriptionTable(SubscriptionLimit(stated=200), lambda _: None, lambda: None)
        while table.room(Traffic.FOLLOW) is SocketRoom.NOW:
            table.open({"#p": ["0" * 64] * batches.MAX_KEYS}, Traffic.FOLLOW)
        assert (len(table), table.room(Traffic.QUERY)) == (18, SocketRoom.NOW)

    anyio.run(main)
