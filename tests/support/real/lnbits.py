"""LNbits on its FakeWallet: wallets on one server can pay each other, and nothing else."""

import secrets
from dataclasses import dataclass

import httpx

from tests.support.real.server import Server
from tests.support.real.tools import bare_environment, tool

NOTHING_OUTBOUND = {
    "LNBITS_BACKEND_WALLET_CLASS": "FakeWallet",
    "LNBITS_BLOCKEXPLORER_ENABLED": "false",
    "LNBITS_EMAIL_NOTIFICATIONS_ENABLED": "false",
    "LNBITS_EXCHANGE_RATE_PROVIDERS": "[]",
    "LNBITS_EXTENSIONS_BUILDER_MANIFEST_URL": "",
    "LNBITS_EXTENSIONS_DEACTIVATE_ALL": "true",
    "LNBITS_EXTENSIONS_DEFAULT_INSTALL": "[]",
    "LNBITS_EXTENSIONS_MANIFESTS": "[]",
    "LNBITS_EXTENSIONS_REVIEWS_URL": "",
    "LNBITS_NOSTR_NOTIFICATIONS_ENABLED": "false",
    "LNBITS_PRICE_AGGREGATOR_ENABLED": "false",
    "LNBITS_PRICE_AGGREGATOR_URL": "",
    "LNBITS_TELEGRAM_NOTIFICATIONS_ENABLED": "false",
    "LNBITS_WASM_EXTENSIONS_MANIFESTS": "[]",
}
REQUEST_SECONDS = 30


@dataclass(frozen=True)
class Wallet:
    id: str
    admin_key: str
    invoice_key: str


class Lnbits(Server):
    """`settings` are LNbits' own environment variables."""

    def __init__(self, folder, **settings):
        super().__init__(folder)
        venv = tool("lnbits")
        self.url = f"http://127.0.0.1:{self.port}"
        self._superuser = None
        # LNbits looks for its static files and templates under the working directory.
        (folder / "lnbits").symlink_to(next(venv.glob("lib/*/site-packages/lnbits")))
        for name in ("data/logs", "extensions/extensions"):
            (folder / name).mkdir(parents=True)
        # The `lnbits` command forks, and its child would outlive `stop`.
        self.command = [venv / "bin/uvicorn", "lnbits.__main__:app", "--host=127.0.0.1", "--port", self.port]
        local = {
            "AUTH_HTTPS_ONLY": "false",
            "ENABLE_LOG_TO_FILE": "false",
            "HOST": "127.0.0.1",
            "PORT": str(self.port),
            "LNBITS_BASEURL": f"{self.url}/",
            "LNBITS_ENDPOINT": self.url,
            "LNBITS_DATA_FOLDER": str(folder / "data"),
            "LNBITS_EXTENSIONS_PATH": str(folder / "extensions"),
            "LNBITS_RATE_LIMIT_NO": "1000000",  # a whole suite shares one address
        }
        self.environment = bare_environment(folder, **(NOTHING_OUTBOUND | local | settings))

    def prepare(self):
        if self._superuser is None:
            password = secrets.token_hex(16)
            account = {"username": "operator", "password": password, "password_repeat": password}
            token = self._call("PUT", "/api/v1/auth/first_install", account)["access_token"]
            self._superuser = {"Authorization": f"Bearer {token}"}

    def new_wallet(self):
        made = self._call("POST", "/api/v1/account", {"name": "test"})
        return Wallet(id=made["id"], admin_key=made["adminkey"], invoice_key=made["inkey"])

    def credit(self, wallet, sats):
        """Make money from nothing. The wallet sees an incoming payment, "Admin credit"."""
        self._call("PUT", "/users/api/v1/balance", {"id": wallet.id, "amount": sats}, self._superuser)

    def invoice(self, wallet, sats, memo="", **fields):
        """A bolt11 for `wallet`. `fields` are LNbits' own, such as `expiry` or `description_hash`."""
        request = {"out": False, "amount": sats, "memo": memo, **fields}
        return self._call("POST", "/api/v1/payments", request, {"X-Api-Key": wallet.invoice_key})["bolt11"]

    def pay(self, wallet, bolt11):
        """Pay from `wallet` and return LNbits' record of it."""
        request = {"out": True, "bolt11": bolt11}
        payment = self._call("POST", "/api/v1/payments", request, {"X-Api-Key": wallet.admin_key})
        assert payment["status"] == "success", payment  # a failed payment can come with 201 too
        return payment

    def balance_msat(self, wallet):
        return self._call("GET", "/api/v1/wallet", None, {"X-Api-Key": wallet.invoice_key})["balance"]

    def _call(self, method, path, body, headers=None):
        # This is plain HTTP, and loading the certificate authorities would take longer than the request.
        options = {"timeout": REQUEST_SECONDS, "trust_env": False, "verify": False}
        reply = httpx.request(method, self.url + path, json=body, headers=headers, **options)
        assert reply.is_success, f"{method} {path}: {reply.status_code} {reply.text}"
        return reply.json()
