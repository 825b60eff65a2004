"""Reads the demand for payment in a WWW-Authenticate header: L402, or LSAT as it was first called. Pure."""

import re
from dataclasses import dataclass

from dormouse.base.text import is_token

MAX_HEADER_CHARS = 64_000  # some sellers repeat a long macaroon under each name and scheme

# A word by itself is a scheme, and one with a value is a parameter of the scheme before it.
_PART = re.compile(r'([\w-]+)(?:\s*=\s*(?:"([^"]*)"|([^\s,]*)))?')


@dataclass(frozen=True, slots=True, repr=False)
class Challenge:
    scheme: str
    token: str
    invoice: str


def read_challenge(header: str) -> Challenge | None:
    """Among other schemes' challenges, as several headers are joined by commas."""
    schemes: dict[str, dict[str, str]] = {}
    current: dict[str, str] = {}
    for part in _PART.finditer(header[:MAX_HEADER_CHARS]):
        if part.lastindex == 1:
            schemes.setdefault(part[1].upper(), current := {})
        else:
            current.setdefault(part[1].lower(), (part[2] or part[3] or "").strip())
    for scheme in ("L402", "LSAT"):
        found = schemes.get(scheme, {})
        if is_token(token := found.get("macaroon") or found.get("token", "")) and found.get("invoice"):
            return Challenge(scheme, token, found["invoice"])
    return None
