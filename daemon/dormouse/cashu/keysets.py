"""A mint's keys, one for each amount, and what it charges for spending their coins (NUT-01, NUT-02)."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Protocol, Self

from dormouse.base.clock import is_past
from dormouse.cashu import fields
from dormouse.cashu.errors import InvalidCashuError

SHORT_ID_CHARS = 16
MAX_KEYS = 256  # mints have 64 at most
MAX_UNIT_CHARS = 32

_ID_CHARS = {"00": SHORT_ID_CHARS, "01": 66}


class OfKeyset(Protocol):
    @property
    def keyset_id(self) -> str: ...


@dataclass(frozen=True, slots=True)
class KeysetInfo:
    id: str
    unit: str
    active: bool
    """A mint signs only with active keysets, and still takes the coins of the others."""
    input_fee_ppk: int = 0
    """Thousandths of the unit, for each coin that is spent."""
    final_expiry: int | None = None
    """From then on the mint need not honour its coins."""

    @classmethod
    def from_json(cls, value: object) -> Self:
        entry = fields.mapping(value, "keyset")
        return cls(
            fields.keyset_id(entry.get("id")),
            fields.text(entry.get("unit"), "unit", MAX_UNIT_CHARS).lower(),
            entry.get("active") is True,
            fields.number(entry.get("input_fee_ppk") or 0, "input fee"),
            fields.number(entry.get("final_expiry") or 0, "keyset's expiry") or None,
        )


@dataclass(frozen=True, slots=True)
class Keyset:
    id: str
    keys: Mapping[int, str] = field(repr=False)

    @classmethod
    def verified(cls, info: KeysetInfo, keys: object) -> Self:
        """From the mint's JSON. The id commits to the keys, so a mint cannot mark one user with keys of their own."""
        read = read_keys(keys)
        if derive_id(info.id[:2], read, info.unit, info.input_fee_ppk, info.final_expiry) != info.id:
            raise InvalidCashuError("The keyset's keys do not match its id.")
        return cls(info.id, read)


def read_keys(value: object) -> dict[int, str]:
    keys = fields.mapping(value, "list of keys")
    if not 0 < len(keys) <= MAX_KEYS or not all(_is_amount(str(amount)) for amount in keys):
        raise InvalidCashuError("The keyset's amounts are malformed.")
    return {int(amount): fields.point(key, "mint's key") for amount, key in keys.items()}


def is_supported(keyset_id: object) -> bool:
    """A full id of version 00 or 01. Old mints also list keysets with ids in base64."""
    return isinstance(keyset_id, str) and len(keyset_id) == _ID_CHARS.get(keyset_id[:2])


def derive_id(
    version: str, keys: Mapping[int, str], unit: str = "sat", input_fee_ppk: int = 0, final_expiry: int | None = None
) -> str:
    ordered = sorted(keys.items())
    if version == "00":
        return "00" + sha256(bytes.fromhex("".join(key for _, key in ordered))).hexdigest()[:14]
    if version != "01":
        raise InvalidCashuError("The keyset is of an unknown version.")
    text = ",".join(f"{amount}:{key}" for amount, key in ordered) + f"|unit:{unit}"
    text += f"|input_fee_ppk:{input_fee_ppk}" if input_fee_ppk else ""
    text += f"|final_expiry:{final_expiry}" if final_expiry else ""
    return "01" + sha256(text.encode()).hexdigest()


def resolve_id(short_or_full: str, known_ids: Iterable[str]) -> str | None:
    """The full id that a token means. None if no keyset fits, or several do."""
    matches = {each for each in known_ids if short_or_full in (each, each[:SHORT_ID_CHARS])}
    return matches.pop() if len(matches) == 1 else None


def input_fee(proofs: Iterable[OfKeyset], infos: Mapping[str, KeysetInfo]) -> int:
    try:
        return -(-sum(infos[proof.keyset_id].input_fee_ppk for proof in proofs) // 1000)
    except KeyError:
        raise InvalidCashuError("The mint does not know the keyset of this ecash.") from None


def choose_active(infos: Iterable[KeysetInfo], now: float, unit: str = "sat") -> KeysetInfo | None:
    """The keyset for new coins: the one that lasts longest, then the cheapest, then the newer version."""
    usable = [each for each in infos if each.active and each.unit == unit and not is_past(each.final_expiry, now)]
    return max(usable, key=lambda each: (each.final_expiry or 2**63, -each.input_fee_ppk, each.id), default=None)


def _is_amount(text: str) -> bool:
    return text.isascii() and text.isdecimal() and len(text) <= 20 and not text.startswith("0")
