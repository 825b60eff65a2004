"""Zap receipts that wait for the wallet to show their payment. Until it does they are only claims."""

from dataclasses import dataclass

from dormouse.store.connection import Tx

MAX_CLAIMS = 2000  # anyone can forge them; a true one is matched within seconds


@dataclass(frozen=True, slots=True, repr=False)
class PaidZap:
    payment_hash: str
    amount_msat: int
    sender: str
    comment: str
    settled_at: int


def claim(tx: Tx, receipt_id: str, payment_hash: str, amount_msat: int, sender: str, comment: str, now: int) -> None:
    row = {
        "receipt_id": receipt_id,
        "payment_hash": payment_hash,
        "amount_msat": amount_msat,
        "sender": sender,
        "comment": comment,
        "received_at": now,
    }
    tx.insert("zaps", row, on_conflict="IGNORE")


def take_paid(tx: Tx) -> list[PaidZap]:
    """Removes and returns the claims whose payment is in the ledger, and drops the oldest past the limit."""
    rows = tx.rows(
        "SELECT zaps.rowid, payment_hash, amount_msat, sender, comment, ledger.at FROM zaps JOIN ledger "
        "ON ledger.agent = zaps.agent AND ledger.ref = payment_hash "
        "AND ledger.kind IN ('income', 'outflow') AND ledger.kind = 'income' "
        "WHERE zaps.agent = :agent AND ledger.wallet_msat + ledger.fee_msat >= amount_msat ORDER BY zaps.rowid"
    )
    tx.db.executemany("DELETE FROM zaps WHERE rowid = ?", [(row[0],) for row in rows])
    tx.execute(
        "DELETE FROM zaps WHERE rowid IN "
        "(SELECT rowid FROM zaps WHERE agent = :agent ORDER BY rowid DESC LIMIT -1 OFFSET :keep)",
        keep=MAX_CLAIMS,
    )
    return [PaidZap(*row[1:]) for row in rows]
