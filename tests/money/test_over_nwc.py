"""The agent on the real NWC client, with a wallet in memory that has the limits of real connections."""

import anyio
import pytest

from dormouse.base.network import NetworkPolicy
from dormouse.books.payer import STEADY_SECONDS
from dormouse.books.payments import FAILED, OPEN
from dormouse.nostr import kinds
from dormouse.wallets.nwc import NwcWallet
from tests.agent.aids import RICH
from tests.money.aids import (
    PUBLIC_URL,
    assert_books_agree,
    bill,
    credit_sats,
    live,
    own_invoice,
    pass_time,
    pay,
    warnings,
    zap_request,
)
from tests.support.fake_web import with_adapters
from tests.support.world import in_world
from tests.wallet.memory_nwc import METHODS, MemoryNwc

pytestmark = pytest.mark.slow


def connect(world, **habits):
    return use(world, MemoryNwc(world.wallet, [world.relay], **habits))


def use(world, service):
    usual = world.machine._services

    def services(database, pool):
        wallet = NwcWallet(service.uri, pool, NetworkPolicy(), world.machine.clock)
        return with_adapters(usual(database, pool), wallet=lambda *_: wallet)

    world.machine._services, world.machine.public_url = services, PUBLIC_URL
    return service


@in_world
async def test_a_connection_that_may_only_receive_still_gives_a_receipt_for_a_zap_paid_in_downtime(world):
    async with connect(world, offers=set(METHODS) - {"list_transactions", "pay_invoice"}, notifies=()):
        await live(world)
        alice = world.person()
        invoice = await own_invoice(world, zap_request(alice, 5000), 5000)
        await world.machine.crash()
        world.wallet.settle(invoice)
        world.machine.start()
        await anyio.sleep(10)
        assert (len(world.published(kinds.ZAP_RECEIPT)), len(alice.texts()), credit_sats(world, alice)) == (1, 1, 5000)
        assert "may not list payments" in warnings(world)
        assert ((await pay(world, "first", bill(world, 5))).state, world.wallet.attempts) == (FAILED, [])
        assert_books_agree(world)


@in_world
async def test_a_request_that_the_wallet_might_read_hours_late_stays_reserved_meanwhile(world):
    async with connect(world) as service:
        await live(world, funds=RICH)
        await pay(world, "first", bill(world, 5))
        service.offers = set(METHODS) - {"pay_invoice"}  # silence, while the client still believes that it may pay
        assert (await pay(world, "second", bill(world, 500))).state == OPEN
        await anyio.sleep(STEADY_SECONDS)  # so that only the request's lifetime keeps it open
        await pass_time(world, 6 * 3600)
        assert world.status()["balance_sats"] == RICH - 5 - 505
        await pass_time(world, 3600)
        assert world.status()["balance_sats"] == RICH - 5
        assert_books_agree(world)
