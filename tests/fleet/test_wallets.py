"""Many LNbits wallets on one server. The client is the real one; the server is a stand-in that counts."""

import json
from collections import defaultdict
from types import SimpleNamespace

import anyio
import httpx
import pytest

from dormouse.base.waiting import Signal
from dormouse.host.app import _RealAdapters
from dormouse.lifecycle import LifecycleState
from tests.fleet.aids import Fleet, most_within
from tests.support.fakes import FakeWallet
from tests.support.world import in_world


class CountingLnbits:
    """Also stands in for `HttpClients`, and for websockets' `connect`."""

    ssl_context = None

    def __init__(self, clock):
        self.requests = []  # (loop time, key)
        self.balances = defaultdict(lambda: 100_000_000)
        self.pushes = defaultdict(Signal)
        self._bolt11 = FakeWallet(clock).issue(1000).bolt11
        self._client = httpx.AsyncClient(transport=httpx.MockTransport(self._answer))

    def for_url(self, url, policy):
        return self._client

    def _answer(self, request):
        key = request.headers["X-Api-Key"]
        self.requests.append((anyio.current_time(), key))
        body = {
            "wallet": {"balance": self.balances[key]},
            "paginated": {"data": []},
            "payments": [] if request.method == "GET" else {"wallet_id": key, "bolt11": self._bolt11},
        }[request.url.path.rpartition("/")[2]]
        return httpx.Response(200, stream=httpx.ByteStream(json.dumps(body).encode()))

    async def connect(self, url, **options):
        push = self.pushes[url.rpartition("/")[2]]
        return SimpleNamespace(recv=lambda decode: push.wait(), transport=SimpleNamespace(abort=lambda: None))


def on_one_server(world, monkeypatch):
    server = CountingLnbits(world.clock)
    monkeypatch.setattr("websockets.asyncio.client.connect", server.connect)

    def open_wallet(services):
        return _RealAdapters(services.clock, server, services.pool, (), {}, services.scheduler, None).wallet

    world.machine.look_seconds = 30
    return Fleet(world, open_wallet), server


@pytest.mark.slow
@in_world
async def test_many_wallets_stay_under_the_limit_and_what_is_urgent_goes_first(world, monkeypatch):
    fleet, server = on_one_server(world, monkeypatch)
    names, alice = fleet.spawn(120), world.person()
    await fleet.start(30)
    assert {each["relays"][0]["state"] for each in world.machine.host.reports().values()} == {"listening"}
    unread = [name for name in names if name not in {key for _, key in server.requests}]
    assert len(unread) > 90

    written_to, paid = unread[-2:]
    fleet.dm(alice, written_to, "hello")
    server.pushes[paid].set()
    await anyio.sleep(10)
    assert fleet.answers(alice) == [(written_to, "re: hello")]
    assert world.machine.registry.get(paid).state is LifecycleState.ACTIVE

    await anyio.sleep(6 * 60)
    assert {agent.state for agent in world.machine.registry.list_all()} == {LifecycleState.ACTIVE}
    for name in names:  # all are paid at once
        server.balances[name] += 1000
        server.pushes[name].set()
    await anyio.sleep(4 * 60)
    assert {agent.wallet_msat for agent in world.machine.registry.list_all()} == {100_001_000}
    assert 150 <= most_within(60, [at for at, _ in server.requests]) < 200


@in_world
async def test_a_lone_wallet_is_polled_as_often_as_its_setting_says(world, monkeypatch):
    fleet, server = on_one_server(world, monkeypatch)
    fleet.spawn()
    await fleet.start(30)
    server.requests.clear()
    await anyio.sleep(600)
    assert len(server.requests) == 10
