"""The Cashu wallet before a fake mint: revivals, twins, keysets, pending payments and tokens."""

from dataclasses import replace

import anyio
import pytest

from dormouse.base.errors import WalletError
from dormouse.base.scheduler import open_tasks
from dormouse.cashu.seed import Seed
from dormouse.cashu.tokens import Token, encode
from dormouse.wallets.base import MINT_FEES_MEMO, PayState, TokenRefusal
from dormouse.wallets.cashu import choosing
from tests.wallet.cashu_bench import KEYS, on_bench

STRANGERS_KEY = Seed.of_agent(b"\x09" * 32).lock_key.public


@pytest.fixture(autouse=True)
def short_scans(monkeypatch):
    monkeypatch.setattr("dormouse.wallets.cashu.audit.GAP", 40)
    monkeypatch.setattr("dormouse.wallets.cashu.audit.BATCH", 20)


@on_bench
async def test_the_key_alone_finds_the_money_of_every_keyset(new_bench):
    bench = new_bench(version="00")
    await bench.fund(20)
    bench.mint.rotate(version="01")
    await bench.fund(9)  # its first outputs are of the retired keyset
    await bench.wallet.pay(bench.bill(4))
    bench.revive()
    bench.mint.down = True
    with pytest.raises(WalletError):
        await bench.wallet.balance_msat()
    bench.mint.down = False
    assert await bench.balance_sats() == bench.mint.outstanding == 25
    assert {row["keyset_id"] for row in bench.rows("proofs")} == {bench.mint.keyset.id}


@on_bench
async def test_a_counter_that_a_twin_has_used_is_recovered_from(new_bench):
    bench = new_bench()
    await bench.fund(6)
    twin = bench.wallet_on(bench.snapshot())
    await bench.fund(12, wallet=twin)
    invoice = await bench.fund(12, "mine")  # the same amounts, at the same counters
    assert await bench.balance_sats() == bench.mint.outstanding == 30
    assert [each.amount_msat for each in await bench.wallet.settled_since(0) if each.memo == "mine"] == [12_000]
    assert bench.mint.deposits["deposit-2"].invoice == invoice
    assert (await twin.pay(bench.bill(9))).state is PayState.SETTLED
    assert (await bench.wallet.pay(bench.bill(15))).state is PayState.SETTLED
    assert await bench.balance_sats() == bench.mint.outstanding == 6


@on_bench
async def test_a_twins_signatures_are_not_taken_for_a_swap_that_was_lost(new_bench):
    bench = new_bench()
    await bench.fund(6)
    await bench.fund(12, wallet=bench.wallet_on(bench.snapshot()))
    bench.mint.fail_next("swap", "request lost")
    await bench.wallet.take_token("nutzap", bench.mint.issue(12, bench.wallet.lock_pubkey), "")
    await anyio.sleep(60)
    assert await bench.balance_sats() == bench.mint.outstanding == 30


@on_bench
async def test_proofs_of_an_expired_keyset_spoil_no_payment(new_bench):
    bench = new_bench()
    bench.mint.rotate(final_expiry=int(bench.clock()) + 100)
    await bench.fund(20)
    bench.mint.rotate()
    bench.clock.jump(200)
    bench.restart()
    await bench.fund(20)
    assert (await bench.wallet.pay(bench.bill(10))).state is PayState.SETTLED


@pytest.mark.parametrize("is_paid", [True, False])
@on_bench
async def test_a_payment_that_ends_after_the_revival_gives_its_change(new_bench, is_paid):
    bench = new_bench()
    await bench.fund(30)
    snapshot, bench.mint.melts = bench.snapshot(), "pending"
    assert (await bench.wallet.pay(bench.bill(5))).state is PayState.PENDING
    bench.revive(snapshot)
    assert await bench.balance_sats() <= 23
    await bench.fund(3)
    bench.clock.jump(90_000)
    await bench.balance_sats()  # a daily audit passes the change's counters
    bench.mint.settle(*bench.mint.pending_melts, paid=is_paid)
    assert await bench.balance_sats() == bench.mint.outstanding == (28 if is_paid else 33)


@on_bench
async def test_a_pending_payment_stays_held_and_ties_up_little(new_bench, monkeypatch):
    monkeypatch.setattr(choosing, "OF_EACH_AMOUNT", 0)
    bench = new_bench(fee_ppk=100)
    await bench.fund(1024)
    before, bench.mint.melts = await bench.balance_sats(), "pending"
    assert (await bench.wallet.pay(bill := bench.bill(5))).state is PayState.PENDING
    bench.clock.jump(3 * 86_400)
    bench.restart()
    assert (await bench.wallet.lookup_payment(bill.payment_hash)).state is PayState.PENDING
    assert 7 < sum(row["amount"] for row in bench.rows("proofs") if row["held_by"]) < 20
    bench.mint.settle(*bench.mint.pending_melts, paid=False)
    assert (await bench.wallet.lookup_payment(bill.payment_hash)).state is PayState.FAILED
    assert await bench.balance_sats() == before - 1
    assert (await bench.wallet.settled_since(0))[-1].memo == MINT_FEES_MEMO


@on_bench
async def test_a_mint_that_wants_more_than_the_books_reserve_is_not_paid(new_bench):
    bench = new_bench(fee_ppk=9000)
    await bench.fund(200)
    outcome = await bench.wallet.pay(bench.bill(70))
    assert (outcome.state, "the agent allows 15" in outcome.words) == (PayState.FAILED, True)
    assert await bench.balance_sats() == 200


@on_bench
async def test_two_processes_share_the_wallet(new_bench):
    bench = new_bench()
    await bench.fund(100)
    async with anyio.create_task_group() as tasks:
        for wallet in (bench.wallet, bench.wallet_on(bench.db)):
            tasks.start_soon(wallet.pay, bench.bill(10))
            tasks.start_soon(bench.fund, 7, "", wallet)
            tasks.start_soon(wallet.balance_msat)
    assert await bench.balance_sats() == bench.mint.outstanding == 94
    assert len(await bench.wallet.settled_since(0)) == 5


@on_bench
async def test_bad_tokens_cost_nothing_and_burn_no_counter(new_bench):
    bench = new_bench(fee_ppk=100, dleq=True)
    await bench.fund(3)
    mint, good, counters = bench.mint, bench.mint.issue(8), bench.rows("counters")
    forged = replace(good.proofs[0], secret="00" * 32)
    mint.spend((spent := mint.issue(8)).proofs)
    plain_to_see = {
        "cashuBnonsense": TokenRefusal.MALFORMED,
        replace(good, mint="https://other.example"): TokenRefusal.OTHER_MINT,
        replace(good, unit="usd"): TokenRefusal.OTHER_UNIT,
        mint.issue(8, STRANGERS_KEY): TokenRefusal.LOCKED,
        mint.issue(1): TokenRefusal.DUST,
        Token(mint.url, (forged,)): TokenRefusal.FORGED,
    }
    mint.requests.clear()
    for token, refusal in plain_to_see.items():
        assert (await bench.wallet.take_token("bad", token, "")).refusal is refusal
    assert not mint.requests
    unproven = Token(mint.url, (replace(forged, dleq=None),))
    assert (await bench.wallet.take_token("forged", unproven, "")).refusal is TokenRefusal.FORGED
    assert (await bench.wallet.take_token("spent", encode(spent), "")).refusal is TokenRefusal.SPENT
    assert bench.rows("counters") == counters
    assert await bench.balance_sats() == 3
    assert [row["proofs"] for row in bench.rows("takings")] == [None, None]


@on_bench
async def test_a_token_counts_once_and_as_far_as_it_is_unspent(new_bench):
    bench = new_bench()
    token = bench.mint.issue(7, bench.wallet.lock_pubkey)
    take = bench.wallet.take_token
    assert (await take("ahead", replace(token, proofs=token.proofs[:1]), "")).amount_msat == 1000
    assert (await take("whole", token, "")).amount_msat == (await take("whole", token, "")).amount_msat == 6000
    assert (await take("again", token, "")).refusal is TokenRefusal.SPENT
    assert await bench.balance_sats() == 7


@on_bench
async def test_a_plain_token_can_be_taken_back_until_it_is_claimed(new_bench):
    bench = new_bench()
    await bench.fund(20)
    wallet = bench.wallet
    for reference, key in (("claimed", None), ("left", None), ("locked", STRANGERS_KEY)):
        assert (await wallet.make_token(reference, 4, key)).state is PayState.SETTLED
    assert (await wallet.make_token("nowhere", 4, "no key")).state is PayState.FAILED
    assert f'["P","{KEYS.pubkey}"]' in (await wallet.token_made("locked")).proofs[0].secret
    bench.mint.spend((await wallet.token_made("claimed")).proofs)
    assert (await wallet.take_back("claimed", "")).refusal is TokenRefusal.SPENT
    assert (await wallet.take_back("locked", "")).refusal is TokenRefusal.LOCKED
    assert (await wallet.take_back("left", "")).amount_msat == 4000
    bench.revive()
    assert await bench.balance_sats() == 12


@on_bench
async def test_the_proofs_stay_few(new_bench, monkeypatch):
    monkeypatch.setattr(choosing, "MAX_PROOFS", 12)
    bench = new_bench(fee_ppk=100)
    for number in range(20):
        await bench.wallet.take_token(str(number), bench.mint.issue(2), "")
    assert await bench.balance_sats() == bench.mint.outstanding == 18
    assert len(bench.rows("proofs")) <= 12


@on_bench
async def test_unpaid_invoices_are_bounded_and_asked_after_cheaply(new_bench, monkeypatch):
    monkeypatch.setattr("dormouse.wallets.cashu.quotes.MAX_UNPAID", 8)
    bench, hints = new_bench(), []
    bench.mint.quote_seconds = 300
    async with open_tasks() as tasks:
        bench.wallet.watch(tasks, lambda: hints.append(anyio.current_time()))
        for _ in range(8):
            await bench.wallet.create_invoice(1000, "a stranger's")
        with pytest.raises(WalletError, match="Too many invoices"):
            await bench.wallet.create_invoice(1000, "a stranger's")
        invoice = await bench.wallet.create_invoice(5000, "Funds for hazel")
        await anyio.sleep(120)
        assert bench.mint.requests.count("mint_quote_state") <= 36
        bench.mint.pay(invoice)
        await anyio.sleep(12)
        assert len(hints) == 2
        await anyio.sleep(3 * 3600)
        assert not bench.rows("quotes")
        bench.mint.requests.clear()
        await anyio.sleep(3600)
        assert not bench.mint.requests


@on_bench
async def test_a_flood_of_spent_tokens_is_cleared_with_few_requests(new_bench):
    bench = new_bench()
    await bench.fund(1)
    wallet, spent = bench.wallet, bench.mint.issue(2)
    bench.mint.spend(spent.proofs)
    for number, token in enumerate([*[spent] * 60, bench.mint.issue(4)]):
        await wallet._store.write(wallet.queue_token, str(number), token, "")
    bench.mint.requests.clear()
    async with open_tasks() as tasks:
        wallet.watch(tasks, lambda: None)
        await anyio.sleep(1)
    assert bench.mint.requests == ["swap", "states", "swap"]
    assert await bench.balance_sats() == 5


@on_bench
async def test_a_mint_that_cannot_restore_is_given_no_money(new_bench):
    bench = new_bench()
    bench.mint.nuts.remove(9)
    with pytest.raises(WalletError, match="lacks restore"):
        await bench.wallet.create_invoice(1000, "")


@on_bench
async def test_what_the_owner_spends_through_the_words_is_an_outflow(new_bench):
    bench = new_bench()
    await bench.fund(20)
    seed, mint = Seed.from_words(Seed.of_agent(KEYS.secret_bytes()).words), bench.mint.client()
    signed = await mint.restore(seed.outputs(bench.mint.keyset.id, 0, [1] * 20))
    assert bench.mint.spend(await bench.wallet._purse.unblind(signed)) == 20
    assert await bench.balance_sats() == 0
    assert [each.amount_msat for each in await bench.wallet.settled_since(0)] == [20_000, -20_000]
