"""The upkeep of the word indexes. Triggers do the rest: see format_3/memory.py."""

from dormouse.store.connection import Tx


def purge(tx: Tx, index: str) -> None:
    """Until it is merged, an index keeps the words of deleted rows."""
    tx.execute(f"INSERT INTO {index} ({index}) VALUES ('optimize')")
