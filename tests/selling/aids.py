"""A program that buys over the public app, on virtual time."""

import json
import re
from dataclasses import dataclass

import anyio
import httpx

from dormouse.host.storefront import HostStorefront
from dormouse.web.public import public_app
from tests.agent.aids import RICH
from tests.skills.graphs import ask, divide, install
from tests.support.world import NAME

SIX_BY_THREE = {"a": 6, "b": 3}
TWO = {"outputs": {"result": "2"}}


async def open_shop(world, settings=None, *, funds=RICH):
    await world.live({"market.sell": ["http", "nostr"], **(settings or {})}, funds=funds)
    install(world, divide(price_sats=21), ask(price_sats=200))
    return Program(world)


@dataclass
class Challenge:
    token: str
    invoice: str

    @classmethod
    def of(cls, response):
        assert response.status_code == 402, response.text
        return cls(*re.match(r'L402 macaroon="(.+?)", invoice="(.+?)"', response.headers["www-authenticate"]).groups())


class Program:
    def __init__(self, world):
        self.world = world
        self._apps = {}

    async def request(self, method, path, *, client="203.0.113.1", **options):
        host = self.world.machine.host
        app = self._apps.setdefault(host, public_app(HostStorefront(host), None, host=host))
        request = httpx.Request(method, f"http://shop.example{path}", **options)
        response = await httpx.ASGITransport(app, client=(client, 1)).handle_async_request(request)
        await response.aread()
        return response

    async def post(self, skill, inputs, paid=None, *, preimage="", headers=None, **options):
        headers = (headers or {}) | ({"authorization": f"L402 {paid.token}:{preimage}"} if paid else {})
        body = inputs if isinstance(inputs, bytes) else json.dumps(inputs)
        return await self.request("POST", f"/skills/{NAME}/{skill}", content=body, headers=headers, **options)

    async def pay_for(self, skill, inputs):
        challenge = Challenge.of(await self.post(skill, inputs))
        self.world.wallet.settle(challenge.invoice)
        return challenge

    async def buy(self, skill, inputs):
        return await self.post(skill, inputs, await self.pay_for(skill, inputs))


async def together(*calls):
    results = []

    async def keep(call):
        results.append(await call)

    async with anyio.create_task_group() as tasks:
        for call in calls:
            tasks.start_soon(keep, call)
    return results


def owed_sats(world):
    return world.status()["customer_credit_sats"]


async def revive(world):
    """The disk is lost, with whatever no snapshot has."""
    await world.machine.crash()
    world.machine = world.new_machine()
    await world.machine.revive()
    world.machine.start()
    await anyio.sleep(10)
