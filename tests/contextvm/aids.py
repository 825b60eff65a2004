"""A ContextVM peer on the world's relays, which uses none of the product's code for that protocol."""

import json
from itertools import count

import anyio

from dormouse.nostr import nip44
from dormouse.nostr.events import parse_event, sign_event
from dormouse.nostr.keys import Keys
from tests.agent.aids import RICH
from tests.mind.aids import SPARSE
from tests.skills.graphs import ask, divide, install

PLAIN, STORED, EPHEMERAL = 25910, 1059, 21059
LIGHTNING = "bitcoin-lightning-bolt11"
SIX_BY_THREE = {"a": 6, "b": 3}


async def open_shop(world, settings=None, *skills):
    world.spawn({"market.sell": ["nostr"], **SPARSE, **(settings or {})})
    install(world, *(skills or (divide(price_sats=21), ask(price_sats=200), divide("gratis", price_sats=0))))
    world.wallet.receive(RICH)
    world.machine.look_seconds = 60
    world.machine.start()
    await anyio.sleep(3)
    return Peer(world)


class Peer:
    """`heard` has each message to it once: its envelope's kind, its signed event and its JSON."""

    def __init__(self, world):
        self.world, self.keys, self.heard = world, Keys.generate(), []
        self.on_message = lambda envelope, event, body: None
        self._ids, self._seen = count(1), set()
        for relay in world.network.relays.values():
            relay.subscribe("peer", [{"kinds": [PLAIN, STORED, EPHEMERAL], "#p": [self.keys.pubkey]}], self._hear)

    def _hear(self, frame):
        outer = event = parse_event(json.loads(frame)[2])
        if outer.id not in self._seen:
            self._seen.add(outer.id)
            if outer.kind != PLAIN:
                event = parse_event(json.loads(nip44.decrypt(self.keys, outer.pubkey, outer.content)))
            self.heard.append((outer.kind, event, json.loads(event.content)))
            self.on_message(*self.heard[-1])

    def sign(self, body, tags=(), *, to=None):
        content = body if isinstance(body, str) else json.dumps({"jsonrpc": "2.0", **body})
        tags = [["p", to or self.world.keys.pubkey], *tags]
        return sign_event(self.keys, PLAIN, content, tags, int(self.world.clock()))

    def send(self, event, envelope=PLAIN, relays=None, *, backdated=0):
        sent, reader = event, self.world.keys.pubkey
        if envelope != PLAIN:
            once = Keys.generate()
            sealed = nip44.encrypt(once, reader, event.to_json())
            sent = sign_event(once, envelope, sealed, [["p", reader]], int(self.world.clock()) - backdated)
        for relay in relays or self.world.network.relays.values():
            relay.add(sent)
        return event

    async def request(self, method, params=None, *, envelope=PLAIN, id=None, tags=()):
        body = {"id": id or next(self._ids), "method": method, "params": params or {}}
        event = self.send(self.sign(body, tags), envelope)
        await anyio.sleep(2)
        return event

    def begin_session(self):
        """As an MCP library does, after `initialize`."""
        self.send(self.sign({"method": "notifications/initialized", "params": {"_meta": {"n": next(self._ids)}}}))

    async def call(self, tool="divide", inputs=SIX_BY_THREE, *, key=None, **options):
        meta = {"_meta": {"idempotencyKey": key}} if key else {}
        return await self.request("tools/call", {"name": tool, "arguments": inputs, **meta}, **options)

    async def pay(self, request):
        self.world.wallet.settle(self.invoices(request)[-1])
        await anyio.sleep(3)

    async def buy(self, *what, **options):
        await self.pay(request := await self.call(*what, **options))
        return request

    def replies(self, request):
        return [body for _, event, body in self.heard if event.tag("e") == request.id]

    def invoices(self, request):
        return [each["params"]["pay_req"] for each in self.replies(request) if "pay_req" in each.get("params", ())]

    def texts(self, request):
        return [each["result"]["content"][0]["text"] for each in self.replies(request) if "result" in each]

    def error(self, request):
        [reply] = self.replies(request)
        return reply["error"]
