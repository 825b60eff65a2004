"""An agent's secrets: kept apart from its settings, and supplied by anything but the command line."""

import hashlib
import json
import os
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Self

from dormouse.base.errors import UsageError
from dormouse.base.files import write_atomically
from dormouse.base.text import is_token
from dormouse.config.settings import Settings, WalletSection
from dormouse.config.text_file import read_text
from dormouse.lightning.nwc_uri import parse_nwc_uri

FORMAT_VERSION = 1
PLAY_WALLET = "play"
MAX_SECRET_CHARS = 8192  # room for a long JWT
MAX_FILE_BYTES = 16 * MAX_SECRET_CHARS  # all of an agent's secrets, several times over
DOCKER_SECRETS = Path("/run/secrets")


@dataclass(frozen=True, repr=False)
class Secrets:
    """An agent's keys. They are left out of its `repr`."""

    nsec: str | None = None
    """The agent's own key."""
    lnbits_key: str | None = None
    """The LNbits wallet's invoice or admin key."""
    nwc_uri: str | None = None
    """The wallet's Nostr Wallet Connect string."""
    model_key: str | None = None
    """The model server's API key."""
    master_key: str | None = None
    """The master wallet's LNbits admin key or NWC string."""
    wallet_key: str | None = None
    """The key of a wallet whose kind a plug-in adds."""

    def of_wallet(self) -> "Secrets":
        """All that a snapshot may hold."""
        return Secrets(lnbits_key=self.lnbits_key, nwc_uri=self.nwc_uri, wallet_key=self.wallet_key)

    def wallet_id(self, settings: Settings) -> str:
        """Changes when the agent is given another connection to a wallet."""
        if settings.play_money:
            return PLAY_WALLET
        wallet = settings.wallet
        connection = self.nwc_uri if wallet.kind == "nwc" else f"{wallet.url} {self.lnbits_key}"
        if wallet.kind == "cashu":
            connection = f"cashu {wallet.url}"
        elif wallet.plugin_kind:
            connection = json.dumps([wallet.kind, wallet.url, wallet.options, self.wallet_key], sort_keys=True)
        return hashlib.sha256((connection or "").encode()).hexdigest()[:16]

    def over(self, other: Self) -> Self:
        """These, with the gaps filled from `other`."""
        return replace(other, **self.present())

    def present(self) -> dict[str, str]:
        """Those that are set, by name."""
        return {name: value for name, value in asdict(self).items() if value}


NAMES = tuple(field.name for field in fields(Secrets))


def name_of_wallet_key(wallet: WalletSection) -> str | None:
    """The secret that opens it."""
    return "wallet_key" if wallet.plugin_kind else {"lnbits": "lnbits_key", "nwc": "nwc_uri"}.get(wallet.kind or "")


def variable_of(name: str) -> str:
    return f"DORMOUSE_{name.upper()}"


def clean_secret(name: str, text: str) -> str | None:
    variable = variable_of(name)
    if not (secret := text.strip()):
        return None
    if len(secret) > MAX_SECRET_CHARS or not is_token(secret) or secret.upper().startswith(("'", '"', f"{variable}=")):
        raise UsageError(f"{variable} should be the secret alone, with no name, quotes or spaces. Copy it again.")
    if name != "nsec" and secret.lower().removeprefix("nostr:").startswith("nsec1"):
        raise UsageError(f"{variable} was given a Nostr key, which must never be sent to a server. Copy it again.")
    if name == "nwc_uri" or (name == "master_key" and ":" in secret):
        parse_nwc_uri(secret)
    return secret


def supplied(variable: str) -> str:
    """From the environment, else systemd's credentials, else Docker's secrets; empty if there is none."""
    if value := os.environ.get(variable):
        return value
    credentials = os.environ.get("CREDENTIALS_DIRECTORY")
    for folder in ([Path(credentials)] if credentials else []) + [DOCKER_SECRETS]:
        for path in (folder / variable, folder / variable.lower()):
            if os.path.isfile(path):
                return read_text(path, MAX_FILE_BYTES)
    return ""


def supplied_secrets() -> Secrets:
    return Secrets(**{name: clean_secret(name, supplied(variable_of(name))) for name in NAMES})


def read_secrets(path: Path) -> Secrets:
    try:
        stored = json.loads(read_text(path, MAX_FILE_BYTES))
        if stored["version"] > FORMAT_VERSION:
            raise UsageError(f"{path} was written by a newer Dormouse. Upgrade to open it.")
        return Secrets(**{name: clean_secret(name, stored.get(name, "")) for name in NAMES})
    except (ValueError, KeyError, TypeError, AttributeError):
        raise UsageError(f"{path} is damaged. Bring the agent back with `dormouse revive --force`.") from None


def write_secrets(path: Path, secrets: Secrets) -> None:
    write_atomically(path, json.dumps({"version": FORMAT_VERSION, **secrets.present()}, indent=2).encode())
