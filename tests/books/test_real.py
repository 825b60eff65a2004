"""A refund through the installed command, with real LNbits, a relay and nostr-tools."""

import json

import pytest

from dormouse.nostr import kinds
from tests.agent.aids import invoice_in
from tests.support.command import Command, in_background, wait_until
from tests.support.scripted_http import Answer, scripted_server

pytestmark = pytest.mark.real


def test_credit_goes_back_to_the_address_in_the_customers_profile(tmp_path, lnbits, start_relay, nostr_tools):
    relay = start_relay("rust-nostr", fast=True)
    wallet, hers, alice = lnbits.new_wallet(), lnbits.new_wallet(), nostr_tools(relay.url)
    lnbits.credit(hers, 100)

    def answer(request):
        if "amount=" in request.target:
            return Answer({"pr": lnbits.invoice(hers, int(request.target.partition("amount=")[2]) // 1000)})
        return Answer({"tag": "payRequest", "callback": f"{server.url}/pay", "minSendable": 1000, "maxSendable": 10**9})

    with Command(tmp_path / "home") as dormouse, in_background(scripted_server(answer)) as server:
        options = "--relay", relay.url, "--lnbits", lnbits.url, "--set=network.allow_private=true"
        agent = dormouse.json("spawn", "pip", *options, DORMOUSE_LNBITS_KEY=wallet.admin_key)
        alice.publish(kinds.PROFILE, json.dumps({"lud16": f"alice@{server.url.removeprefix('http://')}"}))
        dormouse.start()
        alice.send_dm(agent["pubkey"], "/fund 100")
        lnbits.pay(hers, invoice_in(alice.wait_for_dms()[0].text))
        wait_until(lambda: dormouse.json("credit", "list", "pip"))
        assert "Paid 60 sats to alice@" in dormouse.run("credit", "refund", "pip", alice.pubkey, "60").out
        report = dormouse.json("report", "pip", "--from=2020-01")
    assert (report["customer_credit_sats"], report["revenue_sats"], report["agrees_with_ledger"]) == (40, 0, True)
    assert (lnbits.balance_msat(hers), lnbits.balance_msat(wallet)) == (60_000, report["closing_msat"])
