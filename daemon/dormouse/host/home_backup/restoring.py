"""Restores a home's backup: unpacks it aside, brings each agent up to date there, and moves it in.

So no daemon ever sees an agent in the state of the backup, and a restore that is cut off can simply be run again.
"""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import anyio

from dormouse.base.errors import DormouseError, UsageError
from dormouse.config.identity import Identity
from dormouse.config.parsing import in_force
from dormouse.config.secrets import Secrets, read_secrets
from dormouse.config.settings_file import read_settings
from dormouse.host import handover, revival
from dormouse.host.app import open_services
from dormouse.host.handover import Stage
from dormouse.host.home import Home, clean_name
from dormouse.host.home_backup import updating
from dormouse.host.home_backup.archive import scratch, unpack_home
from dormouse.host.identity import load_identity
from dormouse.host.moving import arriving, move, obstacles
from dormouse.host.moving.choosing import Mover, Wanted, everyone
from dormouse.host.registry import Registry, find_agent
from dormouse.nostr.keys import Keys
from dormouse.state.fetching import Found, NothingStoredError
from dormouse.store import agents
from dormouse.store.connection import Tx, transaction

AT_ONCE = 50  # agents whose snapshots are in memory
_ELSEWHERE = "It has been moved or revived since, and may run in another home. --take-over restores it all the same."
_NOT_IN_BACKUP = "The backup does not have it, but its key is in its folder. Run `dormouse revive {}`."


@dataclass(frozen=True, slots=True)
class Choices:
    take_over: bool = False
    offline: bool = False
    without_plugins: bool = False


@dataclass(slots=True)
class Restored:
    names: list[str] = field(default_factory=list)
    caught_up: list[str] = field(default_factory=list)  # with a later snapshot
    skipped: dict[str, str] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)  # their relays did not say what they hold
    damaged: dict[str, str] = field(default_factory=dict)  # a file that was left in their folder
    silent_relays: set[str] = field(default_factory=set)  # of agents that another relay answered for
    lacking_plugins: list[str] = field(default_factory=list)


def restore_home(
    path: Path, target: Home, ask_password: Callable[[], str | None], choices: Choices, tell: Callable[[str], None]
) -> Restored:
    """It blocks."""
    with scratch(target, "restore") as folder:
        unpacked, made_at = unpack_home(path, folder, ask_password)
        restoring = Restoring(Registry(unpacked), target, made_at, choices)
        wanted = restoring.choose()
        for first in range(0, len(wanted), AT_ONCE):
            if first and not choices.offline:
                tell(f"Asked the relays about {first:,} of {len(wanted):,}")
            some = wanted[first : first + AT_ONCE]
            restoring.catch_up(some, {} if choices.offline else anyio.run(_ask_relays, unpacked, some))
        return restoring.move_in()


class Restoring:
    def __init__(self, unpacked: Registry, target: Home, made_at: int, choices: Choices) -> None:
        self._unpacked = unpacked
        self._target = Registry(target)
        self._made_at = made_at
        self._choices = choices
        self._done = Restored()

    def choose(self) -> list[Identity]:
        """The agents that the home lacks. It raises now what would keep them from being moved in."""
        home, wanted = self._unpacked.home, dict[Mover, Identity]()
        with transaction(home.database) as db, transaction(self._target.home.database, write=False) as other:
            there = {each.pubkey for each in everyone(other) if each.stage not in (Stage.ARRIVING, Stage.ARRIVED)}
            for each in everyone(db):
                tx = Tx(db, each.id)
                try:
                    if clean_name(each.name) != each.name:  # it becomes a path
                        raise UsageError("No agent can have that name.")
                    if each.pubkey in there:
                        raise UsageError("This home has it already.")
                    if not each.is_here:
                        raise UsageError(f"It did not run in the home that was backed up. {each.stood_down}")
                    if path := self._damaged_file_of(each.name):
                        self._done.damaged[each.name] = f"{path} is damaged."
                        continue
                    self._prefer_files_left(each.name)
                    wanted[each] = load_identity(home, agents.load(tx), Secrets())
                    handover.set_stage(tx, None)
                except UsageError as error:
                    self._done.skipped[each.name] = str(error)
            known = {each.name for each in (*everyone(db), *everyone(other))}
            for name in set(os.listdir(self._target.home.agents)) - known:
                if self._target.secrets_left_by(name).nsec:
                    self._done.skipped[name] = _NOT_IN_BACKUP.format(name)
            obstacles.refuse_clashes(other, self._target, list(wanted), "Restore into another home, with --home.")
        return list(wanted.values())

    def _damaged_file_of(self, name: str) -> Path | None:
        """It may have what the backup lacks, so the operator decides."""
        home = self._target.home
        for path, read in ((home.secrets_file(name), _check_secrets), (home.settings_file(name), _check_settings)):
            try:
                if path.exists():
                    read(path)
            except UsageError:
                return path
        return None

    def _prefer_files_left(self, name: str, changed_since: float = -math.inf) -> None:
        """After the loss of a database, its folder may have a newer wallet key than the backup or any snapshot."""
        nsec = self._target.secrets_left_by(name).nsec
        if nsec and nsec == self._unpacked.secrets_left_by(name).nsec:
            left, unpacked = (each.home.agents / name for each in (self._target, self._unpacked))
            arriving.copy_folder(left, unpacked, changed_since=changed_since)

    def catch_up(self, identities: Sequence[Identity], answers: Mapping[str, Found | DormouseError]) -> None:
        registry, done = self._unpacked, self._done
        with transaction(registry.home.database, write=False) as backed_up:
            for identity in identities:
                name, answer = identity.name, answers.get(identity.name)
                agent = find_agent(backed_up, name)
                found = answer if isinstance(answer, Found) else None
                is_unknown = answer.silent if isinstance(answer, NothingStoredError) else answer and not found
                if is_unknown:
                    done.failed[name] = str(answer)
                    continue
                has_left = found and updating.has_left(agent, found.highest)
                if has_left and not self._choices.take_over:
                    done.skipped[name] = _ELSEWHERE
                    continue
                if found and updating.is_behind(agent, found):
                    updating.from_snapshot(registry, Tx(backed_up, agent.id), identity.keys, found)
                    # The snapshot of another life may come from another home, and be later than these files.
                    self._prefer_files_left(name, found.snapshot.saved_at if has_left else -math.inf)
                    done.caught_up.append(name)
                else:
                    with registry.changing(name) as tx:
                        updating.as_it_is(tx, found.highest if found else None, self._made_at, registry.now())
                done.names.append(name)
                done.silent_relays.update(found.silent if found else ())

    def move_in(self) -> Restored:
        source, target = self._unpacked.home, self._target.home
        _add_own_files(source, target)
        if self._done.names:
            wanted = Wanted(self._done.names)
            moved = move.move(source, target, wanted, without_plugins=self._choices.without_plugins)
            self._done.lacking_plugins = moved.lacking_plugins
        return self._done


def _check_secrets(path: Path) -> None:
    Keys.parse(read_secrets(path).nsec or "")


def _check_settings(path: Path) -> None:
    in_force(read_settings(path))


async def _ask_relays(home: Home, identities: Sequence[Identity]) -> dict[str, Found | DormouseError]:
    answers: dict[str, Found | DormouseError] = {}

    async def ask(identity: Identity) -> None:
        relays, policy = identity.settings.nostr.relays, identity.settings.network.policy
        try:
            answers[identity.name] = await revival.fetch(services, identity.keys, relays, policy, lambda _: None)
        except DormouseError as error:
            answers[identity.name] = error

    async with open_services(home) as services, anyio.create_task_group() as tasks:
        for identity in identities:
            tasks.start_soon(ask, identity)
    return answers


def _add_own_files(source: Home, target: Home) -> None:
    """The console's login, the list of plug-ins and whatever else the operator kept there. The home's own stay."""
    for each in source.path.iterdir():
        is_moved = each == source.agents or each.name.startswith(source.database.name)
        is_untrue = each == source.plugins_file and target.lock_file.exists()  # it says what that daemon was given
        if not (is_moved or is_untrue or (target.path / each.name).exists()):
            each.rename(target.path / each.name)
