"""The receiving side of a move. What arrives is stood down, so no daemon runs it until it is released."""

import math
import shutil
import sqlite3
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from dormouse.base.files import sync_folder, write_atomically
from dormouse.host import handover
from dormouse.host.handover import Stage
from dormouse.host.home import Home
from dormouse.host.moving.choosing import Mover, everyone
from dormouse.host.moving.obstacles import need_room
from dormouse.store import agents, copying, word_index
from dormouse.store.connection import Tx, transaction
from dormouse.work.handlers import records

TURN_SECONDS = 0.1  # that the database is held at a time
PAUSE_SECONDS = 0.02  # in which its daemon gets a turn
NUMBERS_PER_HOME = 10**9
"""A move raises the snapshot's number to the next multiple, which outranks any copy left behind and shows the move."""
_NO_EPOCH = -1


class Turns:
    """Breaks long work on a database into short transactions."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._began = time.monotonic()

    def give_way(self) -> bool:
        """Whether it was time to."""
        if time.monotonic() - self._began < TURN_SECONDS:
            return False
        self._db.commit()
        time.sleep(PAUSE_SECONDS)
        self._db.execute("BEGIN IMMEDIATE")
        self._began = time.monotonic()
        return True


def take_in(source: Home, target: Home, movers: Sequence[Mover], lacking_plugins: Collection[str]) -> dict[int, int]:
    """Returns the revision at which each was copied."""
    discard(target, movers, keeping={each.name for each in movers})
    need_room(target.path)
    revisions, copies = {}, []
    with transaction(source.database, write=False) as reading, transaction(target.database) as db:
        tables, turns = copying.tables_of(db), Turns(db)

        def after_row() -> None:
            if turns.give_way():
                need_room(target.path)

        for mover in movers:
            original = Tx(reading, mover.id)
            revisions[mover.id] = agents.load(original).revision
            copies.append(copy := copying.copy_own_row(original, db))
            handover.set_stage(copy, Stage.ARRIVING, str(source.path))
            copying.copy_rows(original, copy, tables, after_row)
            _settle_in(copy, lacking_plugins)
    for mover in movers:
        copy_folder(source.agents / mover.name, target.agents / mover.name)
    sync_folder(target.agents)
    with transaction(target.database) as db:
        for copy in copies:
            handover.set_stage(Tx(db, copy.agent), Stage.ARRIVED, str(source.path))
    return revisions


def _settle_in(tx: Tx, lacking_plugins: Collection[str]) -> None:
    if number := agents.load(tx).number:
        agents.update(tx, number=(number // NUMBERS_PER_HOME + 1) * NUMBERS_PER_HOME)
        tx.execute("UPDATE heads SET fingerprint = '' WHERE agent = :agent")  # so that it is sealed anew
    # As after a revival, their jobs are held until a daemon has them.
    records.save(
        tx,
        [
            replace(each, loaded_in=_NO_EPOCH) if each.name in lacking_plugins and each.loaded_in is not None else each
            for each in records.every(tx)
        ],
    )


def leads_back(folder: Path) -> bool:
    """Whether it is a link to a folder that it lies in, which a walk would never leave."""
    return folder.is_symlink() and any(each.resolve().is_relative_to(folder.resolve()) for each in folder.parents)


def copy_folder(source: Path, target: Path, *, changed_since: float = -math.inf) -> None:
    """Without links that lead nowhere, or back."""
    target.mkdir(mode=0o700, exist_ok=True)
    for each in source.iterdir():
        if each.is_dir() and not leads_back(each):
            copy_folder(each, target / each.name, changed_since=changed_since)
        elif each.is_file() and each.stat().st_mtime >= changed_since:
            write_atomically(target / each.name, each.read_bytes())
            shutil.copymode(each, target / each.name)
    shutil.copymode(source, target)


def release(target: Home, movers: Sequence[Mover]) -> list[Mover]:
    """Lets the copies run. Returns the agents that this home has, whole."""
    with transaction(target.database) as db:
        there = {each.pubkey: each for each in everyone(db, movers) if each.stage != Stage.ARRIVING}
        for mover in movers:
            if (copy := there.get(mover.pubkey)) and copy.stage == Stage.ARRIVED:
                handover.set_stage(Tx(db, copy.id), None)
    return [mover for mover in movers if mover.pubkey in there]


def discard(target: Home, movers: Sequence[Mover], keeping: Collection[str] = ()) -> None:
    """Removes their copies that were never released, but for the folders that `keeping` names."""
    with transaction(target.database, write=False) as db:
        copies = everyone(db, movers)
    remove(target, [each for each in copies if each.stage in (Stage.ARRIVING, Stage.ARRIVED)], keeping)


def remove(home: Home, copies: Iterable[Mover], keeping: Collection[str] = ()) -> None:
    """The files go first, so that a crash leaves no key behind that the database does not know of."""
    if not (copies := list(copies)):
        return
    for folder in (home.agents / copy.name for copy in copies if copy.name not in keeping):
        with suppress(FileNotFoundError):
            folder.unlink() if folder.is_symlink() else shutil.rmtree(folder)
    sync_folder(home.agents)
    with transaction(home.database) as db:
        tables, turns, indexed = copying.tables_of(db), Turns(db), set()
        for copy in copies:
            tx = Tx(db, copy.id)
            indexed |= {t for t in ("notes", "passages") if tx.value(f"SELECT 1 FROM {t} WHERE agent = :agent LIMIT 1")}
            copying.delete_rows(tx, tables, turns.give_way)
            tx.execute("DELETE FROM agents WHERE id = :agent")
        for table in indexed:  # once for all of them, since it rewrites the whole home's index
            word_index.purge(tx, f"{table}_search")
