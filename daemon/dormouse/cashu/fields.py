"""Checked reading of JSON and CBOR that a stranger or a mint wrote. Each function raises `InvalidCashuError`."""

import re
from typing import Any

from dormouse.cashu import curve
from dormouse.cashu.errors import InvalidCashuError

MAX_SATS = 21_000_000 * 10**8

_HEX = re.compile("[0-9a-fA-F]+")


def mapping(value: object, what: str) -> dict[Any, Any]:
    if not isinstance(value, dict):
        raise _malformed(what)
    return value


def items(value: object, what: str, most: int) -> list[Any]:
    if not isinstance(value, list):
        raise _malformed(what)
    if len(value) > most:
        raise InvalidCashuError(f"The {what} has more than {most} entries.")
    return value


def number(value: object, what: str, least: int = 0, most: int = MAX_SATS) -> int:
    if type(value) is not int or not least <= value <= most:
        raise _malformed(what)
    return value


def text(value: object, what: str, most: int) -> str:
    # JSON can spell half a surrogate pair, which nothing can hash or store.
    if not isinstance(value, str) or not 0 < len(value) <= most or value.encode(errors="replace").decode() != value:
        raise _malformed(what)
    return value


def hexadecimal(value: object, what: str, *sizes: int) -> str:
    """In small letters, from hex or from bytes. `sizes` are in bytes."""
    if isinstance(value, bytes):
        value = value.hex()
    if not isinstance(value, str) or len(value) / 2 not in sizes or not _HEX.fullmatch(value):
        raise _malformed(what)
    return value.lower()


def point(value: object, what: str) -> str:
    compressed = hexadecimal(value, what, 33)
    if not curve.is_point(compressed):
        raise _malformed(what)
    return compressed


def keyset_id(value: object) -> str:
    return hexadecimal(value, "keyset id", 8, 33)


def _malformed(what: str) -> InvalidCashuError:
    return InvalidCashuError(f"The {what} is missing or malformed.")
