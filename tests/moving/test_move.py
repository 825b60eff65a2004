"""The command, and what each kind of interruption leaves."""

import json
import shutil
import stat
from collections import Counter
from contextlib import closing, contextmanager
from itertools import count
from types import SimpleNamespace

import pytest

from dormouse.host import handover
from dormouse.host.home import Home
from dormouse.host.moving import arriving, move
from dormouse.host.moving.choosing import Wanted, everyone
from dormouse.host.plugins import note_named
from dormouse.host.pulse import hold_home
from dormouse.host.registry import Registry
from dormouse.store import agents
from dormouse.store.connection import connect, transaction
from dormouse.work.handlers import records
from tests.moving.aids import fleet, query

NAMES = ["shop-1", "shop-2", "shop-3", "zed"]


@pytest.fixture
def source(dormouse):
    return fleet(dormouse.home, NAMES)


def runnable(home):
    return [name for (name,) in query(home, "SELECT name FROM agents WHERE stood_down IS NULL ORDER BY name")]


def files_of(home):
    files = (each for each in (home / "agents").rglob("*") if each.is_file())
    return {str(each.relative_to(home)): (each.read_bytes(), stat.S_IMODE(each.stat().st_mode)) for each in files}


def test_agents_are_chosen_by_name_npub_pattern_or_count(source, dormouse, elsewhere, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    to, npub = ("--to", f"{elsewhere.home}/"), dormouse.json("status", "zed")["npub"]
    source.home.settings_file("zed").chmod(0o640)
    (source.home.agents / "zed" / "notes.txt").write_text("the operator's")
    files = files_of(dormouse.home)

    assert dormouse.json("move", "--count", 1, "SHOP-*", *to)["moved"] == ["shop-1"]
    assert dormouse.json("move", f"nostr:{npub}, Shop-1", *to)["moved"] == ["zed"]
    assert "Only 2 agents" in dormouse.run("move", "--count", 3, *to, code=2).err
    assert "Did you mean shop-2" in dormouse.run("move", "shpo-2", *to, code=6).err
    assert "matches" in dormouse.run("move", "x*", *to, code=6).err
    assert "--all" in dormouse.run("move", *to, code=2).err
    assert "--to DIR" in dormouse.run("move", "--all", "--to", "", code=2).err
    assert "already" in dormouse.run("move", "--all", "--to", dormouse.home, code=2).err
    assert "apart" in dormouse.run("move", "--all", "--to", dormouse.home / "agents/shop-2/in", code=2).err
    assert "with --to" in dormouse.run("move", "--all", "--to", source.home.database, code=2).err
    assert "no home" in dormouse.run("move", "--all", *to, "--home", dormouse.home / "typo", code=6).err
    assert "Moved 2 agents" in dormouse.run("move", "--all", *to).out

    assert (dormouse.agents(), elsewhere.agents(), runnable(elsewhere.home)) == ([], NAMES, NAMES)
    assert files_of(elsewhere.home) == files
    assert [goal["text"] for goal in elsewhere.json("goal", "list", "zed")] == ["be zed"]


def test_what_stands_in_the_way_is_named_and_nothing_moves(source, dormouse, elsewhere, monkeypatch):
    def refused(code):
        err = dormouse.run("move", "--all", "--to", elsewhere.home, code=code).err
        assert runnable(dormouse.home) == NAMES
        return err

    other = fleet(elsewhere.home, ["zed"])
    assert "these names: zed" in refused(5)
    query(elsewhere.home, "DELETE FROM agents")
    assert "these names: zed" in refused(5)  # its folder has the only copy of its key
    other.home.secrets_file("zed").write_text("{a key that could be mended")
    assert "these names: zed" in refused(5)
    shutil.rmtree(other.home.agents / "zed")
    (other.home.agents / "zed").symlink_to(source.home.agents / "zed")
    assert "these names: zed" in refused(5)
    (other.home.agents / "zed").unlink()

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2**20))
        assert "too full" in refused(1)
    with move.hold_agents(other.home):
        assert "Another move" in refused(5)
    source.home.secrets_file("zed").write_text("{")
    assert "zed could not start" in refused(2)
    assert elsewhere.agents() == []
    query(elsewhere.home, "PRAGMA user_version = 99")
    assert "Upgrade Dormouse" in refused(1)


def test_a_copy_that_runs_elsewhere_is_not_moved(source, dormouse, elsewhere):
    with source.changing("zed") as tx:
        agents.update(tx, stood_down="Stood down: it has been run from another home.")
    assert "another home" in dormouse.run("move", "zed", "--to", elsewhere.home, code=1).err
    assert list(dormouse.json("move", "--all", "--to", elsewhere.home)["skipped"]) == dormouse.agents() == ["zed"]


def test_a_missing_plugin_is_refused_or_its_jobs_are_held(source, dormouse, elsewhere):
    for name in NAMES:
        with source.changing(name) as tx:
            records.save(tx, [records.PluginRecord("till", 0)])
    to = ("--to", elsewhere.home)
    assert dormouse.json("move", "shop-1", *to)["lacking_plugins"] == ["till"]  # no daemon has run there
    Home(elsewhere.home).lock_file.touch()
    assert "without these plug-ins: till" in dormouse.run("move", "shop-2", *to, code=2).err
    dormouse.run("move", "shop-2", *to, "--without-plugins")
    note_named(Home(elsewhere.home), ["plugins/till.py"])
    dormouse.run("move", "shop-3", *to)
    assert [each["plugins"][0]["lacking"] for each in elsewhere.json("list")] == [True, True, False]


def test_a_change_that_is_made_during_the_copy_arrives_too(source, elsewhere, monkeypatch):
    take_in, changes = arriving.take_in, iter([{"profile.about": "late"}])

    def take_in_and_change(*arguments):
        revisions = take_in(*arguments)
        for change in changes:
            source.change_settings("zed", change)
        return revisions

    monkeypatch.setattr(arriving, "take_in", take_in_and_change)
    move.move(source.home, Home.open(elsewhere.home), Wanted(["zed"]))
    assert json.loads(Registry(elsewhere.home).get("zed").settings)["profile"]["about"] == "late"


def test_nothing_is_copied_until_the_daemon_has_let_go(source, elsewhere, monkeypatch):
    target = Home.open(elsewhere.home)
    monkeypatch.setattr(move, "STOP_PATIENCE_SECONDS", 0)
    with hold_home(source.home), pytest.raises(move.DormouseError, match="has not stopped zed"):
        move.move(source.home, target, Wanted(["zed"]))
    with source.changing("zed") as tx:
        handover.conclude(tx, saved=True)  # too late
    assert (runnable(source.home.path), elsewhere.agents()) == (NAMES, [])


def watch_transactions(monkeypatch, on_each):
    """It is called before and after each one that writes."""

    @contextmanager
    def watched(path, *, write=True):
        write and on_each()
        with transaction(path, write=write) as db:
            yield db
        write and on_each()

    for module in (move, arriving):
        monkeypatch.setattr(module, "transaction", watched)


def check_and_finish(source, target, files, goals):
    both = Counter(runnable(source.path) + runnable(target.path))
    assert set(both.values()) <= {1}, "two homes may run one agent"
    is_finished = len(runnable(target.path)) == 3 and len(query(source.path, "SELECT * FROM agents")) == 1
    if not is_finished:
        move.move(source, target, Wanted(count=3))
    assert (runnable(source.path), runnable(target.path)) == (NAMES[3:], NAMES[:3])
    assert files_of(source.path) | files_of(target.path) == files and len(files_of(source.path)) == 2
    assert [row for home in (target, source) for row in query(home.path, "SELECT text FROM goals")] == goals
    assert [query(home.path, "SELECT * FROM moves") for home in (source, target)] == [[], []]


@pytest.mark.slow
def test_a_kill_at_any_step_loses_nothing_and_a_second_run_finishes(source, tmp_path, monkeypatch, batches_of_two):
    target, kept = Registry(tmp_path / "elsewhere"), []
    target.list_all()
    homes = (source.home, target.home)
    files, goals = files_of(source.home.path), query(source.home.path, "SELECT text FROM goals")

    def keep():
        kept.append([shutil.copytree(home.path, tmp_path / f"{len(kept)}-{home.path.name}") for home in homes])

    with monkeypatch.context() as patch:
        watch_transactions(patch, keep)
        move.move(*homes, Wanted(count=3))
    assert len(kept) > 20
    for state in kept:
        for home, copy in zip(homes, state, strict=True):
            shutil.rmtree(home.path)
            copy.rename(home.path)
        check_and_finish(*homes, files, goals)


@pytest.mark.slow
def test_ctrl_c_at_any_step_leaves_every_agent_running_in_one_home(tmp_path, monkeypatch):
    for last in range(0, 14, 2):
        source, target = fleet(tmp_path / f"{last}", NAMES).home, Home.open(tmp_path / f"{last}-to")
        files, goals, steps = files_of(source.path), query(source.path, "SELECT text FROM goals"), count()

        def interrupt(steps=steps, last=last):
            if next(steps) == last:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            watch_transactions(patch, interrupt)
            move.move(source, target, Wanted(count=3))
        assert sorted(runnable(source.path) + runnable(target.path)) == NAMES
        check_and_finish(source, target, files, goals)


def test_a_killed_move_can_be_called_off_until_the_agent_is_given_up(source, dormouse, elsewhere):
    for name, stage in (("shop-1", handover.Stage.STOPPED), ("zed", handover.Stage.SENT)):
        with source.changing(name) as tx:
            handover.set_stage(tx, stage, str(elsewhere.home))
    assert dormouse.json("move", "--call-off") == {"called_off": ["shop-1"]}
    assert "no longer has them" in dormouse.run("move", "zed", "--to", elsewhere.home, code=1).err
    assert (dormouse.agents(), runnable(dormouse.home)) == (NAMES, NAMES[:3])


def test_the_old_copy_is_not_deleted_while_the_new_one_waits_for_it(source, dormouse, elsewhere):
    target = Home.open(elsewhere.home)
    with source.changing("zed") as tx:
        handover.set_stage(tx, handover.Stage.STOPPED, str(target.path))
        zed = everyone(tx.db)[-1]
    arriving.take_in(source.home, target, [zed], ())
    with source.changing("zed") as tx:
        handover.set_stage(tx, handover.Stage.SENT, str(target.path))
    advice = f"`dormouse move zed --to {target.path}`"
    assert advice in dormouse.run("delete", "zed", "--yes", code=2).err
    assert advice in dormouse.run("move", "--call-off").err
    dormouse.run("move", "zed", "--to", target.path)
    assert runnable(target.path) == ["zed"]


def test_another_machines_address_is_not_taken_for_a_folder(source, dormouse, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "on this machine" in dormouse.run("move", "zed", "--to", "me@server:/var/lib/dormouse", code=2).err
    assert not (tmp_path / "me@server:").exists()
    assert dormouse.json("move", "zed", "--to", "./12:00")["moved"] == ["zed"]


@pytest.mark.parametrize("then", ["call off", "move elsewhere"])
def test_a_killed_move_that_is_not_finished_leaves_no_key_in_that_home(then, source, elsewhere, tmp_path):
    target = Home.open(elsewhere.home)
    with source.changing("zed") as tx:
        handover.set_stage(tx, handover.Stage.STOPPED, str(target.path))
        zed = everyone(tx.db)[-1]
    arriving.take_in(source.home, target, [zed], ())
    if then == "call off":
        move.call_off(source.home)
    else:
        move.move(source.home, Home.open(tmp_path / "third"), Wanted(["zed"]))
    assert (elsewhere.agents(), files_of(target.path)) == ([], {})


def test_the_old_homes_files_keep_nothing_of_an_agent(source, elsewhere):
    with closing(connect(source.home.database)):  # as a daemon's does, it keeps the log from being removed
        fleet(source.home.path, ["confidant"])
        (left := source.home.path / ".scratch-backup/work").mkdir(parents=True)  # by a backup that was killed
        (left / "dormouse.db").write_text("be confidant")
        move.move(source.home, Home.open(elsewhere.home), Wanted(["confidant"]))
        files = [each for each in source.home.path.rglob("*") if each.is_file()]
        assert not [each.name for each in files if b"be confidant" in each.read_bytes()]
