"""The transactions that make a snapshot of an agent, and an agent of a snapshot."""

import hashlib
import json
import secrets
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from dormouse.base.clock import HOUR
from dormouse.base.errors import DormouseError
from dormouse.config.secrets import Secrets
from dormouse.nostr.keys import Keys, parse_pubkey
from dormouse.state import contents, snapshots
from dormouse.state import format as state_format
from dormouse.state.announcements import Draft
from dormouse.state.contents import Line, Totals
from dormouse.state.format import Head, Position, encode, pack_lines
from dormouse.state.packing import FULL_ROOM, Packer, StateTooLargeError, shorten_list
from dormouse.state.snapshots import Outline, Pack, StoredHead
from dormouse.store import agents
from dormouse.store.connection import Tx
from dormouse.store.saved_rows import TABLES, Group

NEW_MEMORY_PACKS = 4  # the most that a head waits behind; further turns go with later snapshots
REPLIES_MARGIN_SECONDS = HOUR  # the clock that dated the snapshot may have been set back since


@dataclass(frozen=True, slots=True, repr=False)
class FoundPack:
    name: str
    lines: list[bytes]
    dropped: set[int]
    contents: dict[int, str]  # encrypted, by slot


@dataclass(frozen=True, slots=True, repr=False)
class Snapshot:
    """Decrypted and put together."""

    position: Position
    saved_at: int
    header: dict[str, Any]
    lines: list[bytes]
    packs: list[FoundPack] = field(default_factory=list)
    version: int = state_format.VERSION


def _header(tx: Tx, included: Secrets, now: int) -> tuple[Position, dict[str, Any]]:
    agent, totals = agents.load(tx), contents.totals(tx, now)
    return Position(agent.epoch, agent.writer, agent.number), {
        "name": agent.name,
        "settings": json.loads(agent.settings),
        "secrets": included.present(),
        "agent": totals.lasting,
        "progress": totals.drifting,
    }


def capture(tx: Tx, included: Secrets, now: int) -> Snapshot:
    """All at once, for a backup."""
    position, header = _header(tx, included, now)
    return Snapshot(position, now, header, list(contents.every_line(tx, now)))


def seal(tx: Tx, packer: Packer, included: Secrets, now: int, *, anew: bool = False) -> Outline | None:
    """One short step towards the latest snapshot. Call it in one transaction after another until it returns that.

    The last step sees every change since the first, so the snapshot is of one moment. It is stored before any relay
    sees it, and is the same as the last one if nothing has changed, unless it is made `anew`.
    """
    if contents.trim(tx, now) or packer.mend(tx, packs := snapshots.packs(tx)):
        return None
    with_unsaved = sum(pack.is_new and pack.group == Group.MEMORY for pack in packs) < NEW_MEMORY_PACKS
    loose: dict[Group, list[Line]] = {}
    for group in reversed(Group):  # a backlog is mostly memory, and the rest need not be read for each pack of it
        loose[group], is_all = _one_pack(packer, contents.loose_lines(tx, group, now, with_unsaved=with_unsaved))
        if not is_all:
            packer.add(tx, group, loose[group])
            return None

    position, header = _header(tx, included, now)
    header["packs"] = [{"id": pack.name, "slots": pack.slots, "dropped": pack.dropped} for pack in packs]
    lines = [line.text for group in Group for line in loose[group]]
    body = pack_lines([first := encode(header), *lines])
    if len(body) > packer.room:
        _make_room(tx, packer, packs, loose, is_crowded=2 * len(pack_lines([first])) > packer.room)
        return None
    if with_unsaved:
        contents.mark_saved(tx)

    fingerprints = snapshots.part_fingerprints(tx)
    fingerprint = hashlib.sha256(b"".join([encode(header | {"progress": None}), *lines, *fingerprints.values()]))
    stored = None if anew else snapshots.head(tx)
    is_same = stored and stored.fingerprint == fingerprint.hexdigest()
    if not (stored and is_same and len(stored.content) <= state_format.content_chars(packer.room)):
        position = position._replace(number=position.number + 1)
        content = state_format.seal_head(packer.keys, Head(position, now, body))
        snapshots.set_head(tx, stored := StoredHead(fingerprint.hexdigest(), content, now))
        agents.update(tx, number=position.number)
    head = state_format.head_draft(stored.content)
    longest = max([len(stored.content), *(pack.longest for pack in packs)])
    return Outline(position, stored.saved_at, fingerprints | {head.address: head.fingerprint()}, longest)


def _one_pack(packer: Packer, lines: Iterable[Line]) -> tuple[list[Line], bool]:
    """No more than one pack could take, and whether that is all."""
    taken, size = [], 0
    for line in lines:
        taken.append(line)
        size += len(line.text)
        if packer.fill(len(taken), size) >= 1:
            return taken, False
    return taken, True


def _make_room(tx: Tx, packer: Packer, packs: list[Pack], loose: dict[Group, list[Line]], *, is_crowded: bool) -> None:
    if is_crowded and shorten_list(tx, packs):
        return
    largest = max(Group, key=lambda group: len(pack_lines([line.text for line in loose[group]])))
    if not loose[largest]:
        raise StateTooLargeError
    packer.add(tx, largest, loose[largest])


def stand_alone(keys: Keys, snapshot: Snapshot) -> list[Draft]:
    """The snapshot as events that lean on no earlier one."""
    name = secrets.token_hex(8)
    parts = Packer(keys, FULL_ROOM).seal(name, pack_lines(snapshot.lines))
    listed = {"id": name, "slots": list(range(len(parts))), "dropped": []}
    if len(body := pack_lines([encode(snapshot.header | {"packs": [listed]})])) > FULL_ROOM:
        raise StateTooLargeError
    head = state_format.seal_head(keys, Head(snapshot.position, snapshot.saved_at, body))
    return [*(state_format.part_draft(*each) for each in enumerate(parts)), state_format.head_draft(head)]


def restore(tx: Tx, snapshot: Snapshot, highest_epoch: int, now: int) -> None:
    """Fills a new agent, and begins a life that outranks every earlier one."""
    from dormouse.store import format_2
    from dormouse.store.format_4 import shop

    try:
        records = [(table, row) for table, row in map(json.loads, snapshot.lines)]
        if snapshot.version == 1:
            records = format_2.upgraded(records, snapshot.header["settings"])
        renumbered = contents.restore(tx, Totals(snapshot.header["agent"], snapshot.header["progress"]), records)
        for pack in snapshot.packs:
            if snapshot.version == 1:  # its packs mix the groups, and may be of any size
                snapshots.retire(tx, pack.contents)
            else:
                _adopt(tx, pack, renumbered)
        if snapshot.version < 4:
            shop.fill_in(tx.db, tx.agent)
        begin_life(tx, snapshot, highest_epoch, now)
    except (ValueError, KeyError, TypeError, AttributeError, sqlite3.IntegrityError):
        raise DormouseError("The saved state is damaged, so nothing was restored.") from None


def begin_life(tx: Tx, snapshot: Snapshot, highest_epoch: int, now: int) -> None:
    """For an agent whose rows are as of the snapshot, and that may have done more since."""
    agents.update(
        tx,
        epoch=max(highest_epoch, snapshot.position.epoch) + 1,
        writer=secrets.token_hex(8),
        number=0,
        key_shown=True,
        revived_at=max(now, _latest_order(tx, snapshot)),
        saved_at=snapshot.saved_at,
        recall_since=_replies_since(snapshot, agents.load(tx).horizon, now),
    )


def _adopt(tx: Tx, pack: FoundPack, renumbered: list[str]) -> None:
    """So that it need not be sent again."""
    read = {number: contents.line_of(text) for number, text in enumerate(pack.lines) if text}
    kept = {number: line for number, line in read.items() if not (number in pack.dropped or line.key[0] in renumbered)}
    group = next((TABLES[line.key[0]].group for line in read.values()), Group.MEMORY)
    people = [line.key[1] for line in read.values()] if group is Group.MEMORY else []
    fill = sum(map(len, pack.contents.values())) / state_format.content_chars(FULL_ROOM)
    lines = [kept.get(number) for number in range(len(pack.lines))]
    pack_id = snapshots.add_pack(tx, pack.name, group, lines, people, fill, is_new=False)
    snapshots.set_parts(tx, pack_id, pack.contents)


def _latest_order(tx: Tx, snapshot: Snapshot) -> int:
    """What the owner has waiting came before the revival, though their clock may date it later."""
    owner = snapshot.header["settings"].get("owner", {}).get("npub")
    sql = "SELECT coalesce(max(created_at), 0) FROM inbox WHERE agent = :agent AND sender = :owner"
    return int(tx.value(sql, owner=owner and parse_pubkey(owner)))


def _replies_since(snapshot: Snapshot, horizon: int, now: int) -> int:
    """From when on the agent may have written replies that the snapshot does not know of."""
    was_misdated = snapshot.saved_at > now + REPLIES_MARGIN_SECONDS
    since = (min(horizon, now) if was_misdated else snapshot.saved_at) - REPLIES_MARGIN_SECONDS
    unfinished: int | None = snapshot.header["progress"].get("recall_since")
    return max(0, since if unfinished is None else min(since, unfinished))
