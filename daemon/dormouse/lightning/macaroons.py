"""Macaroons in their second binary format, with first-party caveats alone, as L402 uses them."""

import base64
import hmac
from collections.abc import Iterator, Sequence

_VERSION, _END, _LOCATION, _IDENTIFIER, _SIGNATURE = 2, 0, 1, 2, 6
MAX_CHARS = 16_000


def bake(key: bytes, identifier: bytes, caveats: Sequence[bytes]) -> str:
    sections = b"".join(_field(_IDENTIFIER, each) + bytes([_END]) for each in (identifier, *caveats))
    signature = _field(_SIGNATURE, _signature(key, [identifier, *caveats]))
    return base64.b64encode(bytes([_VERSION]) + sections + bytes([_END]) + signature).decode()


def verify(key: bytes, text: str) -> list[bytes] | None:
    """Its identifier and then its caveats, to which its holder may have added. None unless that key baked it."""
    try:
        data = base64.urlsafe_b64decode(text[:MAX_CHARS] + "==")  # which reads either alphabet
        *fields, (last, signature) = _fields(data[1:])
    except (ValueError, IndexError):
        return None
    parts = [value for kind, value in fields if kind == _IDENTIFIER]
    is_known = data[0] == _VERSION and last == _SIGNATURE and all(k in (_LOCATION, _IDENTIFIER) for k, _ in fields)
    return parts if is_known and parts and hmac.compare_digest(signature, _signature(key, parts)) else None


def _signature(key: bytes, parts: Sequence[bytes]) -> bytes:
    signature = hmac.digest(b"macaroons-key-generator", key, "sha256")
    for part in parts:
        signature = hmac.digest(signature, part, "sha256")
    return signature


def _field(kind: int, value: bytes) -> bytes:
    head, length = [kind], len(value)
    while length > 127:
        head.append(length & 127 | 128)
        length >>= 7
    return bytes([*head, length]) + value


def _fields(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Raises IndexError if they are cut short."""
    at = 0
    while at < len(data):
        kind, at = data[at], at + 1
        if kind == _END:
            continue
        length = 0
        for shift in (0, 7, 14):
            byte, at = data[at], at + 1
            length |= (byte & 127) << shift
            if byte < 128:
                break
        yield kind, data[at : at + length]
        at += length
