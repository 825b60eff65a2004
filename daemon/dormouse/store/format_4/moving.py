"""How far each agent is on its way to or from another home. No snapshot holds it, and it stays in its home."""

import sqlite3


def migrate(db: sqlite3.Connection) -> None:
    db.execute(
        "CREATE TABLE moves (agent INTEGER PRIMARY KEY REFERENCES agents ON DELETE CASCADE, "
        "stage TEXT NOT NULL, other_home TEXT NOT NULL)"
    )
