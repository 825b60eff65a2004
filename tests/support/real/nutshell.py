"""Nutshell, the reference Cashu mint, on a wallet of LNbits: an invoice is paid only when a test pays it."""

import secrets

from tests.support.real.server import Server
from tests.support.real.tools import bare_environment, tool

# Nutshell makes a keyset in the manner of the release that it believes itself to be.
_RELEASES = {"00": {"VERSION": "0.19.2"}, "01": {}}


class Nutshell(Server):
    """`wallet` is the mint's own at `lnbits`, by default a new one. `settings` are Nutshell's environment variables."""

    def __init__(self, folder, lnbits, wallet=None, *, version="01", fee_ppk=100, **settings):
        super().__init__(folder)
        self.url = f"http://127.0.0.1:{self.port}"
        self.lnbits = lnbits
        self.wallet = wallet or lnbits.new_wallet()
        if wallet is None:
            lnbits.credit(self.wallet, 10_000)  # LNbits holds back a fee reserve of its own
        self.command = [tool("nutshell/bin/uvicorn"), "cashu.mint.app:app", "--host=127.0.0.1", "--port", self.port]
        local = {
            "CASHU_DIR": str(folder),
            "MINT_DATABASE": str(folder / "data"),
            "MINT_URL": self.url,
            "MINT_PRIVATE_KEY": secrets.token_hex(32),
            "MINT_INPUT_FEE_PPK": str(fee_ppk),
            "MINT_BACKEND_BOLT11_SAT": "LNbitsWallet",
            "MINT_LNBITS_ENDPOINT": lnbits.url,
            "MINT_LNBITS_KEY": self.wallet.admin_key,
            "MINT_QUOTE_BACKEND_CHECK_RATE_LIMIT": "-1",  # seconds between looks at an invoice; 0 still means one
            "MINT_RATE_LIMIT": "false",
            "TOR": "false",
        }
        self.environment = bare_environment(folder, **(local | _RELEASES[version] | settings))

    def pay(self, bolt11, sats):
        """A stranger pays an invoice of this mint, or any other of the same LNbits."""
        payer = self.lnbits.new_wallet()
        self.lnbits.credit(payer, 2 * sats + 10)
        self.lnbits.pay(payer, bolt11)

    def invoice(self, sats):
        """A stranger's invoice that this mint can pay."""
        return self.lnbits.invoice(self.lnbits.new_wallet(), sats)
