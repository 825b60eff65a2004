"""The one way by which an agent gets its wallet, its model and the web."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Protocol

from dormouse.base.network import Page, WebRequest
from dormouse.config.identity import Identity
from dormouse.models.base import Model
from dormouse.nostr.attachments import Attachment
from dormouse.plugins.base import Plugins
from dormouse.store.database import AgentStore
from dormouse.wallets.base import Wallet
from dormouse.wallets.lnurl import LnurlClient
from dormouse.work.search.model import SearchModel

if TYPE_CHECKING:
    from dormouse.models.routstr import RoutstrNode
    from dormouse.tools.feeds import Feed, Version
    from dormouse.tools.mcp_client import McpTools


class Adapters(Protocol):
    """Makes what an agent reaches the outside by. Making opens nothing, and raises UsageError for a missing secret."""

    @property
    def plugins(self) -> Plugins: ...

    def wallet(self, identity: Identity, store: AgentStore) -> Wallet: ...

    def master_wallet(self, identity: Identity) -> Wallet | None: ...

    def model(self, identity: Identity, name: str | None, prepaid_key: Callable[[], str | None]) -> Model: ...

    def provider(self, identity: Identity) -> "RoutstrNode | None": ...

    def lnurl(self, identity: Identity) -> LnurlClient: ...

    def mcp(self, identity: Identity) -> "McpTools | None": ...

    def search_model(self, identity: Identity) -> SearchModel | None: ...

    async def read_page(self, identity: Identity, url: str, max_chars: int) -> str: ...

    async def read_feed(self, identity: Identity, url: str, known: "Version") -> "Feed": ...

    async def fetch_picture(self, identity: Identity, file: Attachment) -> tuple[str, bytes]:
        """Its media type and its bytes. Raises ToolError."""

    async def send(self, identity: Identity, request: WebRequest) -> Page:
        """Follows no redirect. Raises NoReplyError and ForbiddenAddressError."""

    async def post_json(self, identity: Identity, url: str, body: Mapping[str, Any]) -> bool:
        """Whether the server took it."""
