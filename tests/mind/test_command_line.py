"""Being the owner at a terminal: spawning from a file, goals, chat, approvals and history."""

import json
import re
from itertools import takewhile
from pathlib import Path

import pytest
from websockets.sync.client import connect

from tests.mind.aids import code_in, do
from tests.support.command import Command

CONFIG = Path(__file__).parents[2] / "config"
TEMPLATE = """\
[mind]
persona = "A sage"
[schedule]
timezone = "Asia/Tokyo"
heartbeat_seconds = 60
[[goals]]
text = '''Water
the ferns'''
schedule = " Daily at 7"
priority = "High"
"""


@pytest.mark.parametrize(
    "content", [TEMPLATE.encode(), TEMPLATE.replace("\n", "\r\n").encode("utf-8-sig")], ids=["plain", "windows"]
)
def test_spawn_takes_settings_and_goals_from_a_file_and_options_win(dormouse, tmp_path, content):
    (file := tmp_path / "sage.toml").write_bytes(content)
    dormouse.spawn("pip", "--from", file, "--goal", "Rest", "--set", "schedule.timezone=Europe/Paris")
    goals = [(goal["text"], goal["priority"], goal["schedule"]) for goal in dormouse.json("goal", "list", "pip")]
    assert goals == [("Water the ferns", "high", "daily at 07:00 Europe/Paris"), ("Rest", "normal", None)]
    written = (dormouse.home / "agents/pip/agent.toml").read_text()
    assert 'persona = "A sage"' in written and "heartbeat_seconds = 60" in written


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("[[goals]]", "[goals]", "as [[goals]]"),
        ("[[goals]]", "[[goal]]", "as [[goals]]"),
        ("priority", "priorty", "as [[goals]]"),
        ("High", "urgent", "high, normal or low"),
        ("Daily at 7", "often", "daily at 08:00"),
        ("persona", "personna", "Did you mean mind.persona"),
        ('"A sage"', "A sage", "not valid TOML"),
    ],
)
def test_a_mistake_in_the_file_is_named_and_spawns_nothing(dormouse, tmp_path, old, new, words):
    (file := tmp_path / "sage.toml").write_text(TEMPLATE.replace(old, new))
    error = dormouse.run("spawn", "pip", "--from", file, code=2).err
    assert words in error and str(file) in error and dormouse.json("list") == []


def test_the_shipped_agents_are_found_from_any_folder(dormouse, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, source in (("one", "Digest"), ("two", "config/digest.toml")):
        dormouse.spawn(name, "--from", source)
        assert "Post a digest" in dormouse.json("watch", "list", name)[0]["do"]
    card = dormouse.run("spawn", "host", "--from", "community", "--play-money", "--relay", "ws://127.0.0.1:9").out
    assert "goal list host" in card and "watch list host" in card
    assert "answers, assistant, community, digest" in dormouse.run("spawn", "three", "--from", "digets", code=2).err


def test_goals_are_added_listed_and_removed(dormouse):
    dormouse.spawn()
    dormouse.run("goal", "add", "pip", "Count", "nuts", "--schedule", "every 6 hours", "--priority", "LOW")
    assert re.search(r"1 +active +low +every 6 hours, next .* UTC +Count nuts", dormouse.run("goal", "list", "pip").out)
    assert "high, normal or low" in dormouse.run("goal", "add", "pip", "x", "--priority", "top", code=2).err
    dormouse.run("goal", "remove", "pip", 1)
    dormouse.run("goal", "remove", "pip", 1, code=6)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["digest", "answers", "assistant", "community"])
def test_each_shipped_agent_spawns_and_answers_in_its_own_voice(dormouse, relay_url, model_server, name):
    model = ("--model-url", model_server.url, "--model", "m")
    dormouse.spawn(name, "--from", CONFIG / f"{name}.toml", *model, relay=relay_url)
    dormouse.run("fund", name, 21_000)
    assert dormouse.json("chat", name, "hello") == ["ok"]
    persona = re.search(r'persona = "(.*)"', (CONFIG / f"{name}.toml").read_text())[1]
    assert persona in model_server.requests[-1].body["messages"][0]["content"]


@pytest.mark.real
def test_chat_approve_deny_and_history_with_and_without_a_daemon(tmp_path, relay_url, model_server):
    with Command(tmp_path / "home") as dormouse:
        wiring = ("--relay", relay_url, "--play-money", "--model-url", model_server.url, "--model", "m")
        goal = do("post", text="one") + do("post", text="two") + do("update_goal", id=1, done=True)
        dormouse.run("spawn", "pip", *wiring, "--autonomy", "supervised")
        assert "I am asleep" in dormouse.run("chat", "pip", "hello").out
        dormouse.run("chat", "pip", "/forget")
        dormouse.run("goal", "add", "pip", goal)
        dormouse.run("fund", "pip", 100_000)
        dormouse.run("run", "--once")

        one, two = sorted(dormouse.json("approve", "pip"), key=lambda each: each["description"])
        assert dormouse.run("approve", "pip", one["id"].upper()).out == "Posted.\n"
        assert "done already" in dormouse.run("approve", "pip", one["id"], code=2).err
        dormouse.run("deny", "pip", two["id"])

        daemon = dormouse.start().listening()
        lines = f"/approve\r\n\r\n/ping \x1b[2J\n{do('read_hashtag', hashtag='x')}\n{do('add_goal', text='rest')}"
        nothing, pong, _, request, _ = dormouse.json("chat", "pip", input=lines)
        assert (nothing, pong[:4]) == ("Nothing waits for approval.", "pong")
        assert dormouse.run("chat", "pip", "/approve", code_in(request)).out == "The goal is saved.\n"
        assert daemon.stop() == 0
        assert re.search(
            r"heartbeat +acted +100 +2 steps, post \(needs approval\), post \(needs approval\), update_goal",
            dormouse.run("history", "pip").out,
        )
    assert relay_notes(relay_url) == ["one"]


def relay_notes(url):
    with connect(url, proxy=None) as socket:
        socket.send(json.dumps(["REQ", "notes", {"kinds": [1]}]))
        frames = takewhile(lambda frame: frame[0] != "EOSE", map(json.loads, socket))
        return [frame[2]["content"] for frame in frames if frame[0] == "EVENT"]
