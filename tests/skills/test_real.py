"""A skill is sold by the installed command, over a relay and a wallet that others wrote."""

import pytest

from dormouse.skills.file_format import dump_skill
from tests.skills.graphs import divide
from tests.support.command import Command

pytestmark = pytest.mark.real


def test_a_client_pays_for_a_skill_that_was_added_while_the_daemon_ran(tmp_path, lnbits, start_relay, nostr_tools):
    relay = start_relay("rust-nostr", fast=True)
    buyer, wallet, purse = nostr_tools(relay.url), lnbits.new_wallet(), lnbits.new_wallet()
    lnbits.credit(purse, 100)
    with Command(tmp_path / "home", DORMOUSE_LNBITS_KEY=wallet.admin_key) as dormouse:
        pubkey = dormouse.json("spawn", "pip", "--relay", relay.url, "--lnbits", lnbits.url)["pubkey"]
        daemon = dormouse.start().listening()
        dormouse.run("skill", "add", "pip", "-", input=dump_skill(divide(price_sats=21)))
        assert dormouse.run("skill", "run", "pip", "divide", "a=1", "b=8").out == "0.125\n"

        buyer.send_dm(pubkey, "/divide a=0.3 b=0.1")
        [offer] = buyer.wait_for_dms()
        lnbits.pay(purse, offer.text.split()[-1])
        buyer.wait_for_dms(2)
        assert daemon.stop() == 0

    assert {message.text for message in buyer.dms()} == {offer.text, "3"}
    assert lnbits.balance_msat(wallet) == 21_000
