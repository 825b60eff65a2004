"""What a moved or a restored agent does next."""

import os
from functools import partial

import anyio
import pytest

from dormouse.base.network import NetworkPolicy
from dormouse.config.secrets import Secrets
from dormouse.host import census, handover
from dormouse.host.home_backup.archive import scratch, unpack_home, write_home
from dormouse.host.home_backup.restoring import Choices, Restoring
from dormouse.host.moving.choosing import Wanted
from dormouse.host.moving.move import move
from dormouse.host.registry import Registry
from dormouse.relays.pool import RelayPool
from dormouse.state import contents
from dormouse.state.fetching import find_snapshot
from dormouse.store.connection import transaction
from tests.fleet.aids import Fleet
from tests.fleet.test_away import away, wrap
from tests.mind.aids import SHOP, code_in, do, live, paid, say
from tests.moving.aids import fleet
from tests.state.aids import memories, remember, state_refused
from tests.support.world import NAME, in_world


async def go_on_in(world, machine):
    world.machine = machine
    machine.start()
    await anyio.sleep(5)


def back_up(world):
    write_home(world.machine.home, world.folder / "backup", None, int(world.clock()))


async def restore(world, machine=None, **choices):
    machine = machine or world.new_machine()
    with scratch(machine.home, "restore") as folder:
        home, made_at = unpack_home(world.folder / "backup", folder, lambda: None)
        restoring = Restoring(Registry(home, machine.clock), machine.home, made_at, Choices(**choices))
        async with RelayPool(world.network, machine.clock) as pool:
            client = partial(pool.client, world.keys, policy=NetworkPolicy())
            found = await find_snapshot(world.keys, list(world.network.relays), client, lambda _: None)
        restoring.catch_up(restoring.choose(), {} if choices.get("offline") else {NAME: found})
        done = restoring.move_in()
    await go_on_in(world, machine)
    return done


@in_world
async def test_files_that_outlived_the_database_are_kept_though_a_relay_has_a_later_snapshot(world):
    await live(world, script=lambda *_: "ok")
    machine = world.machine
    back_up(world)
    await say(world.person(), "one")
    await machine.stop()
    machine.registry.change_settings(NAME, {"owner.autonomy": "supervised"})
    machine.registry.change_secrets(NAME, Secrets(lnbits_key="b" * 32))
    files = {path: path.read_bytes() for path in (machine.home.agents / NAME).iterdir()}
    for path in machine.home.path.glob("dormouse.db*"):
        path.unlink()

    assert (await restore(world, machine)).caught_up == [NAME]

    assert {path: path.read_bytes() for path in files} == files


@pytest.mark.parametrize(("seconds_later", "is_kept"), [(60, True), (-3600, False)])
@in_world
async def test_taking_over_keeps_only_the_files_that_are_later_than_the_snapshot(world, seconds_later, is_kept):
    await live(world)
    first = world.machine
    back_up(world)
    await first.stop()
    await restore(world)
    await world.machine.stop()
    first.registry.change_settings(NAME, {"owner.autonomy": "supervised"})
    os.utime(first.home.settings_file(NAME), (world.clock() + seconds_later,) * 2)
    for path in first.home.path.glob("dormouse.db*"):
        path.unlink()

    await restore(world, first, take_over=True)

    assert ('\nautonomy = "supervised"' in first.home.settings_file(NAME).read_text()) is is_kept


@in_world
async def test_a_moved_agent_answers_once_and_its_snapshots_go_on(world):
    await live(world, script=lambda *_: "ok", look_seconds=0.5)
    alice, old, new = world.person(), world.machine, world.new_machine()
    remember(old, 100_000)
    await say(alice, "one")
    back_up(world)
    await old.crash()
    alice.dm("two")
    rows = {table: len(old.rows(table)) for table in ("ledger", "history", "packs")}
    fleet(new.home.path, ["neighbour"]).delete("neighbour")

    move(old.home, new.home, Wanted([NAME]))

    assert {table: len(new.rows(table)) for table in rows} == rows and all(rows.values())
    await go_on_in(world, new)
    assert alice.texts() == ["ok", "ok"]
    await new.stop()
    revived = world.new_machine()
    await revived.revive()
    assert memories(revived) == memories(new)
    assert "moved or revived since" in (await restore(world)).skipped[NAME]
    assert (await restore(world, take_over=True)).names == [NAME]


@pytest.mark.parametrize("daemon", ["runs", "has stopped"])
@in_world
async def test_an_agent_that_is_put_away_moves_and_answers_once(world, daemon):
    many, (name, _) = await away(world, 2)
    alice, old, new = world.person(), world.machine, world.new_machine()
    wrap(many, alice, name, "one")
    await anyio.sleep(400)  # it stays until it has saved
    with transaction(old.home.database, write=False) as db:
        assert len(census.unedited(db, old.home)) == 2
    if daemon == "runs":  # the command's first step, since its waiting would hold up this world's clock
        with old.registry.changing(name) as tx:
            handover.set_stage(tx, handover.Stage.STOPPING, str(new.home.path.resolve()))
        await anyio.sleep(20)
        assert handover.was_the_reason(old.registry.get(name).stood_down)
    else:
        await old.stop()
    wrap(many, alice, name, "two")
    await anyio.sleep(20)
    assert len(many.answers(alice)) == 1

    move(old.home, new.home, Wanted([name]))

    world.machine = new
    Fleet(world).wallets = many.wallets
    await go_on_in(world, new)
    await anyio.sleep(60)
    assert len(many.answers(alice)) == 2


@pytest.mark.parametrize("how", ["later snapshot", "no later snapshot", "offline"])
@in_world
async def test_a_restored_agent_neither_answers_nor_pays_again(world, how):
    await live(world, {"owner.autonomy": "supervised"})
    alice = world.person()
    code = code_in(await say(world.owner, do("pay", to=SHOP, sats=500)))
    back_up(world)
    if how == "no later snapshot":
        with state_refused(world.relay):
            await say(alice, "one"), await say(world.owner, f"/approve {code}"), await anyio.sleep(10)
            await world.machine.crash()
    else:
        await say(alice, "one"), await say(world.owner, f"/approve {code}")
        await world.machine.stop()
    assert paid(world) == [500]
    alice.dm("two")

    done = await restore(world, offline=how == "offline")

    assert done.caught_up == [NAME] * (how == "later snapshot")
    assert (alice.texts(), paid(world)) == (["ok", "ok"], [500])
    assert world.status()["wallet_sats"] == await world.wallet.balance_msat() // 1000
    assert world.status()["stood_down"] is None and len(world.machine.rows("history")) > 1


@pytest.mark.parametrize("later_messages", [1, 4], ids=["the backup reaches the snapshot's rows", "a gap"])
@in_world
async def test_a_later_snapshot_is_joined_to_the_backups_ledger(world, monkeypatch, later_messages):
    monkeypatch.setattr(contents, "LEDGER_ROWS", 4)
    await live(world)
    for text in "abc":
        await say(world.person(), text)
    back_up(world)
    backed_up = world.machine.rows("ledger")
    for _ in range(later_messages):
        await say(world.person(), "later")
    await world.machine.stop()
    whole = world.machine.rows("ledger")

    await restore(world)

    rows = sorted((row | {"agent": 1} for row in world.machine.rows("ledger")), key=lambda row: row["seq"])
    assert rows[: len(backed_up)] == backed_up and (rows == whole) == (later_messages == 1)
    for amount in ("wallet_msat", "owed_msat", "reserved_msat"):
        assert sum(row[amount] for row in rows) == sum(row[amount] for row in whole)
