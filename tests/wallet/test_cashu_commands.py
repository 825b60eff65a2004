"""The installed command, on a real Nutshell mint."""

import pytest

from tests.support.command import Command, wait_until

pytestmark = pytest.mark.real


def test_the_key_brings_back_the_money_with_or_without_a_snapshot(tmp_path, nutshell, start_relay, cashu_peers):
    relay = start_relay("rust-nostr", fast=True)
    with Command(tmp_path / "home") as dormouse:
        born = dormouse.run("spawn", "pip", "--relay", relay.url, "--mint", f"{nutshell.url}/")
        assert "The mint is a custodian" in born.out
        nsec = dormouse.json("key", "pip")["nsec"]
        nutshell.pay(dormouse.json("fund", "pip", "3000")["bolt11"], 3000)
        paid = dormouse.json("pay", "pip", nutshell.invoice(500))
        left_sats = 2500 - paid["fee_msat"] // 1000

    with Command(tmp_path / "second", DORMOUSE_NSEC=nsec) as dormouse:
        dormouse.run("revive", "--relay", relay.url, code=6)
        assert dormouse.json("revive", "pip", "--relay", relay.url, "--mint", nutshell.url)["wallet_sats"] == left_sats
        daemon = dormouse.start()
        wait_until(lambda: dormouse.json("status", "pip")["saved_at"])
        nutshell.pay(dormouse.json("fund", "pip", "1000")["bolt11"], 1000)
        dormouse.wait_for_status("pip", wallet_sats=left_sats + 1000, wallet_difference_msat=0)
        assert daemon.stop() == 0
        left_sats += 800 - dormouse.json("pay", "pip", nutshell.invoice(200))["fee_msat"] // 1000

    with Command(tmp_path / "third", DORMOUSE_NSEC=nsec) as dormouse:
        assert dormouse.json("revive", "--relay", relay.url)["wallet_sats"] == left_sats
        assert cashu_peers.restore(nutshell, dormouse.json("words", "pip")["words"], gap=100) == left_sats
        assert "The ecash is lost for good unless" in dormouse.run("delete", "pip", code=2).err
