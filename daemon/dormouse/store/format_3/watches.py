"""watches"""

import sqlite3

from dormouse.store.schema import run

_STATEMENTS = """

"""


def migrate(db: sqlite3.Connection) -> None:
    run(db, _STATEMENTS)
