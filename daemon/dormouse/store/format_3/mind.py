"""Goals that are private or read outside text, and the notes that belong to one of them."""

import sqlite3

from dormouse.store.schema import run

_STATEMENTS = """
ALTER TABLE goals ADD COLUMN private INTEGER NOT NULL DEFAULT 0;
ALTER TABLE goals ADD COLUMN reads INTEGER NOT NULL DEFAULT 0;
ALTER TABLE notes ADD COLUMN goal INTEGER NOT NULL DEFAULT 0
"""


def migrate(db: sqlite3.Connection) -> None:
    run(db, _STATEMENTS)
