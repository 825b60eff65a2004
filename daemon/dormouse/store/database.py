"""The daemon's way into SQLite: whole transactions run on aiosqlite's thread, many to one commit.

A job is a plain function of the connection. Jobs that arrive while a commit is under way share the next one,
each inside a savepoint of its own, so one sync to disk serves them all and one job's error undoes only that job.
No caller hears a result before it is durable.
"""

import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import aiosqlite
import anyio

from dormouse.errors import StorageError
from dormouse.store.connection import DamagedDatabaseError, Tx, connect, explain, storage_errors
from dormouse.waiting import Signal, owned_tasks

ROOM_BYTES = 1024 * 1024  # more than a tick writes

T = TypeVar("T")
P = ParamSpec("P")

Runner = Callable[[Callable[[sqlite3.Connection], None]], Awaitable[None]]
"""Calls a function with the connection, wherever that lives."""


@dataclass(slots=True)
class _Job:
    work: Callable[[sqlite3.Connection], Any]
    done: anyio.Event = field(default_factory=anyio.Event)
    result: Any = None
    error: Exception | None = None


class Database:
    def __init__(self, path: Path, runner: Runner) -> None:
        self._path = path
        self._runner = runner
        self._jobs: list[_Job] = []
        self._arrived = Signal()
        self.failure: StorageError | None = None
        """Why the last write failed, until there is room again. Damage is for good."""

    async def run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        job = _Job(work)
        self._jobs.append(job)
        self._arrived.set()
        await job.done.wait()
        if job.error:
            raise job.error
        return cast(T, job.result)

    async def commit_jobs(self) -> None:
        while True:
            await self._arrived.wait()
            await self._commit_waiting()

    async def _commit_waiting(self) -> None:
        jobs, self._jobs = self._jobs, []
        try:
            if isinstance(self.failure, DamagedDatabaseError):
                raise DamagedDatabaseError(str(self.failure))
            with storage_errors(self._path):
                await self._runner(lambda db: self._commit(db, jobs))
        except StorageError as error:
            self.failure = error
            for job in jobs:
                job.error = error
        for job in jobs:
            job.done.set()

    def _commit(self, db: sqlite3.Connection, jobs: list[_Job]) -> None:
        if self.failure:
            _prove_room(db)
            self.failure = None
        with db:
            db.execute("BEGIN IMMEDIATE")
            for job in jobs:
                db.execute("SAVEPOINT job")
                try:
                    job.result = job.work(db)
                except Exception as error:
                    if explain(error, self._path):
                        raise
                    job.error = error
                    db.execute("ROLLBACK TO job")
                db.execute("RELEASE job")


def _prove_room(db: sqlite3.Connection) -> None:
    """On a nearly full disk small writes succeed, and the model would be paid again and again for answers that fail."""
    with db:
        db.execute("BEGIN IMMEDIATE")
        db.execute(f"CREATE TABLE room AS SELECT zeroblob({ROOM_BYTES})")
        db.execute("DROP TABLE room")


class _Connection(aiosqlite.Connection):
    async def call(self, work: Callable[[sqlite3.Connection], None]) -> None:
        # One hop to the thread for a whole commit; the public methods take one for each statement.
        await self._execute(work, self._conn)  # type: ignore[no-untyped-call]


@asynccontextmanager
async def open_database(path: Path) -> AsyncIterator[Database]:
    connection = _Connection(lambda: connect(path), iter_chunk_size=64)
    await connection
    try:
        database = Database(path, connection.call)
        async with owned_tasks() as tasks:
            tasks.start_soon(database.commit_jobs)
            yield database
    finally:
        with anyio.CancelScope(shield=True):  # an unclosed connection's thread would hang the exit
            await connection.close()


class AgentStore:
    """One agent's view of the database."""

    def __init__(self, database: Database, agent_id: int) -> None:
        self._database = database
        self.agent_id = agent_id
        self.changed = Signal()

    async def run(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """For reads, and for writes that are not worth a snapshot."""
        return await self._database.run(lambda db: work(Tx(db, self.agent_id), *args, **kwargs))

    async def change(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """For writes that revival needs."""
        result = await self.run(work, *args, **kwargs)
        self.changed.set()
        return result
