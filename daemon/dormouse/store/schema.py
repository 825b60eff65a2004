"""What the steps of a migration share."""

import sqlite3

AGENT = "agent INTEGER NOT NULL REFERENCES agents ON DELETE CASCADE"
PRIVATE_ROWS = 2**48
"""Added to a private passage's id in the word index, so that a search can pass over them all at once."""


def run(db: sqlite3.Connection, statements: str) -> None:
    """A semicolon at the end of a line ends a statement. `executescript` would commit the transaction."""
    for statement in statements.split(";\n"):
        db.execute(statement)
