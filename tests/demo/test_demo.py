"""The demo, as the installed command."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from dormouse.lifecycle import LifecycleState
from dormouse.nostr.keys import Keys
from tests.console.aids import call, link_shown_by
from tests.support.real.tools import bare_environment
from tests.support.terminal import at_a_terminal

pytestmark = pytest.mark.real

DEMO = [Path(sys.executable).with_name("dormouse"), "demo"]
STEPS = ["spawn", "fund", "talk", "run low", "sleep", "zap", "wake", "sell", "hire", "lose the disk", "revive"]


def demo(folder, *arguments, **variables):
    environment = bare_environment(folder, TMPDIR=str(folder), **variables)
    return subprocess.run(
        [*DEMO, *arguments], env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=280
    )


def replies(step):
    return [event["text"] for event in step["events"] if event.get("from") == "pip"]


def test_without_a_terminal_it_names_each_state_in_plain_text_and_leaves_nothing(tmp_path):
    done = demo(tmp_path, PYTHONIOENCODING="ascii", COLUMNS="60")
    assert (done.returncode, done.stderr, os.listdir(tmp_path)) == (0, "", [])
    places = [done.stdout.index(f" {state.label}  ") for state in LifecycleState]
    assert places == sorted(places)
    assert "rule-based" in done.stdout and "play money" in done.stdout
    assert "\x1b" not in done.stdout
    assert max(map(len, done.stdout.splitlines())) <= 60

    picture = ElementTree.parse(Path(__file__).parents[2] / "docs/pictures/demo.svg")
    _title, *drawn = (each.text or "" for each in picture.iterfind(".//{*}text"))
    assert re.findall(r"\w+", " ".join(drawn)) == re.findall(r"\w+", done.stdout), "run `python -m docs.pictures.demo`"


def test_the_life_is_the_same_whatever_the_user_has_set(tmp_path):
    keys = Keys.generate()
    done = demo(
        tmp_path,
        *("--json", "--home", tmp_path / "named"),
        DORMOUSE_HOME=str(tmp_path / "home"),
        DORMOUSE_NSEC=keys.nsec(),
        DORMOUSE_MODEL_KEY="two\nlines",
        DORMOUSE_WALLET__KIND="lnbits",
        dormouse_runway__cost_per_tick_sats="0",
    )
    assert (done.returncode, done.stderr, os.listdir(tmp_path)) == (0, "", [])
    life = json.loads(done.stdout)
    steps = {step["step"]: step for step in life["steps"]}
    assert list(steps) == STEPS
    assert life["states"] == ["spawning", "active", "low_balance", "hibernating", "dormant", "active"]
    assert life["npub"] != keys.npub
    assert replies(steps["wake"]) == [
        "You told me that you like hazelnuts.",
        "⚡ Thank you for the zap of 1,000 play sats!",
    ]
    offer, result = replies(steps["sell"])
    assert offer.startswith("/add costs 50 play sats") and result == "42"
    _, answer, books, _ = steps["hire"]["events"]
    assert answer == {"from": "fern", "text": "128"}
    assert books == {"act": "By their books, fern paid 50 sats and pip earned 50."}
    assert replies(steps["revive"]) == ["You're Ada."]
    assert (life["tick_count"], steps["revive"]["events"][-1]["balance_sats"]) == (5, 900)


def test_a_language_model_writes_the_replies_before_and_after_the_revival(chat_llama, tmp_path):
    llama = chat_llama
    done = demo(tmp_path, "--json", "--model-url", llama.url, "--model", llama.model, DORMOUSE_MODEL_KEY=llama.key)
    assert done.returncode == 0, done.stderr
    life = json.loads(done.stdout)
    assert (life["model"], life["tick_count"], len(life["states"])) == (llama.model, 5, 6)
    assert "built-in" not in done.stdout


def test_a_model_that_refuses_the_key_ends_it_with_the_reason(chat_llama, tmp_path):
    llama = chat_llama
    done = demo(tmp_path, "--model-url", llama.url, "--model", llama.model, DORMOUSE_MODEL_KEY="wrong")
    assert (done.returncode, "key" in done.stderr, os.listdir(tmp_path)) == (1, True, [])


@pytest.mark.parametrize(
    ("arguments", "words"), [(["--model", "m"], "Give both"), (["--model-url", "nowhere", "--model", "m"], "a URL")]
)
def test_wrong_options_are_named(arguments, words, tmp_path):
    done = demo(tmp_path, *arguments)
    assert (done.returncode, done.stdout, words in done.stderr) == (2, "", True)


def test_a_reader_that_leaves_early_causes_no_error_message(tmp_path):
    environment = bare_environment(tmp_path, TMPDIR=str(tmp_path))
    with subprocess.Popen(DEMO, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), os.listdir(tmp_path)) == (b"", [])


def test_at_a_terminal_one_can_talk_it_to_sleep_zap_it_awake_and_leave_with_ctrl_d(tmp_path):
    with at_a_terminal(tmp_path, "demo") as terminal:
        link = link_shown_by(terminal)
        terminal.read_until("your turn")
        terminal.read_until("you> ")
        assert "pip>" not in terminal.ask("  ")
        assert "pong [bold]hi" in terminal.ask("/ping [bold]hi")
        for _ in range(8):
            shown = terminal.ask("hello")
        assert "Hibernating" in shown and "/zap 100 wakes it" in shown
        assert "1 waiting" in terminal.ask("who am I?")
        assert "whole number" in terminal.ask("/zap lots")
        assert "Hibernating" in terminal.ask("/zap 1")
        shown = terminal.ask("/ZAP 2,000 sats")
        assert "You're Ada." in shown and "Active  2,001 play sats" in shown
        status = call(link, "/agents/pip").json()["status"]
        assert (status["running"], status["play_money"], status["balance_sats"]) == (True, True, 2001)
        os.write(terminal.descriptor, b"\x04")
        terminal.read_until("Nothing was kept")
        assert (terminal.process.wait(60), os.listdir(tmp_path)) == (0, [])


@pytest.mark.parametrize(("moment", "exit_code"), [("Active", 130), ("your turn", 0)])
def test_ctrl_c_ends_it_and_leaves_nothing(moment, exit_code, tmp_path):
    with at_a_terminal(tmp_path, "demo") as terminal:
        terminal.read_until(moment)
        terminal.process.send_signal(signal.SIGINT)
        assert (terminal.process.wait(60), os.listdir(tmp_path)) == (exit_code, [])
