"""A seller that speaks L402, for the web in memory. Tests change its fields to make it dishonest."""

import json
from hashlib import sha256

import anyio

from dormouse.base.network import Page
from tests.mind.aids import do, live
from tests.support.fakes import FakeWallet

SELLER = "https://shop.example"
URL = f"{SELLER}/answer"
BUY = do("buy", target=URL, inputs={"q": "why"}, max_sats=10)


def page(status, body="", **headers):
    content = body if isinstance(body, str) else json.dumps(body)
    return Page(status, {name.replace("_", "-"): value for name, value in headers.items()}, content.encode())


class Paywall:
    def __init__(self, wallet):
        self.wallet = wallet
        self.price_msat = 5000
        self.stated_sats = None
        self.challenge = 'L402 macaroon="{token}", invoice="{invoice}"'
        self.methods = ("GET", "POST")
        self.needs_preimage = True
        self.catalogue = None
        self.answer = "because"
        self.once_paid = []  # pages, or functions that give one, in place of the answer; each is used up
        self.requests = []

    async def __call__(self, request):
        self.requests.append(request)
        if self.catalogue and request.url.count("/") == 4:
            return page(200, self.catalogue)
        if request.method not in self.methods:
            return page(405)
        token, _, preimage = request.headers.get("Authorization", " ").split(" ")[1].partition(":")
        is_proven = sha256(bytes.fromhex(preimage)).hexdigest() == token or not self.needs_preimage
        if not (is_proven and self.wallet.has_received(token)):
            return self.demand()
        given = self.once_paid.pop(0) if self.once_paid else page(200, self.answer)
        return given() if callable(given) else given

    def demand(self):
        invoice = self.wallet.issue(self.price_msat)
        header = self.challenge.format(token=invoice.payment_hash, invoice=invoice.bolt11)
        return page(402, {"price_sats": self.stated_sats}, www_authenticate=header)


def open_shop(world):
    shop = world.web.sites["shop.example"] = Paywall(FakeWallet(world.clock, "shop"))
    world.wallet.peers.append(shop.wallet)
    return shop


async def live_by_a_shop(world, settings=None, **options):
    shop = open_shop(world)
    await live(world, settings, **options)
    return shop


async def revive(world):
    await world.machine.crash()
    world.machine = world.new_machine()
    await world.machine.revive()
    world.machine.start()
    await anyio.sleep(10)
