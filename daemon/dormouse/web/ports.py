"""The ports that a daemon may listen on. One that is not asked for costs nothing, not even an import."""

import logging
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Self

from dormouse.base.errors import UsageError
from dormouse.base.network import is_loopback
from dormouse.host.host import Host
from dormouse.lightning.lnurl_links import parse_public_url
from dormouse.web.server import parse_listen, serve_http

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Ports:
    public: tuple[str, int] | None = None
    public_url: str | None = None
    console: tuple[str, int] | None = None
    console_url: str | None = None
    metrics: tuple[str, int] | None = None

    @classmethod
    def parse(
        cls,
        *,
        listen: str | None = None,
        public_url: str | None = None,
        console: str | None = None,
        console_url: str | None = None,
        metrics: str | None = None,
    ) -> Self:
        if public_url and not listen:
            raise UsageError("--public-url needs --listen: the address here that your proxy sends it to.")
        if console_url:
            from dormouse.web.console.guards import parse_console_url

            if not console:
                raise UsageError("--console-url needs --console: the address here that your proxy sends it to.")
            console_url = parse_console_url(console_url)
        ports = cls(
            parse_listen(listen) if listen else None,
            parse_public_url(public_url) if public_url else None,
            parse_listen(console) if console else None,
            console_url or None,
            parse_listen(metrics) if metrics else None,
        )
        if ports.public and ports.console and ports.public[1] == ports.console[1] != 0:
            raise UsageError("The console can move money, so it needs a port apart from --listen. Choose another.")
        if ports.metrics and any(each and each[1] == ports.metrics[1] != 0 for each in (ports.public, ports.console)):
            raise UsageError("Metrics name every agent and its funds, so they need a port of their own.")
        return ports


@asynccontextmanager
async def open_ports(ports: Ports, host: Host) -> AsyncIterator[None]:
    listening = None
    async with AsyncExitStack() as stack:
        if ports.public:
            from dormouse.host.storefront import HostStorefront
            from dormouse.web.public import public_app

            app = public_app(HostStorefront(host), ports.public_url, host=host)
            port = await stack.enter_async_context(serve_http(app, *ports.public))
            listening = ports.public[0], port
            what = (
                f"hooks, skills, and Lightning addresses for {ports.public_url}"
                if ports.public_url
                else "hooks, skills and /healthz alone (no --public-url)"
            )
            log.info("Serving %s on %s, port %d", what, ports.public[0], port)
        if ports.metrics:
            from dormouse.web.metrics import metrics_app

            port = await stack.enter_async_context(serve_http(metrics_app(host), *ports.metrics))
            log.info("Serving /metrics on %s, port %d", ports.metrics[0], port)
        if ports.console:
            from dormouse.web.console.serving import serve_console

            serving = serve_console(host, *ports.console, ports.console_url, listening=listening)
            login = await stack.enter_async_context(serving)
            log.info("The console is at %s/; `dormouse console` prints a link that logs you in", login.url)
            if not (is_loopback(ports.console[0]) or login.url.startswith("https:")):
                log.warning("The console listens beyond this machine, unencrypted. Reach it through SSH or TLS only")
            if sys.stdout.isatty() and sys.stderr.isatty() and sys.stdin and sys.stdin.isatty():  # else it is a log
                print(f"\n  Console: {login.link}\n", file=sys.stderr, flush=True)
        yield
