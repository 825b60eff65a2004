"""`make test-lightning`: the installed command on a Cashu mint that stands on a real node."""

import math

import pytest

from dormouse.wallets.base import MINT_FEES_MEMO
from tests.lightning.aids import kill_while_paying, wait_to_equal

pytestmark = [pytest.mark.real, pytest.mark.timeout(1800), pytest.mark.parametrize("wallet_kind", ["cashu"])]

MAX_INPUT_FEE_SATS = 2  # twenty proofs


@pytest.fixture
def audit(agent, lightning, mint, cashu_peers):
    """The ledger must have each payment that our node settled, and add up to what cashu-ts finds at the mint."""

    def check(step, *, payments):
        ours = lightning.ours
        wait_to_equal(lambda: (len(ours.moves_msat()), ours.htlcs("inflight")), (payments, []), agent)
        moves_msat, routing_msat = ours.moves_msat(), lightning.router.moves_msat()

        def payments_booked():
            return sorted(row["ref"] for row in agent.moves() if MINT_FEES_MEMO not in row["why"])

        wait_to_equal(payments_booked, sorted(moves_msat), agent)
        rows = agent.moves()
        ledger_msat = sum(row["wallet_msat"] for row in rows)
        agent.wait_for(wallet_sats=ledger_msat // 1000, wallet_difference_msat=0, open_payments=[], reserved_sats=0)
        ecash_msat = 1000 * cashu_peers.restore(mint, agent.dormouse.json("words", "pip")["words"], gap=100)
        print(f"\n  {step:<42} ledger {ledger_msat:>11,} msat, ecash {ecash_msat:>11,} msat", end="")
        assert ledger_msat == ecash_msat <= sum(moves_msat.values())

        for row in (row for row in rows if row["ref"] in moves_msat):
            node_msat = moves_msat[row["ref"]]
            if node_msat > 0:
                assert (row["wallet_msat"], row["fee_msat"]) == (node_msat, 0)
                continue
            assert row["wallet_msat"] + row["fee_msat"] == node_msat + routing_msat[row["ref"]]
            # The mint sets aside 1% for routing, so a fee this small shows that the change came back.
            input_fee_sats = row["fee_msat"] // 1000 - math.ceil(routing_msat[row["ref"]] / 1000)
            assert 1 <= input_fee_sats <= MAX_INPUT_FEE_SATS

    return check


def assert_still_reserved(agent, bill, sats, before):
    """After a start. The answer to a DM shows that the wallet was read, since no tick runs before that."""
    assert agent.answer_to(agent.tell("Are you back?")) == "re: Are you back?"
    status = agent.status()
    assert [payment["payment_hash"] for payment in status["open_payments"]] == [bill.payment_hash]
    set_aside = before["wallet_sats"] - status["owed_sats"] - status["balance_sats"]
    assert sats < set_aside < sats * 1.03


def test_fund_pay_crash_while_paying_and_revive(agent, lightning, audit):
    ours, theirs = lightning.ours, lightning.theirs
    agent.start()
    theirs.pay(agent.invoice(50_000))
    audit("funded", payments=1)

    bill = theirs.bill(1234)
    assert "Paid" in agent.answer_to(agent.tell(f"Pay {bill.bolt11}"))
    audit("paid, with a routing fee and change", payments=2)

    before = agent.status()
    settled, _ = kill_while_paying(agent, lightning, 2345)
    agent.start()
    assert_still_reserved(agent, settled, 2345, before)
    theirs.settle(settled)
    audit("killed; the held payment settled", payments=3)

    before = agent.status()
    failed, order = kill_while_paying(agent, lightning, 3456)
    agent.start()
    assert "Paid" not in agent.answer_to(order)
    assert_still_reserved(agent, failed, 3456, before)
    theirs.cancel(failed)
    audit("killed; the held payment failed", payments=3)

    before = agent.status()
    outlasting, _ = kill_while_paying(agent, lightning, 4567)
    agent.lose_the_disk_and_revive()
    agent.start()
    assert_still_reserved(agent, outlasting, 4567, before)
    theirs.settle(outlasting)
    audit("revived; a third held payment settled", payments=4)

    assert agent.daemons[-1].stop() == 0
    assert [payment_hash for payment_hash, _ in ours.htlcs("failed")] == [failed.payment_hash]  # tried only once
    assert {payment_hash: msat for payment_hash, msat in theirs.moves_msat().items() if msat > 0} == {
        bill.payment_hash: 1_234_000,
        settled.payment_hash: 2_345_000,
        outlasting.payment_hash: 4_567_000,
    }
    logs = "".join(daemon.log() for daemon in agent.daemons)
    assert [text for text in ("ERROR", "Traceback", "lnbcrt") if text in logs] == []
