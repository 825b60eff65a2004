"""Every stored file, of whatever format, must open and give an agent that carries on."""

import gzip
import json
import re
from contextlib import closing
from pathlib import Path

import anyio
import pytest

from dormouse.base.clock import HOUR, MINUTE
from dormouse.books.payer import STEADY_SECONDS
from dormouse.config.secrets import Secrets
from dormouse.host.backup import VERSION, read_backup
from dormouse.host.revival import Overrides, install
from dormouse.nostr.events import parse_event
from dormouse.state.format import NewerFormatError
from dormouse.store.connection import connect
from dormouse.store.saved_rows import TABLES
from tests.agent.aids import skip_ahead
from tests.state import reader
from tests.store.fixtures import CURRENT, FOLDER, SETTINGS, set_the_scene
from tests.support.world import NAME, in_world

MANUAL = Path(__file__).parents[2] / "docs/internals/snapshots.md"


def stored(kind):
    return pytest.mark.parametrize("path", sorted(FOLDER.glob(f"{kind}-*")), ids=lambda path: path.name)


def schema_of(path):
    with closing(connect(path)) as db:
        return sorted(tuple(row) for row in db.execute("SELECT name, sql FROM sqlite_schema WHERE sql NOT NULL"))


def an_hour_later(world):
    alice = set_the_scene(world)
    skip_ahead(world, HOUR)
    return alice


async def carries_on(world, alice):
    machine = world.machine
    assert [row["text"] for row in machine.rows("goals")] == ["Write a poem"]
    assert [row["text"] for row in machine.rows("notes")] == ["She likes hazelnuts"]
    assert [row["state"] for row in machine.rows("payments")] == ["open"]
    assert world.status()["paused"]

    machine.registry.set_paused(NAME, False)
    machine.start()
    await anyio.sleep(10)
    assert alice.texts() == ["re: this one waits"]
    assert any("hello" in message.content for prompt in world.model.prompts for message in prompt)
    await anyio.sleep(STEADY_SECONDS + 5 * MINUTE)
    assert [row["state"] for row in machine.rows("payments")] == ["failed"]
    assert [(row["pubkey"], row["msat"]) for row in machine.rows("credits")] == [(alice.pubkey, 400_000)]
    assert sum(row["wallet_msat"] for row in machine.rows("ledger")) == 70_400_000


def test_each_current_format_has_its_file():
    assert [path.name for path in CURRENT.values() if not path.exists()] == [], "Run `python -m tests.store.fixtures`."


@stored("database")
def test_a_stored_database_migrates_to_the_schema_of_a_new_one(path, tmp_path):
    (tmp_path / "old.db").write_bytes(gzip.decompress(path.read_bytes()))
    advice = "A released step must not change: add one. If it is unreleased, run `python -m tests.store.fixtures`."
    assert schema_of(tmp_path / "old.db") == schema_of(tmp_path / "new.db"), advice


@stored("database")
@in_world
async def test_a_stored_database_carries_on(world, path):
    alice = an_hour_later(world)
    world.spawn(SETTINGS)
    world.machine.home.database.write_bytes(gzip.decompress(path.read_bytes()))
    await carries_on(world, alice)


@stored("snapshot")
@in_world
async def test_a_stored_snapshot_carries_on(world, path):
    alice = an_hour_later(world)
    events = json.loads(path.read_text())
    assert len(events) > 1
    assert reader.read(world.keys.nsec(), events)[0]["name"] == NAME
    for event in events:
        world.relay.add(parse_event(event))
    await world.machine.revive()
    await carries_on(world, alice)


@stored("backup")
@in_world
async def test_a_stored_backup_carries_on(world, path):
    alice = an_hour_later(world)
    install(world.machine.registry, world.keys, read_backup(path).open(world.keys), Overrides(None, {}, Secrets()))
    await carries_on(world, alice)


def test_a_newer_backup_is_refused(tmp_path):
    (tmp_path / "backup").write_text(json.dumps({"format": "dormouse-backup", "version": VERSION + 1}))
    with pytest.raises(NewerFormatError, match="Upgrade"):
        read_backup(tmp_path / "backup")


def test_the_manual_names_each_table_of_a_snapshot_and_no_other():
    section = MANUAL.read_text().partition("### Records")[2].partition("\n#")[0]
    assert sorted(re.findall(r"^\| `(\w+)` \|", section, re.MULTILINE)) == sorted(TABLES)
