"""The installed command with nothing of ours around it: LNbits, rust-nostr, llama.cpp and nostr-tools."""

import json
import re
import shlex
import shutil

import httpx
import pytest

from tests.support.real.server import free_port

pytestmark = pytest.mark.real

# Active from 2,100 sats and asleep below 1,800: at 2,150, one tick runs it low and four put it to sleep.
SHORT_RUNWAY = ["--heartbeat=28800", "--set=runway.hibernate_threshold_sats=1800", "--set=model.max_tokens=24"]


def zap(lnbits, payer, person, profile, sats):
    """As a client does it, starting from the address in the profile."""
    name, domain = json.loads(profile["content"])["lud16"].split("@")
    with httpx.Client(trust_env=False, timeout=60) as web:
        callback = web.get(f"http://{domain}/.well-known/lnurlp/{name}").json()["callback"]
        request = {"amount": sats * 1000, "nostr": person.zap_request(profile["pubkey"], sats)}
        lnbits.pay(payer, web.get(callback, params=request).json()["pr"])


def answers_to(person, question):
    return person.wait_for_dms(where=lambda message: ["e", question.id] in message.tags, seconds=120)


def test_spawn_fund_talk_run_low_sleep_zap_wake_lose_the_disk_revive(
    new_machine, lnbits, chat_llama, start_relay, nostr_tools
):
    llama, relay = chat_llama, start_relay("rust-nostr", fast=True)
    owner, alice, fan = (nostr_tools(relay.url) for _ in range(3))
    wallet, payer = lnbits.new_wallet(), lnbits.new_wallet()
    lnbits.credit(payer, 100_000)
    dormouse = new_machine()

    card = dormouse.run(
        *("spawn", "pip", "--relay", relay.url, "--lnbits", lnbits.url, "--owner", owner.npub),
        *("--model-url", llama.url, "--model", llama.model, "--set=limits.strangers_daily_share=1", *SHORT_RUNWAY),
        DORMOUSE_LNBITS_KEY=wallet.invoice_key,
        DORMOUSE_MODEL_KEY=llama.key,
    ).out
    nsec = dormouse.run("key", "pip").out.strip()
    port = free_port()
    daemon = dormouse.start("--listen", port, "--public-url", f"http://127.0.0.1:{port}").listening()
    pubkey = dormouse.wait_for_status("pip", state="spawning", running=True)["pubkey"]
    for kind in (10002, 10050, 39200, 39201, 39202):
        alice.wait_for_events({"kinds": [kind], "authors": [pubkey]})
    [profile] = alice.wait_for_events({"kinds": [0], "authors": [pubkey]})
    assert json.loads(profile["content"])["bot"] is True

    lnbits.pay(payer, dormouse.json("fund", "pip", 2150)["bolt11"])
    dormouse.wait_for_status("pip", state="active", balance_sats=2150, tick_count=0)

    questions = [alice.send_dm(pubkey, "What is the capital of France?")]
    assert "Paris" in answers_to(alice, questions[0])[0].text
    dormouse.wait_for_status("pip", state="low_balance", balance_sats=2050)
    for text in ("Name a colour.", "Name a fruit.", "Name a tree."):
        questions.append(alice.send_dm(pubkey, text))
        answers_to(alice, questions[-1])
    dormouse.wait_for_status("pip", state="hibernating", owed_sats=400, sats_to_wake=50)

    questions.append(alice.send_dm(pubkey, "Are you asleep?"))
    assert "Hibernating" in answers_to(owner, owner.send_dm(pubkey, "/status"))[0].text
    dormouse.wait_for_status("pip", state="hibernating", waiting=1, tick_count=4)

    zap(lnbits, payer, fan, profile, 5000)
    fan.wait_for_events({"kinds": [9735], "#p": [pubkey]})
    assert "5,000 sats" in fan.wait_for_dms()[0].text
    answers_to(alice, questions[-1])
    before = dormouse.wait_for_status("pip", state="active", wallet_sats=7150, owed_sats=500)
    assert daemon.stop() == 0

    shutil.rmtree(dormouse.home)
    questions.append(alice.send_dm(pubkey, "Are you still there?"))
    elsewhere = new_machine()
    revive = shlex.split(re.search(r"dormouse (revive .*)", card)[1])
    after = elsewhere.json(*revive, DORMOUSE_NSEC=nsec, DORMOUSE_MODEL_KEY=llama.key)
    kept = ("name", "npub", "state", "balance_sats", "owed_sats", "tick_count", "daily_burn_sats", "model")
    assert {key: after[key] for key in kept} == {key: before[key] for key in kept}
    revived = elsewhere.start()
    answers_to(alice, questions[-1])
    elsewhere.wait_for_status("pip", owed_sats=600, balance_sats=6550, waiting=0, outbox=0)
    assert revived.stop() == 0

    answered = [tag[1] for message in alice.dms() for tag in message.tags if tag[0] == "e"]
    assert (sorted(answered), len(alice.dms())) == (sorted(each.id for each in questions), len(questions))
    assert len(fan.dms()) == 1
    assert lnbits.balance_msat(wallet) == 7_150_000  # thinking is owed, not taken from the wallet
    logs = daemon.log() + revived.log()
    assert "Low balance" in logs
    assert [text for text in (nsec, wallet.invoice_key, llama.key, "France", "ERROR") if text in logs] == []
