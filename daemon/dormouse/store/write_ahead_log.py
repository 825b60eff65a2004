"""The write-ahead log keeps deleted rows until it is written over."""

from contextlib import closing
from pathlib import Path

from dormouse.store.connection import connect, storage_errors

# Emptying the log holds up the daemon's writes while it waits for readers.
CHECKPOINT_WAIT_MS = 2000


def empty_log(database: Path) -> None:
    with closing(connect(database)) as db, storage_errors(database):
        db.execute(f"PRAGMA busy_timeout = {CHECKPOINT_WAIT_MS}")
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
