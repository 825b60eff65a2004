"""What the agents of one process share, and how each gets its wallet and model."""

from dataclasses import dataclass

from anyio.abc import TaskGroup

from dormouse.agent import Agent
from dormouse.base.clock import Clock
from dormouse.base.scheduler import Scheduler
from dormouse.config.identity import Identity
from dormouse.host.home import Home
from dormouse.lightning.lnurl_links import lightning_address
from dormouse.models.base import Model
from dormouse.relays.pool import RelayPool
from dormouse.store.database import AgentStore, Database
from dormouse.wiring.adapters import Adapters
from dormouse.wiring.resting import Resumed


@dataclass(frozen=True, slots=True)
class Services:
    home: Home
    clock: Clock
    database: Database
    pool: RelayPool
    adapters: Adapters
    scheduler: Scheduler
    public_url: str | None = None
    keeps_address: bool = False
    """This process only stands in for the daemon, so an address that the daemon serves stays in the profile."""

    def store_of(self, agent_id: int) -> AgentStore:
        return AgentStore(self.database, agent_id, self.clock)

    def check(self, agent_id: int, identity: Identity) -> None:
        """Raises UsageError if a secret that the settings call for is missing or malformed. It opens nothing."""
        self.adapters.wallet(identity, self.store_of(agent_id))
        self.adapters.master_wallet(identity)
        self.model_of(identity)

    def model_of(self, identity: Identity) -> Model:
        return self.adapters.model(identity, identity.settings.model.name, lambda: None)

    def agent(
        self,
        agent_id: int,
        identity: Identity,
        group: TaskGroup | None = None,
        *,
        once: bool = False,
        resumed: Resumed | None = None,
    ) -> Agent:
        """Not yet started. Without a `group` it cannot be, and only lends its parts."""
        settings = identity.settings
        # The operator chose the lookup relays too, so they are trusted like the agent's own.
        relays = self.pool.client(identity.keys, settings.nostr.every_relay, settings.network.policy)
        return Agent(
            identity,
            self.store_of(agent_id),
            relays,
            self.adapters,
            self.scheduler,
            group,
            heartbeat=not once,
            served_address=self.public_url and lightning_address(identity.name, self.public_url),
            keeps_address=self.keeps_address or once,
            resumed=resumed,
        )
