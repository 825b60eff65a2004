"""From format 3 to format 4, of the database. A released step never changes.

Of what a snapshot holds, it only adds tables, and columns that have defaults,
so the rows of a format 3 snapshot fit as they are.
"""

import sqlite3

from dormouse.store.format_4 import budgets, buying, contextvm, fleet, moving, selling, shop


def migrate(db: sqlite3.Connection) -> None:
    db.execute("UPDATE heads SET fingerprint = ''")  # so that a stored head is sealed anew, in the new format
    for part in (shop, selling, contextvm, buying, budgets, fleet, moving):
        part.migrate(db)
