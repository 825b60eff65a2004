"""The real host on virtual time, among relays, a wallet, a model and people that all live in memory.

This is the async layer under `TestAgent`, and what Dormouse's own tests drive. It is not a public API.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import TaskGroup

from dormouse.config.parsing import Changes
from dormouse.config.secrets import Secrets
from dormouse.nostr.events import Event
from dormouse.nostr.keys import Keys
from dormouse.plugins.base import NO_PLUGINS
from dormouse.testing.adapters import MemoryAdapters
from dormouse.testing.client import Client
from dormouse.testing.machine import NAME, Machine
from dormouse.testing.model import ScriptedModel
from dormouse.testing.relays import MemoryNetwork
from dormouse.testing.virtual_time import START, VirtualClock
from dormouse.testing.wallet import MemoryWallet
from dormouse.testing.web import MemoryWeb
from dormouse.wiring.adapters import Adapters
from dormouse.work.mind.goals import NewGoal

RELAY = "wss://one.example"
START_SECONDS = 3  # by then a new agent has read its relays and its wallet


class World:
    # A subclass can put parts with faults in their places.
    network_type = MemoryNetwork
    wallet_type = MemoryWallet

    def __init__(self, folder: Path, tasks: TaskGroup, start: float = START) -> None:
        self.folder = folder
        self.tasks = tasks
        self.clock = VirtualClock(start)  # the true time; each machine has a clock of its own
        self.network = self.network_type(self.clock)
        self.relay = self.network.add(RELAY)
        self.wallet = self.wallet_type(self.clock)
        self.model = ScriptedModel()
        self.web = MemoryWeb()
        self.plugins = NO_PLUGINS  # for the next start
        self.keys = Keys.generate()
        self.owner = self.person()
        self._machines = 0
        self.machine = self.new_machine()

    def adapters(self) -> Adapters:
        return MemoryAdapters(self.wallet, self.model, self.web, self.plugins)

    def person(self) -> Client:
        return Client(self)

    def new_machine(self) -> Machine:
        self._machines += 1
        return Machine(self, self.folder / f"home-{self._machines}")

    def spawn(self, settings: Changes | None = None, goals: Iterable[str | NewGoal] = ()) -> None:
        changes = {
            "nostr.relays": list(self.network.relays),
            "wallet.kind": "lnbits",
            "wallet.url": "https://wallet.example",
            "owner.npub": self.owner.keys.npub,
            "owner.alerts": False,
        }
        secrets = Secrets(nsec=self.keys.nsec(), lnbits_key="wallet-key")
        self.machine.registry.spawn(NAME, {**changes, **(settings or {})}, secrets, goals)

    async def live(
        self, settings: Changes | None = None, *, funds: int = 0, goals: Iterable[str | NewGoal] = ()
    ) -> None:
        """Spawns the agent on every relay added so far, funds it, starts it and lets it settle."""
        self.spawn(settings, goals)
        if funds:
            self.wallet.receive(funds)
        self.machine.start()
        await anyio.sleep(START_SECONDS)

    def status(self) -> dict[str, Any]:
        return self.machine.status()

    def published(self, kind: int) -> list[Event]:
        """The agent's events of that kind, on any relay, newest first."""
        found = self.network.events({"kinds": [kind], "authors": [self.keys.pubkey]})
        return sorted(found, key=lambda event: (-event.created_at, event.id))
