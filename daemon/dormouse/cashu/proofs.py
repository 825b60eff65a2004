"""A coin's life: an `Output` goes to the mint, a `Signature` comes back, and the two make a `Proof`."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from dormouse.cashu import curve, fields
from dormouse.cashu.errors import InvalidCashuError
from dormouse.cashu.keysets import Keyset

MAX_SECRET_CHARS = 1024  # also of a witness. Nutshell refuses more, with the codes that mean reused outputs


@dataclass(frozen=True, slots=True)
class Dleq:
    """Shows that the mint signed with its published key. Only a proof's has `r`, which must not reach the mint."""

    e: str
    s: str
    r: str | None = field(default=None, repr=False)

    @classmethod
    def from_json(cls, value: object) -> Self | None:
        if not value:
            return None
        dleq = fields.mapping(value, "DLEQ proof")
        e, s = (fields.hexadecimal(dleq.get(name), "DLEQ proof", 32) for name in "es")
        return cls(e, s, fields.hexadecimal(dleq["r"], "DLEQ proof", 32) if dleq.get("r") else None)

    def to_json(self) -> dict[str, str]:
        return {"e": self.e, "s": self.s} | ({"r": self.r} if self.r else {})


@dataclass(frozen=True)
class Proof:
    """A coin. Whoever knows `secret` and `signature` can spend it, unless the secret is a lock."""

    amount: int
    keyset_id: str
    secret: str = field(repr=False)
    signature: str = field(repr=False)
    dleq: Dleq | None = field(default=None, repr=False)
    witness: str | None = field(default=None, repr=False)

    @cached_property
    def y(self) -> str:
        """The coin's name at the mint, which does not help to spend it."""
        return curve.hash_to_curve(self.secret.encode()).format().hex()

    @classmethod
    def from_json(cls, value: object) -> Self:
        proof = fields.mapping(value, "proof")
        witness = proof.get("witness")  # some wallets write an object; a witness of our own replaces it anyway
        return cls(
            fields.number(proof.get("amount"), "proof's amount", least=1),
            fields.keyset_id(proof.get("id")),
            fields.text(proof.get("secret"), "proof's secret", MAX_SECRET_CHARS),
            fields.point(proof.get("C"), "proof's signature"),
            Dleq.from_json(proof.get("dleq")),
            fields.text(witness, "proof's witness", MAX_SECRET_CHARS) if witness and isinstance(witness, str) else None,
        )

    def to_json(self) -> dict[str, Any]:
        return self.to_input() | ({"dleq": self.dleq.to_json()} if self.dleq else {})

    def to_input(self) -> dict[str, Any]:
        """For the mint, which could tell from the DLEQ proof to whom it gave the coin."""
        plain = {"amount": self.amount, "id": self.keyset_id, "secret": self.secret, "C": self.signature}
        return plain | ({"witness": self.witness} if self.witness else {})


@dataclass(frozen=True, slots=True)
class Output:
    """A coin that the mint has yet to sign. The mint sees only `blinded`."""

    amount: int
    keyset_id: str
    secret: str = field(repr=False)
    r: bytes = field(repr=False)
    blinded: str

    def to_json(self) -> dict[str, Any]:
        return {"amount": self.amount, "id": self.keyset_id, "B_": self.blinded}


@dataclass(frozen=True, slots=True)
class Signature:
    amount: int
    keyset_id: str
    blinded_signature: str
    dleq: Dleq | None = None

    @classmethod
    def from_json(cls, value: object) -> Self:
        signature = fields.mapping(value, "signature")
        return cls(
            fields.number(signature.get("amount"), "signature's amount", least=1),
            fields.keyset_id(signature.get("id")),
            fields.point(signature.get("C_"), "blind signature"),
            Dleq.from_json(signature.get("dleq")),
        )


def total(coins: Iterable[Proof | Output | Signature]) -> int:
    return sum(coin.amount for coin in coins)


def make_output(amount: int, keyset_id: str, secret: str, r: bytes) -> Output:
    return Output(amount, keyset_id, secret, r, curve.blind(secret.encode(), r))


def unblind(output: Output, signature: Signature, keyset: Keyset) -> Proof:
    """The amount is the signature's, since the mint chooses it for change. A DLEQ proof, if there is one, must hold."""
    key = keyset.keys.get(signature.amount)
    if key is None or signature.keyset_id != keyset.id:
        raise InvalidCashuError("The mint signed with a key that is not in the keyset.")
    dleq = signature.dleq
    if dleq:
        e, s = bytes.fromhex(dleq.e), bytes.fromhex(dleq.s)
        if not curve.proves_blind_signature(e, s, key, output.blinded, signature.blinded_signature):
            raise InvalidCashuError("The mint did not sign with its published key.")
        dleq = Dleq(dleq.e, dleq.s, output.r.hex())
    try:
        unblinded = curve.unblind(signature.blinded_signature, output.r, key)
    except ValueError:
        raise InvalidCashuError("The mint's signature is malformed.") from None
    return Proof(signature.amount, keyset.id, output.secret, unblinded, dleq)


def has_valid_dleq(proof: Proof, keyset: Keyset) -> bool:
    """True shows that the mint signed the coin, not that it is unspent. Many wallets send no DLEQ proof."""
    key, dleq = keyset.keys.get(proof.amount), proof.dleq
    if key is None or dleq is None or dleq.r is None:
        return False
    e, s, r = (bytes.fromhex(each) for each in (dleq.e, dleq.s, dleq.r))
    return curve.proves_signature(e, s, r, key, proof.secret.encode(), proof.signature)
