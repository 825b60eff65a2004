"""The payments of a play-money wallet. They live with the agent, so that a revival brings them back."""

from dormouse.store.connection import Tx
from dormouse.wallet.base import Payment


def add(tx: Tx, payment: Payment) -> bool:
    row = {
        "payment_hash": payment.payment_hash,
        "amount_msat": payment.amount_msat,
        "settled_at": payment.settled_at,
        "memo": payment.memo,
    }
    return tx.insert("play_payments", row, on_conflict="IGNORE")


def balance_msat(tx: Tx) -> int:
    return int(tx.value("SELECT coalesce(sum(amount_msat), 0) FROM play_payments WHERE agent = :agent"))


def settled_since(tx: Tx, since: int) -> list[Payment]:
    rows = tx.rows(
        "SELECT payment_hash, amount_msat, 0, settled_at, memo FROM play_payments "
        "WHERE agent = :agent AND settled_at >= :since ORDER BY settled_at, rowid",
        since=since,
    )
    return [Payment(*row) for row in rows]
