"""The daemon's way into SQLite: whole transactions, many to one commit.

A transaction is a plain function of the connection. Those that arrive while a commit is under way share the next
one, each inside a savepoint of its own, so one sync to disk serves them all and an error undoes only its own.
No caller hears a result before it is durable, unless it has said that a power cut may undo its work. Such work
outlives the process at once, and is durable with the next sync, because the log is written in order.

A read that finds no transaction waiting or under way needs no lock and no turn, and is done by its caller.

Transactions run on the event loop, and only the sync on aiosqlite's thread. There, each statement would have to
win the interpreter back from a busy loop.
"""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import aiosqlite
import anyio

from dormouse.base.clock import Clock, system_clock
from dormouse.base.errors import StorageError
from dormouse.base.waiting import Changes, Signal, loop_time, owned_tasks
from dormouse.store.connection import BUSY_SECONDS, DamagedDatabaseError, Tx, connect, explain, storage_errors

ROOM_BYTES = 1024 * 1024  # more than a tick writes
LOCK_RETRY_SECONDS = 0.005
MAX_UNSYNCED_COMMITS = 100  # only a synced commit empties the log
CHECKPOINT_PAGES = 1000  # SQLite's default

T = TypeVar("T")
P = ParamSpec("P")

Runner = Callable[[Callable[[sqlite3.Connection], None], bool], Awaitable[None]]
"""Calls a function within a write transaction, and commits: durably, if told to. An error undoes all of it."""


@dataclass(slots=True)
class _Transaction:
    work: Callable[[sqlite3.Connection], Any]
    sync: bool
    on_commit: Callable[[], None] | None
    result: Any = None
    error: Exception | None = None


class Database:
    def __init__(self, path: Path, db: sqlite3.Connection, runner: Runner) -> None:
        """`runner` works on `db`."""
        self.path = path
        self._db = db
        self._runner = runner
        self._waiting: list[_Transaction] = []
        self._is_committing = False
        self._arrived = Signal()
        self._done = Changes()  # of the transactions that wait now
        self.failure: StorageError | None = None
        """Why the last write failed, until there is room again. Damage is for good."""

    async def run(
        self, work: Callable[[sqlite3.Connection], T], *, sync: bool = True, on_commit: Callable[[], None] | None = None
    ) -> T:
        """`on_commit` is called even if the caller has been cancelled meanwhile."""
        transaction = _Transaction(work, sync, on_commit)
        self._waiting.append(transaction)
        self._arrived.set()
        await self._done.wait()
        if transaction.error:
            raise transaction.error
        return cast(T, transaction.result)

    async def read(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """It sees every write that was asked for before it. Reads return in the order in which they were asked for."""
        await asyncio.sleep(0)  # or a loop of reads would hold up everything else
        if not (self._waiting or self._is_committing or self.failure):
            try:
                return self._read_now(work)
            except sqlite3.Error as error:
                if not explain(error, self.path):
                    raise
        return await self.run(work, sync=False)  # which also waits for a lock, and takes note of a failure

    def _read_now(self, work: Callable[[sqlite3.Connection], T]) -> T:
        with self._db:
            self._db.execute("BEGIN")
            return work(self._db)

    async def commit_forever(self) -> None:
        while True:
            await self._arrived.wait()
            self._is_committing = True
            await self._commit_waiting()
            await asyncio.sleep(0)  # its callers go on before any later read
            self._is_committing = False

    async def _commit_waiting(self) -> None:
        transactions, self._waiting = self._waiting, []
        done, self._done = self._done, Changes()
        try:
            if isinstance(self.failure, DamagedDatabaseError):
                raise DamagedDatabaseError(str(self.failure))
            with storage_errors(self.path):
                if self.failure:
                    await self._runner(_prove_room, True)
                    self.failure = None
                await self._runner(
                    lambda db: self._do(db, transactions), any(transaction.sync for transaction in transactions)
                )
        except StorageError as error:
            self.failure = error
            for transaction in transactions:
                transaction.error = error
        for transaction in transactions:  # first, so that an answer is sent before its job's task tidies up
            if transaction.on_commit and not transaction.error:
                transaction.on_commit()
        done.notify()

    def _do(self, db: sqlite3.Connection, transactions: list[_Transaction]) -> None:
        is_shared, marked_at = len(transactions) > 1, None  # a savepoint copies each page that is changed
        for transaction in transactions:
            if is_shared and marked_at != db.total_changes:  # else the one before only read, and its savepoint will do
                if marked_at is not None:
                    db.execute("RELEASE work")
                db.execute("SAVEPOINT work")
                marked_at = db.total_changes
            try:
                transaction.result = transaction.work(db)
            except Exception as error:
                if explain(error, self.path):
                    raise
                transaction.error = error
                if is_shared:
                    db.execute("ROLLBACK TO work")
                else:
                    db.rollback()


def _prove_room(db: sqlite3.Connection) -> None:
    """On a nearly full disk small writes succeed, and the model would be paid again and again for answers that fail."""
    db.execute(f"CREATE TABLE room AS SELECT zeroblob({ROOM_BYTES})")
    db.execute("DROP TABLE room")


class _Writer:
    """The loop and the thread take turns with one connection."""

    def __init__(self, db: sqlite3.Connection, thread: aiosqlite.Connection) -> None:
        self._db = db
        self._thread = thread
        self._syncs = True
        self._unsynced = 0
        db.execute("PRAGMA busy_timeout = 0")
        # A shared commit's savepoints would spill to a temporary file, and write five times as much as its log.
        db.execute("PRAGMA temp_store = MEMORY")

    async def transact(self, work: Callable[[sqlite3.Connection], None], sync: bool) -> None:
        db = self._db
        self._set_syncing(sync or self._unsynced >= MAX_UNSYNCED_COMMITS)
        await self._begin()
        changes_before = db.total_changes
        try:
            work(db)
            if db.total_changes == changes_before or not db.in_transaction:
                db.commit()  # nothing to sync
            elif self._syncs:
                await self._thread.commit()
                self._unsynced = 0
            else:
                db.commit()
                self._unsynced += 1
        except Exception:
            db.rollback()
            raise

    def _set_syncing(self, syncs: bool) -> None:
        """A checkpoint syncs too, so it is left to the commits that run on the thread."""
        if syncs != self._syncs:
            self._db.execute(f"PRAGMA synchronous = {'FULL' if syncs else 'NORMAL'}")
            self._db.execute(f"PRAGMA wal_autocheckpoint = {CHECKPOINT_PAGES if syncs else 0}")
            self._syncs = syncs

    async def _begin(self) -> None:
        """The lock is taken on the loop and not for it, since code on the loop may block for that same lock."""
        deadline = loop_time() + BUSY_SECONDS
        while True:
            try:
                self._db.execute("BEGIN IMMEDIATE")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or loop_time() >= deadline:
                    raise
            await anyio.sleep(LOCK_RETRY_SECONDS)


@asynccontextmanager
async def open_database(path: Path) -> AsyncIterator[Database]:
    db = connect(path, for_any_thread=True)
    thread = await aiosqlite.Connection(lambda: db, iter_chunk_size=64)
    try:
        database = Database(path, db, _Writer(db, thread).transact)
        async with owned_tasks() as tasks:
            tasks.start_soon(database.commit_forever)
            yield database
    finally:
        with anyio.CancelScope(shield=True):  # an unclosed connection's thread would hang the exit
            await thread.close()


class AgentStore:
    """One agent's view of the database, and the news of its commits."""

    def __init__(self, database: Database, agent_id: int, clock: Clock = system_clock) -> None:
        self._database = database
        self.agent_id = agent_id
        self.clock = clock
        self._subscribers: dict[type, tuple[Callable[[Any], None], ...]] = {}

    @property
    def folder(self) -> Path:
        return self._database.path.parent

    def now(self) -> int:
        return int(self.clock())

    async def read(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._database.read(lambda db: work(Tx(db, self.agent_id), *args, **kwargs))

    async def write(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._write(work, args, kwargs, sync=True)

    async def write_unsynced(self, work: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """For writes that would simply be made again if a power cut undid them."""
        return await self._write(work, args, kwargs, sync=False)

    def subscribe(self, kind: type[T], subscriber: Callable[[T], None]) -> None:
        """It must not wait or fail."""
        self._subscribers[kind] = (*self._subscribers.get(kind, ()), subscriber)

    def emit(self, *events: object) -> None:
        for event in events:
            for subscriber in self._subscribers.get(type(event), ()):
                subscriber(event)

    def _write(self, work: Callable[..., T], args: Any, kwargs: Any, *, sync: bool) -> Awaitable[T]:
        events: list[object] = []
        return self._database.run(
            lambda db: work(Tx(db, self.agent_id, events), *args, **kwargs),
            sync=sync,
            on_commit=lambda: self.emit(*events),
        )
