"""Clients that others wrote buy from the installed command, on a real wallet."""

import json
import re
import subprocess
from functools import partial

import httpx
import pytest
from l402_requests import L402Client
from l402_requests.wallets import WalletBase

from dormouse.skills.file_format import dump_skill
from tests.selling.aids import SIX_BY_THREE, TWO, Challenge
from tests.skills.graphs import divide
from tests.support.command import PATIENCE_SECONDS, Command
from tests.support.real.caddy import Caddy
from tests.support.real.server import free_port
from tests.support.real.tools import node_script

pytestmark = pytest.mark.real


def serve(dormouse):
    daemon = dormouse.start("--listen", "127.0.0.1:0").listening()
    return daemon, "http://127.0.0.1:" + re.search(r"Serving .* port (\d+)", daemon.log())[1]


def test_fetch402_and_l402_requests_buy_and_a_repeat_after_a_kill_is_free(tmp_path, lnbits, start_relay):
    relay = start_relay("rust-nostr", fast=True)
    wallet, purse = lnbits.new_wallet(), lnbits.new_wallet()
    lnbits.credit(purse, 100)

    class Purse(WalletBase):
        async def pay_invoice(self, bolt11):
            async with httpx.AsyncClient(headers={"x-api-key": purse.admin_key}, timeout=PATIENCE_SECONDS) as http:
                paid = await http.post(f"{lnbits.url}/api/v1/payments", json={"out": True, "bolt11": bolt11})
            return paid.json()["preimage"]

    with Command(tmp_path / "home", DORMOUSE_LNBITS_KEY=wallet.admin_key) as dormouse:
        dormouse.run("spawn", "pip", "--relay", relay.url, "--lnbits", lnbits.url, "--set=market.sell=http")
        dormouse.run("skill", "add", "pip", "-", input=dump_skill(divide(price_sats=21)))
        daemon, root = serve(dormouse)
        [offer] = httpx.get(f"{root}/skills/pip").json()["skills"]

        command, environment = node_script("l402_buyer.cjs", tmp_path)
        order = {"url": root + offer["url"], "inputs": SIX_BY_THREE, "lnbits": lnbits.url, "key": purse.admin_key}
        done = subprocess.run(
            [*command, json.dumps(order)], env=environment, capture_output=True, text=True, timeout=PATIENCE_SECONDS
        )
        assert json.loads(done.stdout or "null") == {"status": 200, "body": TWO}, done.stderr

        client = L402Client(wallet=Purse(), timeout=PATIENCE_SECONDS)
        assert client.post(root + offer["url"], json=SIX_BY_THREE).json() == TWO
        eighth = {"outputs": {"result": "0.125"}}
        assert client.post(root + offer["url"], json={"a": 1, "b": 8}).json() == eighth  # it first tries its old token
        daemon.kill()
        daemon, root = serve(dormouse)
        assert client.post(root + offer["url"], json={"a": 1, "b": 8}).json() == eighth
        assert daemon.stop() == 0

    assert lnbits.balance_msat(wallet) == 63_000


def test_an_nwc_wallet_that_neither_lists_nor_notifies_sells_behind_caddy(tmp_path, lnbits, start_relay, nwc_service):
    relay, purse, port = start_relay("rust-nostr", fast=True), lnbits.new_wallet(), free_port()
    lnbits.credit(purse, 100)
    service = nwc_service(relay.url, lnbits.new_wallet(), without=["list_transactions"], notifications=False)
    with (
        Command(tmp_path / "home", DORMOUSE_NWC_URI=service.uri) as dormouse,
        Caddy(tmp_path, port, tls=False) as caddy,
    ):
        dormouse.run("spawn", "pip", "--relay", relay.url, "--nwc", "--set=market.sell=http")
        dormouse.run("skill", "add", "pip", "-", input=dump_skill(divide(price_sats=21)))
        dormouse.start("--listen", f"127.0.0.1:{port}").listening()
        post = partial(httpx.post, f"{caddy.url}/skills/pip/divide", json=SIX_BY_THREE, timeout=PATIENCE_SECONDS)
        challenge = Challenge.of(post())
        lnbits.pay(purse, challenge.invoice)
        assert post(headers={"authorization": f"LSAT {challenge.token}:"}).json() == TWO
