"""Everything secret in a wallet, derived from twelve words that other Cashu wallets restore (NUT-13).

The labels here are part of the stored format: with another label, an agent's key opens an empty wallet.
"""

import hmac
from collections.abc import Iterable
from functools import cached_property
from typing import Self

from coincurve import PublicKey
from mnemonic import Mnemonic

from dormouse.cashu import curve
from dormouse.cashu.errors import InvalidCashuError
from dormouse.cashu.keysets import is_supported
from dormouse.cashu.locks import SigningKey
from dormouse.cashu.proofs import Output, make_output

_HARDENED = 2**31
_PURPOSE = 129372

_Node = tuple[bytes, bytes]  # BIP-32's key and chain code


class Seed:
    def __init__(self, words: str) -> None:
        self.words = words
        self._seed = Mnemonic.to_seed(words)
        self._branches: dict[str, _Node] = {}

    @classmethod
    def of_agent(cls, secret_key: bytes) -> Self:
        """The words come from a hash, so they give away the money but not the agent's key."""
        entropy = hmac.digest(secret_key, b"dormouse cashu words v1", "sha256")[:16]
        return cls(Mnemonic("english").to_mnemonic(entropy))

    @classmethod
    def from_words(cls, words: str) -> Self:
        tidy = " ".join(words.lstrip("\ufeff").lower().split())
        if not Mnemonic("english").check(tidy):
            raise InvalidCashuError("The recovery words are mistyped, incomplete or out of order.")
        return cls(tidy)

    @cached_property
    def lock_key(self) -> SigningKey:
        """What others lock ecash to."""
        return self._key(b"dormouse cashu lock key v1")

    @cached_property
    def quote_key(self) -> SigningKey:
        """For mint quotes. The lock key is public, and would tell the mint whose they are."""
        return self._key(b"dormouse cashu quote key v1")

    def entropy(self, label: str) -> bytes:
        """32 secret bytes, always the same for one label."""
        return self._digest(b"dormouse cashu entropy v1 " + label.encode())

    def outputs(self, keyset_id: str, first_counter: int, amounts: Iterable[int]) -> list[Output]:
        """One for each amount, on consecutive counters. A counter's secret does not depend on the amount."""
        return [
            make_output(amount, keyset_id, *self.secret_and_r(keyset_id, counter))
            for counter, amount in enumerate(amounts, first_counter)
        ]

    def secret_and_r(self, keyset_id: str, counter: int) -> tuple[str, bytes]:
        if not is_supported(keyset_id) or not 0 <= counter < _HARDENED:
            raise InvalidCashuError("No secret can be derived for this keyset and counter.")
        if keyset_id.startswith("00"):
            key, chain = _hardened_child(self._branch(keyset_id), counter)
            public = PublicKey.from_valid_secret(key).format()
            secret, r = (_child((key, chain), public, index)[0] for index in (0, 1))
            return secret.hex(), r
        message = b"Cashu_KDF_HMAC_SHA256" + bytes.fromhex(keyset_id) + counter.to_bytes(8)
        return self._digest(message + b"\x00").hex(), curve.scalar(int.from_bytes(self._digest(message + b"\x01")))

    def _branch(self, keyset_id: str) -> _Node:
        if keyset_id not in self._branches:
            master = hmac.digest(b"Bitcoin seed", self._seed, "sha512")
            node = master[:32], master[32:]
            for index in (_PURPOSE, 0, _branch_index(keyset_id)):
                node = _hardened_child(node, index)
            self._branches[keyset_id] = node
        return self._branches[keyset_id]

    def _digest(self, message: bytes) -> bytes:
        return hmac.digest(self._seed, message, "sha256")

    def _key(self, label: bytes) -> SigningKey:
        return SigningKey(curve.scalar(int.from_bytes(self._digest(label))))


def share_secrets(first_id: str, second_id: str) -> bool:
    """Whether two keysets get the same secrets, so that spending at one mint would reveal the coins of the other.

    Version 00 keeps only 31 bits of the id, which a hostile mint can match on purpose.
    """
    if first_id[:2] == second_id[:2] == "00":
        return _branch_index(first_id) == _branch_index(second_id)
    return first_id == second_id


def _branch_index(keyset_id: str) -> int:
    return int(keyset_id, 16) % (_HARDENED - 1)


def _hardened_child(node: _Node, index: int) -> _Node:
    return _child(node, b"\x00" + node[0], _HARDENED + index)


def _child(node: _Node, parent: bytes, index: int) -> _Node:
    key, chain = node
    digest = hmac.digest(chain, parent + index.to_bytes(4), "sha512")
    return curve.scalar(int.from_bytes(digest[:32]) + int.from_bytes(key)), digest[32:]
