"""A crash, a lost disk, or a lost request or answer at every step of a mint, a swap and a melt."""

from contextlib import suppress
from itertools import count

import anyio
import pytest

from dormouse.base.errors import WalletError
from dormouse.cashu.proofs import total
from dormouse.wallets.base import PayState
from tests.support.fake_mint import FAULTS
from tests.wallet.cashu_bench import CrashError, on_bench

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def short_scans(monkeypatch):
    monkeypatch.setattr("dormouse.wallets.cashu.audit.GAP", 8)
    monkeypatch.setattr("dormouse.wallets.cashu.audit.BATCH", 8)


class Minting:
    request = "mint"

    async def prepare(self, bench):
        self.invoice = await bench.wallet.create_invoice(5000, "for credit")
        bench.mint.pay(self.invoice)

    async def act(self, bench):
        await bench.wallet.received_preimage(self.invoice.payment_hash)

    async def check(self, bench):
        assert await bench.balance_sats() == bench.mint.outstanding == 19
        listed = await bench.wallet.settled_since(0)
        assert [(each.amount_msat, each.memo) for each in listed] == [(14_000, ""), (5000, "for credit")]


class Taking:
    request = "swap"

    async def prepare(self, bench):
        self.token = bench.mint.issue(6, bench.wallet.lock_pubkey)

    async def act(self, bench):
        await bench.wallet.take_token("nutzap", self.token, "for credit")

    async def check(self, bench):
        await self.act(bench)  # as whoever reads the message again does
        assert await bench.balance_sats() == bench.mint.outstanding == 19
        assert len(await bench.wallet.settled_since(0)) == 2


class Giving:
    request = "swap"

    async def prepare(self, bench):
        pass

    async def act(self, bench):
        return await bench.wallet.make_token("gift", 5, None)

    async def check(self, bench):
        assert (await self.act(bench)).state is PayState.SETTLED
        token = await bench.wallet.token_made("gift")
        assert await bench.balance_sats() == 8
        assert bench.mint.spend(token.proofs) == total(token.proofs) == 5
        assert await bench.balance_sats() == bench.mint.outstanding == 8


class Melting:
    request = "melt"

    async def prepare(self, bench):
        self.bill = bench.bill(5)

    async def act(self, bench):
        self.outcome = None
        self.outcome = await bench.wallet.pay(self.bill)

    async def check(self, bench):
        is_paid = bench.payee.has_received(self.bill.payment_hash)
        assert await bench.balance_sats() == bench.mint.outstanding == (8 if is_paid else 14)
        outcome = await bench.wallet.lookup_payment(self.bill.payment_hash)
        assert outcome.state is not PayState.PENDING
        if self.outcome and self.outcome.state is not PayState.PENDING:
            assert is_paid == (self.outcome.state is PayState.SETTLED)
        if outcome.state is not PayState.NOT_FOUND or not self.lost_disk:
            assert is_paid == (outcome.state is PayState.SETTLED)
        assert not [row for row in bench.rows("proofs") if row["held_by"]]


ACTS = pytest.mark.parametrize("kind", [Minting, Taking, Giving, Melting])


async def prepared(new_bench, kind, *, lost_disk=False):
    bench, act = new_bench(fee_ppk=100), kind()
    act.lost_disk = lost_disk
    await bench.fund(14)
    await act.prepare(bench)
    return bench, act


async def check_later(bench, act):
    for _ in range(2):
        await bench.balance_sats()
        await anyio.sleep(400)
    await act.check(bench)
    assert not [row for row in bench.rows("operations") if row["failure"] is None]


@ACTS
@on_bench
async def test_a_crash_at_any_step_loses_nothing(new_bench, kind):
    for last in count():
        bench, act = await prepared(new_bench, kind)
        steps = count()

        def crash(step, steps=steps, last=last):
            if next(steps) == last:
                raise CrashError

        bench.on_step = crash
        with suppress(CrashError):
            await act.act(bench)
            break
        bench.restart()
        await check_later(bench, act)
    assert last >= 3


@ACTS
@on_bench
async def test_a_snapshot_of_any_step_brings_back_all_that_came_after(new_bench, kind):
    bench, act = await prepared(new_bench, kind, lost_disk=True)
    snapshots = [bench.snapshot()]
    bench.on_step = lambda step: step == "commit" and snapshots.append(bench.snapshot())
    await act.act(bench)
    assert len(snapshots) >= 3
    for snapshot in snapshots:
        bench.revive(snapshot)
        await anyio.sleep(400)
        if kind is Giving:
            await bench.balance_sats()
            assert (await act.act(bench)).state is PayState.SETTLED
            assert await bench.balance_sats() == bench.mint.outstanding - 5 == 8
        else:
            await check_later(bench, act)


@ACTS
@on_bench
async def test_a_lost_request_or_answer_is_resolved_by_asking(new_bench, kind):
    for fault in FAULTS:
        for is_asking_lost_too in (False, True):
            bench, act = await prepared(new_bench, kind)
            bench.mint.fail_next(kind.request, fault)
            if is_asking_lost_too:
                bench.mint.fail_next("states" if kind is Melting else "restore", "answer lost")
            with suppress(WalletError):
                await act.act(bench)
            bench.mint.heal()
            bench.mint.deliver_late()
            await check_later(bench, act)
