"""Two real agents in one virtual world, and the web on which one reaches the other's public port."""

import anyio
import httpx

from dormouse.base.endpoint import NoReplyError
from dormouse.base.network import Page
from dormouse.host.storefront import HostStorefront
from dormouse.web.public import public_app
from tests.support.fakes import FakeWallet
from tests.support.world import FaultyWorld


def neighbour_of(world, name):
    """It has its own keys, machine, model and wallet. The two share relays and sites, and can pay each other."""
    other = FaultyWorld(world.folder / name, world.tasks)
    other.network, other.relay, other.web.sites = world.network, world.relay, world.web.sites
    other.wallet = FakeWallet(world.clock, name)
    world.wallet.peers.append(other.wallet)
    other.wallet.peers.append(world.wallet)
    return other


class PublicPort:
    """A site for `web.sites`. As on a real server, a request outlives a client that goes, and dies with the daemon."""

    def __init__(self, world):
        self._world = world
        self._host = self._app = None

    async def __call__(self, request):
        machine, pages, ended = self._world.machine, [], anyio.Event()
        if machine.host is None:
            raise NoReplyError("cannot be reached")
        if machine.host is not self._host:
            self._host = machine.host
            self._app = public_app(HostStorefront(machine.host), None, machine.clock, host=machine.host)
        self._world.tasks.start_soon(self._serve, machine, self._app, request, pages, ended)
        with anyio.move_on_after(request.seconds):
            await ended.wait()
        if not pages:
            raise NoReplyError("broke off the connection" if ended.is_set() else "did not answer in time")
        return pages[0]

    async def _serve(self, machine, app, request, pages, ended):
        async def answer():
            transport = httpx.ASGITransport(app)
            sent = httpx.Request(request.method, request.url, content=request.body, headers=request.headers)
            response = await transport.handle_async_request(sent)
            pages.append(Page(response.status_code, response.headers, await response.aread()))
            tasks.cancel_scope.cancel()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(answer)
            await machine.ended()
            tasks.cancel_scope.cancel()
        ended.set()
