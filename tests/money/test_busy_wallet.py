"""A busy wallet is read at a cost that grows no faster than its payments, and none of them is missed."""

import itertools

import anyio

from dormouse.base.clock import MINUTE
from dormouse.books.listings import WHOLE_SECONDS
from dormouse.wallets.base import Payment
from tests.agent.aids import RICH, agent_of
from tests.money.aids import assert_books_agree, entries, live
from tests.support.world import in_world

LATE = "f" * 64


async def read(world):
    await agent_of(world).treasury.read()


async def take_payments(world, count):
    world.wallet.pushes = False
    for _ in range(count):
        await anyio.sleep(1)
        world.wallet.receive(1)
        await read(world)


def on_listing(world, act):
    """`act` is given each listing, as soon as the wallet has made it."""
    settled_since = world.wallet.settled_since

    async def listing(since):
        act(listed := await settled_since(since))
        return listed

    world.wallet.settled_since = listing


def list_one_late(world):
    world.wallet.payments.append(Payment(LATE, 7000, 0, int(world.clock()) - 10, ""))


@in_world
async def test_a_payment_does_not_have_all_before_it_listed_again(world):
    await live(world, funds=RICH)
    await take_payments(world, 15)
    on_listing(world, (listed := []).extend)
    await take_payments(world, 40)
    assert len(listed) <= 2 * 40
    assert_books_agree(world)


@in_world
async def test_a_payment_that_is_listed_late_is_booked_at_once(world):
    await live(world, funds=RICH)
    await take_payments(world, 15)
    list_one_late(world)
    await read(world)
    assert_books_agree(world)


@in_world
async def test_it_is_booked_even_if_the_balance_never_holds_still(world):
    await live(world, funds=RICH)
    await take_payments(world, 15)
    list_one_late(world)
    on_listing(world, lambda _: world.wallet.receive(1))
    world.wallet.latency = MINUTE / 6
    with anyio.fail_after(2 * WHOLE_SECONDS):
        while not any(entry.ref == LATE for entry in entries(world)):
            await read(world)


@in_world
async def test_a_payment_that_comes_during_the_last_attempt_is_booked_by_the_next_reading(world):
    await live(world, funds=RICH)
    await take_payments(world, 1)
    numbers = itertools.count()
    on_listing(world, lambda _: next(numbers) < 3 and world.wallet.receive(1))
    await take_payments(world, 1)
    await anyio.sleep(1)
    assert_books_agree(world)


@in_world
async def test_those_who_wait_together_share_a_reading_that_began_after_they_asked(world):
    await live(world, funds=RICH)
    await take_payments(world, 1)
    world.wallet.latency, requests = 1, world.wallet.requests
    balance_msat = world.wallet.balance_msat

    async def slowly_told():
        found = await balance_msat()
        await anyio.sleep(1)
        return found

    async def buy():
        world.wallet.receive(1)
        await read(world)
        assert_books_agree(world)

    world.wallet.balance_msat = slowly_told
    async with anyio.create_task_group() as buyers:
        buyers.start_soon(read, world)
        await anyio.sleep(1.5)  # that reading has a balance from before the payments
        for _ in range(20):
            buyers.start_soon(buy)
    assert world.wallet.requests - requests <= 4
