"""Kinds of setting, each taking what people type and giving one clean form.

No message repeats the value: a secret pasted in the wrong place must not reach a log.
"""

import json
import re
from collections.abc import Callable
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field

from dormouse.base.errors import UsageError
from dormouse.base.network import NetworkPolicy
from dormouse.base.text import is_url
from dormouse.config.mcp import not_boolean
from dormouse.config.zones import find_zone
from dormouse.lightning.lnurl_links import clean_address
from dormouse.nostr.keys import npub_of, parse_pubkey
from dormouse.nostr.relay_lists import normalize_relay_url

MAX_SATS = 21_000_000 * 100_000_000
MAX_RELAYS = 20  # NIP-65 advises 2 to 4
WHOLE_NUMBER_ADVICE = "write a whole number in digits alone, such as 5000, with no comma, point or unit"

_NIP05 = re.compile(r"[a-z0-9._-]+@[a-z0-9-]+(\.[a-z0-9-]+)+")
_BARE_SITE = re.compile(r"[\w-]+(\.[\w-]+)+(/|$)")


def _checked(clean: Callable[[str], str]) -> AfterValidator:
    def validate(text: str) -> str:
        try:
            return clean(text)
        except UsageError as error:
            raise ValueError(str(error)) from None

    return AfterValidator(validate)


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _items(value: Any) -> Any:
    """A list given as text: `a,b`, `a b` or `["a", "b"]`."""
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith("["):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            raise ValueError('write a list as a,b or as ["a", "b"]') from None
    return value.replace(",", " ").split()


def _whole(value: Any) -> Any:
    """pydantic reads 5.000 as five, and to many people it is five thousand."""
    if isinstance(value, float) or (isinstance(value, str) and "." in value):
        raise ValueError(WHOLE_NUMBER_ADVICE)
    return not_boolean(value)


def _url(text: str, schemes: tuple[str, ...], example: str) -> str:
    if not is_url(text, schemes):
        raise ValueError(f"should be a URL such as {example}")
    return urlsplit(text).geturl()


def _server_url(text: str, example: str) -> str:
    parts = urlsplit(_url(text, ("http", "https"), example))
    if parts.username or parts.password or parts.query or parts.fragment:
        raise ValueError(f"should be the server's address alone, such as {example}; keys are kept apart")
    return f"{parts.scheme}://{parts.netloc.lower()}{parts.path.rstrip('/')}"


def model_url(text: str) -> str:
    return _server_url(text, "http://localhost:11434/v1").removesuffix("/chat/completions")


def _proxy_url(text: str) -> str:
    return str(NetworkPolicy(_url(text, ("socks5", "socks5h"), "socks5h://127.0.0.1:9050")).proxy)


def _lightning_address(text: str) -> str:
    if (address := clean_address(text)) is None:
        raise ValueError("should be a Lightning address such as name@example.com")
    return address


def _nip05(text: str) -> str:
    """Clients show the name `_` as the bare domain, so people write it that way."""
    name = text.lower().removeprefix("@")
    name = name if "@" in name else f"_@{name}"
    if not _NIP05.fullmatch(name):
        raise ValueError("should be a NIP-05 name such as name@example.com")
    return name


def _website(text: str) -> str:
    is_bare = _BARE_SITE.match(text)
    return _url(f"https://{text}" if is_bare else text, ("http", "https"), "https://example.com")


Lower = BeforeValidator(_lower)
Listed = BeforeValidator(_items)
Distinct = AfterValidator(lambda items: tuple(dict.fromkeys(items)))
Numeric = BeforeValidator(not_boolean)
Whole = BeforeValidator(_whole)

Sats = Annotated[int, Field(ge=0, le=MAX_SATS), Whole]
Count = Annotated[int, Field(ge=0, le=10**9), Whole]
PositiveCount = Annotated[int, Field(ge=1, le=10**9), Whole]
Seconds = Annotated[float, Field(ge=0, le=10**9), Numeric]
Interval = Annotated[float, Field(ge=0.1, le=10**9), Numeric]

Npub = Annotated[str, _checked(lambda text: npub_of(parse_pubkey(text)))]
Npubs = Annotated[tuple[Npub, ...], Field(max_length=3000), Listed, Distinct]
Timezone = Annotated[str, _checked(find_zone)]
Price = Annotated[float, Field(ge=0, le=10**9), Numeric]
WebhookUrl = Annotated[str, AfterValidator(lambda text: _url(text, ("http", "https"), "https://example.com/hook"))]
Relays = Annotated[
    tuple[Annotated[str, _checked(normalize_relay_url)], ...], Field(max_length=MAX_RELAYS), Listed, Distinct
]
WalletUrl = Annotated[str, AfterValidator(lambda text: _server_url(text, "https://wallet.example.com"))]
ModelUrl = Annotated[str, AfterValidator(model_url)]
PictureUrl = Annotated[str, AfterValidator(lambda text: _url(text, ("http", "https"), "https://example.com/mouse.png"))]
Website = Annotated[str, AfterValidator(_website)]
Nip05 = Annotated[str, AfterValidator(_nip05)]
ProxyUrl = Annotated[str, _checked(_proxy_url)]
LightningAddress = Annotated[str, AfterValidator(_lightning_address)]


def from_json(value: object) -> object:
    """A list of tables is given as JSON on the command line and in the environment."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise ValueError(
            'write a JSON list, such as [{"name": "time", "command": ["uvx", "mcp-server-time"]}]'
        ) from None
