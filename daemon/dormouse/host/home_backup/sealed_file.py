"""A file of any size that is encrypted in chunks, so that neither writing nor reading holds it in memory.

A line of JSON has the file's own random key, under a password (NIP-49) if one was given. Each chunk that follows is
ChaCha20-Poly1305. Its nonce is its number and a mark on the last one, so none can be moved, changed or cut off unseen.
Each also vouches for the header.
"""

import io
import json
from collections.abc import Callable
from typing import Any, BinaryIO

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from dormouse.base.errors import UsageError
from dormouse.nostr.keys import Keys
from dormouse.nostr.nip49 import decrypt_key, encrypt_key

CHUNK_BYTES = 2**16
_TAG_BYTES = 16
_MAX_HEADER_BYTES = 4096


class DamagedFileError(ValueError):
    pass


def _nonce(number: int, *, is_last: bool) -> bytes:
    return number.to_bytes(11) + bytes([is_last])


class Writer(io.RawIOBase):
    def __init__(self, file: BinaryIO, header: dict[str, Any], password: str | None) -> None:
        keys = Keys.generate()
        key = encrypt_key(keys, password) if password else keys.secret_bytes().hex()
        self._header = json.dumps(header | {"key": key}).encode()
        file.write(self._header + b"\n")
        self._file, self._cipher = file, ChaCha20Poly1305(keys.secret_bytes())
        self._waiting, self._number = bytearray(), 0

    def write(self, data: Any) -> int:
        self._waiting += data
        while len(self._waiting) >= CHUNK_BYTES:
            self._seal(is_last=False)
        return len(data)

    def finish(self) -> None:
        """The last chunk is the only short one, and may be empty."""
        self._seal(is_last=True)

    def _seal(self, *, is_last: bool) -> None:
        chunk = bytes(self._waiting[:CHUNK_BYTES])
        self._file.write(self._cipher.encrypt(_nonce(self._number, is_last=is_last), chunk, self._header))
        del self._waiting[:CHUNK_BYTES]
        self._number += 1


def read_header(file: BinaryIO) -> dict[str, Any]:
    """Raises ValueError."""
    header = json.loads(file.readline(_MAX_HEADER_BYTES))
    if not (isinstance(header, dict) and isinstance(header.get("key"), str)):
        raise DamagedFileError
    return header


class Reader(io.RawIOBase):
    """Raises ValueError on damage. Only reading to the end shows that there is none."""

    def __init__(self, file: BinaryIO, header: dict[str, Any], ask_password: Callable[[], str | None]) -> None:
        if not header["key"].startswith("ncryptsec"):
            key = bytes.fromhex(header["key"])
        elif password := ask_password():
            try:
                key = decrypt_key(header["key"], password).secret_bytes()
            except UsageError:
                raise UsageError("That password does not open the backup. Check it and try again.") from None
        else:
            raise UsageError("The backup is encrypted. Set DORMOUSE_PASSWORD to its password.")
        self._file, self._cipher = file, ChaCha20Poly1305(key)
        self._header = json.dumps(header).encode()
        self._waiting, self._number, self._has_ended = b"", 0, False

    def readinto(self, buffer: Any) -> int:
        if not (self._waiting or self._has_ended):
            box = self._file.read(CHUNK_BYTES + _TAG_BYTES)
            self._has_ended = len(box) < CHUNK_BYTES + _TAG_BYTES
            try:
                self._waiting = self._cipher.decrypt(_nonce(self._number, is_last=self._has_ended), box, self._header)
            except InvalidTag:
                raise DamagedFileError from None
            self._number += 1
        taken, self._waiting = self._waiting[: len(buffer)], self._waiting[len(buffer) :]
        buffer[: len(taken)] = taken
        return len(taken)

    def readable(self) -> bool:
        return True
