"""What can be bought, and who sells it: a URL or a tool of a Nostr key, each in one spelling. Pure."""

import re
import string
from dataclasses import dataclass
from urllib.parse import urlsplit

from dormouse.base.errors import UsageError
from dormouse.base.text import is_url
from dormouse.nostr.keys import from_bech32, is_hex_key, npub_of, parse_pubkey, read_records, tidy_key_text

MAX_TARGET_CHARS = 5000  # an nprofile may be that long
MAX_PURCHASE_SATS = 100_000_000

_FORMS = "a URL such as https://example.com/skills/shop/answer, or NPUB/TOOL"
_DEFAULT_PORTS = {"http": 80, "https": 443}
_TOOL = re.compile(r"[\w.:/-]{1,128}", re.ASCII)  # as MCP names them
# One daemon sells for many agents. The path has no escapes, with which a server could read it as another's.
_STALL = re.compile(r"((?:/[\w.~-]+)*?/skills/[\w-]+)(?:/([\w-]+))?/?", re.ASCII)
_RELAY_RECORD = 1


@dataclass(frozen=True, slots=True)
class WebService:
    url: str

    @property
    def name(self) -> str:
        return self.url

    @property
    def plain_name(self) -> str:
        """The same for each way of typing it: without a trailing slash, and for a skill in lower case."""
        address, mark, query = self.url.partition("?")
        return (f"{self.seller}/{self.skill}" if self.skill else address.rstrip("/")) + mark + query

    @property
    def origin(self) -> str:
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc}"

    @property
    def seller(self) -> str:
        """The origin; or, for a path like /skills/AGENT/SKILL, that agent's catalogue."""
        stall = _STALL.fullmatch(urlsplit(self.url).path)
        return self.origin + (stall[1].lower() if stall else "")

    @property
    def skill(self) -> str | None:
        """If its path is like /skills/AGENT/SKILL."""
        stall = _STALL.fullmatch(urlsplit(self.url).path)
        return stall[2].lower() if stall and stall[2] else None

    def is_sold_by(self, seller: str) -> bool:
        """An origin stands for every agent that sells there."""
        return seller in (self.seller, self.origin)


@dataclass(frozen=True, slots=True)
class NostrService:
    pubkey: str
    tool: str
    relays: tuple[str, ...] = ()  # an nprofile's hints, which a stranger may have chosen

    @property
    def name(self) -> str:
        return f"{self.seller}/{self.tool}"

    plain_name = name

    @property
    def seller(self) -> str:
        return npub_of(self.pubkey)

    def is_sold_by(self, seller: str) -> bool:
        return seller == self.seller


Service = WebService | NostrService


def read_service(text: str) -> Service:
    """Raises UsageError, which never quotes the text."""
    key, _, tool = (text := _tidy(text)).partition("/")
    if not _is_key(key):
        return _web_service(text)
    pubkey, tool = parse_pubkey(key), tool.strip().strip("/")
    if not _TOOL.fullmatch(tool):
        raise UsageError("Name the tool after the key, as in NPUB/TOOL, with letters, digits, - and _ only.")
    return NostrService(pubkey, tool, _relay_hints(key))


def read_seller(text: str) -> str:
    """The seller that a key, an origin or any of their services names, as `Service.seller` spells it."""
    key = (text := _tidy(text)).partition("/")[0]
    return npub_of(parse_pubkey(key)) if _is_key(key) else _web_service(text).seller


def _tidy(text: str) -> str:
    if len(text) > MAX_TARGET_CHARS:
        raise UsageError(f"A service's address has at most {MAX_TARGET_CHARS:,} characters.")
    return re.sub("(?i)^nostr:(//)?", "", text.strip(string.whitespace + "\ufeff\xa0\"'`<>"))


def _is_key(text: str) -> bool:
    key = tidy_key_text(text).removeprefix("@")
    return is_hex_key(key) or ("." not in key and key.startswith(("npub1", "nprofile1", "nsec1", "ncryptsec1")))


def _relay_hints(key: str) -> tuple[str, ...]:
    if not (key := tidy_key_text(key).removeprefix("@")).startswith("nprofile1"):
        return ()
    hint = read_records(from_bech32("nprofile", key)).get(_RELAY_RECORD, b"").decode(errors="replace")
    return (hint,) if is_url(hint, ("ws", "wss")) else ()


def _web_service(text: str) -> WebService:
    url = text if "://" in text else f"https://{text.removeprefix('//')}"
    if not is_url(url) or ("://" not in text and not re.search(r"[.:]", text.partition("/")[0])):
        raise UsageError(f"A service is {_FORMS}.")
    parts = urlsplit(url)
    if "@" in parts.netloc:
        raise UsageError(f"A service's address has no user name or password. It is {_FORMS}.")
    try:
        host = (parts.hostname or "").rstrip(".").encode("idna").decode()
    except UnicodeError:
        host = ""
    if not re.fullmatch(r"[\w.:-]+", host):
        raise UsageError(f"A service is {_FORMS}.")
    port = "" if parts.port in (None, _DEFAULT_PORTS[parts.scheme]) else f":{parts.port}"
    query = f"?{parts.query}" if parts.query else ""
    return WebService(f"{parts.scheme}://{f'[{host}]' if ':' in host else host}{port}{_plain_path(parts.path)}{query}")


def _plain_path(path: str) -> str:
    """Without `.` and `..`, which would make one seller's address lead to another."""
    kept: list[str] = []
    for part in path.split("/")[1:]:
        if part == "..":
            del kept[-1:]
        elif part != ".":
            kept.append(part)
    return "/" + "/".join(kept)
