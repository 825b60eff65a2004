"""A mint's answers, checked. Each reader raises `InvalidCashuError`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from dormouse.cashu import fields
from dormouse.cashu.amounts import MAX_COINS
from dormouse.cashu.errors import InvalidCashuError
from dormouse.cashu.keysets import Keyset, KeysetInfo, is_supported
from dormouse.cashu.proofs import Output, Signature
from dormouse.lightning.invoices import MAX_INVOICE_CHARS

MAX_KEYSETS = 1000
MAX_QUOTE_ID_CHARS = 200
MAX_NAME_CHARS = 100

Body = dict[str, Any]
MintState = Literal["UNPAID", "PAID", "ISSUED"]
MeltState = Literal["UNPAID", "PENDING", "PAID"]
ProofState = Literal["UNSPENT", "PENDING", "SPENT"]
_State = TypeVar("_State")

# Nutshell's mint quote is PENDING while it signs. CDK's melt quote can be FAILED or UNKNOWN.
_MINT_STATES: dict[str, MintState] = {"UNPAID": "UNPAID", "PAID": "PAID", "PENDING": "PAID", "ISSUED": "ISSUED"}
_MELT_STATES: dict[str, MeltState] = {
    "UNPAID": "UNPAID",
    "FAILED": "UNPAID",
    "PENDING": "PENDING",
    "UNKNOWN": "PENDING",
    "PAID": "PAID",
}
_PROOF_STATES: dict[str, ProofState] = {"UNSPENT": "UNSPENT", "PENDING": "PENDING", "SPENT": "SPENT"}


@dataclass(frozen=True, slots=True)
class MintInfo:
    name: str
    nuts: frozenset[int]
    """The optional NUTs that it supports; 4 and 5 only if it takes and pays Lightning invoices in sats."""
    description_in_invoices: bool = False
    min_mint_sats: int | None = None


@dataclass(frozen=True, slots=True)
class MintQuote:
    id: str = field(repr=False)  # unless the quote is locked, its id is enough to take the ecash
    invoice: str = field(repr=False)
    """As the mint wrote it: check its amount before anyone pays it."""
    state: MintState
    expiry: int | None
    pubkey: str | None = None


@dataclass(frozen=True, slots=True)
class MeltQuote:
    id: str = field(repr=False)
    amount: int
    fee_reserve: int
    state: MeltState
    expiry: int | None
    preimage: str | None = field(default=None, repr=False)
    """Not checked against the invoice. A mint that paid one of its own invoices may have none."""
    change: tuple[Signature, ...] = ()
    """For the first blank outputs, in order."""


def read_info(body: Body) -> MintInfo:
    nuts = {
        int(number): entry
        for number, entry in fields.mapping(body.get("nuts"), "list of NUTs").items()
        if re.fullmatch("[0-9]{1,3}", number) and isinstance(entry, dict)
    }
    mint, melt = _lightning_method(nuts.get(4, {})), _lightning_method(nuts.get(5, {}))
    supported = {number for number, entry in nuts.items() if entry.get("supported") and number not in (4, 5)}
    supported |= {number for number, method in ((4, mint), (5, melt)) if method}
    options = fields.mapping(mint.get("options") or mint, "list of options")  # older mints have them in the method
    name = "".join(filter(str.isprintable, str(body.get("name") or "")[:MAX_NAME_CHARS]))
    return MintInfo(name, frozenset(supported), options.get("description") is True, _limit(mint.get("min_amount")))


def read_keysets(body: Body) -> list[KeysetInfo]:
    return [KeysetInfo.from_json(entry) for entry in _keyset_entries(body) if is_supported(entry.get("id"))]


def read_keyset(body: Body, info: KeysetInfo) -> Keyset:
    keys = next((entry.get("keys") for entry in _keyset_entries(body) if entry.get("id") == info.id), None)
    return Keyset.verified(info, keys)


def read_mint_quote(body: Body, expected_id: str | None = None) -> MintQuote:
    return MintQuote(
        _quote_id(body, expected_id),
        fields.text(body.get("request"), "invoice", MAX_INVOICE_CHARS),
        _state(body, _MINT_STATES),
        _expiry(body),
        fields.point(body["pubkey"], "quote's key") if body.get("pubkey") else None,
    )


def read_melt_quote(body: Body, expected_id: str | None = None) -> MeltQuote:
    preimage = str(body.get("payment_preimage")).lower()
    return MeltQuote(
        _quote_id(body, expected_id),
        fields.number(body.get("amount"), "quote's amount", least=1),
        fields.number(body.get("fee_reserve"), "fee reserve"),
        _state(body, _MELT_STATES),
        _expiry(body),
        preimage if re.fullmatch("[0-9a-f]{64}", preimage) and preimage.strip("0") else None,
        tuple(_signatures(body.get("change") or [])),
    )


def read_signatures(body: Body, outputs: Sequence[Output]) -> list[Signature]:
    signatures = _signatures(body.get("signatures"))
    if [(each.amount, each.keyset_id) for each in signatures] != [(each.amount, each.keyset_id) for each in outputs]:
        raise InvalidCashuError("The signatures are not for the coins that were asked for.")
    return signatures


def read_states(body: Body, ys: Sequence[str]) -> dict[str, ProofState]:
    entries = [fields.mapping(each, "state") for each in fields.items(body.get("states"), "list of states", len(ys))]
    states = {fields.hexadecimal(entry.get("Y"), "proof's name", 33): _state(entry, _PROOF_STATES) for entry in entries}
    if states.keys() != set(ys):
        raise InvalidCashuError("The states are not of the proofs that were asked about.")
    return states


def read_restored(body: Body, outputs: Sequence[Output]) -> list[tuple[Output, Signature]]:
    echoed = fields.items(body.get("outputs"), "list of outputs", len(outputs))
    blinded = [fields.hexadecimal(fields.mapping(each, "output").get("B_"), "output", 33) for each in echoed]
    signatures = _signatures(body.get("signatures", body.get("promises")))  # the second is its older name
    signed = dict(zip(blinded, signatures, strict=False))
    if not len(signed) == len(blinded) == len(signatures) or not signed.keys() <= {each.blinded for each in outputs}:
        raise InvalidCashuError("The restored signatures are not for the coins that were asked about.")
    return [(output, signed[output.blinded]) for output in outputs if output.blinded in signed]


def _lightning_method(nut: Body) -> Body:
    methods = [] if nut.get("disabled") else fields.items(nut.get("methods") or [], "list of methods", MAX_KEYSETS)
    offered = (each for each in methods if isinstance(each, dict))
    return next((each for each in offered if (each.get("method"), each.get("unit")) == ("bolt11", "sat")), {})


def _limit(value: object) -> int | None:
    return value if type(value) is int and value > 0 else None


def _keyset_entries(body: Body) -> list[Body]:
    listed = fields.items(body.get("keysets"), "list of keysets", MAX_KEYSETS)
    return [fields.mapping(each, "keyset") for each in listed]


def _signatures(value: object) -> list[Signature]:
    return [Signature.from_json(each) for each in fields.items(value, "list of signatures", MAX_COINS)]


def _quote_id(body: Body, expected: str | None) -> str:
    quote_id = fields.text(body.get("quote"), "quote's id", MAX_QUOTE_ID_CHARS)
    if expected not in (None, quote_id) or (body.get("unit") or "sat") != "sat":
        raise InvalidCashuError("The quote is not the one that was asked for.")
    return quote_id


def _expiry(body: Body) -> int | None:
    return fields.number(body.get("expiry") or 0, "quote's expiry") or None


def _state(body: Body, known: dict[str, _State]) -> _State:
    if (state := known.get(str(body.get("state")))) is None:
        raise InvalidCashuError("The state is missing or unknown.")
    return state
