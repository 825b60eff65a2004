"""Blind signatures (NUT-00), and the proof that a mint signed with its published key (DLEQ, NUT-12).

Points are compressed and in hex. The NUTs call the secret's point Y, the blinding factor r, the blinded message B_,
the mint's key A or K, its blind signature C_, and the unblinded signature C.
"""

from hashlib import sha256
from itertools import count

from coincurve import PublicKey

ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141

_DOMAIN = b"Secp256k1_HashToCurve_Cashu_"


def is_point(text: str) -> bool:
    try:
        _point(text)
    except ValueError:
        return False
    return True


def hash_to_curve(message: bytes) -> PublicKey:
    digest = sha256(_DOMAIN + message).digest()
    counters = count()
    while True:  # every second try succeeds
        try:
            return PublicKey(b"\x02" + sha256(digest + next(counters).to_bytes(4, "little")).digest())
        except ValueError:
            continue


def blind(message: bytes, r: bytes) -> str:
    return _sum(hash_to_curve(message), PublicKey.from_valid_secret(r)).format().hex()


def unblind(blind_signature: str, r: bytes, mint_key: str) -> str:
    """Raises ValueError if the result is no point."""
    return _sum(_point(blind_signature), _point(mint_key).multiply(_negated(r))).format().hex()


def challenge(*points: PublicKey) -> bytes:
    return sha256("".join(each.format(compressed=False).hex() for each in points).encode()).digest()


def proves_blind_signature(e: bytes, s: bytes, mint_key: str, blinded: str, blind_signature: str) -> bool:
    try:
        key, signature, minus_e = _point(mint_key), _point(blind_signature), _negated(e)
        first = _sum(PublicKey.from_secret(s), key.multiply(minus_e))
        second = _sum(_point(blinded).multiply(s), signature.multiply(minus_e))
    except ValueError:  # a number out of range, or a sum at infinity
        return False
    return challenge(first, second, key, signature) == e


def proves_signature(e: bytes, s: bytes, r: bytes, mint_key: str, message: bytes, signature: str) -> bool:
    """For a third party, who blinds the message and the signature again with the first owner's `r`."""
    try:
        blind_signature = _sum(_point(signature), _point(mint_key).multiply(r)).format().hex()
        return proves_blind_signature(e, s, mint_key, blind(message, r), blind_signature)
    except ValueError:
        return False


def scalar(number: int) -> bytes:
    return (number % ORDER).to_bytes(32)


def _negated(number: bytes) -> bytes:
    return scalar(-int.from_bytes(number))


def _point(text: str) -> PublicKey:
    return PublicKey(bytes.fromhex(text))


def _sum(first: PublicKey, second: PublicKey) -> PublicKey:
    return PublicKey.combine_keys([first, second])
