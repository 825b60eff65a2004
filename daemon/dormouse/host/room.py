"""How many agents a daemon keeps in memory, and for how long."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Room:
    few: int = 20
    """A home of no more agents keeps all of them loaded, which takes under 3 MiB."""
    idle_seconds: float = 60
    """An agent is put away after so long without a job."""
    called: int = 1280
    """The most that are loaded for messages, payments, commands and requests."""
    visiting: int = 256
    """And for dates and upkeep. As many share one subscription."""
