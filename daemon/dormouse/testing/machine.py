"""A home, and the real host that may run on it: started, stopped, killed or cut off from its power."""

import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import anyio
from anyio.lowlevel import checkpoint

from dormouse.base.network import NetworkPolicy
from dormouse.base.scheduler import Scheduler
from dormouse.base.waiting import owned_tasks
from dormouse.config.secrets import Secrets
from dormouse.host import revival
from dormouse.host.home import Home
from dormouse.host.host import LOOK_SECONDS, Host
from dormouse.host.pulse import Pulse
from dormouse.host.registry import Registry
from dormouse.host.room import Room
from dormouse.host.services import Services
from dormouse.host.status import status_of
from dormouse.relays.pool import RelayPool
from dormouse.state.fetching import Found, find_snapshot
from dormouse.store.connection import connect
from dormouse.store.database import Database
from dormouse.testing.power import Unsynced
from dormouse.testing.surroundings import Surroundings
from dormouse.testing.virtual_time import VirtualClock

NAME = "pip"
RUN_ID = "run"


@cache
def _empty_database() -> bytes:
    """Making the tables takes longer than many a test."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "empty.db"
        connect(path).close()
        return path.read_bytes()


class Machine:
    def __init__(self, world: Surroundings, path: Path) -> None:
        self.world = world
        self.clock = VirtualClock(world.clock.start)
        self.home = Home.open(path)
        self.registry = Registry(self.home, self.clock)
        self.look_seconds = LOOK_SECONDS  # raise it for tests that span days
        self.room = Room()  # with `few=0`, even a lone agent is put away
        self.stretch = 1  # and this, unless a socket may die or the clock jump
        self.around_commit: Callable[[Callable[[], None]], None] = lambda commit: commit()
        self.on_write: Callable[[], None] = lambda: None  # after each commit that changed something
        self.will_lose_power: Callable[[], bool] = lambda: False  # whether this run is to end in a power cut
        self.lost_commits = False
        self.public_url: str | None = None
        self.host: Host | None = None
        self.error: Exception | None = None
        self._scope, self._ended = anyio.CancelScope(), anyio.Event()
        self.home.database.touch(0o600)
        self.home.database.write_bytes(_empty_database())

    def start(self, *, once: bool = False) -> None:
        self._scope, self._ended = anyio.CancelScope(), anyio.Event()
        self.world.tasks.start_soon(self._run, self._scope, self._ended, once)

    async def stop(self) -> None:
        assert self.host
        self.host.stop()
        await self.ended()

    def kill(self) -> None:
        """As kill -9: from this instant nothing more is written or sent."""
        self._scope.cancel()

    async def crash(self) -> None:
        self.kill()
        await self.ended()

    async def ended(self) -> None:
        await self._ended.wait()

    async def revive(self, relays: list[str] | None = None, *, replace: bool = False) -> Found:
        keys, network = self.world.keys, self.world.network
        async with RelayPool(network, self.clock) as pool:
            client = partial(pool.client, keys, policy=NetworkPolicy())
            found = await find_snapshot(keys, relays or list(network.relays), client, lambda _: None)
        revival.install(self.registry, keys, found, revival.Overrides(None, {}, Secrets(), replace=replace))
        return found

    def status(self) -> dict[str, Any]:
        with self.registry.reading(NAME) as tx:
            return status_of(tx, self.home, Pulse(run_id=RUN_ID) if self.host else None, self.clock)

    def rows(self, table: str) -> list[dict[str, Any]]:
        with self.database() as db:
            return [dict(row) for row in db.execute(f"SELECT * FROM {table}")]

    @contextmanager
    def database(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self.home.database)) as db, db:
            db.row_factory = sqlite3.Row
            yield db

    def _services(self, database: Database, pool: RelayPool) -> Services:
        scheduler = Scheduler(self.clock, stretch=self.stretch)
        return Services(self.home, self.clock, database, pool, self.world.adapters(), scheduler, self.public_url)

    async def _run(self, scope: anyio.CancelScope, ended: anyio.Event, once: bool) -> None:
        with closing(connect(self.home.database)) as db, scope:
            db.execute("PRAGMA synchronous = OFF")  # the disk is not what is tested here
            unsynced = Unsynced(db)

            def commit(work: Callable[[sqlite3.Connection], None]) -> None:
                changes = db.total_changes
                with db:
                    db.execute("BEGIN IMMEDIATE")
                    work(db)
                if db.total_changes != changes:
                    self.on_write()

            def commit_as_told(work: Callable[[sqlite3.Connection], None], sync: bool) -> None:
                if self.will_lose_power():
                    unsynced.commit(lambda: commit(work), sync=sync)
                else:
                    unsynced.forget()
                    commit(work)

            async def runner(work: Callable[[sqlite3.Connection], None], sync: bool) -> None:
                await checkpoint()
                if not scope.cancel_called:
                    self.around_commit(lambda: commit_as_told(work, sync))
                await checkpoint()

            database = Database(self.home.database, db, runner)
            pool = RelayPool(self.world.network, self.clock, stretch=self.stretch)
            try:
                async with owned_tasks() as tasks, pool:
                    tasks.start_soon(database.commit_forever)
                    services = self._services(database, pool)
                    self.host = Host(services, run_id=RUN_ID, look_seconds=self.look_seconds, room=self.room)
                    await self.host.run(once=once)
            except Exception as error:
                self.error = error
                if not once:
                    raise
            finally:
                self.lost_commits = self.will_lose_power() and unsynced.lose()
        self.host = None
        ended.set()
