"""Sats, as people type them."""

import re

_AMOUNT = re.compile(r"(\d{1,12}|\d{1,3}(?:[,_ ]\d{3}){1,3})\s*(?:sats?)?[.!]?", re.IGNORECASE | re.ASCII)


def parse_sats(text: str) -> int | None:
    """1.000 is not taken: it is a thousand to some and one to others."""
    found = _AMOUNT.fullmatch(text.strip())
    return int(re.sub(r"\D", "", found[1])) if found else None
