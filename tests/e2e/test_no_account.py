"""A life with no account anywhere: Nutshell, rust-nostr, nostr-tools, NDK's wallet and cashu-ts. The node stands in."""

import re
import shlex
import shutil

import pytest

from tests.e2e.scripted_mind import ask
from tests.support.command import in_background
from tests.support.ecash_node import ecash_node
from tests.support.routstr import MODEL

pytestmark = pytest.mark.real

# One answer takes it below the threshold.
FUNDS, THRESHOLD, TOP_UP, NUTZAP = 1001, 1000, 500, 5000


@pytest.fixture
def node(old_nutshell):
    with in_background(ecash_node(old_nutshell.url)) as serving:
        yield serving


def test_spawn_pay_one_invoice_think_sleep_wake_by_nutzap_lose_the_disk_revive(
    new_machine, old_nutshell, node, cashu_peers, start_relay, nostr_tools
):
    mint, relay, dormouse = old_nutshell, start_relay("rust-nostr", fast=True), new_machine()
    alice = nostr_tools(relay.url)
    card = dormouse.run(
        *("spawn", "pip", "--relay", relay.url, "--mint", mint.url, "--node", node.url, "--model", MODEL),
        "--set=limits.strangers_daily_share=1",  # a share of so small a balance buys no answer
    ).out
    nsec = dormouse.run("key", "pip").out.strip()
    mint.pay(dormouse.json("fund", "pip", FUNDS)["bolt11"], FUNDS)
    daemon = dormouse.start()
    pubkey = dormouse.wait_for_status("pip", balance_sats=FUNDS)["pubkey"]

    node.brain.will_say("Paris.", "I was.", "Still here.")
    assert ask(alice, pubkey, "What is the capital of France?") == "Paris."
    asleep = dormouse.wait_for_status("pip", state="hibernating", wallet_sats=FUNDS - TOP_UP, owed_sats=0)
    assert asleep["balance_sats"] == (FUNDS * 1000 - sum(node.charges)) // 1000 < THRESHOLD
    question = alice.send_dm(pubkey, "Are you asleep?")
    dormouse.wait_for_status("pip", state="hibernating", waiting=1)
    assert len(node.charges) == 1

    nutzap = cashu_peers.nutzap(mint, relay.url, pubkey, NUTZAP)
    alice.wait_for_dms(where=lambda dm: ["e", question.id] in dm.tags and dm.text == "I was.")
    before = dormouse.wait_for_status("pip", wallet_sats=FUNDS - TOP_UP + NUTZAP, waiting=0, outbox=0)
    assert before["balance_sats"] == ((FUNDS + NUTZAP) * 1000 - sum(node.charges)) // 1000
    assert daemon.stop() == 0

    shutil.rmtree(dormouse.home)
    elsewhere = new_machine()
    after = elsewhere.json(*shlex.split(re.search(r"dormouse (revive .*)", card)[1]), DORMOUSE_NSEC=nsec)
    kept = ("npub", "state", "balance_sats", "wallet_sats", "tick_count")
    assert {key: after[key] for key in kept} == {key: before[key] for key in kept}

    revived = elsewhere.start()
    assert ask(alice, pubkey, "Are you still there?") == "Still here."
    elsewhere.wait_for_status("pip", wallet_sats=before["wallet_sats"], wallet_difference_msat=0, outbox=0)
    assert revived.stop() == 0
    assert list(node.credit.values()) == [TOP_UP * 1000 - sum(node.charges)]  # one key, bought once
    assert len(alice.query({"kinds": [4], "authors": [pubkey], "#p": [nutzap["pubkey"]]})) == 1  # thanked once

    words = elsewhere.run("words", "pip").out.strip()
    assert cashu_peers.restore(mint, words, gap=100) == before["wallet_sats"]
    logs = daemon.log() + revived.log()
    assert [text for text in (nsec, words, *node.credit, "cashuB", "France", "ERROR") if text in logs] == []
