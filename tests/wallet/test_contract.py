"""What holds for every wallet. To add one, write a `NAME_rig` fixture and list it in `rig`."""

import asyncio
import time

import anyio
import pytest

from dormouse.errors import WalletError
from dormouse.invoices import parse_invoice
from dormouse.network import HttpClients, NetworkPolicy
from dormouse.wallet.lnbits import LnbitsWallet

pytestmark = pytest.mark.anyio


class LnbitsRig:
    """A rig has an empty `wallet`, and does to it what the world would."""

    def __init__(self, server, http):
        self.server = server
        self.account, self.other = server.new_wallet(), server.new_wallet()
        server.credit(self.other, 1_000_000)
        self.wallet = LnbitsWallet(server.url, self.account.invoice_key, http, NetworkPolicy())

    async def pay(self, bolt11):
        """Someone else pays the wallet's invoice."""
        self.server.pay(self.other, bolt11)

    async def spend(self, sats):
        """The wallet pays someone else. Returns the payment's hash."""
        return self.server.pay(self.account, self.server.invoice(self.other, sats))["payment_hash"]

    async def next_second(self):
        """Wait until the wallet's clock shows a new second, and return it."""
        await anyio.sleep(1.01 - time.time() % 1)
        return int(time.time())


@pytest.fixture
async def lnbits_rig(lnbits):
    async with HttpClients() as http:
        yield LnbitsRig(lnbits, http)


@pytest.fixture(params=[pytest.param("lnbits", marks=pytest.mark.real)])
def rig(request, anyio_backend):
    return request.getfixturevalue(f"{request.param}_rig")


async def receive(rig, sats, memo="tip"):
    invoice = await rig.wallet.create_invoice(sats * 1000, memo)
    await rig.pay(invoice.bolt11)
    return invoice.payment_hash


async def test_an_invoice_says_what_was_asked_and_is_no_money_yet(rig):
    invoice = await rig.wallet.create_invoice(21_000, "café ☕", expiry_seconds=120)
    assert invoice == parse_invoice(invoice.bolt11)
    assert (invoice.amount_msat, invoice.description) == (21_000, "café ☕")
    assert invoice.expires_at - invoice.created_at == 120
    assert (await rig.wallet.balance_msat(), await rig.wallet.settled_since(0)) == (0, [])


@pytest.mark.parametrize("memo", ["", "🐭" * 700])
async def test_any_memo_makes_an_invoice(rig, memo):
    assert (await rig.wallet.create_invoice(1000, memo)).amount_msat == 1000


@pytest.mark.parametrize("amount_msat", [0, -1000, 10**22])
async def test_an_impossible_amount_is_refused(rig, amount_msat):
    with pytest.raises(WalletError):
        await rig.wallet.create_invoice(amount_msat, "")


async def test_a_fraction_of_a_sat_is_exact_or_refused(rig):
    try:
        assert (await rig.wallet.create_invoice(1900, "")).amount_msat == 1900
    except WalletError as error:
        assert "whole sats" in str(error)


async def test_payments_in_and_out_add_up_to_the_balance(rig):
    began = await rig.next_second()
    hashes = [await receive(rig, 500, "rent"), await rig.spend(120)]
    payments = await rig.wallet.settled_since(began)
    assert [payment.payment_hash for payment in payments] == hashes
    assert [payment.amount_msat for payment in payments] == [500_000, -120_000]
    assert payments[0].memo == "rent"
    assert all(began <= payment.settled_at < began + 60 and payment.fee_msat >= 0 for payment in payments)
    assert await rig.wallet.balance_msat() == sum(each.amount_msat - each.fee_msat for each in payments)


async def test_payments_are_listed_by_when_they_settled(rig):
    old = await rig.wallet.create_invoice(1000, "made first, paid last")
    early = await receive(rig, 2)
    since = await rig.next_second()
    await rig.pay(old.bolt11)
    (late,) = await rig.wallet.settled_since(since)
    assert late.payment_hash == old.payment_hash
    assert await rig.wallet.settled_since(late.settled_at) == [late]
    assert await rig.wallet.settled_since(late.settled_at + 1) == []
    assert [each.payment_hash for each in await rig.wallet.settled_since(0)] == [early, old.payment_hash]


async def test_more_payments_than_a_page(rig):
    hashes = [await receive(rig, 1) for _ in range(25)]
    assert [payment.payment_hash for payment in await rig.wallet.settled_since(0)] == hashes


async def test_watch_hints_on_connecting_and_on_a_payment(rig):
    hints = asyncio.Queue()
    with anyio.fail_after(30):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(rig.wallet.watch, lambda: hints.put_nowait(None))
            await hints.get()
            await rig.next_second()
            assert hints.empty()
            await receive(rig, 7)
            await hints.get()
            assert await rig.wallet.balance_msat() == 7000
            tasks.cancel_scope.cancel()
