"""What a command tells people to do next fits the home as it is."""

import socket

import pytest

from dormouse.host import handover
from dormouse.host.home import Home
from dormouse.host.pulse import hold_home
from dormouse.host.registry import Registry
from tests.support.command import in_background
from tests.support.scripted_http import Answer, scripted_server


def test_a_mistyped_name_gets_the_nearest(dormouse):
    dormouse.spawn("hazel")
    assert "Did you mean hazel?" in dormouse.run("status", "hasel", code=6).err
    assert "`dormouse list`" in dormouse.run("status", "pip", code=6).err


@pytest.mark.slow
def test_nobody_is_told_to_start_a_second_daemon(dormouse, elsewhere, tmp_path):
    elsewhere.spawn("ada")
    elsewhere.run("export", "ada", tmp_path / "backup")
    nsec = elsewhere.json("key", "ada")["nsec"]
    with hold_home(Home.open(dormouse.home)):
        spawned = dormouse.run("spawn", "pip", "--relay", "wss://relay.example", "--play-money").out
        imported = dormouse.run("import", tmp_path / "backup", DORMOUSE_NSEC=nsec).out
        assert "alive, but not running this agent" in dormouse.run("status", "pip").out
    assert [("picks it up" in text, "dormouse run" in text) for text in (spawned, imported)] == [(True, False)] * 2


@pytest.mark.slow
def test_an_agent_that_has_left_is_not_changed_in_silence_nor_waited_for(dormouse):
    dormouse.spawn()
    with Registry(dormouse.home).changing("pip") as tx:
        handover.ask(tx, is_running=True)
        handover.conclude(tx, saved=True)

    for line in (
        "fund pip 5",
        "config pip limits.tick_sats=5",
        "goal add pip Sleep",
        "goal remove pip 1",
        "skill add pip --template ask",
        "skill remove pip ask",
        "settle pip --write-off",
        "pause pip",
        "resume pip",
        "retry pip",
    ):
        assert "no longer runs. Handed over" in dormouse.run(*line.split()).err
    assert dormouse.run("config", "pip", "limits.tick_sats").err == ""
    with hold_home(Home.open(dormouse.home)):
        assert "Handed over" in dormouse.run("chat", "pip", "hello", code=1).err


@pytest.mark.slow
def test_doctor_warns_of_a_model_that_its_server_does_not_list(dormouse, relay_url):
    listing = {"data": [{"id": "llama3.2:latest"}, {"id": "models/flash"}, {"id": 7}, None]}

    def answer_to_any_name(request):
        if request.method == "GET":
            return Answer(listing)
        call = {"id": "1", "type": "function", "function": {"name": "recall", "arguments": '{"words": "tea"}'}}
        has_result = request.body["messages"][-1]["role"] == "tool"
        message = {"content": "Rooibos."} if has_result else {"content": None, "tool_calls": [call]}
        return Answer({"choices": [{"message": {"role": "assistant", **message}, "finish_reason": "stop"}]})

    def fix_after(*changes):
        dormouse.run("config", "pip", *changes)
        return next(check["fix"] for check in dormouse.json("doctor")[0]["checks"] if check["check"] == "model")

    with in_background(scripted_server(answer_to_any_name)) as server:
        dormouse.spawn(relay=relay_url)
        assert "pip model.name=llama3.2:latest`" in fix_after(f"model.url={server.url}", "model.name=lama3")
        assert "pip low_balance.model=models/flash`" in fix_after("model.name=llama3.2", "low_balance.model=flsh")
        assert fix_after("low_balance.model=flash") is None


def test_the_list_tells_of_agents_that_nothing_runs(dormouse):
    dormouse.spawn()
    listed = dormouse.run("list")
    assert "No daemon is running" in listed.err and "not running" not in listed.out
    with hold_home(Home.open(dormouse.home)):
        listed = dormouse.run("list")
    assert "(not running)" in listed.out and not listed.err


def test_one_fault_in_several_items_is_named_once(dormouse):
    assert dormouse.run("spawn", "pip", "--set", "nostr.relays=a b c", code=2).err.count("nostr.relays") == 1


@pytest.mark.slow
def test_a_relay_that_is_down_is_told_of_in_words(dormouse):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        dormouse.spawn(relay=f"ws://127.0.0.1:{closed.getsockname()[1]}")
        assert "It cannot be reached: connection refused" in dormouse.run("doctor", code=4).out
