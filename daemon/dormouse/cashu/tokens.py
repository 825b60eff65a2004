"""Coins as text (NUT-00): `cashuA` and JSON is version 3, `cashuB` and CBOR is version 4."""

import base64
import io
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, Literal, NoReturn

import cbor2

from dormouse.base.ecash_text import from_base64
from dormouse.cashu import fields
from dormouse.cashu.amounts import MAX_COINS
from dormouse.cashu.errors import InvalidCashuError
from dormouse.cashu.keysets import MAX_UNIT_CHARS
from dormouse.cashu.proofs import Proof, total
from dormouse.cashu.urls import MAX_URL_CHARS, normal_mint_url

MAX_TOKEN_CHARS = 1_000_000  # holds 1,000 locked coins with their DLEQ proofs
MAX_MEMO_CHARS = 1000  # the rest is dropped
MAX_CBOR_DEPTH = 16  # a token has 6 levels

_HEAD = re.compile(r"(?:(?:web\+)?cashu:/{0,2})?cashu([a-z])", re.IGNORECASE | re.ASCII)
_DAMAGED = "The ecash token is cut off or damaged. Copy it again, whole."


@dataclass(frozen=True, slots=True)
class Token:
    mint: str
    proofs: tuple[Proof, ...]
    """Their keyset ids may be short: see `resolve_id`."""
    unit: str = "sat"
    memo: str | None = field(default=None, repr=False)

    @property
    def amount(self) -> int:
        """What the token claims, before the mint has been asked."""
        return total(self.proofs)


def encode(token: Token, version: Literal[3, 4] = 4) -> str:
    """Keyset ids stay as they are: every wallet reads full ones."""
    if version == 3:
        entry = {"mint": token.mint, "proofs": [proof.to_json() for proof in token.proofs]}
        body = {"token": [entry], "unit": token.unit} | ({"memo": token.memo} if token.memo else {})
        return "cashuA" + _to_base64(json.dumps(body, separators=(",", ":")).encode())
    groups = [
        {"i": bytes.fromhex(keyset_id), "p": [_to_v4(proof) for proof in proofs]}
        for keyset_id, proofs in groupby(token.proofs, lambda proof: proof.keyset_id)
    ]
    memo = {"d": token.memo} if token.memo else {}
    return "cashuB" + _to_base64(cbor2.dumps({"t": groups, **memo, "m": token.mint, "u": token.unit}))


def decode(text: str) -> Token:
    """Checks the form only. Whatever is glued to a whole token's end is ignored."""
    if len(text) > MAX_TOKEN_CHARS:
        raise InvalidCashuError(f"An ecash token has at most {MAX_TOKEN_CHARS:,} characters. Send it in parts.")
    text = "".join(text.split()).strip("\ufeff\"'`")
    head = _HEAD.match(text)
    if head is None:
        raise InvalidCashuError("That is not an ecash token, which starts with cashuA or cashuB.")
    if head[1] not in "AB":
        raise InvalidCashuError("The ecash token is of an unknown version. Send one that starts with cashuA or cashuB.")
    data = from_base64(text[head.end() :])
    return _read_v3(data) if head[1] == "A" else _read_v4(data)


def is_whole(text: str) -> bool:
    try:
        decode(text)
    except InvalidCashuError:
        return False
    return True


def _to_base64(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _read_v3(data: bytes) -> Token:
    try:
        body = fields.mapping(json.JSONDecoder().raw_decode(data.decode(errors="replace").lstrip())[0], "token")
    except (ValueError, RecursionError):
        raise InvalidCashuError(_DAMAGED) from None
    entries = [fields.mapping(entry, "token") for entry in fields.items(body.get("token"), "token", MAX_COINS)]
    mints = {_mint(entry.get("mint")) for entry in entries}
    if len(mints) != 1:
        raise InvalidCashuError("An ecash token must be of exactly one mint.")
    proofs = [proof for entry in entries for proof in fields.items(entry.get("proofs"), "list of proofs", MAX_COINS)]
    return _token(mints.pop(), proofs, body.get("unit"), body.get("memo"))


def _read_v4(data: bytes) -> Token:
    try:
        decoded = cbor2.load(
            io.BytesIO(data), semantic_decoders=_NoTags(), max_depth=MAX_CBOR_DEPTH, strict_hashable_types=True
        )
    except cbor2.CBORError:
        raise InvalidCashuError(_DAMAGED) from None
    body = fields.mapping(decoded, "token")
    proofs = [
        _from_v4(fields.mapping(proof, "proof"), group.get("i"))
        for group in fields.items(body.get("t"), "token", MAX_COINS)
        for proof in fields.items(fields.mapping(group, "token").get("p"), "list of proofs", MAX_COINS)
    ]
    return _token(_mint(body.get("m")), proofs, body.get("u"), body.get("d"))


class _NoTags(dict[int, Callable[..., Any]]):
    """Tokens use no CBOR tags, by which a stranger could have patterns compiled or huge fractions reduced."""

    def __missing__(self, _tag: int) -> NoReturn:
        raise cbor2.CBORDecodeError("a tag")


def _from_v4(proof: dict[Any, Any], keyset_id: object) -> dict[str, Any]:
    names = {"amount": "a", "secret": "s", "C": "c", "dleq": "d", "witness": "w"}
    return {"id": keyset_id} | {name: proof.get(letter) for name, letter in names.items()}


def _to_v4(proof: Proof) -> dict[str, Any]:
    short: dict[str, Any] = {"a": proof.amount, "s": proof.secret, "c": bytes.fromhex(proof.signature)}
    if proof.dleq and proof.dleq.r:
        short["d"] = {name: bytes.fromhex(value) for name, value in proof.dleq.to_json().items()}
    return short | ({"w": proof.witness} if proof.witness else {})


def _mint(value: object) -> str:
    return normal_mint_url(fields.text(value, "token's mint", MAX_URL_CHARS))


def _token(mint: str, listed: list[Any], unit: object, memo: object) -> Token:
    unit = fields.text(unit or "sat", "token's unit", MAX_UNIT_CHARS).lower()
    memo = memo[:MAX_MEMO_CHARS].encode(errors="replace").decode() if isinstance(memo, str) else None
    return Token(mint, read_proofs(listed), unit, memo or None)


def read_proofs(listed: object) -> tuple[Proof, ...]:
    """The coins of one payment, from their JSON: at least one, and none twice."""
    proofs = tuple(Proof.from_json(each) for each in fields.items(listed, "list of proofs", MAX_COINS))
    if not proofs or len({proof.secret for proof in proofs}) < len(proofs):
        raise InvalidCashuError("The ecash holds no proof, or the same one twice.")
    fields.number(total(proofs), "amount of the ecash")
    return proofs
