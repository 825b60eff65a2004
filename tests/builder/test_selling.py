"""From the canvas to a paying customer: the installed command, Chromium, LNbits, rust-nostr and nostr-tools."""

import re
from types import SimpleNamespace

import pytest

from tests.builder.page import Builder
from tests.support.command import Command

pytestmark = pytest.mark.real


def test_a_stranger_pays_for_a_skill_made_in_the_browser(tmp_path, lnbits, start_relay, nostr_tools, visit):
    relay = start_relay("rust-nostr", fast=True)
    customer = nostr_tools(relay.url)
    wallet, purse = lnbits.new_wallet(), lnbits.new_wallet()
    lnbits.credit(purse, 100)

    with Command(tmp_path / "home", DORMOUSE_LNBITS_KEY=wallet.invoice_key) as dormouse:
        pubkey = dormouse.json("spawn", "pip", "--relay", relay.url, "--lnbits", lnbits.url)["pubkey"]
        daemon = dormouse.start("--console", "0").listening()
        builder = Builder(visit(SimpleNamespace(**dormouse.json("console")), "/builder"))
        builder.draw_calculator("divide")
        builder.name.fill("divide")
        builder.field("Price in sats").fill("21")
        builder.press("Save")
        builder.is_in("Saved")

        customer.send_dm(pubkey, "/divide a=1001 b=7")
        [bill] = [dm.text for dm in customer.wait_for_dms()]
        assert not re.search(r"\b143\b", bill)
        lnbits.pay(purse, re.search(r"lnbc\w+", bill)[0])

        customer.wait_for_dms(where=lambda dm: re.search(r"\b143\b", dm.text))
        assert daemon.stop() == 0

    assert len(customer.dms()) == 2
    assert (lnbits.balance_msat(wallet), lnbits.balance_msat(purse)) == (21_000, 79_000)
