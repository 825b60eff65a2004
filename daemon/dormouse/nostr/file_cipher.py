"""Checks a downloaded file against its message's hashes, and decrypts it (NIP-17). Pure."""

from base64 import b64decode
from contextlib import suppress
from hashlib import sha256
from itertools import product

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from dormouse.nostr.attachments import Attachment
from dormouse.nostr.invalid import InvalidEventError

_CIPHERS = ("", "aes-gcm", "aes-256-gcm")


def open_file(file: Attachment, served: bytes) -> bytes:
    """Raises InvalidEventError, with a sentence for the sender."""
    plain = _decrypted(file, served) if file.key or file.cipher else served
    plain_hash = sha256(plain).hexdigest()
    # A client that takes `x` for the hash before encryption still vouches for the file.
    if file.sha256 not in ("", plain_hash, sha256(served).hexdigest()) or file.plain_sha256 not in ("", plain_hash):
        raise InvalidEventError("The file does not match the hash in its message.")
    return plain


def _decrypted(file: Attachment, served: bytes) -> bytes:
    if file.cipher not in _CIPHERS:
        raise InvalidEventError("It is encrypted with another cipher than AES-GCM.")
    for key, nonce in product(_readings(file.key), _readings(file.nonce)):
        with suppress(InvalidTag, ValueError):  # the tag tells the right reading from the others
            return AESGCM(key).decrypt(nonce, served, None)
    raise InvalidEventError("The key in its message does not decrypt the file.")


def _readings(text: str) -> list[bytes]:
    """NIP-17 names no encoding. Most clients write hex, some base64, and 0xchat has used a nonce's very letters."""
    readings = []
    with suppress(ValueError):
        readings.append(bytes.fromhex(text))
    with suppress(ValueError):
        readings.append(b64decode(text + "==", altchars="-_"))
    return [*readings, text.encode()]
