"""The web of `dormouse.testing`, with webhooks that fail, a master wallet and a Routstr node."""

from dataclasses import replace
from types import SimpleNamespace

import anyio

from dormouse.testing.adapters import MemoryAdapters
from dormouse.testing.web import MemoryWeb
from dormouse.wiring.adapters import Adapters
from tests.support.fakes import FakeWallet


class FakeWeb(MemoryWeb):
    def __init__(self, clock):
        super().__init__()
        self.clock = clock
        self.takes_hooks = True
        self.hook_seconds = 0
        self.master = None
        self.node = None
        self.nodes = {}  # by URL, where there are several
        self.tools = []

    def lightning_address(self, address, wallet=None, *, signer=None):
        """Returns the wallet that the address pays into."""
        wallet = wallet or FakeWallet(self.clock, address)
        self.addresses[address] = wallet, signer
        return wallet

    async def post_json(self, url, body):
        await anyio.sleep(self.hook_seconds)
        return self.takes_hooks and await super().post_json(url, body)


class FakeAdapters(MemoryAdapters):
    """Looks at the world each time, since tests change its parts between one agent's start and the next."""

    def __init__(self, world):
        super().__init__(world.wallet, world.model, world.web, world.plugins)
        self._world = world

    def wallet(self, identity, store):
        if identity.settings.wallet.kind == "cashu":
            from dormouse.wallets.cashu.wallet import CashuWallet

            return CashuWallet(self._world.mints[identity.settings.wallet.url].client(), identity.keys, store)
        return self._world.wallet

    def master_wallet(self, identity):
        return self.web.master

    def model(self, identity, name, prepaid_key):
        if identity.settings.model.is_prepaid:
            return self.provider(identity).model(name, prepaid_key)
        return self._world.other_models.get(name, self._world.model)

    def provider(self, identity):
        return self.web.nodes.get(identity.settings.model.url, self.web.node)


def with_adapters(services, **methods):
    """The services, with these in place of some of their adapters' methods."""
    others = {name: getattr(services.adapters, name) for name in vars(Adapters) if not name.startswith("_")}
    return replace(services, adapters=SimpleNamespace(**others | methods))
