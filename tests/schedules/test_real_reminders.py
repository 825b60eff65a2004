"""Reminders from the installed command, through a real relay, to nostr-tools."""

import time

import pytest

from dormouse.nostr.keys import npub_of
from tests.support.command import Command

pytestmark = pytest.mark.real


def test_each_reminder_comes_once_with_or_without_a_daemon(tmp_path, start_relay, nostr_tools):
    relay = start_relay("rust-nostr")
    owner = nostr_tools(relay.url)
    owner.publish_relay_lists()
    with Command(tmp_path / "home") as dormouse:
        wiring = ("--relay", relay.url, "--play-money", "--owner", npub_of(owner.pubkey))
        dormouse.run("spawn", "pip", *wiring, "--set", "schedule.timezone=Asia/Tokyo")
        first = dormouse.json("reminder", "add", "pip", "first", "--at", "in 1 second")
        dormouse.run("reminder", "add", "pip", "later", "--at", "1 March 2040 at 5pm")
        time.sleep(max(0, first["due_at"] - time.time()))
        dormouse.run("run", "--once")
        owner.wait_for_dms(where=lambda message: "first" in message.text)

        dormouse.start().listening()
        dormouse.run("reminder", "add", "pip", "third", "--at", "in 2 seconds")
        owner.wait_for_dms(where=lambda message: "third" in message.text)

        sent = [message.text for message in owner.dms() if message.text.startswith("Reminder")]
        assert sent == ["Reminder 1: first", "Reminder 3: third"]
        [left] = dormouse.json("reminder", "list", "pip")
        assert left["when"] == "once, Thu 2040-03-01 17:00 Asia/Tokyo"
