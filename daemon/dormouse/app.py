"""Puts the real parts together. Nothing below this module knows which wallet or model it was given."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from dormouse.clock import Clock, system_clock
from dormouse.errors import UsageError
from dormouse.host.home import Home
from dormouse.host.identity import Identity
from dormouse.host.services import Services
from dormouse.model.base import Model
from dormouse.model.builtin import BuiltinModel
from dormouse.model.openai import OpenAIModel
from dormouse.network import HttpClients
from dormouse.nostr.pool import RelayPool
from dormouse.nostr.transport import WebSocketDialer
from dormouse.sandbox.wallet import PlayWallet
from dormouse.store.database import AgentStore, open_database
from dormouse.wallet.base import Wallet
from dormouse.wallet.lnbits import LnbitsWallet


@asynccontextmanager
async def open_services(home: Home, clock: Clock = system_clock) -> AsyncIterator[Services]:
    def open_wallet(identity: Identity, store: AgentStore) -> Wallet:
        settings = identity.settings
        if settings.play_money:
            return PlayWallet(store, clock)
        if not (settings.wallet.url and identity.secrets.lnbits_key):
            raise UsageError(f"The LNbits key is missing. Set it with `dormouse secret {identity.name} lnbits-key`.")
        return LnbitsWallet(settings.wallet.url, identity.secrets.lnbits_key, http, settings.network.policy)

    def open_model(identity: Identity) -> Model:
        model, policy = identity.settings.model, identity.settings.network.policy
        if model.chosen_kind == "builtin" or not (model.url and model.name):
            return BuiltinModel()
        return OpenAIModel(model.url, model.name, identity.secrets.model_key, http, policy, model.timeout_seconds)

    async with (
        open_database(home.database) as database,
        HttpClients() as http,
        RelayPool(WebSocketDialer(http), clock) as pool,
    ):
        yield Services(home, clock, database, pool, open_wallet, open_model)
