"""buying"""

import sqlite3


def migrate(db: sqlite3.Connection) -> None:
    pass
