"""The payments of a play-money wallet. They live with the agent, so that a revival brings them back."""

from dataclasses import replace

from dormouse.store import agents
from dormouse.store.connection import Tx
from dormouse.wallets.base import Outcome, Payment, PayState

# The hash is the table's key, and a wallet that pays itself has two rows for one.
_SENT = "sent:"


def add(tx: Tx, payment: Payment) -> bool:
    row = {
        "payment_hash": (_SENT if payment.amount_msat < 0 else "") + payment.payment_hash,
        "amount_msat": payment.amount_msat,
        "settled_at": payment.settled_at,
        "memo": payment.memo,
    }
    tx.save()
    return tx.insert("play_payments", row, on_conflict="IGNORE")


def send(tx: Tx, payment: Payment, payee: Tx | None, memo: str) -> Outcome:
    """Checks the balance and moves the money in one step. Sending twice moves it once. `memo` is for the payee."""
    if has_sent(tx, payment.payment_hash):
        return Outcome(PayState.SETTLED)
    if has_received(payee or tx, payment.payment_hash):
        return Outcome(PayState.FAILED, words="Someone else has paid that invoice.")
    if balance_msat(tx) + payment.amount_msat < 0:
        return Outcome(PayState.FAILED, words="There is too little play money. Add some with `dormouse fund`.")
    add(tx, payment)
    if payee is tx:
        add(tx, replace(payment, amount_msat=-payment.amount_msat))
    elif payee:
        add(payee, replace(payment, amount_msat=-payment.amount_msat, memo=memo))
        agents.raise_revision(payee)  # which has it read its wallet
    return Outcome(PayState.SETTLED)


def has_sent(tx: Tx, payment_hash: str) -> bool:
    return _has_row(tx, _SENT + payment_hash)


def has_received(tx: Tx, payment_hash: str) -> bool:
    return _has_row(tx, payment_hash)


def balance_msat(tx: Tx) -> int:
    return int(tx.value("SELECT coalesce(sum(amount_msat), 0) FROM play_payments WHERE agent = :agent"))


def settled_since(tx: Tx, since: int) -> list[Payment]:
    rows = tx.rows(
        "SELECT payment_hash, amount_msat, 0, settled_at, memo FROM play_payments "
        "WHERE agent = :agent AND settled_at >= :since ORDER BY settled_at, rowid",
        since=since,
    )
    return [Payment(key.removeprefix(_SENT), *rest) for key, *rest in rows]


def _has_row(tx: Tx, key: str) -> bool:
    return bool(tx.value("SELECT 1 FROM play_payments WHERE agent = :agent AND payment_hash = :key", key=key))
