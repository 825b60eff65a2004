"""Gives an agent a wallet, a model and a web that are all in memory, whatever its settings name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from dormouse.base.network import HttpClients, NetworkPolicy, Page, WebRequest
from dormouse.config.identity import Identity
from dormouse.models.base import Model
from dormouse.nostr.attachments import Attachment
from dormouse.plugins.base import Plugins
from dormouse.store.database import AgentStore
from dormouse.testing.web import MemoryWeb
from dormouse.tools.feeds import Feed, Version
from dormouse.wallets.base import Wallet
from dormouse.wallets.lnurl import LnurlClient

if TYPE_CHECKING:
    from dormouse.models.routstr import RoutstrNode


@dataclass
class MemoryAdapters:
    own_wallet: Wallet
    own_model: Model
    web: MemoryWeb
    plugins: Plugins

    def wallet(self, identity: Identity, store: AgentStore) -> Wallet:
        return self.own_wallet

    def master_wallet(self, identity: Identity) -> Wallet | None:
        return None

    def model(self, identity: Identity, name: str | None, prepaid_key: Callable[[], str | None]) -> Model:
        return self.own_model

    def provider(self, identity: Identity) -> "RoutstrNode | None":
        return None

    def lnurl(self, identity: Identity) -> LnurlClient:
        return LnurlClient(cast(HttpClients, self.web), NetworkPolicy())  # the client calls only `get`

    def mcp(self, identity: Identity) -> None:
        return None

    def search_model(self, identity: Identity) -> None:
        return None

    async def read_page(self, identity: Identity, url: str, max_chars: int) -> str:
        return await self.web.read_page(url, max_chars)

    async def read_feed(self, identity: Identity, url: str, known: Version) -> Feed:
        return await self.web.read_feed(url)

    async def fetch_picture(self, identity: Identity, file: Attachment) -> tuple[str, bytes]:
        return await self.web.fetch_picture(file)

    async def send(self, identity: Identity, request: WebRequest) -> Page:
        return await self.web.send(request)

    async def post_json(self, identity: Identity, url: str, body: Mapping[str, Any]) -> bool:
        return await self.web.post_json(url, body)
