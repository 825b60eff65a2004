"""The installed command with Nutshell, a relay, NDK's wallet and cashu-ts."""

import json

import pytest

from dormouse.cashu.tokens import Token, encode, read_proofs
from dormouse.nostr.keys import Keys
from tests.support.command import Command, wait_until

pytestmark = pytest.mark.real


def test_ndk_and_cashu_ts_pay_a_dormant_agent_which_then_nutzaps(
    tmp_path, old_nutshell, cashu_peers, start_relay, nostr_tools
):
    relay, mint = start_relay("rust-nostr", fast=True), old_nutshell
    alice, her_lock = nostr_tools(relay.url), Keys.generate()
    with Command(tmp_path / "home") as dormouse:
        options = ["--relay", relay.url, "--mint", mint.url, "--set=runway.spawn_grace_seconds=0"]
        agent = dormouse.json("spawn", "pip", *options)
        daemon = dormouse.start().wait_for_log("-> Dormant")
        alice.wait_for_events({"kinds": [10019], "authors": [agent["pubkey"]]})

        nutzap = cashu_peers.nutzap(mint, relay.url, agent["pubkey"], 5000)
        alice.wait_for_events({"kinds": [4], "authors": [agent["pubkey"]], "#p": [nutzap["pubkey"]]})
        status = dormouse.json("status", "pip")
        assert (status["state"], status["balance_sats"]) == ("low_balance", 5000)

        token = cashu_peers.make_token(mint, 100)
        alice.send_dm(agent["pubkey"], f"{token} /status")
        wait_until(lambda: len(alice.dms()) == 2)
        receipt, answer = (message.text for message in alice.dms())
        assert receipt == "Thank you! Your token brought 100 sats. Your credit is 100 sats."
        assert "Your credit: 100 sats" in answer
        assert daemon.stop() == 0
        assert "ERROR" not in daemon.log() and token[-40:] not in daemon.log()

        alice.publish(10019, tags=[["relay", relay.url], ["mint", mint.url], ["pubkey", her_lock.pubkey]])
        assert dormouse.json("pay", "pip", alice.npub, 21)["state"] == "settled"
        [sent] = alice.query({"kinds": [9321], "#p": [alice.pubkey], "#u": [mint.url]})
        proofs = read_proofs([json.loads(tag[1]) for tag in sent["tags"] if tag[0] == "proof"])
        assert cashu_peers.take_token(mint, encode(Token(mint.url, proofs)), her_lock.secret_bytes()) == 21
