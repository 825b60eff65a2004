"""What would keep agents from running in the other home. It is looked for before any of them is stopped."""

import json
import shutil
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from dormouse.base.errors import AlreadyExistsError, StorageError, UsageError
from dormouse.config.secrets import Secrets
from dormouse.config.settings_file import read_settings
from dormouse.host.handover import Stage
from dormouse.host.home import Home
from dormouse.host.identity import load_secrets
from dormouse.host.moving.choosing import Mover, everyone
from dormouse.host.registry import Registry
from dormouse.nostr.keys import Keys
from dormouse.store import agents
from dormouse.store.connection import Tx
from dormouse.work.handlers import records

SPARE_BYTES = 64 * 2**20  # left free, so that the daemon on that disk can go on
_NAMES_SHOWN = 10


def listed(names: Iterable[str]) -> str:
    every = sorted(names)
    more = f" and {len(every) - _NAMES_SHOWN:,} more" if len(every) > _NAMES_SHOWN else ""
    return ", ".join(every[:_NAMES_SHOWN]) + more


def need_room(folder: Path, size_bytes: int = 0) -> None:
    if (free := shutil.disk_usage(folder).free) < size_bytes + SPARE_BYTES:
        raise StorageError(
            f"The disk of {folder} is too full: it has {free >> 20:,} MiB free, and this needs at least "
            f"{(size_bytes + SPARE_BYTES) >> 20:,} MiB. Free some space, and run the command again."
        )


def refuse_overlap(source: Home, target: Home) -> None:
    """Deleting the old copy of an agent must not delete the new one."""
    if source.path.resolve() == target.path.resolve():
        raise UsageError("The agents are in that home already. Name another with --to.")
    for inner, outer in ((source, target), (target, source)):
        if inner.path.resolve().is_relative_to(outer.agents.resolve()):
            raise UsageError(f"{inner.path} is among the agents' folders of {outer.path}. Keep the two homes apart.")


def refuse_clashes(db: sqlite3.Connection, target: Registry, movers: Sequence[Mover], advice: str) -> None:
    """A copy that an earlier move left waiting there is no obstacle: it is replaced. `advice` is for namesakes."""
    there = everyone(db)
    by_name, by_key = {each.name: each for each in there}, {each.pubkey: each for each in there}
    twins, namesakes = [], []
    for mover in movers:
        twin, namesake = by_key.get(mover.pubkey), by_name.get(mover.name)
        if twin and twin.stage not in (Stage.ARRIVING, Stage.ARRIVED):
            twins.append(twin.name)
        elif (namesake and namesake != twin) or (not namesake and _has_foreign_folder(target, mover)):
            namesakes.append(mover.name)
    if twins:
        raise AlreadyExistsError(
            f"{target.home.path} already has these agents' keys: {listed(twins)}. Nothing was moved. "
            "Delete the copy that you do not want, with `dormouse delete`."
        )
    if namesakes:
        raise AlreadyExistsError(
            f"{target.home.path} has other agents, or their folders, with these names: {listed(namesakes)}. "
            f"Nothing was moved. {advice}"
        )


def _has_foreign_folder(target: Registry, mover: Mover) -> bool:
    if (target.home.agents / mover.name).is_symlink():  # perhaps to the very folder that the move would delete
        return True
    if (nsec := target.secrets_left_by(mover.name).nsec) is None:
        return target.home.secrets_file(mover.name).exists()  # damaged, and perhaps all that is left of a key
    return Keys.parse(nsec).pubkey != mover.pubkey


def refuse_unreadable(db: sqlite3.Connection, source: Home, movers: Sequence[Mover]) -> None:
    """A daemon goes on with the key that it has read, so the file may have been damaged for a long time."""
    for mover in movers:
        try:
            load_secrets(source, agents.load(Tx(db, mover.id)), Secrets())
            read_settings(source.settings_file(mover.name))
        except UsageError as error:
            raise UsageError(f"Nothing was moved, since {mover.name} could not start there. {error}") from None


def lacking_plugins(db: sqlite3.Connection, target: Home, movers: Sequence[Mover]) -> set[str]:
    """Those that the agents run with, and that the other home's daemon was not last started with."""
    used = {each.name for mover in movers for each in records.every(Tx(db, mover.id)) if each.loaded_in is not None}
    named: set[str] = set()
    with suppress(OSError, ValueError, KeyError, TypeError):  # none, then
        for source in json.loads(target.plugins_file.read_bytes())["names"]:
            is_file = "/" in source or source.lower().endswith(".py")
            named.add((Path(source).stem if is_file else source).lower())
    return {name for name in used if name.lower() not in named}
