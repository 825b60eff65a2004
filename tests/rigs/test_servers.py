"""The outside servers start, do their job and stop."""

import pytest

pytestmark = pytest.mark.real


def test_lnbits_moves_money_between_wallets(lnbits):
    payer, payee = lnbits.new_wallet(), lnbits.new_wallet()
    lnbits.credit(payer, 100)

    lnbits.pay(payer, lnbits.invoice(payee, 21))

    assert (lnbits.balance_msat(payer), lnbits.balance_msat(payee)) == (79_000, 21_000)
