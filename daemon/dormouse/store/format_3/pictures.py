"""Where the pictures of a turn can be fetched again, for the questions that follow it."""

import sqlite3


def migrate(db: sqlite3.Connection) -> None:
    db.execute("ALTER TABLE turns ADD COLUMN pictures TEXT NOT NULL DEFAULT ''")
