"""`backup` and `restore` as commands."""

import gzip
import os
import shutil
import stat
import tarfile
import tracemalloc
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from dormouse.host.home import Home
from dormouse.host.home_backup import archive, sealed_file
from dormouse.host.moving import arriving
from dormouse.nostr import nip49
from tests.moving.aids import fleet, query
from tests.support.command import Command

MISTYPED = b'{"version": 1, "nsec": "nsec1%s"}' % (b"q" * 58)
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


def test_after_a_damaged_database_the_files_that_are_left_are_kept(backup, dormouse, monkeypatch):
    dormouse.run("secret", "pip", "model-key", DORMOUSE_MODEL_KEY="sk-newer")
    (dormouse.home / "dormouse.db").unlink()
    with monkeypatch.context() as patch:
        patch.setattr(arriving, "write_atomically", Mock(side_effect=OSError(28, "No space left on device")))
        dormouse.run("restore", backup, "--offline", code=1, **PASSWORD)
    dormouse.run("restore", backup, "--offline", **PASSWORD)
    assert dormouse.agents() == ["ada", "pip"] and "sk-newer" in Home(dormouse.home).secrets_file("pip").read_text()


@pytest.mark.parametrize(
    ("name", "content"), [("agent.toml", b"= ="), ("secrets.json", b""), ("secrets.json", MISTYPED)]
)
def test_a_damaged_file_that_is_left_is_named_and_holds_up_no_other_agent(backup, dormouse, name, content):
    (dormouse.home / "dormouse.db").unlink()
    (path := dormouse.home / "agents/pip" / name).write_bytes(content)
    assert f"{path} is damaged" in dormouse.run("restore", backup, "--offline", code=2, **PASSWORD).err
    assert ([each["name"] for each in dormouse.json("list")], path.read_bytes()) == (["ada"], content)
    path.unlink()
    assert dormouse.json("restore", backup, "--offline", **PASSWORD)["restored"] == ["pip"]


def test_odd_links_hold_up_no_restore_and_an_agent_that_the_backup_lacks_is_named(backup, dormouse):
    fleet(dormouse.home, ["late"])
    (dormouse.home / "agents/pip/.#agent.toml").symlink_to("an editor's lock")
    (dormouse.home / "agents/pip/up").symlink_to("..")
    (dormouse.home / "dormouse.db").unlink()
    done = dormouse.json("restore", backup, "--offline", **PASSWORD)
    assert (done["restored"], list(done["skipped"])) == (["ada", "pip"], ["late"])
    assert "`dormouse revive late`" in done["skipped"]["late"]


def test_a_file_that_is_cut_changed_or_newer_restores_nothing(backup, elsewhere):
    whole = backup.read_bytes()
    at_a_chunk = whole.index(b"\n") + 1 + 3 * (sealed_file.CHUNK_BYTES + 16)
    redated = whole.replace(b'"made_at": ', b'"made_at": 1', 1)
    for content in (b"", b"[]", whole[:-1], whole[:at_a_chunk], whole[:-20] + bytes(20), whole + b"x", redated):
        backup.write_bytes(content)
        assert "not a whole backup" in elsewhere.run("restore", backup, "--offline", code=2, **PASSWORD).err
    backup.write_bytes(whole.replace(b'"version": 1', b'"version": 9', 1))
    assert "newer Dormouse" in elsewhere.run("restore", backup, code=1).err
    assert os.listdir(elsewhere.home) == ["agents"]


@pytest.mark.parametrize(
    ("name", "kind", "size"),
    [
        ("../../../outside", tarfile.REGTYPE, 0),
        ("link", tarfile.SYMTYPE, 0),
        ("daemon.lock", tarfile.REGTYPE, 0),
        ("name", tarfile.GNUTYPE_LONGNAME, 2**23),
        ("header", tarfile.XHDTYPE, 2**23),
    ],
)
def test_an_entry_that_no_backup_has_is_refused_unread(name, kind, size, elsewhere, tmp_path):
    entry = tarfile.TarInfo(name)
    entry.type, entry.size = kind, size
    with (tmp_path / "forged").open("wb") as file:
        header = {"format": archive.FORMAT, "version": 1, "database": 1, "made_at": 0}
        sealed = sealed_file.Writer(file, header, None)
        sealed.write(gzip.compress(entry.tobuf() + bytes(size + 1024), 1))
        sealed.finish()
    folder = tmp_path / "a/b/c"
    folder.mkdir(parents=True)
    tracemalloc.start()
    try:
        with pytest.raises(archive.UsageError, match="not a whole backup"):
            archive.unpack_home(tmp_path / "forged", folder, lambda: None)
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()
    assert not (tmp_path / "outside").exists()


def test_an_agents_name_in_a_backup_is_no_path(dormouse, elsewhere, tmp_path):
    fleet(dormouse.home, ["pip"])
    shutil.copytree(dormouse.home / "agents/pip", dormouse.home, dirs_exist_ok=True)
    query(dormouse.home, "UPDATE agents SET name = '..'")
    dormouse.run("backup", tmp_path / "forged", "--no-password")
    fleet(elsewhere.home, ["ada"])
    assert list(elsewhere.json("restore", tmp_path / "forged", "--offline")["skipped"]) == [".."]
    assert elsewhere.agents() == ["ada"]


def test_a_backup_follows_no_loop_and_passes_over_no_agent(dormouse, tmp_path, monkeypatch):
    fleet(dormouse.home, ["pip"])
    (dormouse.home / "agents/pip/up").symlink_to(dormouse.home)
    dormouse.run("backup", tmp_path / "backup", "--no-password")
    (tmp_path / "unpacked").mkdir()
    unpacked, _ = archive.unpack_home(tmp_path / "backup", tmp_path / "unpacked", lambda: None)
    assert sorted(os.listdir(unpacked.agents / "pip")) == ["agent.toml", "secrets.json"]

    def scandir(path, real=os.scandir):  # root, who may run this, could read it whatever its mode
        if str(path).endswith("agents/pip"):
            raise PermissionError(13, "Permission denied", str(path))
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    assert "agents/pip" in dormouse.run("backup", tmp_path / "second", "--no-password", code=1).err


def test_one_agent_is_pointed_to_the_commands_for_one(dormouse, tmp_path, monkeypatch):
    fleet(dormouse.home, ["pip"])
    monkeypatch.chdir(tmp_path)
    assert "`dormouse export pip FILE`" in dormouse.run("backup", "Pip", code=2, **PASSWORD).err
    assert "`dormouse revive`" in dormouse.run("restore", "pip", code=6).err


def test_a_backup_that_is_refused_or_fails_leaves_the_earlier_one(backup, dormouse, monkeypatch):
    before, files = backup.read_bytes(), sorted(backup.parent.rglob("*"))
    assert "--force" in dormouse.run("backup", backup, code=5).err
    assert "--no-password" in dormouse.run("backup", backup, "--force", code=2).err
    os.mkfifo(pipe := backup.with_name("pipe"))
    assert "Cannot write" in dormouse.run("backup", pipe, "--force", "--no-password", code=2).err
    pipe.unlink()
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
