"""Takes secrets out of what a trace records. Pure, and linear in the length of the text."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from dormouse.base.text import encodable
from dormouse.config.identity import Identity

SHORTEST_SECRET_CHARS = 6  # a shorter one would match ordinary words

_FORMS = {
    "invoice": r"ln(?:bcrt|bc|tbs|tb|sb)\d{0,20}[munp]?1[02-9ac-hj-np-z]{50,}",
    "key": r"(?:nsec|ncryptsec)1[02-9ac-hj-np-z]{20,}|nostr\+?walletconnect:[^\s\"']+|sk-[\w-]{16,}",
    "token": r"cashu[ab][\w+/=-]{20,}|(?<=bearer )(?=[a-z]{0,15}[\d_-]|[a-z]{20})[\w.~+/=-]{16,}",
    "data": r"data:[\w.+/-]{1,100};base64,[\w+/=-]+",
    "code": r"(?:(?<=/approve )|(?<=/deny ))[2-9a-hjkmnp-z]{6}\b",
}
_SECRET = re.compile(
    r"(?:\b|(?<=\\n))(?:" + "|".join(f"(?P<{name}>{form})" for name, form in _FORMS.items()) + ")",
    re.IGNORECASE | re.ASCII,
)


def secrets_of(identity: Identity) -> list[str]:
    """Those that it has been given, which a server's error or a tool's result might repeat."""
    settings, found = identity.settings, [*identity.secrets.present().values()]
    found += [identity.settings.owner.webhook_url or ""]
    for server in settings.mcp.servers:
        found += [server.url or "", *(os.environ.get(name, "") for name in (*server.env, server.token_env or ""))]
    for connection in (identity.secrets.nwc_uri, identity.secrets.master_key):
        found += [value for name, value in parse_qsl(urlsplit(connection or "").query) if name == "secret"]
    return sorted({secret for secret in found if len(secret) >= SHORTEST_SECRET_CHARS}, key=len, reverse=True)


def redacted(value: Any, secrets: Iterable[str], codes: Iterable[str]) -> Any:
    """`value` is JSON. `codes` are those of approvals, which people type in either case."""
    any_code = "|".join(map(re.escape, codes))

    def clean(part: Any) -> Any:
        if isinstance(part, Mapping):
            return {clean(name): clean(each) for name, each in part.items()}
        if isinstance(part, list | tuple):
            return list(map(clean, part))
        if not isinstance(part, str):
            return part
        for secret in secrets:
            part = part.replace(secret, "[key left out]")
        part = _SECRET.sub(lambda found: f"[{found.lastgroup} left out]", encodable(part))
        return re.sub(any_code, "[code left out]", part, flags=re.IGNORECASE) if any_code else part

    return clean(value)
