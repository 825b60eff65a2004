"""The ports that a daemon may listen on. One that is not asked for costs nothing, not even an import."""

import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Self

from dormouse.errors import UsageError
from dormouse.host.host import Host
from dormouse.wallet.lnurl_links import parse_public_url
from dormouse.web.server import parse_listen, serve_http

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Ports:
    public: tuple[str, int] | None = None
    public_url: str | None = None

    @classmethod
    def parse(cls, *, listen: str | None = None, public_url: str | None = None) -> Self:
        if public_url and not listen:
            raise UsageError("--public-url needs --listen: the address here that your proxy sends it to.")
        return cls(parse_listen(listen) if listen else None, parse_public_url(public_url) if public_url else None)


@asynccontextmanager
async def open_ports(ports: Ports, host: Host) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        if ports.public:
            from dormouse.host.storefront import HostStorefront
            from dormouse.web.public import public_app

            app = public_app(HostStorefront(host), ports.public_url)
            port = await stack.enter_async_context(serve_http(app, *ports.public))
            what = (
                f"Lightning addresses for {ports.public_url}"
                if ports.public_url
                else "/healthz alone (no --public-url)"
            )
            log.info("Serving %s on %s, port %d", what, ports.public[0], port)
        yield
