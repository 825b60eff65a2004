"""What an agent reaches over HTTP, in memory: Lightning addresses, pages and webhooks."""

import json
from base64 import b64decode
from collections.abc import Awaitable, Callable, Mapping
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from anyio.lowlevel import checkpoint

from dormouse.base.endpoint import NoReplyError
from dormouse.base.network import NetworkPolicy, Page, WebRequest
from dormouse.nostr.attachments import Attachment
from dormouse.testing.wallet import MemoryWallet
from dormouse.tools.base import ToolError
from dormouse.tools.feeds import Entry, Feed, Version
from dormouse.tools.picture_fitting import fit_picture
from dormouse.tools.pictures import DownloadError, opened


class MemoryWeb:
    def __init__(self) -> None:
        self.addresses: dict[str, tuple[MemoryWallet, str | None]] = {}  # each with who signs its zap receipts
        self.invoice_requests: list[tuple[str, dict[str, str]]] = []
        self.pages: dict[str, str] = {}
        self.feeds: dict[str, list[Entry]] = {}  # newest first
        self.files: dict[str, bytes] = {}  # as they are served
        self.sites: dict[str, Callable[[WebRequest], Awaitable[Page]]] = {}  # that sell, by URL or host
        self.downloads: list[str] = []
        self.hooks: list[tuple[str, Mapping[str, Any]]] = []

    async def get(self, url: str, policy: NetworkPolicy, **options: object) -> Page:
        """As `HttpClients.get`, for the real LNURL client."""
        await checkpoint()
        parts = urlsplit(url)
        address = f"{parts.path.rpartition('/')[2]}@{parts.netloc}"
        if address not in self.addresses:
            return Page(status=404, headers={}, body=b"")
        reply = self._invoice(address, dict(parse_qsl(parts.query))) if parts.query else self._offer(address, url)
        return Page(status=200, headers={}, body=json.dumps(reply).encode())

    async def read_page(self, url: str, max_chars: int) -> str:
        if url not in self.pages:
            raise ToolError("There is no such page.")
        return self.pages[url][:max_chars]

    async def read_feed(self, url: str) -> Feed:
        await checkpoint()
        if url not in self.feeds:
            raise ToolError("There is no such feed.")
        return Feed(Version(), list(self.feeds[url]))

    async def fetch_picture(self, file: Attachment) -> tuple[str, bytes]:
        """As `tools.pictures.fetch_picture`, but in this process."""
        await checkpoint()
        self.downloads.append(file.url)
        if file.url not in self.files:
            raise DownloadError("There is no such file.")
        media_type, encoded = fit_picture(None, opened(file, self.files[file.url]))
        return media_type, b64decode(encoded)

    async def send(self, request: WebRequest) -> Page:
        await checkpoint()
        if site := self.sites.get(request.url) or self.sites.get(urlsplit(request.url).netloc):
            return await site(request)
        raise NoReplyError("cannot be reached")

    async def post_json(self, url: str, body: Mapping[str, Any]) -> bool:
        await checkpoint()
        self.hooks.append((url, body))
        return True

    def _offer(self, address: str, url: str) -> dict[str, object]:
        signer = self.addresses[address][1]
        offer = {"tag": "payRequest", "callback": url, "minSendable": 1000, "maxSendable": 10**11}
        return offer | {"commentAllowed": 200, "allowsNostr": signer is not None, "nostrPubkey": signer}

    def _invoice(self, address: str, query: dict[str, str]) -> dict[str, object]:
        self.invoice_requests.append((address, query))
        wallet = self.addresses[address][0]
        return {"pr": wallet.issue(int(query["amount"]), hashed_description=query.get("nostr", address)).bolt11}
