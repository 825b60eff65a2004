"""What the agents of one process share, and how each gets its wallet and model."""

from collections.abc import Callable
from dataclasses import dataclass

from dormouse.agent.context import Context
from dormouse.clock import Clock
from dormouse.host.home import Home
from dormouse.host.identity import Identity
from dormouse.model.base import Model
from dormouse.nostr.pool import RelayPool
from dormouse.store.database import AgentStore, Database
from dormouse.wallet.base import Wallet


@dataclass(frozen=True, slots=True)
class Services:
    home: Home
    clock: Clock
    database: Database
    pool: RelayPool
    open_wallet: Callable[[Identity, AgentStore], Wallet]
    open_model: Callable[[Identity], Model]

    def context_for(self, agent_id: int, identity: Identity) -> Context:
        """Raises UsageError if a secret that the settings call for is missing."""
        settings = identity.settings
        store = AgentStore(self.database, agent_id)
        # The operator chose the lookup relays too, so they are trusted like the agent's own.
        trusted = settings.nostr.relays + settings.nostr.lookup_relays
        return Context(
            name=identity.name,
            keys=identity.keys,
            settings=settings,
            secrets=identity.secrets,
            clock=self.clock,
            store=store,
            relays=self.pool.client(identity.keys, trusted, settings.network.policy),
            wallet=self.open_wallet(identity, store),
            model=self.open_model(identity),
        )
