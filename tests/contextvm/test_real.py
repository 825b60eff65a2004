"""The installed command trades with ContextVM's own SDK, on a relay and a wallet that others wrote."""

import json
import re
import subprocess

import pytest

from dormouse.nostr.keys import npub_of
from dormouse.skills.file_format import dump_skill
from tests.contextvm.aids import SIX_BY_THREE
from tests.skills.graphs import divide
from tests.support.command import PATIENCE_SECONDS, Command
from tests.support.real.server import Server
from tests.support.real.tools import node_script

pytestmark = pytest.mark.real


class SdkSellers(Server):
    def __init__(self, folder, options):
        super().__init__(folder)
        command, self.environment = node_script("contextvm.cjs", folder)
        self.command = [*command, "sell", json.dumps(options)]

    def is_ready(self):
        return "serving" in self.log()

    @property
    def targets(self):
        return [f"{npub_of(pubkey)}/weigh" for pubkey in re.search("serving (.*)", self.log())[1].split()]


def test_the_sdk_finds_calls_and_pays_the_daemon_in_each_envelope(tmp_path, lnbits, start_relay):
    relay = start_relay("rust-nostr", fast=True)
    wallet, purse = lnbits.new_wallet(), lnbits.new_wallet()
    lnbits.credit(purse, 1000)
    call = {"name": "divide", "arguments": SIX_BY_THREE}
    modes = [{"encryptionMode": "disabled"}, {"encryptionMode": "required", "giftWrapMode": "persistent"}, {}]
    options = {"relay": relay.url, "lnbitsUrl": lnbits.url, "key": purse.admin_key, "modes": modes}
    options["calls"] = [call, call, {"name": "divide", "arguments": {"a": 6}}]

    with Command(tmp_path / "home", DORMOUSE_LNBITS_KEY=wallet.admin_key) as dormouse:
        dormouse.run("spawn", "pip", "--relay", relay.url, "--lnbits", lnbits.url, "--set=market.sell=nostr")
        dormouse.run("skill", "add", "pip", "-", input=dump_skill(divide(price_sats=21)))
        daemon = dormouse.start().listening()
        command, environment = node_script("contextvm.cjs", tmp_path)
        done = subprocess.run(
            [*command, "buy", json.dumps(options)],
            env=environment,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        assert done.returncode == 0, done.stderr + daemon.tail()
        assert daemon.stop() == 0

    assert json.loads(done.stdout) == {
        "name": "pip",
        "announced": ["divide"],
        "prices": [["cap", "tool:divide", "21", "sats"]],
        "sessions": [{"listed": ["divide"], "results": [{"result": "2"}, {"result": "2"}, -32602]}] * 3,
    }
    assert lnbits.balance_msat(wallet) == 6 * 21_000


def test_the_command_finds_and_buys_from_servers_made_with_the_sdk(tmp_path, lnbits, start_relay):
    relay = start_relay("rust-nostr", fast=True)
    wallet, till = lnbits.new_wallet(), lnbits.new_wallet()
    lnbits.credit(wallet, 5000)
    modes = [
        {"isAnnouncedServer": True, "encryptionMode": "required"},
        {"isAnnouncedServer": True, "encryptionMode": "disabled"},
        {"isAnnouncedServer": False},
    ]
    options = {"relay": relay.url, "lnbitsUrl": lnbits.url, "key": till.invoice_key, "modes": modes}

    with (
        SdkSellers(tmp_path / "sellers", options) as sellers,
        Command(tmp_path / "home", DORMOUSE_LNBITS_KEY=wallet.admin_key) as dormouse,
    ):
        dormouse.run("spawn", "pip", "--relay", relay.url, "--lnbits", lnbits.url)
        found = dormouse.json("services", "pip", "weight")
        assert {each["target"] for each in found} == set(sellers.targets[:2])
        assert (found[0]["max_sats"], found[0]["inputs"]) == (5, {"count": "integer"})

        dormouse.run("buy", "pip", sellers.targets[0], "count=3", "--max-sats", 4, code=1)
        for target in sellers.targets:
            bought = dormouse.json("buy", "pip", target, "count=3", "--max-sats", 5)
            assert (bought["result"], bought["paid_sats"]) == ("51 g", 5)

    assert lnbits.balance_msat(till) == 15_000
