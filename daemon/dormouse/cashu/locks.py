"""Coins and mint quotes that only one key can claim (NUT-10, NUT-11, NUT-20)."""

import hmac
import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from enum import Enum
from hashlib import sha256

from dormouse.cashu import curve, fields
from dormouse.cashu.proofs import Output, Proof, make_output
from dormouse.nostr.curve import KeyPair

_CONDITIONS = ("sigflag", "pubkeys", "n_sigs", "locktime", "refund", "n_sigs_refund")


class Lock(Enum):
    NONE = "none"
    """Whoever holds the coin can spend it."""
    OURS = "ours"
    """For now, our signature alone spends it, and nobody else's does."""
    OTHER = "other"
    """Another key's, shared, expired, malformed, or of a kind that we cannot open."""


class SigningKey:
    def __init__(self, secret: bytes) -> None:
        self._pair = KeyPair(secret)
        self.public = "02" + self._pair.public.hex()
        """Signatures ignore the first byte, which NIP-61 leaves out and takes to be 02."""

    def sign(self, message: bytes) -> str:
        # With no randomness a repeated request is the same request, which a mint may answer from its cache.
        return self._pair.sign(sha256(message).digest(), bytes(32)).hex()


def locked_output(
    amount: int, keyset_id: str, pubkey: str, entropy: bytes, tags: Iterable[Sequence[str]] = ()
) -> Output:
    """The same `entropy` gives the same output again, so each coin needs its own. `pubkey` may lack its first byte."""
    data = fields.point("02" + pubkey if len(pubkey) == 64 else pubkey, "key to lock to")
    nonce, r = (hmac.digest(entropy, purpose, "sha256") for purpose in (b"nonce", b"blinding factor"))
    secret = _compact(["P2PK", {"nonce": nonce.hex(), "data": data, "tags": [*tags]}])
    return make_output(amount, keyset_id, secret, curve.scalar(int.from_bytes(r)))


def lock_of(proof: Proof, our_public: str, now: float) -> Lock:
    if not proof.secret.lstrip().startswith("["):
        return Lock.NONE
    try:
        parsed = json.loads(proof.secret)
    except (ValueError, RecursionError):
        return Lock.OTHER
    match parsed:
        case ["P2PK", {"data": str(key)} as body] if _is_same_key(key, our_public):
            conditions = _conditions(body.get("tags") or [])
            if conditions is not None and _leave_it_to(our_public, conditions, now):
                return Lock.OURS
    return Lock.OTHER


def unlock(proof: Proof, key: SigningKey) -> Proof:
    return replace(proof, witness=_compact({"signatures": [key.sign(proof.secret.encode())]}))


def quote_message(quote_id: str, outputs: Iterable[Output]) -> bytes:
    """What the owner of a locked mint quote signs."""
    return (quote_id + "".join(output.blinded for output in outputs)).encode()


def amended_quote_message(quote_id: str, outputs: Iterable[Output]) -> bytes:
    """The same for newer mints, whose message also covers the amounts."""
    parts = [quote_id.encode()]
    for output in outputs:
        parts += [output.amount.to_bytes((output.amount.bit_length() + 7) // 8), bytes.fromhex(output.blinded)]
    return b"Cashu_MintQuoteSig_v1" + b"".join(len(part).to_bytes(4) + part for part in parts)


def _conditions(tags: object) -> dict[str, list[str]] | None:
    """None if the tags are malformed. Other tags than conditions are notes, which mints ignore."""
    if not isinstance(tags, list) or not all(isinstance(tag, list) and tag for tag in tags):
        return None
    known = [tag for tag in tags if tag[0] in _CONDITIONS]
    conditions = {name: [str(value) for value in values] for name, *values in known}
    return conditions if len(conditions) == len(known) else None


def _leave_it_to(public: str, conditions: dict[str, list[str]], now: float) -> bool:
    if conditions.get("sigflag", ["SIG_INPUTS"]) != ["SIG_INPUTS"] or conditions.get("n_sigs", ["1"]) != ["1"]:
        return False
    if not all(_is_same_key(key, public) for key in conditions.get("pubkeys", [])):
        return False
    match conditions.get("locktime"):
        case None:
            return True  # refund keys count only after a locktime
        case [locktime] if locktime.isascii() and locktime.isdecimal() and len(locktime) <= 20:
            return now < int(locktime)
    return False


def _is_same_key(key: str, public: str) -> bool:
    return key[:2] in ("02", "03") and key[2:].lower() == public[-64:]


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))
