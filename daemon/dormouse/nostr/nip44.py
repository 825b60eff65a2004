"""NIP-44 version 2: ChaCha20 and HMAC-SHA256 over padded text, under keys drawn from the shared secret.

The NIP now allows 65,536 bytes and more behind a longer length prefix. Such payloads are read but never
written, since older clients refuse them.
"""

import base64
import hmac
import os

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand

from dormouse.nostr.invalid import InvalidEventError
from dormouse.nostr.keys import MAX_PAYLOAD_CHARS, Keys

MAX_PLAINTEXT_BYTES = 65_535  # what a two-byte length prefix can say

_VERSION = b"\x02"
_NONCE_BYTES = 32
_MAC_BYTES = 32
_FRAMING_BYTES = len(_VERSION) + _NONCE_BYTES + 2 + _MAC_BYTES


def encrypt(keys: Keys, pubkey: str, plaintext: str) -> str:
    """Raises ValueError unless the text is 1 to 65,535 bytes long."""
    return encrypt_with(conversation_key(keys, pubkey), os.urandom(_NONCE_BYTES), plaintext)


def decrypt(keys: Keys, pubkey: str, payload: str, *, remember: bool = True) -> str:
    """Pass `remember=False` when `pubkey` is a one-time key."""
    return decrypt_with(conversation_key(keys, pubkey, remember=remember), payload)


def conversation_key(keys: Keys, pubkey: str, *, remember: bool = True) -> bytes:
    return hmac.digest(b"nip44-v2", keys.shared_secret(pubkey, remember=remember), "sha256")  # HKDF-extract


def message_keys(key: bytes, nonce: bytes) -> tuple[bytes, bytes, bytes]:
    """The cipher's key, the cipher's nonce and the MAC's key."""
    material = HKDFExpand(SHA256(), 76, nonce).derive(key)
    return material[:32], material[32:44], material[44:]


def padded_length(length: int) -> int:
    step = max(32, (1 << (length - 1).bit_length()) // 8)
    return -(-length // step) * step


def payload_length(plaintext_bytes: int) -> int:
    """How many characters `encrypt` makes of so many bytes."""
    return -(-(_FRAMING_BYTES + padded_length(plaintext_bytes)) // 3) * 4


def encrypt_with(key: bytes, nonce: bytes, plaintext: str) -> str:
    """The nonce must never be used again with this conversation key."""
    text = plaintext.encode()
    if not 0 < len(text) <= MAX_PLAINTEXT_BYTES:
        raise ValueError(f"NIP-44 takes 1 to {MAX_PLAINTEXT_BYTES} bytes, not {len(text)}")
    cipher_key, cipher_nonce, mac_key = message_keys(key, nonce)
    padded = len(text).to_bytes(2) + text.ljust(padded_length(len(text)), b"\0")
    body = nonce + _chacha20(cipher_key, cipher_nonce, padded)
    return base64.b64encode(_VERSION + body + hmac.digest(mac_key, body, "sha256")).decode()


def decrypt_with(key: bytes, payload: str) -> str:
    if not payload_length(1) <= len(payload) <= MAX_PAYLOAD_CHARS:
        raise InvalidEventError("the NIP-44 payload has an impossible length")
    try:
        data = base64.b64decode(payload, validate=True)
    except ValueError:
        raise InvalidEventError("the NIP-44 payload is not base64, or of an unknown version") from None
    if not data.startswith(_VERSION):
        raise InvalidEventError("the NIP-44 payload is of an unknown version")
    body, mac = data[1:-_MAC_BYTES], data[-_MAC_BYTES:]
    cipher_key, cipher_nonce, mac_key = message_keys(key, body[:_NONCE_BYTES])
    if not hmac.compare_digest(mac, hmac.digest(mac_key, body, "sha256")):
        raise InvalidEventError("the NIP-44 payload was altered, or is for another key")
    try:
        return _unpad(_chacha20(cipher_key, cipher_nonce, body[_NONCE_BYTES:])).decode()
    except UnicodeDecodeError:
        raise InvalidEventError("the NIP-44 plaintext is not UTF-8") from None


def _chacha20(key: bytes, nonce: bytes, data: bytes) -> bytes:
    block_counter = bytes(4)
    return Cipher(algorithms.ChaCha20(key, block_counter + nonce), None).encryptor().update(data)


def _unpad(padded: bytes) -> bytes:
    start, length, least = 2, int.from_bytes(padded[:2]), 1
    if length == 0:
        start, length, least = 6, int.from_bytes(padded[2:6]), MAX_PLAINTEXT_BYTES + 1
    if length < least or len(padded) != start + padded_length(length):
        raise InvalidEventError("the NIP-44 padding is wrong")
    return padded[start : start + length]
