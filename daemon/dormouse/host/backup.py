"""A backup file: the events of one snapshot, the documents' text, and the key too if a password guards it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dormouse.base.errors import NotFoundError, UsageError
from dormouse.base.files import write_atomically
from dormouse.config.secrets import Secrets
from dormouse.host.documents import carrying
from dormouse.host.identity import load_identity
from dormouse.host.registry import Registry
from dormouse.nostr.events import Event, parse_event, sign_event
from dormouse.nostr.keys import Keys, npub_of
from dormouse.nostr.nip49 import encrypt_key
from dormouse.state import format as state_format
from dormouse.state.fetching import Found, best_snapshot
from dormouse.state.snapshot import capture, stand_alone
from dormouse.store import agents

FORMAT = "dormouse-backup"
VERSION = 4
MAX_FILE_BYTES = 2**30  # above what an agent with the most passages writes


@dataclass(frozen=True, slots=True)
class Backup:
    ncryptsec: str | None
    events: list[Event]
    documents: Sequence[str] = ()  # encrypted with a key that the snapshot holds

    def open(self, keys: Keys) -> Found:
        if self.events[0].pubkey != keys.pubkey:
            raise UsageError(f"This backup is of {npub_of(self.events[0].pubkey)}, and the key given is another's.")
        snapshot, _ = best_snapshot(keys, self.events)
        if snapshot is None:
            raise UsageError("The backup is incomplete or damaged. Use another copy.")
        documents = carrying.unseal(snapshot.header.get("documents_key", ""), self.documents)
        return Found(replace(snapshot, packs=[]), snapshot.position, {}, documents)


def write_backup(registry: Registry, agent: str, path: Path, password: str | None) -> None:
    now = registry.now()
    with registry.reading(agent) as tx:
        identity = load_identity(registry.home, agents.load(tx), Secrets())
        # The file is the operator's own, so it has the secrets that are kept off relays too.
        snapshot = capture(tx, replace(identity.secrets, nsec=None), now)
        snapshot.header["documents_key"], documents = carrying.seal(carrying.pack(tx))
    snapshot.header["settings"] = identity.written
    keys = identity.keys
    events = [sign_event(keys, d.kind, d.content, d.tags, now).to_dict() for d in stand_alone(keys, snapshot)]
    key = encrypt_key(keys, password) if password else None
    fields = {"format": FORMAT, "version": VERSION, "key": key, "events": events, "documents": documents}
    write_atomically(path, json.dumps(fields).encode())


def read_backup(path: Path) -> Backup:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError
        fields = json.loads(path.read_bytes())
        if fields["format"] != FORMAT:
            raise ValueError
        if fields["version"] > VERSION:
            raise state_format.NewerFormatError
        if not fields["events"]:
            raise ValueError
        events = [parse_event(event) for event in fields["events"]]
        return Backup(fields["key"] and str(fields["key"]), events, list(map(str, fields.get("documents", ()))))
    except FileNotFoundError:
        raise NotFoundError(f"There is no file {path}.") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise UsageError(f"{path} is not a whole Dormouse backup. Make one with `dormouse export`.") from None
