"""Puts the real parts together. Nothing below this module knows which wallet or model it was given.

An adapter is imported when an agent first needs it.
"""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from dormouse.base.clock import MINUTE, Clock, system_clock
from dormouse.base.endpoint import Endpoint, NoReplyError, expecting_reply
from dormouse.base.errors import UsageError
from dormouse.base.network import HttpClients, NetworkPolicy, Page, WebRequest
from dormouse.base.scheduler import Scheduler
from dormouse.books.treasury import polls_of
from dormouse.config.identity import Identity
from dormouse.config.settings import Settings
from dormouse.host.home import Home
from dormouse.host.play_wallet import PlayWallet
from dormouse.host.searching import SearchModels
from dormouse.host.services import Services
from dormouse.models.base import Model
from dormouse.models.builtin import BuiltinModel
from dormouse.nostr.attachments import Attachment
from dormouse.plugins.base import NO_PLUGINS, Plugins
from dormouse.relays.pool import RelayPool
from dormouse.relays.transport import WebSocketDialer
from dormouse.store.database import AgentStore, open_database
from dormouse.wallets.base import Wallet
from dormouse.wallets.lnurl import LnurlClient
from dormouse.work.search.model import SearchModel

if TYPE_CHECKING:
    from dormouse.models.routstr import RoutstrNode
    from dormouse.tools.feeds import Feed, Version
    from dormouse.tools.mcp_client import McpTools

# Of wallet.requests_per_minute, for every request to one LNbits. Together they stay under it in any one minute.
REQUEST_SHARE = 0.75
REQUEST_BURST_SHARE = 0.2
WEBHOOK_SECONDS = 10
WEBHOOK_REPLY_BYTES = 1024 * 1024


@asynccontextmanager
async def open_services(
    home: Home, clock: Clock = system_clock, *, public_url: str | None = None, plugins: Plugins = NO_PLUGINS
) -> AsyncIterator[Services]:
    async with (
        open_database(home.database) as database,
        HttpClients() as http,
        RelayPool(WebSocketDialer(http), clock) as pool,
    ):
        scheduler = Scheduler(clock)
        adapters = _RealAdapters(clock, http, pool, plugins, {}, scheduler, SearchModels(home.path, http))
        yield Services(home, clock, database, pool, adapters, scheduler, public_url)


@dataclass(frozen=True, slots=True)
class _RealAdapters:
    clock: Clock
    http: HttpClients
    pool: RelayPool
    plugins: Plugins
    nodes: dict[tuple[str, NetworkPolicy], "RoutstrNode"]  # shared, since each keeps its node's prices
    scheduler: Scheduler
    search_models: SearchModels

    def wallet(self, identity: Identity, store: AgentStore) -> Wallet:
        settings, secrets = identity.settings, identity.secrets
        if settings.play_money:
            return PlayWallet(store, self.clock)
        if kind := settings.wallet.plugin_kind:
            from dormouse.plugins.kinds.making import make_wallet

            return make_wallet(kind, self.plugins.kinds, identity, self.http)
        if settings.wallet.kind == "cashu" and settings.wallet.url:
            from dormouse.wallets.cashu.mint import Mint
            from dormouse.wallets.cashu.wallet import CashuWallet

            return CashuWallet(Mint.at(settings.wallet.url, self.http, settings.network.policy), identity.keys, store)
        if settings.wallet.kind == "nwc" and secrets.nwc_uri:
            return self._nwc(secrets.nwc_uri, settings)
        if settings.wallet.kind == "lnbits" and settings.wallet.url and secrets.lnbits_key:
            return self._lnbits(settings.wallet.url, secrets.lnbits_key, settings)
        what, name = (
            ("NWC connection string", "nwc-uri") if settings.wallet.kind == "nwc" else ("LNbits key", "lnbits-key")
        )
        raise UsageError(f"The {what} is missing. Set it with `dormouse secret {identity.name} {name}`.")

    def model(self, identity: Identity, name: str | None, prepaid_key: Callable[[], str | None]) -> Model:
        model, policy = identity.settings.model, identity.settings.network.policy
        if kind := model.plugin_kind:
            from dormouse.plugins.kinds.making import make_model

            return make_model(kind, self.plugins.kinds, identity, self.http, name)
        if model.chosen_kind == "builtin" or not (model.url and name):
            return BuiltinModel()
        if node := self.provider(identity):
            from dormouse.models.routstr import RoutstrModel

            return RoutstrModel(node, name, prepaid_key, model.timeout_seconds, model.options)
        from dormouse.models.openai import OpenAIModel

        secret = identity.secrets.model_key
        return OpenAIModel(model.url, name, secret, self.http, policy, model.timeout_seconds, model.options)

    def lnurl(self, identity: Identity) -> LnurlClient:
        return LnurlClient(self.http, identity.settings.network.policy)

    def mcp(self, identity: Identity) -> "McpTools | None":
        if not identity.settings.mcp.servers:
            return None
        from dormouse.tools.mcp_client import McpTools

        return McpTools(identity.settings.mcp.servers, self.http, identity.settings.network.policy)

    def search_model(self, identity: Identity) -> SearchModel | None:
        return self.search_models.of(identity.settings)

    async def read_page(self, identity: Identity, url: str, max_chars: int) -> str:
        from dormouse.tools.pages import read_page

        return await read_page(url, self.http, identity.settings.network.policy, max_chars)

    async def read_feed(self, identity: Identity, url: str, known: "Version") -> "Feed":
        from dormouse.tools.feeds import read_feed

        return await read_feed(url, known, self.http, identity.settings.network.policy)

    async def fetch_picture(self, identity: Identity, file: Attachment) -> tuple[str, bytes]:
        from dormouse.tools.pictures import fetch_picture

        return await fetch_picture(file, self.http, identity.settings.network.policy)

    def provider(self, identity: Identity) -> "RoutstrNode | None":
        model, policy = identity.settings.model, identity.settings.network.policy
        if not (model.is_prepaid and model.url):
            return None
        from dormouse.models.routstr import RoutstrNode

        return self.nodes.setdefault((model.url, policy), RoutstrNode(model.url, self.http, policy))

    def master_wallet(self, identity: Identity) -> Wallet | None:
        settings, key = identity.settings, identity.secrets.master_key
        if not key:
            return None
        if ":" in key:
            return self._nwc(key, settings)
        # A mint, or the server of a plug-in's wallet, is no LNbits, and must not be sent the master key.
        is_other = settings.wallet.plugin_kind or settings.wallet.kind == "cashu"
        url = settings.top_up.lnbits_url or (None if is_other else settings.wallet.url)
        return self._lnbits(url, key, settings) if url else None

    def _nwc(self, uri: str, settings: Settings) -> Wallet:
        from dormouse.lightning.nwc_uri import parse_nwc_uri
        from dormouse.wallets.nwc import NwcWallet

        return NwcWallet(parse_nwc_uri(uri), self.pool, settings.network.policy, self.clock)

    def _lnbits(self, url: str, key: str, settings: Settings) -> Wallet:
        from dormouse.wallets.lnbits import LnbitsWallet

        limit = settings.wallet.requests_per_minute
        gap_seconds, burst = MINUTE / (limit * REQUEST_SHARE), int(limit * REQUEST_BURST_SHARE)
        requests = self.scheduler.pacer(("requests", url, limit), gap_seconds, burst=burst)
        polls = polls_of(settings.wallet, self.scheduler)
        return LnbitsWallet(url, key, self.http, settings.network.policy, requests=requests, polls=polls)

    async def send(self, identity: Identity, request: WebRequest) -> Page:
        policy = identity.settings.network.policy
        with expecting_reply(request.seconds, policy.bypass_advice(request.url) if request.is_trusted else ""):
            return await self.http.send(request, policy, guarded=not (policy.allow_private or request.is_trusted))

    async def post_json(self, identity: Identity, url: str, body: Mapping[str, Any]) -> bool:
        policy = identity.settings.network.policy
        try:
            reply = await Endpoint(url, {}, self.http, policy, WEBHOOK_REPLY_BYTES).request("", WEBHOOK_SECONDS, body)
        except NoReplyError:
            return False
        return 200 <= reply.status < 300
