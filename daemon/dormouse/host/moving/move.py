"""A move, a batch at a time: stop here, copy there, give up here, release there, delete here.

Each step is durable before the next begins, and until the fourth the copy is stood down. So at most one home may run
an agent at any moment, one of the two always has all of it, and the stages say where to go on after a crash.
"""

import os
import shlex
import shutil
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from dormouse.base.errors import AlreadyExistsError, DormouseError, UsageError
from dormouse.base.file_locks import try_lock
from dormouse.host import handover
from dormouse.host.handover import Stage
from dormouse.host.home import Home
from dormouse.host.moving import arriving, obstacles
from dormouse.host.moving.choosing import Mover, Wanted, choose, everyone
from dormouse.host.pulse import read_pulse
from dormouse.host.registry import Registry
from dormouse.store import agents
from dormouse.store.connection import Tx, transaction
from dormouse.store.write_ahead_log import empty_log

BATCH = 50  # are stopped at a time, while the others go on answering
SCRATCH = ".scratch"  # begins the names of the folders in which a backup or a restore works
LOOK_SECONDS = 0.1
STOP_PATIENCE_SECONDS = 180  # in which the daemon must stop one more of them


@dataclass(frozen=True, slots=True)
class Moved:
    names: list[str]
    skipped: dict[str, str]
    lacking_plugins: list[str]


def move(
    source: Home,
    target: Home,
    wanted: Wanted,
    *,
    without_plugins: bool = False,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Moved:
    """It blocks. `progress` is called after each batch."""
    obstacles.refuse_overlap(source, target)
    to = str(target.path.resolve())
    with hold_agents(source), hold_agents(target):
        with transaction(source.database, write=False) as db, transaction(target.database, write=False) as other:
            choice = choose(db, other, to, wanted)
            unsent = [each for each in choice.movers if each.stage != Stage.SENT]
            obstacles.refuse_clashes(other, Registry(target), unsent, "Leave them out, or choose another home.")
            obstacles.refuse_unreadable(db, source, unsent)
            lacking = obstacles.lacking_plugins(db, target, unsent)
        if lacking and target.lock_file.exists() and not without_plugins:
            raise UsageError(
                f"The daemon of {target.path} was started without these plug-ins: {obstacles.listed(lacking)}. "
                "Nothing was moved. Start it with --plugin, or add --without-plugins to have their jobs held."
            )
        names = _finish(source, target, [each for each in choice.movers if each.stage == Stage.SENT])
        _discard_stray_copies(each for each in unsent if each.other_home != to)
        _note_choice(source, unsent, to)
        total = len(names) + len(unsent)
        for first in range(0, len(unsent), BATCH):
            names += _move_batch(source, target, unsent[first : first + BATCH], to, lacking)
            progress(len(names), total)
        shutil.rmtree(source.path / f"{SCRATCH}-backup", ignore_errors=True)  # a killed one's copy of the database
        empty_log(source.database)
    left = {each.name: "It was deleted, or stood down, meanwhile." for each in unsent}
    return Moved(names, choice.skipped | {name: left[name] for name in left.keys() - set(names)}, sorted(lacking))


def call_off(source: Home) -> list[str]:
    """Lets the agents that a move had stopped, and not yet given up, run here again."""
    with hold_agents(source):
        with transaction(source.database) as db:
            waiting = [each for each in everyone(db) if each.stage in (Stage.CHOSEN, Stage.STOPPING, Stage.STOPPED)]
            for each in waiting:
                handover.set_stage(Tx(db, each.id), None)
        _discard_stray_copies(waiting)
    return [each.name for each in waiting]


def given_up(source: Home) -> list[Mover]:
    """Those whose move was cut off too late to be called off."""
    with transaction(source.database, write=False) as db:
        return [each for each in everyone(db) if each.stage == Stage.SENT]


def refuse_to_strand(source: Home, name: str) -> None:
    """Before an agent is deleted: its new copy is released only by a move of the old one."""
    for mover in given_up(source):
        if mover.name == name and (other := Home(Path(mover.other_home or ""))).database.exists():
            with transaction(other.database, write=False) as db:
                if any(each.stage == Stage.ARRIVED for each in everyone(db, [mover])):
                    raise UsageError(
                        f"Nothing was deleted, since {name} could then run nowhere. {how_to_finish(mover)}"
                    )


def how_to_finish(mover: Mover) -> str:
    return f"Finish its move with `{shlex.join(['dormouse', 'move', mover.name, '--to', mover.other_home or ''])}`."


def _discard_stray_copies(movers: Iterable[Mover]) -> None:
    """Those that a killed move left, with their keys, in a home that they no longer go to. It may be out of reach."""
    stopped = [each for each in movers if each.stage == Stage.STOPPED]
    for path in {each.other_home or "" for each in stopped}:
        with suppress(DormouseError, OSError):
            if Home(Path(path)).database.exists():
                with hold_agents(other := Home.open(path)):
                    arriving.discard(other, [each for each in stopped if each.other_home == path])


@contextmanager
def hold_agents(home: Home, folder: Path | None = None) -> Iterator[None]:
    """Against a second move, backup or restore. The kernel drops the lock when the process ends."""
    descriptor = os.open(folder or home.agents, os.O_RDONLY)
    try:
        if not try_lock(descriptor):
            raise AlreadyExistsError(
                f"Another move, backup or restore is at work on {home.path}. Try again when it has ended."
            )
        yield
    finally:
        os.close(descriptor)


def _note_choice(source: Home, movers: Sequence[Mover], to: str) -> None:
    """So that a second run with the same --count takes the rest of these, and no others."""
    with transaction(source.database) as db:
        db.execute("DELETE FROM moves WHERE stage = ?", (Stage.CHOSEN,))
        sql = "INSERT INTO moves SELECT id, ?, ? FROM agents WHERE id = ? ON CONFLICT DO UPDATE SET other_home = ?"
        db.executemany(sql, ((Stage.CHOSEN, to, each.id, to) for each in movers))


def _move_batch(source: Home, target: Home, batch: Sequence[Mover], to: str, lacking: Collection[str]) -> list[str]:
    # What a lost database has left there may be the only copy of a secret, so a failure must not take it away.
    had_folders = {each.name for each in batch if (target.agents / each.name).exists()}
    try:
        unsent = _stop(source, batch, to)
        while unsent:  # again for one that a command has changed meanwhile
            revisions = arriving.take_in(source, target, unsent, lacking)
            unsent = _give_up(source, unsent, revisions, to)
        sent = _at(source, batch, Stage.SENT)
        arriving.discard(target, [each for each in batch if each not in sent])  # deleted while it was copied
        return _finish(source, target, sent)
    except BaseException:  # Ctrl-C too: no agent stays stopped if that can be helped
        with suppress(DormouseError, OSError), transaction(source.database) as db:
            for each in _at(source, batch, Stage.STOPPING, Stage.STOPPED):
                handover.set_stage(Tx(db, each.id), Stage.CHOSEN, to)
        with suppress(DormouseError, OSError):
            arriving.discard(target, _at(source, batch, Stage.CHOSEN), keeping=had_folders)
            _finish(source, target, _at(source, batch, Stage.SENT))
        raise


def _at(source: Home, batch: Sequence[Mover], *stages: Stage) -> list[Mover]:
    with transaction(source.database, write=False) as db:
        return [each for each in batch if handover.stage_of(Tx(db, each.id)) in stages]


def _stop(source: Home, batch: Sequence[Mover], to: str) -> list[Mover]:
    """Returns those that are still this home's to give, once no daemon acts for them."""
    fewest, deadline = len(batch) + 1, 0.0
    while True:
        with transaction(source.database, write=False) as db:
            present = [each for each in everyone(db, batch) if each.is_here and each.stage]
            running = [each for each in present if each.stage != Stage.STOPPED]
            # An agent that starts forgets that it was asked.
            are_asked = all(each.stage == Stage.STOPPING and agents.load(Tx(db, each.id)).leaving for each in running)
        if not running:
            return present
        if not (are_asked and read_pulse(source)):
            _ask_to_stop(source, running, to)
        if len(running) < fewest:
            fewest, deadline = len(running), time.monotonic() + STOP_PATIENCE_SECONDS
        elif time.monotonic() > deadline:
            raise DormouseError(
                f"The daemon of {source.path} has not stopped {obstacles.listed(each.name for each in running)}, "
                "so they stay. Stop that daemon, and run the command again."
            )
        if read_pulse(source):
            time.sleep(LOOK_SECONDS)


def _ask_to_stop(source: Home, movers: Sequence[Mover], to: str) -> None:
    with transaction(source.database) as db:
        # Under the write lock, which a daemon that starts now needs before it reads any agent.
        stage = Stage.STOPPING if read_pulse(source) else Stage.STOPPED
        for each in everyone(db, movers):
            if each.is_here and each.stage in (Stage.CHOSEN, Stage.STOPPING):
                handover.set_stage(Tx(db, each.id), stage, to)


def _give_up(source: Home, movers: Sequence[Mover], revisions: dict[int, int], to: str) -> list[Mover]:
    """Returns those whose copies are out of date."""
    changed = []
    with transaction(source.database) as db:
        for each in everyone(db, movers):
            if each.stage != Stage.STOPPED:  # `revive --force` has put another life in its place
                continue
            if agents.load(tx := Tx(db, each.id)).revision == revisions[each.id]:
                handover.set_stage(tx, Stage.SENT, to)
            else:
                changed.append(each)
    return changed


def _finish(source: Home, target: Home, sent: Sequence[Mover]) -> list[str]:
    there = arriving.release(target, sent)
    arriving.remove(source, there)
    if gone := {each.name for each in sent} - {each.name for each in there}:
        raise DormouseError(
            f"{obstacles.listed(gone)} had been moved to {target.path}, which no longer has them. Put that folder "
            "back. Or, if they run elsewhere by now, remove the old copies here with `dormouse delete`."
        )
    return [each.name for each in there]
