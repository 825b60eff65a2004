"""An agent moves between two running daemons, and back, while people write to it."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.e2e.aids import NO_LIMITS, Crowd, spawn_funded
from tests.support.command import wait_until

pytestmark = pytest.mark.real

SECONDS_BETWEEN_MESSAGES = 0.05


def test_there_by_handover_and_back_by_sigterm_with_nothing_lost_or_answered_twice(new_machine, start_relay, model):
    relay, here, there = start_relay("rust-nostr", fast=True, in_memory=True), new_machine(), new_machine()
    pubkey = spawn_funded(here, relay.url, *model.options, *NO_LIMITS)
    here.run("spawn", "ada", "--relay", relay.url, "--play-money")
    key = {"DORMOUSE_NSEC": here.run("key", "pip").out}
    first, second = here.start(), there.start()
    first.listening(2)
    enough = threading.Event()

    def keep_writing():
        while not enough.wait(SECONDS_BETWEEN_MESSAGES):
            crowd.send()

    def answers_a_while():
        goal = len(model.prompts) + 20
        wait_until(lambda: len(model.prompts) >= goal or writing.done(), lambda: first.tail() + second.tail())

    with Crowd(relay.url, pubkey, size=20) as crowd, ThreadPoolExecutor() as threads:
        writing = threads.submit(keep_writing)
        try:
            answers_a_while()
            assert "Handed over" in here.json("handover", "pip")["stood_down"]
            there.run("revive", "--relay", relay.url, **key)
            answers_a_while()
            assert second.stop() == 0
            here.run("revive", "pip", "--force")
            answers_a_while()
        finally:
            enough.set()
        writing.result()
        status = here.wait_for_status("pip", tick_count=crowd.ticks, waiting=0, outbox=0)
        assert "ada: Stopped" not in first.log()
        assert first.stop() == 0
        crowd.assert_each_answered_once()

    assert (status["epoch"], status["owed_sats"], len(model.prompts)) == (2, 100 * crowd.ticks, crowd.ticks)
