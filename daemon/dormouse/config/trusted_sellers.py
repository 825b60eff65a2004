"""`market.trusted_sellers`: whom the agent may pay without approval, and how many sats a day each."""

import re
from typing import Annotated

from pydantic import BeforeValidator

from dormouse.base.errors import UsageError
from dormouse.config.values import Sats, from_json

MAX_SELLERS = 200
MAX_CHARS = 200_000

_ADVICE = "write SELLER=SATS for each, with commas between, such as npub1...=100,https://example.com=50"


def _pairs(value: object) -> list[tuple[str, object]]:
    if isinstance(value, str):
        if len(value) > MAX_CHARS:
            raise ValueError(f"shorten it to {MAX_CHARS:,} characters")
        if value.lstrip().startswith(("{", "[")):
            try:
                return _pairs(from_json(value))
            except ValueError:
                raise ValueError(_ADVICE) from None
        value = "=".join(map(str.strip, value.split("="))).replace(",", " ").split()
    if isinstance(value, dict):
        return list(value.items())
    if not isinstance(value, list) or not all(isinstance(each, str) and "=" in each for each in value):
        raise ValueError(_ADVICE)
    return [(name, sats) for name, _, sats in (each.rpartition("=") for each in value)]


def _seller(text: str) -> str:
    from dormouse.config.sellers import read_seller, read_service

    try:
        seller = read_seller(text)
        is_site = re.fullmatch("https?://[^/]+", seller)
        names_a_page = is_site and read_service(text).name.rstrip("/") != seller
    except UsageError:
        raise ValueError("a seller is an npub, a site such as https://example.com, or its /skills/AGENT") from None
    if names_a_page:  # the owner would believe that the trust ends with that path
        raise ValueError("trust covers a whole site, so name it without a path, unless that is /skills/AGENT")
    return seller


def _read(value: object) -> dict[str, object]:
    if len(pairs := _pairs(value)) > MAX_SELLERS:
        raise ValueError(f"list at most {MAX_SELLERS}")
    if any(isinstance(sats, dict) for _, sats in pairs):  # TOML reads a bare name's dots as tables
        raise ValueError('put each site in "straight quotes"')
    sellers = {_seller(name): sats for name, sats in pairs}
    if len(sellers) < len(pairs):
        raise ValueError("name each seller once")
    return sellers


TrustedSellers = Annotated[dict[str, Sats], BeforeValidator(_read)]
