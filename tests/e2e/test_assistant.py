"""`spawn --from assistant`, with the installed command, rust-nostr and nostr-tools."""

import base64
import re

import pytest

from tests.e2e.scripted_mind import ask, call
from tests.pictures.aids import CAT, encrypted
from tests.support.command import in_background
from tests.support.pages import web_site
from tests.support.scripted_http import Answer

pytestmark = pytest.mark.real


def assistant(step):
    said = step.question
    if "Goal" in said:
        return look_ahead(step)
    if step.results:
        return step.results[-1]
    if fact := re.match(r"Note: (.*)", said):
        old = re.search(r"(?m)^- \W*(\w+).*dentist is", step.system)
        return [call("remember", text=fact[1], replaces=old[1] if old else "")]
    if wish := re.match(r"Remind me (.*) to (.*)", said):
        return [call("set_reminder", when=wish[1], text=wish[2])]
    if said == "Snooze that":
        return [call("move_reminder", id=int(re.findall(r"Reminder (\d+):", step.text)[-1]), when="in 3 seconds")]
    if step.pictures:
        return f"I see {len(step.pictures)} picture."
    return step.system.partition("Name the source of any that you use:")[2] or "All right."


def look_ahead(step):
    if not step.results:
        return [call("recall")]
    return "" if len(step.results) > 1 else [call("message_owner", text=f"Coming up:\n{step.results[0]}")]


def test_it_remembers_reminds_through_a_kill_reads_papers_and_pictures_and_hears_only_its_owner(
    dormouse, mind, start_relay, nostr_tools, tmp_path
):
    mind.script = assistant
    relay = start_relay("rust-nostr", fast=True)
    owner, stranger = nostr_tools(relay.url), nostr_tools(relay.url)
    (tmp_path / "lease.md").write_text("The lease ends on 30 June.\n")
    wiring = ("--relay", relay.url, "--play-money", "--owner", owner.npub, "--set=log.traces=true", *mind.options)
    settings = ("--set=schedule.timezone=Asia/Tokyo", "--set=network.allow_private=true")  # for the picture's host
    agent = dormouse.json("spawn", "ada", "--from", "assistant", *wiring, *settings)["pubkey"]
    dormouse.run("fund", "ada", 10_000)
    dormouse.run("docs", "add", "ada", tmp_path / "lease.md")
    dormouse.start()
    stranger.send_dm(agent, "When does the lease end?")

    def reminders(count):
        return owner.wait_for_dms(count, where=lambda message: message.text.startswith("Reminder 2: drink tea"))

    ask(owner, agent, "Note: my dentist is Dr Ash")
    assert "in place of the older" in ask(owner, agent, "Note: my dentist is Dr Birch")
    assert [note["text"] for note in dormouse.json("memory", "list", "ada")] == ["my dentist is Dr Birch"]
    assert "09:00 Asia/Tokyo" in ask(owner, agent, "Remind me tomorrow at 9 to call them")

    ask(owner, agent, "Remind me in 2 seconds to drink tea")
    reminders(1)
    with mind.killing(dormouse, at=lambda step: step.results):
        owner.send_dm(agent, "Snooze that")
    daemon = dormouse.start()
    reminders(2)

    assert "[lease.md]\nThe lease ends on 30 June." in ask(owner, agent, "When does the lease end?")
    served, tags = encrypted(CAT)
    with in_background(web_site({"/cat": Answer(served)})) as site:
        assert ask(owner, agent, f"{site.url}/cat", kind=15, tags=list(tags.items())) == "I see 1 picture."
    assert mind.steps[-1].pictures == [f"data:image/png;base64,{base64.b64encode(CAT).decode()}"]
    calls = len(mind.steps)
    assert "text" in ask(owner, agent, f"{site.url}/voice", kind=15, tags=list(encrypted(b"", "audio/mp4")[1].items()))
    assert len(mind.steps) == calls

    ask(owner, agent, "/new")
    ask(owner, agent, "Who is my dentist?")
    fresh = mind.steps[-1]
    assert ("Dr Birch" in fresh.system, "Dr Ash" in fresh.text, "tea" in fresh.text.split()) == (True, False, False)
    assert fresh.pictures == []

    [weekly] = dormouse.json("goal", "list", "ada")
    dormouse.run("goal", "add", "ada", weekly["text"], "--private", "--schedule", "in 2 seconds")
    owner.wait_for_dms(where=lambda message: message.text.startswith("Coming up:") and "Dr Birch" in message.text)
    assert weekly["private"] and not mind.steps[-1].tools & {"post", "pay"}

    dormouse.wait_for_status("ada", tick_count=9, waiting=0, outbox=0, owed_sats=90)
    assert daemon.stop() == 0
    assert (len(reminders(2)), stranger.dms(), owner.query({"kinds": [1], "authors": [agent]})) == (2, [], [])
    assert [each["text"] for each in dormouse.json("reminder", "list", "ada")] == ["call them"]
    assert "ERROR" not in daemon.log()
