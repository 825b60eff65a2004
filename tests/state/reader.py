"""Reads a snapshot by docs/internals/snapshots.md alone, with nothing of Dormouse. rust-nostr does the cryptography."""

import base64
import json
import zlib
from functools import lru_cache

import nostr_sdk


def _lines(data):
    return zlib.decompress(data).split(b"\n")


@lru_cache(maxsize=256)  # the bindings copy text byte by byte, and most events are read many times
def _decrypted(nsec, event_json):
    keys, event = nostr_sdk.Keys.parse(nsec), nostr_sdk.Event.from_json(event_json)
    assert event.verify()
    return nostr_sdk.nip44_decrypt(keys.secret_key(), keys.public_key(), json.loads(event_json)["content"])


def opened(nsec, events):
    """The decrypted heads, and the parts' data by pack and index. `events` are plain dictionaries."""
    keys = nostr_sdk.Keys.parse(nsec)
    heads, parts, most_erased = [], {}, {}
    for event in events:
        if event["kind"] != 39201 or event["pubkey"] != keys.public_key().to_hex() or not event["content"]:
            continue
        fields = json.loads(_decrypted(nsec, json.dumps(event)))
        if ["d", "state"] in event["tags"]:
            heads.append(fields)
        else:
            key, erased = (fields["pack"], fields["index"]), fields.get("erased", 0)
            if erased >= most_erased.get(key, 0):
                parts[key], most_erased[key] = base64.b64decode(fields["data"]), erased
    return heads, parts


def read(nsec, events):
    """The header and the rows by table, or None if no snapshot is complete."""
    heads, parts = opened(nsec, events)
    for head in sorted(heads, key=lambda head: (head["epoch"], head["writer"], head["number"]), reverse=True):
        assert head["version"] in (1, 2, 3, 4)
        first, *records = _lines(base64.b64decode(head["data"]))
        header = json.loads(first)
        try:
            for pack in header["packs"]:
                packed = _lines(b"".join(parts[pack["id"], index] for index in range(len(pack["slots"]))))
                records += [line for number, line in enumerate(packed) if number not in pack["dropped"]]
        except KeyError:
            continue
        tables = {}
        for table, row in map(json.loads, set(records) - {b""}):
            tables.setdefault(table, []).append(row)
        return header, tables
    return None


def all_text(nsec, events):
    """Everything that the key can get out of the events: dropped records and stray packs too."""
    heads, parts = opened(nsec, events)
    streams = [base64.b64decode(head["data"]) for head in heads]
    streams += [b"".join(parts[key] for key in sorted(parts) if key[0] == pack) for pack in {key[0] for key in parts}]
    return b"".join(zlib.decompressobj().decompress(stream) for stream in streams).decode()
