"""What a machine or a client knows of the world that it is in."""

from typing import Protocol

from anyio.abc import TaskGroup

from dormouse.nostr.keys import Keys
from dormouse.testing.relays import MemoryNetwork, MemoryRelay
from dormouse.testing.virtual_time import VirtualClock
from dormouse.wiring.adapters import Adapters


class Surroundings(Protocol):
    keys: Keys  # the agent's
    clock: VirtualClock
    network: MemoryNetwork
    relay: MemoryRelay
    tasks: TaskGroup

    def adapters(self) -> Adapters:
        """Asked for at each start."""
