"""Opening the database, transactions, and what to tell the operator when storage fails."""

import os
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from dormouse.base.errors import AlreadyExistsError, StorageError, UsageError
from dormouse.base.file_locks import DAEMON_LOCK, is_locked
from dormouse.store import functions
from dormouse.store.migrations import STEPS, format_of, migrate

BUSY_SECONDS = 15  # the daemon and a command take turns; neither holds the lock for long
CACHED_STATEMENTS = 256
OLDEST_SQLITE = (3, 35)  # the first with RETURNING


class DamagedDatabaseError(StorageError):
    """Trying again cannot help, and nothing read from it can be trusted with money."""


@dataclass(frozen=True, slots=True)
class Changed:
    """State that a revival needs has changed."""

    is_urgent: bool


class HealthChanged:
    """Something that `status` shows of a running agent's connections has changed."""


@dataclass(slots=True)
class Tx:
    """One agent's rows within an open transaction. Queries name that agent as `:agent`."""

    db: sqlite3.Connection
    agent: int
    events: list[object] = field(default_factory=list)

    def emit(self, event: object) -> None:
        """The running agent's subscribers hear of it once this transaction is committed, and never if it is not."""
        self.events.append(event)

    def save(self, *, at_once: bool = False) -> None:
        """Asks for a snapshot: in the routine's time, or ahead of it."""
        self.events.append(Changed(at_once))

    def execute(self, sql: str, /, **values: Any) -> sqlite3.Cursor:
        return self.db.execute(sql, {"agent": self.agent, **values})

    def rows(self, sql: str, /, **values: Any) -> list[sqlite3.Row]:
        return self.db.execute(sql, {"agent": self.agent, **values}).fetchall()

    def value(self, sql: str, /, **values: Any) -> Any:
        """The first column of the first row, or None."""
        rows = self.db.execute(sql, {"agent": self.agent, **values}).fetchall()
        return rows[0][0] if rows else None

    def insert(self, table: str, row: Mapping[str, Any], *, on_conflict: str = "ABORT") -> bool:
        """Whether a row was added. The table and the column names must come from our own code."""
        return self.db.execute(_insertion(table, on_conflict, *row), (self.agent, *row.values())).rowcount > 0

    def append(self, table: str, row: Mapping[str, Any], *, on_conflict: str = "ABORT") -> bool:
        """Inserts under the agent's own next `seq`, which stays the same when the row moves to another home."""
        seq = self.value(f"SELECT coalesce(max(seq), 0) + 1 FROM {table} WHERE agent = :agent")
        return self.insert(table, {"seq": seq, **row}, on_conflict=on_conflict)


Effect = Callable[[Tx], object]
"""A change that is committed together with something else."""


def together(*effects: Effect | None) -> Effect:
    return lambda tx: [effect(tx) for effect in effects if effect]


@lru_cache(maxsize=CACHED_STATEMENTS)
def _insertion(table: str, on_conflict: str, *columns: str) -> str:
    return f"INSERT OR {on_conflict} INTO {table} (agent, {', '.join(columns)}) VALUES (?{', ?' * len(columns)})"


def connect(path: Path, *, for_any_thread: bool = False, as_it_is: bool = False) -> sqlite3.Connection:
    """An older database is migrated, unless it is wanted `as_it_is`."""
    _check_sqlite()
    with storage_errors(path):
        if not path.exists():
            try:
                os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))  # it holds people's messages
            except OSError as error:
                raise StorageError(f"Cannot create {path}: {error.strerror}. Check the folder and the disk.") from None
        db = sqlite3.connect(
            path,
            timeout=BUSY_SECONDS,
            isolation_level=None,
            cached_statements=CACHED_STATEMENTS,
            check_same_thread=not for_any_thread,
        )
        try:
            db.row_factory = sqlite3.Row
            for pragma in (
                "journal_mode = WAL",
                "synchronous = FULL",
                "foreign_keys = ON",
                "secure_delete = ON",
            ):
                db.execute(f"PRAGMA {pragma}")
            functions.register(db)
            is_older = 0 < format_of(db) < len(STEPS)
            if not (is_older and as_it_is):
                if is_older:
                    _refuse_under_older_daemon(db, path)
                migrate(db)
        except BaseException:
            db.close()
            raise
    return db


def _refuse_under_older_daemon(db: sqlite3.Connection, path: Path) -> None:
    """It could answer nothing from then on. A daemon of this release has migrated before it takes the lock."""
    if is_locked(path.with_name(DAEMON_LOCK)) and format_of(db) < len(STEPS):
        raise AlreadyExistsError(
            f"An older release of Dormouse is running on {path.parent}, and could not read the database once this one "
            "has opened it. Stop that daemon, or restart it on this release. Nothing was changed."
        )


def _check_sqlite() -> None:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise UsageError(
            f"This Python uses SQLite {sqlite3.sqlite_version}, and Dormouse needs {'.'.join(map(str, OLDEST_SQLITE))} "
            "or later. Use a Python that brings its own, such as uv's or conda-forge's, or the container image."
        )


@contextmanager
def transaction(path: Path, *, write: bool = True) -> Iterator[sqlite3.Connection]:
    """One transaction on a connection of its own, for callers that may block."""
    with closing(connect(path)) as db, storage_errors(path), db:
        db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        yield db


@contextmanager
def storage_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        if explained := explain(error, path):
            raise explained from None
        raise


def explain(error: Exception, path: Path) -> StorageError | None:
    """The error in the operator's terms, if the fault lies in the storage and not in a query."""
    match getattr(error, "sqlite_errorcode", 0) & 0xFF:
        case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
            return DamagedDatabaseError(
                f"{path} is damaged, so nothing is answered or spent. Stop the daemon, move {path.name}* "
                "out of that folder, and run `dormouse restore FILE` if you have a backup, "
                "or else `dormouse revive NAME` for each agent."
            )
        case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
            return StorageError(
                f"Cannot write {path}: the disk is full or failing. Nothing is answered or spent meanwhile. "
                "Free some space; a running daemon then goes on by itself."
            )
        case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
            return StorageError(f"Another program keeps {path} locked. Close it and try again.")
        case sqlite3.SQLITE_READONLY | sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_PERM:
            return StorageError(f"Cannot open {path} for writing. Check its owner, mode and free space.")
    return None
