"""Goals' budgets."""

import sqlite3

from dormouse.store.schema import run

_STATEMENTS = """
ALTER TABLE goals ADD COLUMN budget_msat INTEGER NOT NULL DEFAULT 0;
ALTER TABLE goals ADD COLUMN spent_msat INTEGER NOT NULL DEFAULT 0;
ALTER TABLE goals ADD COLUMN used_up INTEGER NOT NULL DEFAULT 0;
ALTER TABLE approvals ADD COLUMN goal INTEGER NOT NULL DEFAULT 0
"""


def migrate(db: sqlite3.Connection) -> None:
    run(db, _STATEMENTS)
