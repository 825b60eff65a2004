"""How far each channel has read each of its sources."""

from dormouse.store.connection import Tx

OWN_REPLIES = "recall"  # how the streams of the agent's own replies begin, as stored
NUTZAPS = "nutzaps"  # read whatever the horizon, and so no reason to hold that back


def every(tx: Tx) -> dict[tuple[str, str], int]:
    rows = tx.rows("SELECT relay, stream, at FROM cursors WHERE agent = :agent")
    return {(row["relay"], row["stream"]): row["at"] for row in rows}


def move(tx: Tx, relay: str, stream: str, at: int) -> None:
    tx.insert("cursors", {"relay": relay, "stream": stream, "at": at}, on_conflict="REPLACE")
