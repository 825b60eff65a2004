"""`backup` and `restore` as commands."""

import os
import shutil
import stat
from types import SimpleNamespace

import pytest

from dormouse.host import sealed_file
from dormouse.host.home import Home
from dormouse.nostr import nip49
from tests.moving.aids import fleet
from tests.support.command import Command

PASSWORD = {"DORMOUSE_PASSWORD": "correct horse"}


@pytest.fixture(autouse=True)
def cheap_passwords(monkeypatch):
    monkeypatch.setattr(sealed_file, "encrypt_key", lambda keys, password: nip49.encrypt_key(keys, password, 4))


@pytest.fixture
def backup(dormouse, tmp_path):
    fleet(dormouse.home, ["ada", "pip"])
    (dormouse.home / "console.json").write_bytes(os.urandom(3 * sealed_file.CHUNK_BYTES))
    assert dormouse.json("backup", tmp_path / "home.backup", **PASSWORD)["agents"] == 2
    return tmp_path / "home.backup"


def test_a_backup_is_private_and_brings_back_agents_and_files(backup, dormouse, elsewhere):
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    assert "Set DORMOUSE_PASSWORD" in elsewhere.run("restore", backup, code=2).err
    assert "does not open" in elsewhere.run("restore", backup, code=2, DORMOUSE_PASSWORD="wrong").err

    assert elsewhere.json("restore", backup, "--offline", **PASSWORD)["restored"] == ["ada", "pip"]

    assert sorted(os.listdir(elsewhere.home)) == sorted(os.listdir(dormouse.home))
    for name in ("console.json", "agents/pip/secrets.json", "agents/pip/agent.toml"):
        old, new = dormouse.home / name, elsewhere.home / name
        assert (new.read_bytes(), new.stat().st_mode) == (old.read_bytes(), old.stat().st_mode)
    assert [each["epoch"] for each in elsewhere.json("list")] == [1, 1]
    elsewhere.run("delete", "ada", "--yes")
    again = elsewhere.json("restore", backup, "--offline", **PASSWORD)
    assert (again["restored"], list(again["skipped"])) == (["ada"], ["pip"])


def test_after_a_damaged_database_the_files_that_are_left_are_kept(backup, dormouse):
    dormouse.run("secret", "pip", "model-key", DORMOUSE_MODEL_KEY="sk-newer")
    (dormouse.home / "dormouse.db").unlink()
    dormouse.run("restore", backup, "--offline", **PASSWORD)
    assert dormouse.agents() == ["ada", "pip"] and "sk-newer" in Home(dormouse.home).secrets_file("pip").read_text()


def test_a_file_that_is_cut_changed_or_newer_restores_nothing(backup, elsewhere):
    whole = backup.read_bytes()
    at_a_chunk = whole.index(b"\n") + 1 + 3 * (sealed_file.CHUNK_BYTES + 16)
    for content in (b"", b"[]", whole[:-1], whole[:at_a_chunk], whole[:-20] + bytes(20), whole + b"x"):
        backup.write_bytes(content)
        assert "not a whole backup" in elsewhere.run("restore", backup, "--offline", code=2, **PASSWORD).err
    backup.write_bytes(whole.replace(b'"version": 1', b'"version": 9', 1))
    assert "newer Dormouse" in elsewhere.run("restore", backup, code=1).err
    assert os.listdir(elsewhere.home) == ["agents"]


def test_a_backup_that_is_refused_or_fails_leaves_the_earlier_one(backup, dormouse, monkeypatch):
    before, files = backup.read_bytes(), sorted(backup.parent.rglob("*"))
    assert "--force" in dormouse.run("backup", backup, code=5).err
    assert "--no-password" in dormouse.run("backup", backup, "--force", code=2).err
    assert "inside the home" in dormouse.run("backup", dormouse.home / "b", "--no-password", code=2).err

    def fail(self):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(sealed_file.Writer, "finish", fail)
    assert "No space" in dormouse.run("backup", backup, "--force", "--no-password", code=1).err
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    assert "too full" in dormouse.run("backup", backup, "--force", "--no-password", code=1).err
    assert (backup.read_bytes(), sorted(backup.parent.rglob("*"))) == (before, files)


@pytest.mark.real
def test_a_running_home_is_backed_up_and_comes_back_with_what_its_relay_has(tmp_path, elsewhere, relay_url):
    with Command(tmp_path / "home") as dormouse:
        fleet(dormouse.home, ["pip"], relay_url)
        daemon = dormouse.start().listening()
        fleet(dormouse.home, ["cut-off"], relay_url.replace("ws:", "wss:"))  # it speaks no TLS
        dormouse.run("backup", tmp_path / "backup", **PASSWORD)
        dormouse.run("goal", "add", "pip", "later")
        assert daemon.stop() == 0

    refused = elsewhere.run("restore", tmp_path / "backup", code=4, **PASSWORD).err

    assert "Restored 1 agent" in refused and "unknown: cut-off" in refused
    assert [goal["text"] for goal in elsewhere.json("goal", "list", "pip")] == ["be pip", "later"]
    assert elsewhere.agents() == ["pip"] and not Home(elsewhere.home).lock_file.exists()
