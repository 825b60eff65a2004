"""What the release 6325d40 stored carries on under today's code. `make_6325d40.py` says what the files hold.

These tests look only at what people and the wallet see, so that they hold whatever becomes of the tables.
"""

import fcntl
import json
import re
import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import anyio
import pytest

from dormouse.base.clock import MINUTE
from dormouse.config.secrets import Secrets
from dormouse.host.backup import read_backup
from dormouse.host.revival import Overrides, install
from dormouse.lightning.invoices import parse_invoice
from dormouse.nostr.events import parse_event
from dormouse.nostr.keys import Keys
from dormouse.wallets.base import Payment
from tests.agent.aids import invoice_in, notes, restart, skip_ahead
from tests.cli.conftest import InProcess
from tests.support.fakes import Fault
from tests.support.world import NAME, in_world

FOLDER = Path(__file__).parent / "stored" / "6325d40"
TICK_SATS, POEM_SATS = 100, 300
LANDLORD_SATS, BAKER_SATS, GROCER_SATS = 400, 50, 30


def stored(name):
    return json.loads((FOLDER / name).read_text())


async def restore_the_outside(world, baker_is_paid):
    """The relay and the wallet, five minutes after the kill. Returns the buyer, and the one who has not paid."""
    outside = stored("outside.json")
    skip_ahead(world, outside["time"] + 5 * MINUTE - world.clock())
    keys = {name: Keys.parse(nsec) for name, nsec in outside["keys"].items()}
    world.keys, people = keys["agent"], {"owner": world.owner, "buyer": world.person(), "browser": world.person()}
    for name, person in people.items():
        person.keys, person.pubkey = keys[name], keys[name].pubkey
    for event in outside["events"] + stored("snapshot.json"):
        world.relay.add(parse_event(event))
    for payee in ("landlord", "baker", "grocer"):
        world.web.lightning_address(f"{payee}@pay.example")
    for amount_msat, memo in outside["invoices"]:  # the fake numbers its invoices, so they get the same hashes
        world.wallet.issue(amount_msat, memo)
    world.wallet.payments += [Payment(**payment) for payment in outside["payments"]]
    world.wallet.faults = [Fault(pending_for=20, fails=not baker_is_paid)]
    await world.wallet.pay(parse_invoice(outside["in_flight"]))
    return people["buyer"], people["browser"]


def unpack_home(folder):
    with tarfile.open(FOLDER / "home.tar.gz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # from Python 3.11.4
        archive.extractall(folder)


async def from_the_home(world):
    unpack_home(world.machine.home.path)


async def from_the_snapshot(world):
    await world.machine.revive()


async def from_the_backup(world):
    found = read_backup(FOLDER / "backup.json").open(world.keys)
    install(world.machine.registry, world.keys, found, Overrides(None, {}, Secrets()))


def answer(messages, tools):
    return "Both are done." if messages[-1].role == "tool" else f"({messages[-1].content})"


@pytest.mark.slow
@pytest.mark.parametrize("baker_is_paid", [True, False])
@pytest.mark.parametrize("open_it", [from_the_home, from_the_snapshot, from_the_backup])
@in_world
async def test_unfinished_work_carries_on_exactly_once(world, open_it, baker_is_paid):
    buyer, browser = await restore_the_outside(world, baker_is_paid)
    owner, wallet = world.owner, world.wallet
    before = {person: len(person.texts()) for person in (owner, buyer, browser)}

    def news(person):
        return person.texts()[before[person] :]

    def asked_of_the_wallet():
        return [invoice.amount_msat // 1000 for invoice in wallet.attempts]

    world.model.script = answer
    await open_it(world)
    assert world.status()["approvals"] == 1
    world.machine.start()
    await anyio.sleep(15)

    # The half-run tick and skill take only the step that they lacked. All else waits.
    assert news(owner) == ["Both are done."]
    assert news(buyer) == ["(draft of acorns by the old model)"]
    assert (news(browser), len(world.model.prompts)) == ([], 2)
    assert world.status()["balance_sats"] <= 70_000 + POEM_SATS - GROCER_SATS - BAKER_SATS - 4 * TICK_SATS

    # The order runs when its old invoice is paid, and the approval is given by its old code.
    wallet.settle(parse_invoice(invoice_in(browser.texts()[0])))
    [code] = set(re.findall(r"/approve (\w+)", " ".join(owner.texts())))
    owner.dm(f"/approve {code}")
    await anyio.sleep(MINUTE)
    assert news(browser) == ["((hazelnuts))"]
    assert asked_of_the_wallet() == [BAKER_SATS, LANDLORD_SATS]

    # Nothing happens again: not at a restart, a second approval, or an order on credit that was used.
    await restart(world)
    owner.dm(f"/approve {code}")
    for person in (buyer, browser):
        person.dm("/poem more")
    await anyio.sleep(15)
    for person in (buyer, browser):
        assert [parse_invoice(invoice_in(text)).amount_msat for text in news(person)[1:]] == [POEM_SATS * 1000]
    assert (len(news(owner)), len(world.model.prompts)) == (3, 4)
    assert asked_of_the_wallet() == [BAKER_SATS, LANDLORD_SATS]
    assert notes(world) == ["Off to the grocer"]

    paid = sorted([GROCER_SATS, LANDLORD_SATS] + [BAKER_SATS] * baker_is_paid)
    wallet_sats = 70_000 + 2 * POEM_SATS - sum(paid)
    owed_sats = 5 * TICK_SATS  # the heartbeat, the owner's two messages and two poems
    expected = {"wallet_sats": wallet_sats, "owed_sats": owed_sats, "balance_sats": wallet_sats - owed_sats}
    expected |= {"tick_count": 5, "approvals": 0, "waiting": 0, "outbox": 0, "parked": []}
    status = world.status()
    assert {key: status[key] for key in expected} == expected
    ledger = InProcess(world.machine.home.path).json("ledger", NAME)
    assert sorted(-row["wallet_msat"] / 1000 for row in ledger if row["wallet_msat"] < 0) == paid
    totals = [sum(row[account] for row in ledger) / 1000 for account in ("wallet_msat", "owed_msat", "reserved_msat")]
    assert totals == [wallet_sats, owed_sats, 0]


def test_every_setting_keeps_its_value(tmp_path):
    dormouse = InProcess(tmp_path / "home")
    dormouse.spawn()
    shutil.copy(FOLDER / "agent.toml", dormouse.home / "agents" / NAME)
    expected, shown = stored("settings.json"), dormouse.json("config", NAME)
    servers = zip(expected.pop("mcp.servers"), shown["mcp.servers"], strict=True)
    assert all(before.items() <= now.items() for before, now in servers)  # a server may gain settings
    assert {key: shown[key] for key in expected} == expected


@in_world
async def test_skill_files_are_taken_whole_and_every_block_runs(world):
    world.spawn()
    dormouse = InProcess(world.machine.home.path)
    for name in ("scheduled-skill.json", "skill.json"):
        dormouse.run("skill", "add", NAME, FOLDER / name)
        assert json.loads(dormouse.run("skill", "export", NAME, stored(name)["name"]).out) == stored(name)
    world.web.pages["https://nuts.example/prices"] = "Acorns are cheap."
    world.wallet.receive(70_000)
    world.machine.start()
    world.owner.dm("7")
    await anyio.sleep(10)
    [reply] = [text for text in world.owner.texts() if not text.startswith("/double")]  # which may be due too
    assert "said: 14 nuts will do" in reply
    assert "summary: re: Acorns are cheap." in reply
    assert notes(world) == ["14 nuts will do"]


def test_its_running_daemon_keeps_its_database_and_can_be_backed_up(tmp_path):
    def format_of(home):
        with closing(sqlite3.connect(home / "dormouse.db")) as db:
            return db.execute("PRAGMA user_version").fetchone()[0]

    with InProcess(tmp_path / "old") as old, InProcess(tmp_path / "new") as new:
        unpack_home(old.home)
        with (old.home / "daemon.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            for command in (["list"], ["pause", NAME], ["run"]):
                assert "An older release of Dormouse is running" in old.run(*command, code=5).err
            old.run("backup", tmp_path / "backup", "--no-password")
        assert format_of(old.home) == 1
        assert new.json("restore", tmp_path / "backup", "--offline")["restored"] == old.agents() == [NAME]
