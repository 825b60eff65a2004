"""Traces stay on the machine, expire, and are erased with the words that they hold."""

import json
from base64 import b64encode

import anyio
import pytest

from dormouse.base.clock import DAY
from dormouse.base.errors import NotFoundError
from dormouse.host.backup import write_backup
from dormouse.store import traces
from dormouse.work.tracing import expiry, recorder
from tests.agent.aids import restart, skip_ahead
from tests.mind.aids import do, live, say
from tests.pictures.aids import CAT, live_seeing, send_file
from tests.skills.graphs import install, through
from tests.state import reader
from tests.support.world import NAME, in_world
from tests.traces.aids import ON, entries, stored, trace_of
from tests.watches.aids import add, note

pytestmark = pytest.mark.slow


def held(world, *words):
    return [word for word in words if word in stored(world)]


@in_world
async def test_forget_erases_their_traces_and_those_that_quote_their_notes(world):
    await live(world, ON)
    alice, bob = world.person(), world.person()
    await say(alice, "walrus")
    await say(bob, "badger")
    note = alice.publish(1, "pelican")
    bob.mention(f"nostr:{world.keys.npub} look", tags=[["e", note.id, "", "root"]])
    await anyio.sleep(3)
    assert held(world, "walrus", "badger", "pelican") == ["walrus", "badger", "pelican"]
    await say(alice, "/forget")
    assert held(world, "walrus", "badger", "pelican") == ["badger"]


@in_world
async def test_the_owners_forget_reaches_a_heartbeat_that_is_still_running(world):
    await live(world, ON)
    await say(world.person(), "badger")
    world.model.latency, world.model.script = 30, lambda *_: "walrus, said the model"
    await say(world.owner, "/goal add watch the walrus")
    await anyio.sleep(world.machine.registry.get(NAME).next_beat_at - world.clock() + 5)
    assert (trace_of(world)["trigger"], trace_of(world)["state"]) == ("heartbeat", "begun")

    await say(world.owner, "/forget")
    await anyio.sleep(60)
    assert held(world, "walrus", "badger") == ["badger"]


@in_world
async def test_deleting_a_note_or_document_erases_the_traces_that_could_see_it(world):
    await live(world, ON)
    alice = world.person()
    for person, word in ((world.owner, "walrus"), (alice, "badger"), (world.person(), "pelican")):
        await say(person, word)
    for erase, left in (
        (lambda tx: traces.erase_for_document(tx, public=False), ["badger", "pelican"]),
        (lambda tx: traces.erase_for_note(tx, alice.pubkey), ["pelican"]),
        (lambda tx: traces.erase_for_document(tx, public=True), []),
    ):
        with world.machine.registry.changing(NAME) as tx:
            erase(tx)
        assert held(world, "walrus", "badger", "pelican") == left


@in_world
async def test_a_disappearing_message_takes_with_it_the_later_traces_that_repeat_it(world):
    await live(world, ON)
    alice = world.person()
    await say(alice, "walrus" + do("remember", text="walrus"), tags=[["expiration", str(int(world.clock()) + 100)]])
    later = alice.dm("and now?")
    await say(world.person(), "badger")
    assert "walrus" in str(trace_of(world, later))
    await anyio.sleep(100)
    assert held(world, "walrus", "badger") == ["badger"]


@in_world
async def test_a_batch_has_a_trace_that_goes_with_its_notes_and_their_authors(world):
    await live(world, ON)
    await add(world, hashtags=["nuts"])
    alice, expiry_tag = world.person(), ["expiration", str(int(world.clock()) + 100)]
    for person, text, tags in (
        (alice, "walrus", []),
        (world.person(), "badger", [expiry_tag]),
        (world.owner, "eel", []),
    ):
        note(person, text, tags=tags)
        await anyio.sleep(5)
    assert held(world, "walrus", "badger", " eel") == ["walrus", "badger", " eel"]
    await say(alice, "/forget")
    await anyio.sleep(100)
    assert held(world, "walrus", "badger", " eel") == [" eel"]


@in_world
async def test_an_old_trace_is_not_shown_while_the_daemon_is_stopped_and_is_gone_once_it_runs(world):
    await live(world, ON)
    message = world.person().dm("walrus")
    await anyio.sleep(3)
    await world.machine.stop()
    skip_ahead(world, 7 * DAY - 60)
    assert trace_of(world, message)
    skip_ahead(world, 60)
    with pytest.raises(NotFoundError, match="expires after 7 days"):
        trace_of(world, message)
    world.machine.start()
    await anyio.sleep(3)
    assert not held(world, "walrus")


@in_world
async def test_past_the_total_size_the_oldest_go(world, monkeypatch):
    monkeypatch.setattr(recorder, "SWEEP_AFTER_BYTES", 1)
    await live(world, ON)
    await say(world.person(), "walrus")
    monkeypatch.setattr(expiry, "MAX_BYTES", world.machine.rows("traces")[-1]["size"] * 2.5)
    for word in ("badger", "pelican"):
        await say(world.person(), word)
    assert held(world, "walrus", "badger", "pelican") == ["badger", "pelican"]


@in_world
async def test_turning_the_setting_off_erases_them_and_nothing_more_is_written(world):
    await live(world, ON)
    await say(world.person(), "walrus")
    await world.machine.stop()
    world.machine.registry.change_settings(NAME, {"log.traces": None})
    assert stored(world) == "[[], [], []]"
    world.machine.start()
    assert await say(world.person(), "badger") == "ok"
    assert stored(world) == "[[], [], []]"
    with pytest.raises(NotFoundError, match=r"dormouse config pip log\.traces=true"):
        trace_of(world)


@in_world
async def test_so_does_a_start_without_the_variable_that_had_turned_them_on(world, monkeypatch):
    await live(world)
    for name, value in {"DORMOUSE_LOG__TRACES": "true", "DORMOUSE_LOG": "debug", "DORMOUSE_LOG_LEVEL": "info"}.items():
        monkeypatch.setenv(name, value)
    await restart(world)
    await say(world.person(), "walrus")
    assert held(world, "walrus")
    monkeypatch.delenv("DORMOUSE_LOG__TRACES")
    await restart(world)
    assert stored(world) == "[[], [], []]"


@in_world
async def test_a_revived_agent_has_its_conversations_and_no_trace(world):
    await live(world, ON)
    await say(world.person(), "walrus")
    await world.machine.stop()
    world.machine = world.new_machine()
    await world.machine.revive()
    assert "walrus" in str(world.machine.rows("turns"))
    assert stored(world) == "[[], [], []]"


@in_world
async def test_a_job_whose_trace_was_erased_while_it_waited_begins_no_other(world):
    await live(world, ON)
    world.model.is_down = True
    await say(world.owner, "walrus")
    with world.machine.registry.changing(NAME) as tx:
        traces.erase_for_note(tx, world.owner.pubkey)
    world.model.is_down = False
    await restart(world)
    assert "ok" in world.owner.texts()
    assert not held(world, "walrus")


@in_world
async def test_a_stranger_cannot_erase_a_trace_that_only_names_them(world):
    await live(world, ON)
    alice = world.person()
    alice.publish(1, "pelican")
    await say(world.owner, do("read_profile", npub=alice.keys.npub))
    await say(world.owner, "/new")
    await say(world.owner, f"walrus: what does {alice.keys.npub} want?")
    assert held(world, "walrus", "pelican") == ["walrus", "pelican"]
    await say(alice, "/forget")
    assert held(world, "walrus", "pelican") == ["walrus"]


@in_world
async def test_a_list_of_notes_keeps_no_words_past_their_forget(world):
    await live(world, ON)
    alice = world.person()
    await say(alice, do("remember", text="walrus"))
    assert "walrus" in await say(world.owner, "/memory all")
    await say(alice, "/forget")
    assert not held(world, "walrus")


@in_world
async def test_a_batch_for_a_skill_goes_with_its_authors(world):
    await live(world, ON)
    install(world, through("ponder", "ai_text", "prompt", "text"))
    await add(world, hashtags=["nuts"], skill="ponder")
    note(alice := world.person(), "walrus")
    await anyio.sleep(5)
    assert held(world, "walrus")
    await say(alice, "/forget")
    assert not held(world, "walrus")


@in_world
async def test_a_trace_has_no_picture_or_its_key_and_a_backup_no_trace(world, tmp_path):
    await live_seeing(world, ON)
    _, key = send_file(world.person())
    await anyio.sleep(3)
    [prompt] = entries(trace_of(world), "prompt")
    assert prompt["messages"][-1]["pictures"] == [{"media_type": "image/png", "bytes": len(CAT)}]
    assert not held(world, key, b64encode(CAT).decode()[:16], "PNG")

    write_backup(world.machine.registry, NAME, tmp_path / "backup", None)
    saved = str(reader.read(world.keys.nsec(), json.loads((tmp_path / "backup").read_text())["events"]))
    assert "I see 1." in saved and held(world, "You are pip") and "You are pip" not in saved
