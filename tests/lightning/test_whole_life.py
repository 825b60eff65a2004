"""`make test-lightning`: the installed command on a real node, through NWC and through LNbits."""

import pytest

from tests.lightning.aids import audit, kill_while_paying

pytestmark = [pytest.mark.real, pytest.mark.timeout(1800)]


def assert_still_open(agent, lightning, bill, sats):
    """After a start. The answer to a DM shows that the wallet was read, since no tick runs before that."""
    assert agent.answer_to(agent.tell("Are you back?")) == "re: Are you back?"
    status = agent.status()
    assert [payment["payment_hash"] for payment in status["open_payments"]] == [bill.payment_hash]
    # LNbits takes it out of its balance and Electrum does not. Either way it counts once, with room for a fee.
    set_aside = sum(lightning.ours.moves_msat().values()) // 1000 - status["owed_sats"] - status["balance_sats"]
    assert sats < set_aside < sats * 1.02


def test_fund_answer_sleep_wake_pay_crash_while_paying_and_revive(agent, lightning):
    ours, theirs = lightning.ours, lightning.theirs
    agent.start()
    agent.wait_for(state="spawning", running=True)

    theirs.pay(agent.invoice(1150))
    agent.wait_for(state="low_balance")
    audit(agent, lightning, "funded", payments=1)

    for text in ("Hello.", "Good night."):
        assert agent.answer_to(agent.tell(text)) == f"re: {text}"
    agent.wait_for(state="hibernating", balance_sats=950, tick_count=2)
    question = agent.tell("Are you asleep?")
    agent.wait_for(state="hibernating", waiting=1, tick_count=2)
    audit(agent, lightning, "answered, and fell asleep", payments=1)

    theirs.pay(agent.invoice(50_000))
    agent.owner.wait_for_dms(where=lambda dm: dm.text == f"re: {question.text}", seconds=240)
    agent.wait_for(state="active", waiting=0, tick_count=3)
    audit(agent, lightning, "woken by a routed payment", payments=2)

    bill = theirs.bill(1234)
    assert "Paid" in agent.answer_to(agent.tell(f"Pay {bill.bolt11}"))
    audit(agent, lightning, "paid, with a routing fee", payments=3)
    assert lightning.router.moves_msat()[bill.payment_hash] % 1000, "a fee in whole sats would hide rounding"

    settled, order = kill_while_paying(agent, lightning, 2345)
    theirs.settle(settled)
    agent.start()
    agent.answer_to(order)
    audit(agent, lightning, "killed; the held payment settled", payments=4)

    failed, order = kill_while_paying(agent, lightning, 3456)
    agent.start()
    assert "Paid" not in agent.answer_to(order)
    assert_still_open(agent, lightning, failed, 3456)
    theirs.cancel(failed)
    audit(agent, lightning, "killed; the held payment failed", payments=4)

    outlasting, _ = kill_while_paying(agent, lightning, 4567)
    agent.lose_the_disk_and_revive()
    agent.start()
    assert_still_open(agent, lightning, outlasting, 4567)
    theirs.settle(outlasting)
    audit(agent, lightning, "revived; a third held payment settled", payments=5)

    assert agent.daemons[-1].stop() == 0
    assert [payment_hash for payment_hash, _ in ours.htlcs("failed")] == [failed.payment_hash]  # tried only once
    received_msat = {payment_hash: msat for payment_hash, msat in theirs.moves_msat().items() if msat > 0}
    assert received_msat == {
        bill.payment_hash: 1_234_000,
        settled.payment_hash: 2_345_000,
        outlasting.payment_hash: 4_567_000,
    }
    logs = "".join(daemon.log() for daemon in agent.daemons)
    assert [text for text in ("ERROR", "Traceback", "lnbcrt", "walletconnect") if text in logs] == []


@pytest.mark.parametrize("wallet_kind", ["nwc"])  # LNbits knows only of what was paid through it
def test_what_the_operator_pays_from_the_node_is_booked_with_its_fee_once(agent, lightning):
    """The agent has only the wallet's list to go by, and Electrum's has the fee in the amount."""
    agent.start()
    lightning.theirs.pay(agent.invoice(50_000))
    audit(agent, lightning, "funded", payments=1)

    lightning.ours.pay(lightning.theirs.bill(1234).bolt11)
    audit(agent, lightning, "the operator paid from the node", payments=2)
