"""BIP-340 signatures and ECDH, from the libsecp256k1 that coincurve ships.

Two calls go to coincurve's C binding, because its classes fall short. `PrivateKey.sign_schnorr` derives the
key pair again for each signature and then verifies its own work. `PrivateKey.ecdh` hashes the result, which
Nostr does not, and the usual way round that, `PublicKey.multiply`, takes a time that depends on the secret
while a stranger chooses the point.
"""

import os
from typing import Any

from coincurve import GLOBAL_CONTEXT, PublicKey, PublicKeyXOnly
from coincurve._libsecp256k1 import ffi, lib  # type: ignore[import-not-found]

KEY_BYTES = 32

_CONTEXT = GLOBAL_CONTEXT.ctx


def _copy_x(output: Any, x: Any, _y: Any, _data: Any) -> int:
    ffi.memmove(output, x, KEY_BYTES)
    return 1


# A callback needs writable, executable memory, so systemd's MemoryDenyWriteExecute must stay off.
_UNHASHED_X = ffi.callback("secp256k1_ecdh_hash_function", _copy_x)


class KeyPair:
    """A secret and its x-only public key, derived once. Every method raises ValueError for a bad key."""

    __slots__ = ("_pair", "public", "secret")

    def __init__(self, secret: bytes) -> None:
        self._pair = ffi.new("secp256k1_keypair *")
        if len(secret) != KEY_BYTES or not lib.secp256k1_keypair_create(_CONTEXT, self._pair, secret):
            raise ValueError("not a secp256k1 secret key")
        point = ffi.new("secp256k1_xonly_pubkey *")
        lib.secp256k1_keypair_xonly_pub(_CONTEXT, point, ffi.NULL, self._pair)
        self.secret = secret
        self.public = PublicKeyXOnly(point).format()

    def sign(self, digest: bytes, randomness: bytes | None = None) -> bytes:
        randomness = randomness or os.urandom(32)
        if len(digest) != 32 or len(randomness) != 32:
            raise ValueError("a digest and its randomness are 32 bytes each")
        signature = ffi.new("unsigned char[64]")
        if not lib.secp256k1_schnorrsig_sign32(_CONTEXT, signature, digest, self._pair, randomness):
            raise ValueError("signing failed")
        return bytes(ffi.buffer(signature))

    def shared_x(self, public: bytes) -> bytes:
        point = PublicKey(b"\x02" + public).public_key
        output = ffi.new("unsigned char[32]")
        if not lib.secp256k1_ecdh(_CONTEXT, output, point, self.secret, _UNHASHED_X, ffi.NULL):
            raise ValueError("key agreement failed")
        return bytes(ffi.buffer(output))


def _point(public: bytes) -> PublicKeyXOnly | None:
    if len(public) != KEY_BYTES:  # coincurve would read 32 bytes, however few it was given
        return None
    try:
        return PublicKeyXOnly(public)
    except ValueError:
        return None


def is_on_curve(public: bytes) -> bool:
    return _point(public) is not None


def verify(public: bytes, message: bytes, signature: bytes) -> bool:
    point = _point(public)
    return point is not None and len(signature) == 64 and point.verify(signature, message)
