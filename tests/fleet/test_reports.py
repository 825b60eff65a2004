"""What `status` and the metrics say of the wallet of an agent that is put away."""

from dataclasses import replace

import anyio
import pytest

from dormouse.base.clock import HOUR, MINUTE
from dormouse.base.errors import WalletError
from dormouse.host.room import Room
from dormouse.wallets import limitations
from tests.fleet.test_away import for_days, loaded
from tests.money.aids import PUBLIC_URL, live, own_invoice, zap_request
from tests.support.world import in_world

pytestmark = pytest.mark.slow


async def live_away(world):
    world.machine.room = Room(few=0, idle_seconds=5)
    await live(world, funds=100_000)
    await anyio.sleep(5 * MINUTE)


@in_world
async def test_a_limitation_that_is_mended_goes(world):
    for_days(world)
    plain, lacks = await world.wallet.info(), [limitations.no_invoices("The node is offline.")]

    async def info():
        return replace(plain, limitations=tuple(lacks))

    world.wallet.info = info
    await live_away(world)
    assert world.status()["wallet_limitations"]
    lacks.clear()
    await anyio.sleep(8 * HOUR)
    assert (world.status()["wallet_limitations"], loaded(world)) == ([], [])


@in_world
async def test_an_outage_that_is_over_leaves_the_row_that_a_restart_shows(world):
    def is_down_in_row():
        [row] = world.machine.rows("away")
        return '"wallet_problem": null' not in row["report"]

    world.wallet.watch = lambda *_: None  # it is only polled, so that no try at connecting keeps the agent loaded
    await live_away(world)
    world.wallet.down = True
    await anyio.sleep(5 * MINUTE)
    world.person().dm("/ping")
    await anyio.sleep(7 * MINUTE)
    assert is_down_in_row()
    world.wallet.down = False
    await anyio.sleep(20 * MINUTE)
    assert not is_down_in_row()


@in_world
async def test_a_load_does_not_hide_that_the_wallet_makes_no_invoices(world):
    async def refuse(*_, **__):
        raise WalletError("The node is offline.")

    world.machine.public_url = PUBLIC_URL
    await live_away(world)
    world.wallet.create_invoice, payer = refuse, world.person()
    with pytest.raises(WalletError):
        await own_invoice(world, zap_request(payer, 100), 100)
    await anyio.sleep(3 * MINUTE)
    payer.dm("/ping")
    await anyio.sleep(3 * MINUTE)
    assert (world.status()["can_be_zapped"], payer.texts()) == (False, ["pong"])
