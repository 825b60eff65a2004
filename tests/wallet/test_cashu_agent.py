"""A whole agent on the Cashu wallet: its books, its life, its revival, and the sweep."""

import anyio
import pytest

from dormouse.books import ledger
from dormouse.books.ledger import Entry, EntryKind
from dormouse.books.payments import OPEN, SETTLED, Purpose
from dormouse.books.purchases import Purchase, token_reference
from dormouse.host.operations import Operations
from dormouse.wallets.cashu.mint_errors import Code
from dormouse.work.payees import read_target
from tests.agent.aids import agent_of, invoice_in
from tests.money.aids import credit_sats, entries, move_to_new_machine, pay, row, warnings
from tests.support.fake_mint import FakeMint
from tests.support.fake_mint_books import require
from tests.support.fakes import FakeWallet
from tests.support.world import NAME, in_world

pytestmark = pytest.mark.slow

OWNERS_ADDRESS = "owner@home.example"


@pytest.fixture(autouse=True)
def short_scans(monkeypatch):
    monkeypatch.setattr("dormouse.wallets.cashu.audit.GAP", 20)
    monkeypatch.setattr("dormouse.wallets.cashu.audit.BATCH", 20)


async def live(world, sats, settings=None):
    mint = world.mints["https://mint.example"] = FakeMint(world.clock, fee_ppk=100, dleq=False)
    mint.lightning.peers = [FakeWallet(world.clock, "payee")]
    world.machine.look_seconds = 5
    await world.live({"wallet.kind": "cashu", "wallet.url": mint.url, **(settings or {})})
    await fund(world, mint, sats)
    return mint


async def fund(world, mint, sats):
    mint.pay(await agent_of(world).wallet.create_invoice(sats * 1000, f"Funds for {NAME}"))
    await anyio.sleep(8)


def bill(mint, sats):
    return mint.lightning.peers[0].issue(sats * 1000).bolt11


def assert_books_agree(world, mint):
    agent = row(world)
    assert sum(each.wallet_msat for each in entries(world)) == agent.wallet_msat == mint.outstanding * 1000
    assert agent.reserved_msat == agent.drift_msat == 0


@in_world
async def test_a_paid_invoice_wakes_it_and_a_silent_mint_does_not_put_it_to_sleep(world):
    mint = await live(world, 10, {"runway.spawn_grace_seconds": 0})
    assert not row(world).state.is_awake
    await fund(world, mint, 5000)
    assert row(world).state.is_awake
    mint.routing_fee = 1
    assert (await pay(world, "one", bill(mint, 100))).fee_msat == 2000
    await anyio.sleep(2)
    assert_books_agree(world, mint)
    mint.down = True
    await anyio.sleep(70)
    assert (row(world).state.is_awake, row(world).wallet_msat) == (True, 4_908_000)
    assert "The wallet cannot be read" in warnings(world)


@in_world
async def test_a_strangers_invoice_outlives_the_disk(world):
    mint, alice = await live(world, 5000), world.person()
    alice.dm("/fund 300")
    await anyio.sleep(12)
    await world.machine.crash()
    mint.pay(invoice_in(alice.texts()[-1]))
    await move_to_new_machine(world)
    assert credit_sats(world, alice) == 300
    assert_books_agree(world, mint)


@in_world
async def test_a_payment_in_flight_stays_reserved_through_a_revival(world):
    mint = await live(world, 5000)
    mint.melts = "pending"
    mint.on_request = lambda operation, _: operation == "melt" and world.machine.kill()
    world.tasks.start_soon(pay, world, "slow", bill(mint, 100))
    await anyio.sleep(5)
    await move_to_new_machine(world)
    assert [each["state"] for each in world.machine.rows("payments")] == [OPEN]
    assert row(world).paying_msat == 115_000
    mint.settle(*mint.pending_melts)
    await anyio.sleep(70)
    assert [each["state"] for each in world.machine.rows("payments")] == [SETTLED]
    assert_books_agree(world, mint)


@in_world
async def test_a_token_is_a_purchase_that_is_made_once(world):
    mint = await live(world, 5000)
    for _ in range(2):
        intent = await agent_of(world).payer.pay_token(Purchase("gift", Purpose.AGENT), 21)
        assert (intent.state, intent.fee_msat) == (SETTLED, 1000)
        await move_to_new_machine(world)
    assert mint.spend((await agent_of(world).wallet.token_made(token_reference("gift"))).proofs) == 21
    assert_books_agree(world, mint)


@in_world
async def test_the_excess_is_swept_once_outside_the_limits(world):
    owners = world.web.lightning_address(OWNERS_ADDRESS)
    limits = {"wallet.max_sats": 3000, "wallet.sweep_to": OWNERS_ADDRESS, "limits.daily_sats": 500}
    mint = await live(world, 3010, limits)
    mint.lightning.peers.append(owners)
    assert not owners.payments
    await fund(world, mint, 4000)
    await move_to_new_machine(world)
    assert [each.amount_msat for each in owners.payments] == [4_010_000]
    assert 2990 <= mint.outstanding <= 3000
    assert not world.machine.rows("spending")
    assert_books_agree(world, mint)


@in_world
async def test_a_sweep_leaves_what_customers_have_prepaid(world):
    owners, alice = world.web.lightning_address(OWNERS_ADDRESS), world.person()
    mint = await live(world, 3000, {"wallet.max_sats": 3000, "wallet.sweep_to": OWNERS_ADDRESS})
    mint.lightning.peers.append(owners)
    alice.dm("/fund 6000")
    await anyio.sleep(2)
    mint.pay(invoice_in(alice.texts()[-1]))
    await anyio.sleep(130)
    assert 7500 <= mint.outstanding < 7600


@in_world
async def test_money_at_an_earlier_mint_is_named_and_counts_again_later(world):
    mint = await live(world, 5000)
    other = world.mints["https://other.example"] = FakeMint(world.clock, "https://other.example", dleq=False)
    world.machine.registry.change_settings(NAME, {"wallet.url": other.url})
    await anyio.sleep(15)
    mint.requests.clear()
    await anyio.sleep(70)
    assert "5,000 sats stay at the mint https://mint.example" in warnings(world)
    assert not mint.requests
    assert_books_agree(world, other)
    world.machine.registry.change_settings(NAME, {"wallet.url": mint.url})
    await anyio.sleep(15)
    assert "stay at the mint" not in warnings(world)
    assert_books_agree(world, mint)


@in_world
async def test_an_invoice_that_was_paid_and_left_to_expire_is_named(world):
    mint = await live(world, 5000)
    mint.quote_seconds = 60
    invoice = await agent_of(world).wallet.create_invoice(700_000, "")
    await world.machine.stop()
    mint.pay(invoice)
    await anyio.sleep(100)
    world.machine.start()
    await anyio.sleep(10)
    assert "was paid 700 sats and issues no ecash" in warnings(world)
    assert_books_agree(world, mint)


@in_world
async def test_a_mint_that_takes_no_more_deposits_still_pays_out(world):
    mint = world.mints["https://mint.example"] = FakeMint(world.clock, dleq=False)
    mint.lightning.peers = [FakeWallet(world.clock, "payee")]
    mint._mint_quote = lambda _: require(False, Code.MINTING_DISABLED)
    await world.live({"wallet.kind": "cashu", "wallet.url": mint.url})
    await agent_of(world).wallet.take_token("gift", mint.issue(5000), "")
    await anyio.sleep(8)
    assert (await pay(world, "out", bill(mint, 100))).state == SETTLED


@in_world
async def test_a_payment_whose_quote_went_with_the_disk_stays_reserved_until_it_is_released(world):
    mint = await live(world, 5000)
    wallet, pay_at_mint = agent_of(world).wallet, agent_of(world).wallet.pay

    async def save_too_early(invoice, save):
        await save()
        mint.on_request = lambda operation, _: operation == "melt" and world.machine.kill()
        return await pay_at_mint(invoice)

    wallet.pay = save_too_early
    world.tasks.start_soon(pay, world, "lost", bill(mint, 100))
    await anyio.sleep(5)
    await move_to_new_machine(world)
    await anyio.sleep(20 * 60)
    [payment] = world.machine.rows("payments")
    assert (payment["state"], row(world).paying_msat) == (OPEN, 115_000)
    await Operations(agent_of(world)).release(payment["payment_hash"])
    await anyio.sleep(8)
    assert_books_agree(world, mint)


@in_world
async def test_a_released_payment_that_goes_through_is_booked_once(world):
    mint = await live(world, 5000)
    mint.melts = "pending"
    await Operations(agent_of(world)).release((await pay(world, "slow", bill(mint, 100))).payment_hash)
    mint.settle(*mint.pending_melts)
    await anyio.sleep(70)
    assert [each["state"] for each in world.machine.rows("payments")] == [SETTLED]
    assert_books_agree(world, mint)


@in_world
async def test_a_debt_is_settled_with_all_that_the_wallet_can_pay(world):
    owners = world.web.lightning_address(OWNERS_ADDRESS)
    mint = await live(world, 5000)
    mint.lightning.peers.append(owners)
    await agent_of(world).store.write(ledger.append, Entry(0, EntryKind.THINKING, owed_msat=6_000_000))
    assert (await Operations(agent_of(world)).settle(read_target(OWNERS_ADDRESS))).state == SETTLED
    await anyio.sleep(8)
    assert ([each.amount_msat for each in owners.payments], row(world).owed_msat) == ([4_895_000], 1_105_000)
    assert_books_agree(world, mint)


@in_world
async def test_an_excess_that_is_too_large_for_one_payment_goes_in_parts(world):
    owners = world.web.lightning_address(OWNERS_ADDRESS)
    mint = await live(world, 3000, {"wallet.max_sats": 3000, "wallet.sweep_to": OWNERS_ADDRESS})
    mint.lightning.peers.append(owners)
    mint.melts = "failed"
    await fund(world, mint, 8000)
    mint.melts = "paid"
    await anyio.sleep(17 * 60)
    assert [each.amount_msat // 1000 for each in owners.payments] == [4000, 3999]
    assert_books_agree(world, mint)
