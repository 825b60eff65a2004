"""The least that each step of a reply could cost: its bare calls to a library, with none of Dormouse's code."""

import hashlib
import hmac
import json
import os
import socket
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from coincurve import PrivateKey, PublicKeyXOnly
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from benchmarks import timed
from benchmarks.traffic import GAP_SECONDS
from dormouse.nostr import kinds
from dormouse.nostr.curve import KeyPair

BODY = bytes(500)  # about a short DM's event
FRAME = json.dumps(["EVENT", "dms", {"content": "x" * len(BODY)}])


def cryptography_of(kind: int) -> dict[str, Callable[[], object]]:
    """The secret shared with a known sender is taken as kept. `KeyPair` is libsecp256k1's calls and nothing more."""
    secret = PrivateKey().secret
    pair, digest = KeyPair(secret), hashlib.sha256(BODY).digest()
    signature = pair.sign(digest)

    def verify() -> None:
        assert PublicKeyXOnly(pair.public).verify(signature, hashlib.sha256(BODY).digest())

    def aes() -> None:
        Cipher(algorithms.AES(secret), modes.CBC(secret[:16])).encryptor().update(BODY[:16])

    def nip44() -> None:
        for _ in range(5):  # one extraction, three blocks of expansion, and the MAC
            hmac.digest(secret, digest, "sha256")
        Cipher(algorithms.ChaCha20(secret, secret[:16]), None).encryptor().update(BODY)

    def wrap() -> None:
        one_time = KeyPair(os.urandom(32))
        one_time.shared_x(pair.public)
        for signer in (pair, one_time):
            nip44()
            signer.sign(hashlib.sha256(BODY).digest())

    if kind == kinds.LEGACY_DM:
        return {timed.VERIFY: verify, timed.DECRYPT: aes, timed.SIGN: lambda: (aes(), pair.sign(digest))}
    return {
        timed.VERIFY: verify,
        timed.DECRYPT: lambda: (pair.shared_x(pair.public), nip44(), verify(), nip44()),
        timed.SIGN: lambda: (wrap(), wrap()),  # the reader's, and the agent's own copy
    }


def measure(folder: Path, kind: int, count: int, clock: Callable[[], float]) -> dict[str, list[float]]:
    """In a reply's order, and after the same pause, which leaves the processor's caches as cold."""
    with (
        closing(sqlite3.connect(folder / "floor.db", isolation_level=None)) as db,
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as sender,
        server.accept()[0] as receiver,
    ):
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("CREATE TABLE IF NOT EXISTS rows (body)")

        def commit(synchronous: str) -> None:
            db.execute(f"PRAGMA synchronous = {synchronous}")
            db.execute("INSERT INTO rows VALUES (?)", (BODY,))

        for _ in range(1000):  # until the log is written over, as a daemon's is. A sync that grows it is slower
            commit("NORMAL")
        calls = cryptography_of(kind) | {
            timed.READ: lambda: json.loads(FRAME),
            timed.STORE: lambda: commit("NORMAL"),
            timed.FIND: lambda: [db.execute("SELECT body FROM rows LIMIT 1").fetchall() for _ in ("job", "answer")],
            timed.RUN: lambda: None,
            timed.COMMIT: lambda: commit("FULL"),
            timed.SEND: lambda: sender.sendall(BODY),
        }
        seconds = defaultdict(list)
        for _ in range(count):
            time.sleep(GAP_SECONDS)
            for step in timed.STEPS:
                began = clock()
                calls[step]()
                seconds[step].append(clock() - began)
            receiver.recv(len(BODY), socket.MSG_WAITALL)
        return seconds
