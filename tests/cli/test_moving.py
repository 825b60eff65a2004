"""revive, export and import, and keys as NIP-49."""

import json
import stat

import pytest

from dormouse.nostr.keys import Keys

KEYS = Keys.generate()
NSEC = KEYS.nsec()


@pytest.fixture
def backup(dormouse, tmp_path):
    dormouse.spawn("pip", "--goal", "a private aim", DORMOUSE_NSEC=NSEC, DORMOUSE_MODEL_KEY="sk-model")
    dormouse.run("fund", "pip", 70_000)
    dormouse.run("export", "pip", tmp_path / "pip.backup")
    return tmp_path / "pip.backup"


def test_revive_takes_overrides_and_never_overwrites_unasked(dormouse, elsewhere, relay_url):
    revive = ["revive", "--relay", relay_url]
    assert "set DORMOUSE_NSEC" in elsewhere.run(*revive, code=2).err
    assert "--relay URL" in elsewhere.run("revive", code=2, DORMOUSE_NSEC=NSEC).err
    elsewhere.run(*revive, code=6, DORMOUSE_NSEC=NSEC)
    dormouse.spawn("pip", "--goal", "old", "--about", "kept", relay=relay_url, DORMOUSE_NSEC=NSEC)
    dormouse.run("run", "--once")

    overrides = ["mouse", "--goal", "new", "--heartbeat", "60", "--lnbits", "https://wallet.example"]
    assert "`dormouse secret mouse lnbits-key`" in elsewhere.typing([NSEC], *revive, *overrides).err

    expected = {"profile.about": "kept", "schedule.heartbeat_seconds": 60}
    assert elsewhere.json("config", "mouse", *expected) == expected
    assert [goal["text"] for goal in elsewhere.json("goal", "list", "mouse")] == ["old", "new"]
    assert "--force" in elsewhere.run(*revive, code=5, DORMOUSE_NSEC=NSEC).err
    assert elsewhere.json(*revive, "pip", "--force", DORMOUSE_NSEC=NSEC)["goals"] == 1
    assert elsewhere.agents() == ["pip"]


def test_the_advice_for_a_damaged_database_works(dormouse, relay_url):
    npub = dormouse.spawn("pip", "--goal", "a", relay=relay_url)["npub"]
    dormouse.run("run", "--once")
    (dormouse.home / "dormouse.db").write_bytes(b"damaged" * 1000)
    assert "dormouse revive NAME" in dormouse.run("list", code=1).err

    (dormouse.home / "dormouse.db").unlink()
    assert "holds the key" in dormouse.run("spawn", "pip", "--relay", relay_url, "--play-money", code=5).err
    revived = dormouse.json("revive", "pip")

    assert (revived["npub"], revived["goals"]) == (npub, 1)


def test_a_backup_is_private_and_opens_only_with_the_key(backup, elsewhere):
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    assert [text for text in (NSEC, "sk-model", "private aim") if text in backup.read_text()] == []
    assert "set DORMOUSE_NSEC" in elsewhere.run("import", backup, code=2).err
    assert KEYS.npub in elsewhere.run("import", backup, code=2, DORMOUSE_NSEC=Keys.generate().nsec()).err

    status = elsewhere.json("import", backup, "--name", "mouse", DORMOUSE_NSEC=NSEC)

    assert [status[key] for key in ("name", "state", "balance_sats", "goals")] == ["mouse", "active", 70_000, 1]
    assert json.loads((elsewhere.home / "agents/mouse/secrets.json").read_text())["model_key"] == "sk-model"
    elsewhere.run("import", backup, code=5, DORMOUSE_NSEC=NSEC)


@pytest.mark.slow
def test_a_backup_with_a_password_needs_nothing_else(backup, dormouse, elsewhere):
    dormouse.run("export", "pip", backup, code=5)
    dormouse.typing(["pass word", "pass word"], "export", "pip", backup, "--force")

    assert "does not open" in elsewhere.run("import", backup, code=2, DORMOUSE_PASSWORD="wrong").err
    assert elsewhere.json("import", backup, DORMOUSE_PASSWORD="pass word\n")["npub"] == KEYS.npub


def test_a_damaged_or_misplaced_backup_is_named(backup, dormouse, elsewhere, tmp_path):
    for place in (tmp_path, tmp_path / "no folder/pip.backup"):
        assert f"Cannot write {place}." in dormouse.run("export", "pip", place, "--force", code=2).err
    elsewhere.run("import", tmp_path / "absent", code=6)

    whole = backup.read_text()
    for damaged in (whole[:-20], "[]", whole.replace('"content": "A', '"content": "B')):
        backup.write_text(damaged)
        assert "not a whole Dormouse backup" in elsewhere.run("import", backup, code=2, DORMOUSE_NSEC=NSEC).err
    assert elsewhere.agents() == []


@pytest.mark.slow
def test_a_key_goes_out_and_in_as_an_ncryptsec(dormouse, elsewhere):
    npub = dormouse.spawn()["npub"]
    assert "DORMOUSE_PASSWORD" in dormouse.run("key", "pip", "--encrypt", code=2).err
    ncryptsec = dormouse.run("key", "pip", "--encrypt", DORMOUSE_PASSWORD="pw").out

    assert ncryptsec.startswith("ncryptsec1")
    assert "Set DORMOUSE_PASSWORD" in elsewhere.spawn(code=2, DORMOUSE_NSEC=ncryptsec)["error"]
    assert elsewhere.spawn(DORMOUSE_NSEC=ncryptsec, DORMOUSE_PASSWORD="pw")["npub"] == npub
