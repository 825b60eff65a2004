"""The agents of a home. Every method works whether or not a daemon runs; a running one picks the change up."""

import difflib
import json
import shutil
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from dormouse.base.clock import MINUTE, Clock, system_clock
from dormouse.base.errors import AlreadyExistsError, NotFoundError, UsageError
from dormouse.base.files import sync_folder
from dormouse.config.parsing import Changes, Written, apply, chosen, in_force
from dormouse.config.secrets import Secrets, read_secrets, write_secrets
from dormouse.config.settings_file import change_settings, write_settings
from dormouse.host.home import Home, clean_name
from dormouse.host.identity import load_secrets
from dormouse.lifecycle import LifecycleManager, LifecycleState
from dormouse.lightning.nwc_uri import parse_nwc_uri
from dormouse.managed import PAUSED_KEY
from dormouse.nostr.keys import Keys, parse_pubkey
from dormouse.store import agents, traces
from dormouse.store.agents import AgentRow
from dormouse.store.connection import Tx, transaction
from dormouse.work.mind import goals
from dormouse.work.mind.goals import NewGoal

if TYPE_CHECKING:
    from dormouse.work.watches.written import NewWatch

CLOCK_SLACK_SECONDS = 15 * MINUTE
_SHORTEST_PUBKEY_CHARS = 63
_SHORTEST_SECRET_CHARS = 32  # an LNbits key; what is this long may be a secret in the wrong place


class Registry:
    """The agents of a home, to read or change whether or not a daemon runs.

    Where a method takes `agent`, it is a name or an npub. An `AgentRow` has the agent's `name`, `pubkey` and `state`.
    """

    def __init__(self, home: Home | str | Path | None = None, clock: Clock = system_clock) -> None:
        self.home = home if isinstance(home, Home) else Home.open(home)
        self._clock = clock

    def now(self) -> int:
        """Unix seconds, by its clock."""
        return int(self._clock())

    def list_all(self) -> list[AgentRow]:
        with transaction(self.home.database, write=False) as db:
            return agents.every(db)

    def list_by_state(self, state: LifecycleState) -> list[AgentRow]:
        return [agent for agent in self.list_all() if agent.state == state]

    def get(self, agent: str) -> AgentRow:
        """Raises `NotFoundError` if there is no such agent."""
        with self.reading(agent) as tx:
            return agents.load(tx)

    def update_state(self, name: str, state: LifecycleState) -> None:
        """The state holds until the daemon next reads the balance."""
        with self.changing(name) as tx:
            current = agents.load(tx).state
            if not LifecycleManager(current).is_valid_transition(state):
                raise UsageError("An agent cannot go back to Spawning.")
            if state != current:
                agents.update(tx, state=LifecycleState(state), state_since=self.now())

    @contextmanager
    def reading(self, agent: str) -> Iterator[Tx]:
        """A transaction for Dormouse's own use."""
        with transaction(self.home.database, write=False) as db:
            yield Tx(db, find_agent(db, agent).id)

    @contextmanager
    def changing(self, agent: str) -> Iterator[Tx]:
        """A transaction for Dormouse's own use."""
        with transaction(self.home.database) as db:
            tx = Tx(db, find_agent(db, agent).id)
            agents.raise_revision(tx)
            yield tx

    def spawn(
        self,
        name: str,
        changes: Changes,
        secrets: Secrets,
        first_goals: Iterable[str | NewGoal] = (),
        first_watches: Iterable["NewWatch"] = (),
    ) -> AgentRow:
        """Makes an agent, with a new key unless `secrets` has one. `changes` gives settings by their dotted keys."""
        keys = Keys.parse(secrets.nsec) if secrets.nsec else Keys.generate()
        settings = in_force(apply({}, changes))
        if settings.wallet.kind == "lnbits" and not secrets.lnbits_key:
            raise UsageError("The LNbits wallet needs its key: set DORMOUSE_LNBITS_KEY to the invoice or admin key.")
        if settings.wallet.kind == "nwc":
            if not secrets.nwc_uri:
                raise UsageError("The NWC wallet needs its connection string: set DORMOUSE_NWC_URI.")
            if (lud16 := parse_nwc_uri(secrets.nwc_uri).lud16) and not settings.profile.lud16:
                changes = {**changes, "profile.lud16": lud16}

        def fill(tx: Tx) -> None:
            # Until the wallet says who it is, the same connection at least can be told.
            is_its_own = settings.play_money or settings.wallet.kind == "cashu"
            agents.set_wallet_identity(tx, None if is_its_own else secrets.wallet_id(settings))
            for goal in first_goals:
                written = NewGoal(goal) if isinstance(goal, str) else goal
                goals.add_written(tx, written, settings.schedule.timezone, self.now())
            for watch in first_watches:
                from dormouse.work.watches import watches

                watches.add(tx, watch, settings, self.now())
            if secrets.nsec:
                agents.update(tx, key_shown=True)
            else:  # nobody can have written to a new key, so an earlier date means only that a clock is off
                horizon = self.now() - CLOCK_SLACK_SECONDS
                agents.update(tx, horizon=horizon, wallet_horizon=horizon)

        # The environment's settings are kept, since a container has no others, but never over a chosen one.
        return self.install(name, keys, apply(chosen(settings), changes), secrets, fill)

    def install(
        self,
        name: str,
        keys: Keys,
        written: Written,
        secrets: Secrets,
        fill: Callable[[Tx], None],
        *,
        replace: bool = False,
    ) -> AgentRow:
        """Adds a whole agent or nothing. With `replace`, an agent that has the same key makes way."""
        name = clean_name(name)
        in_force(written)
        folder = self.home.agents / name
        with transaction(self.home.database) as db:
            replaced = self._make_way(db, name, keys, replace=replace)
            tx = agents.create(db, name, keys.pubkey, json.dumps(written), now=self.now(), horizon=self.now())
            fill(tx)
            is_new = not folder.exists()
            try:
                folder.mkdir(mode=0o700, exist_ok=True)
                write_secrets(self.home.secrets_file(name), Secrets(nsec=keys.nsec()).over(secrets))
                write_settings(self.home.settings_file(name), written)
                sync_folder(self.home.agents)
                agent = agents.load(tx)
                db.commit()
            except BaseException:
                if is_new:
                    shutil.rmtree(folder, ignore_errors=True)
                raise
        if replaced and replaced.name != name:
            shutil.rmtree(self.home.agents / replaced.name, ignore_errors=True)
        return agent

    def delete(self, agent: str) -> None:
        """Removes the agent and its key."""
        with self.changing(agent) as tx:
            name = agents.load(tx).name
            agents.delete(tx)
        shutil.rmtree(self.home.agents / name, ignore_errors=True)

    def set_paused(self, agent: str, paused: bool) -> None:
        with self.changing(agent) as tx:
            agents.set_value(tx, PAUSED_KEY, paused)

    def change_settings(self, agent: str, changes: Changes) -> None:
        """By dotted key. None puts a setting back to its default."""
        with self.changing(agent) as tx:
            written = change_settings(self.home.settings_file(agents.load(tx).name), changes)
            agents.update(tx, settings=json.dumps(written))
            if "log.traces" in changes and not written.get("log", {}).get("traces"):
                traces.erase_all(tx)

    def change_secrets(self, agent: str, new: Secrets) -> None:
        """Replaces those that `new` has."""
        with self.changing(agent) as tx:
            path = self.home.secrets_file(agents.load(tx).name)
            write_secrets(path, new.over(read_secrets(path)))

    def reveal_key(self, agent: str) -> Keys:
        """The agent's key pair. Its `nsec()` is the secret key."""
        with transaction(self.home.database) as db:
            row = find_agent(db, agent)
            keys, _ = load_secrets(self.home, row, Secrets())
            agents.update(Tx(db, row.id), key_shown=True)
            return keys

    def secrets_left_by(self, name: str) -> Secrets:
        """What is in that agent's folder, even if the database is lost."""
        try:
            return read_secrets(self.home.secrets_file(clean_name(name)))
        except UsageError:
            return Secrets()

    def _make_way(self, db: sqlite3.Connection, name: str, keys: Keys, *, replace: bool) -> AgentRow | None:
        namesake, twin = agents.find(db, name), agents.find(db, keys.pubkey)
        if namesake and namesake != twin:
            raise AlreadyExistsError(f"There is already an agent named {name} here. Choose another name.")
        if twin and not replace:
            raise already_here(twin)
        if not twin and self.secrets_left_by(name).nsec not in (None, keys.nsec()):
            raise AlreadyExistsError(
                f"{self.home.agents / name} holds the key of an agent that the database does not have. "
                f"Bring it back with `dormouse revive {name}`, or move the folder away."
            )
        if twin:
            agents.delete(Tx(db, twin.id))
        return twin


def already_here(agent: AgentRow) -> AlreadyExistsError:
    return AlreadyExistsError(
        f"This key's agent is already here, as {agent.name}. To replace it with a saved state, "
        "use `revive` or `import` with --force."
    )


def find_agent(db: sqlite3.Connection, agent: str) -> AgentRow:
    key = agent.strip().lower().rstrip("/")
    if len(key) >= _SHORTEST_PUBKEY_CHARS or key.startswith(("npub1", "nsec1", "nostr:")):
        key = parse_pubkey(key)
    if found := agents.find(db, key):
        return found
    shown = repr(key) if len(key) < _SHORTEST_SECRET_CHARS else "of that name or key"
    nearest = difflib.get_close_matches(key, [name for (name,) in db.execute("SELECT name FROM agents")], n=1)
    advice = f"Did you mean {nearest[0]}?" if nearest else "`dormouse list` shows those that are."
    raise NotFoundError(f"There is no agent {shown} in this home. {advice}")
