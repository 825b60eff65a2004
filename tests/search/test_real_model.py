"""The installed command with the real model, which it downloads from a hub on loopback."""

import subprocess
import sys

import pytest

from dormouse.base.clock import system_clock
from dormouse.sandbox.relay import EmbeddedRelay, serve_relay
from dormouse.work.search.model import SearchModel
from tests.search.aids import two_agents
from tests.support.command import Command, in_background, wait_until
from tests.support.real.tools import tool
from tests.support.scripted_http import Answer, scripted_server

pytestmark = pytest.mark.real


@pytest.mark.anyio
async def test_the_default_model_finds_what_is_meant_and_nothing_for_small_talk_or_what_it_cannot_read(tmp_path):
    meant = {"car": "drives a blue Volvo", "pet": "My cat is called Tom", "what can't I eat": "Allergic to peanuts"}
    async with two_agents(tmp_path, SearchModel(str(tool("minilm")), tmp_path, None)) as (pip, _):
        await pip.keep(*meant.values(), "他住在北京", "Кошка спит")
        await pip.shelve("terms.md", ["Refunds are sent within a day.", "Relays store signed events."])
        for question, text in meant.items():
            assert await pip.notes(question) == [text]
        assert await pip.passages("how do I get my money back?", wary=True) == ["Refunds are sent within a day."]
        for question in ("hello", "thanks, good night", "明天下雨吗", "Завтра дождь", "👍"):
            assert await pip.notes(question) == await pip.passages(question) == [], question
        assert await pip.notes("北京") == ["他住在北京"]


def test_a_daemon_downloads_the_model_once_for_two_agents_and_the_commands_use_it(tmp_path):
    def serve(request):
        return Answer((tool("minilm") / request.target.split("/main/")[1]).read_bytes())

    with (
        in_background(scripted_server(serve)) as hub,
        in_background(serve_relay(EmbeddedRelay(system_clock))) as relay,
        Command(tmp_path / "home", HF_ENDPOINT=hub.url, HF_HUB_OFFLINE="") as dormouse,
    ):
        for name in ("pip", "pop"):
            dormouse.run("spawn", name, "--relay", relay, "--play-money")
            added = dormouse.json("memory", "add", name, "drives a blue Volvo")
        daemon = dormouse.start().listening(2)
        wait_until(lambda: list(dormouse.home.glob("models/*/onnx/*.onnx")), daemon.tail)
        assert dormouse.json("memory", "search", "pop", "car") == [added]
        assert daemon.stop() == 0 and len(hub.requests) == 2

        next(dormouse.home.glob("models/*/onnx/*.onnx")).write_bytes(b"damaged")
        by_words = dormouse.run("memory", "search", "pop", "volvo")
        assert added["id"] in by_words.out and "words alone" in by_words.err
        [finding] = [each for each in dormouse.json("doctor", "pop")[0]["checks"] if each["check"] == "search"]
        assert finding["result"] == "warning" and "does not work" in finding["detail"]


def test_the_daemon_imports_nothing_of_the_extra_by_itself():
    code = "import sys, dormouse.host.app, dormouse.host.daemon; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "dormouse.work.search.model" in imported and not {"numpy", "onnxruntime", "tokenizers"} & set(imported)
