"""The slow ways to lose ecash: a keyset that expires, an invoice that is not collected, change that is misread."""

from dataclasses import replace

import anyio
import pytest

from dormouse.base.clock import DAY, HOUR, MINUTE
from dormouse.base.errors import WalletError
from dormouse.base.scheduler import open_tasks
from dormouse.config.settings import Settings
from dormouse.host import custody
from dormouse.store import agents
from dormouse.store.connection import Tx
from dormouse.testing.virtual_time import VirtualClock
from dormouse.wallets.cashu import holdings, quotes
from dormouse.wallets.cashu.wallet import UNPAID_PER_READING
from tests.wallet.cashu_bench import on_bench

SETTINGS = Settings(nostr={"relays": ["wss://relay.example"]}, wallet={"kind": "cashu", "url": "https://mint.example"})


@pytest.fixture(autouse=True)
def short_scans(monkeypatch):
    monkeypatch.setattr("dormouse.wallets.cashu.audit.GAP", 20)
    monkeypatch.setattr("dormouse.wallets.cashu.audit.BATCH", 20)


def problems(bench):
    tx = Tx(bench.db, 1)
    return " ".join(custody.problems(tx, agents.load(tx), SETTINGS, {}))


@on_bench
async def test_expired_ecash_is_named_and_not_counted_unless_the_clock_was_wrong(new_bench):
    bench = new_bench()
    bench.mint.rotate(final_expiry=int(bench.clock()) + 100)
    await bench.fund(20)
    bench.mint.rotate()
    bench.clock.jump(200)
    bench.restart()
    assert await bench.balance_sats() == 0
    assert "no longer honours 20 sats" in problems(bench)
    bench.clock.jump(-200)
    assert await bench.balance_sats() == 20
    assert "no longer honours" not in problems(bench)


@on_bench
async def test_a_mint_that_lists_no_keysets_is_unknown_and_not_empty(new_bench):
    bench = new_bench()
    await bench.fund(20)
    bench.mint.books.keysets = {}
    bench.restart()
    with pytest.raises(WalletError, match="lists no keyset"):
        await bench.wallet.balance_msat()


@on_bench
async def test_ecash_leaves_a_keyset_that_is_active_to_its_end(new_bench):
    bench = new_bench()
    old = bench.mint.rotate(final_expiry=int(bench.clock()) + 100 * DAY)
    await bench.fund(20)
    bench.mint.rotate()
    bench.mint.books.keysets[old.id] = replace(old, active=True)
    for days in (80, 30):
        bench.clock.jump(days * DAY)
        bench.restart()
        assert await bench.balance_sats() == 20


@on_bench
async def test_change_that_the_mint_lists_in_another_order_can_be_spent(new_bench):
    bench = new_bench()
    await bench.fund(30)
    bench.mint.melts = "pending"
    await bench.wallet.pay(bench.bill(20))
    await bench.balance_sats()
    [melt] = bench.mint.melt_quotes.values()
    melt.amount -= 1  # so that the change is of two coins
    bench.mint.settle(*bench.mint.pending_melts)
    melt.change.reverse()
    assert len(melt.change) > 1
    await bench.balance_sats()
    assert bench.mint.spend(await bench.wallet._purse.spendable())


@on_bench
async def test_one_error_does_not_forget_an_old_invoice_that_was_paid(new_bench):
    bench = new_bench()
    await bench.balance_sats()
    bench.mint.pay(await bench.wallet.create_invoice(50_000, ""))
    await bench.wallet.create_invoice(9000, "")
    del bench.mint.deposits["deposit-1"]
    bench.clock.jump(3 * HOUR)
    bench.mint.fail_next("mint_quote_state", "error", "error")
    await bench.balance_sats()
    await anyio.sleep(3 * HOUR)
    await bench.balance_sats()
    assert [row["sats"] for row in bench.rows("quotes")] == [50]


@pytest.mark.parametrize("restarts", [False, True])
@on_bench
async def test_an_invoice_is_watched_for_its_whole_life_though_the_clock_jumps_past_it(new_bench, restarts):
    bench = new_bench()
    bench.mint.clock = VirtualClock(bench.clock())
    bench.mint.quote_seconds = 10 * MINUTE
    invoice = await bench.wallet.create_invoice(5000, "")
    await bench.wallet.create_invoice(9000, "")
    bench.clock.jump(2 * HOUR)
    if restarts:
        bench.restart()
    async with open_tasks() as tasks:
        bench.wallet.watch(tasks, lambda: None)
        await anyio.sleep(5 * MINUTE)
        bench.mint.pay(invoice)
        await anyio.sleep(MINUTE + 5)
        assert bench.mint.outstanding == 5
        await anyio.sleep(3 * HOUR)
        assert not bench.rows("quotes")


@on_bench
async def test_expired_invoices_do_not_keep_a_command_from_a_new_one(new_bench):
    bench = new_bench()
    for _ in range(UNPAID_PER_READING):
        await bench.wallet.create_invoice(9000, "Funds for hazel")
    bench.clock.jump(3 * HOUR)
    bench.mint.pay(await bench.wallet.create_invoice(5000, "Funds for hazel"))
    bench.restart()
    assert await bench.balance_sats() == 5


@on_bench
async def test_the_owners_payment_is_noticed_soon_in_a_crowd_of_invoices(new_bench):
    bench = new_bench()
    invoice = await bench.wallet.create_invoice(5000, "Funds for hazel")
    [owners] = quotes.every(Tx(bench.db, 1), bench.url)
    with bench.db:
        for number in range(100):  # of customers, who go before strangers
            quotes.save(Tx(bench.db, 1), replace(owners, payment_hash=str(number), quote_id="gone", memo=""))
    async with open_tasks() as tasks:
        bench.wallet.watch(tasks, lambda: None)
        await anyio.sleep(30)
        bench.mint.pay(invoice)
        await anyio.sleep(15)
        assert await bench.wallet.received_preimage(invoice.payment_hash) is not None


@on_bench
async def test_the_mint_can_be_checked_with_no_invoice(new_bench):
    bench = new_bench()
    assert (await bench.wallet.known_info()).can_pay
    assert not bench.mint.deposits


@pytest.mark.parametrize("question", ["keysets", "keys", "restore"])
@on_bench
async def test_an_error_about_something_else_does_not_condemn_a_token(new_bench, question):
    bench = new_bench()
    token = bench.mint.issue(64, bench.wallet.lock_pubkey)
    bench.mint.fail_next(question, "error")
    assert (await bench.wallet.take_token("nutzap", token, "")).is_waiting
    await anyio.sleep(60)
    assert await bench.balance_sats() == 64


@on_bench
async def test_nobody_asks_after_a_payment_while_its_request_waits_for_the_answer(new_bench):
    """Nutshell then ends the payment a second time, or frees the proofs of one that its node has yet to see."""
    bench = new_bench()
    await bench.fund(20)
    bench.mint.fail_next("melt", "answer lost")
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(bench.wallet.pay, bench.bill(5))
        await anyio.sleep(5)
        assert await bench.wallet_on(bench.db).balance_msat() == 20_000
        assert "melt_quote_state" not in bench.mint.requests
    assert await bench.balance_sats() == 15


@on_bench
async def test_a_payment_dated_by_a_clock_set_back_is_kept_and_listed(new_bench):
    bench = new_bench()
    await bench.fund(20)
    listed_until, tx = int(bench.clock()), Tx(bench.db, 1)
    agents.update(tx, wallet_listed_until=listed_until)
    bench.clock.jump(-30 * DAY)
    await bench.fund(5)
    bench.clock.jump(30 * DAY)
    holdings.prune(tx, int(bench.clock()))
    assert {each.amount_msat for each in await bench.wallet.settled_since(listed_until - HOUR)} == {20_000, 5000}
