"""From format 2 to format 3, of the database. A released step never changes.

Of what a snapshot holds, it only adds tables, and columns that have defaults,
so the rows of a format 2 snapshot fit as they are.
"""

import sqlite3

from dormouse.store.format_3 import (
    documents,
    memory,
    mind,
    mints,
    nutzaps,
    pictures,
    publishing,
    reminders,
    traces,
    watches,
)


def migrate(db: sqlite3.Connection) -> None:
    db.execute("UPDATE heads SET fingerprint = ''")  # so that a stored head is sealed anew, in the new format
    for part in (mind, publishing, watches, documents, memory, reminders, traces, pictures, mints, nutzaps):
        part.migrate(db)
