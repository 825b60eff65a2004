"""`spawn --from answers`, with the installed command, rust-nostr and nostr-tools."""

import re

import pytest

from tests.documents.aids import pdf
from tests.e2e.scripted_mind import ask, call

pytestmark = pytest.mark.real


def expert(step):
    if found := re.search(r"(?m)^\[(\w+\.(?:md|pdf).*)\]\n(?:#.*\s+)?(.*)", "\n".join([step.system, *step.results])):
        return f"{found[2]} Source: {found[1]}"
    return "My documents do not say." if step.results else [call("search_documents", words="nest box supplier")]


def test_it_answers_from_public_documents_with_their_source_and_is_paid_once_through_a_kill(
    dormouse, mind, start_relay, nostr_tools, tmp_path
):
    mind.script = expert
    relay = start_relay("rust-nostr", fast=True)
    owner, alice = nostr_tools(relay.url), nostr_tools(relay.url)
    alice.publish(0, '{"name": "Alice"}')
    (handbook := tmp_path / "handbook").mkdir()
    (handbook / "care.pdf").write_bytes(pdf("Dormice climb well.", "Hibernation lasts seven months."))
    (handbook / "scan.pdf").write_bytes(pdf(None))
    (prices := handbook / "prices.md").write_text("# Prices\n\nA nest box costs 30 euros.\n")
    (tmp_path / "margins.md").write_text("Our supplier is Hazel Ltd, who bills 11 euros a nest box.\n")

    wiring = ("--relay", relay.url, "--play-money", "--owner", owner.npub, "--set=log.traces=true", *mind.options)
    agent = dormouse.json("spawn", "sage", "--from", "answers", *wiring)["pubkey"]
    dormouse.run("fund", "sage", 10_000)
    added = dormouse.run("docs", "add", "sage", handbook, "--public")
    assert "scan.pdf" in added.out + added.err
    dormouse.run("docs", "add", "sage", tmp_path / "margins.md")
    dormouse.start()

    alice.mention(agent, "How long is hibernation?")
    assert alice.wait_for_replies()[0].text == "Hibernation lasts seven months. Source: care.pdf, page 2"
    assert ask(alice, agent, "Combien pour un nichoir?") == "A nest box costs 30 euros. Source: prices.md, Prices"
    assert "Alice" in mind.steps[-1].system

    prices.write_text("# Prices\n\nA nest box costs 35 euros.\n")
    assert "1 updated" in dormouse.run("docs", "add", "sage", handbook).out
    third = alice.send_dm(agent, "And what does a nest box cost today?")
    [offer] = alice.wait_for_dms(where=lambda message: "cost 50 sats each" in message.text.replace("play ", ""))
    with mind.killing(dormouse, at=lambda step: "today" in step.question):
        dormouse.run("fund", "sage", re.search(r"lnbcrt\w+", offer.text)[0])
    daemon = dormouse.start()
    alice.wait_for_dms(where=lambda message: "35 euros" in message.text and ["e", third.id] in message.tags)
    assert "Their credit with you is 0 " in mind.steps[-1].system

    assert not any("Hazel" in step.text for step in mind.steps)
    assert "Hazel Ltd" in ask(owner, agent, "Who is our supplier?")

    dormouse.wait_for_status("sage", tick_count=4, waiting=0, outbox=0, wallet_sats=10_050, owed_sats=80)
    assert daemon.stop() == 0
    assert (sum("35 euros" in message.text for message in alice.dms()), len(alice.replies())) == (1, 1)
    assert "ERROR" not in daemon.log()
