"""Puts the console's sections together and serves them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from dormouse.host.host import Host
from dormouse.host.skill_service import open_skill_service
from dormouse.web.console.backend import Backend
from dormouse.web.console.builder.routes import BUILDER
from dormouse.web.console.dashboard import DASHBOARD
from dormouse.web.console.login import Login, keep_login
from dormouse.web.console.site import Site
from dormouse.web.server import serve_http

SECTIONS = (DASHBOARD, BUILDER)

_LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@asynccontextmanager
async def serve_console(
    host: Host, address: str, port: int, url: str | None = None, *, listening: tuple[str, int] | None = None
) -> AsyncIterator[Login]:
    """`url` is where a proxy serves it, if one does. `listening` is the address of the daemon's public routes."""
    hooks_url = host.services.public_url or (_url_of(*listening) if listening else None)
    async with (
        open_skill_service(host) as skills,
        serve_http(Site(Backend(host, skills, hooks_url), SECTIONS), address, port) as port,
    ):
        yield keep_login(host.services.home, url or _url_of(address, port))


def _url_of(address: str, port: int) -> str:
    shown = _LOOPBACK_OF.get(address, address)
    return f"http://[{shown}]:{port}" if ":" in shown else f"http://{shown}:{port}"
