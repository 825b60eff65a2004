"""Documents' text on its way into a rebuilt agent: from a backup, or from the agent that it replaces."""

import base64
import json
import secrets
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from dormouse.host.documents.removing import in_turns
from dormouse.host.registry import Registry
from dormouse.store.connection import Tx
from dormouse.work import documents

_NONCE_BYTES = 12


def pack(tx: Tx) -> Iterator[bytes]:
    """For each document that is not missing: a line of its source and digest, and its passages, compressed."""
    for document in documents.every(tx):
        if passages := documents.passages_of(tx, document.source):
            text = json.dumps(passages, ensure_ascii=False).encode()
            yield json.dumps([document.source, document.digest]).encode() + b"\n" + zlib.compress(text)


def refill(registry: Registry, agent: str, packed: Iterable[bytes]) -> None:
    """Gives the missing documents their text, if it is of the version that the agent's list names."""
    texts = {tuple(json.loads(line)): text for line, _, text in (each.partition(b"\n") for each in packed)}
    with registry.reading(agent) as tx:
        found = [each for each in documents.every(tx) if (each.source, each.digest) in texts]
    for some in in_turns(found):
        opened = [(each, json.loads(zlib.decompress(texts[each.source, each.digest]))) for each in some]
        with registry.changing(agent) as tx:
            for document, passages in opened:
                documents.refill(tx, document.source, document.digest, passages)


def seal(packed: Iterable[bytes]) -> tuple[str, list[str]]:
    """A new key, and each document encrypted with it. NIP-44 takes only 64 KB at a time."""
    key, boxes = ChaCha20Poly1305.generate_key(), []
    for each in packed:
        nonce = secrets.token_bytes(_NONCE_BYTES)
        boxes.append(base64.b64encode(nonce + ChaCha20Poly1305(key).encrypt(nonce, each, None)).decode())
    return key.hex(), boxes


def unseal(key: str, boxes: Sequence[str]) -> list[bytes]:
    """A damaged one is left out, so its document is missing, and the agent says so."""
    packed = []
    for text in boxes:
        with suppress(InvalidTag, ValueError):
            box = base64.b64decode(text)
            packed.append(ChaCha20Poly1305(bytes.fromhex(key)).decrypt(box[:_NONCE_BYTES], box[_NONCE_BYTES:], None))
    return packed
