"""An NWC wallet served by Alby's SDK, with an LNbits wallet behind it."""

import json
from urllib.parse import urlencode

from dormouse.nostr.keys import Keys
from tests.support.real.server import Server
from tests.support.real.tools import node_script

METHODS = ("get_info", "get_balance", "make_invoice", "lookup_invoice", "list_transactions", "pay_invoice")


class NwcService(Server):
    """`uri` is the connection string, and stays the same across `stop` and `start`.

    relay_url       One, or a list. Start a rust-nostr relay with `fast=True`: a wallet is talkative.
    without         Methods that the connection may not use, such as ["pay_invoice"].
    encryption      "nip04" plays a wallet from before NIP-44.
    notifications   False sends none.
    skew            Whole seconds that the wallet's clock is ahead.
    lud16           An address for the connection string.
    """

    def __init__(
        self, folder, relay_url, lnbits, wallet, *, without=(), encryption=None, notifications=True, skew=0, lud16=None
    ):
        super().__init__(folder)
        relays = [relay_url] if isinstance(relay_url, str) else list(relay_url)
        service, client = Keys.generate(), Keys.generate()
        query = {"relay": relays, "secret": client.secret_bytes().hex(), "lud16": lud16 or []}
        self.uri = f"nostr+walletconnect://{service.pubkey}?{urlencode(query, doseq=True)}"
        options = {
            "relays": relays,
            "walletSecret": service.secret_bytes().hex(),
            "clientPubkey": client.pubkey,
            "lnbitsUrl": lnbits.url,
            "adminKey": wallet.admin_key,
            "invoiceKey": wallet.invoice_key,
            "methods": [method for method in METHODS if method not in without],
            "encryption": encryption,
            "notifications": notifications,
            "skew": skew,
        }
        command, self.environment = node_script("nwc_service.cjs", folder)
        self.command = [*command, json.dumps(options)]

    def start(self):
        (self.folder / "server.log").write_text("")
        super().start()

    def is_ready(self):
        return "serving" in self.log().splitlines()
