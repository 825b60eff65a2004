"""Zap receipts that wait for the wallet to show their payment. Until it does they are only claims."""

import json
from collections.abc import Collection
from dataclasses import asdict, dataclass

from dormouse.store.connection import Tx

MAX_CLAIMS = 2000  # a true one is matched within seconds


@dataclass(frozen=True, slots=True, repr=False)
class Claim:
    receipt_id: str
    signer: str
    payment_hash: str
    amount_msat: int
    sender: str
    comment: str
    received_at: int
    request_id: str
    requested_at: int


def add(tx: Tx, claim: Claim) -> None:
    tx.insert("zaps", asdict(claim), on_conflict="IGNORE")


def has_any(tx: Tx) -> bool:
    return bool(tx.value("SELECT 1 FROM zaps WHERE agent = :agent LIMIT 1"))


def take_paid(tx: Tx, signers: Collection[str]) -> list[Claim]:
    """Removes and returns the claims by these signers whose payment is in the ledger."""
    rows = tx.rows(
        "DELETE FROM zaps WHERE agent = :agent AND signer IN (SELECT value FROM json_each(:signers)) "
        "AND EXISTS (SELECT 1 FROM ledger WHERE ledger.agent = :agent AND kind IN ('income', 'outflow') "
        "AND kind = 'income' AND ref = payment_hash) "
        "RETURNING receipt_id, signer, payment_hash, amount_msat, sender, comment, received_at, "
        "request_id, requested_at",
        signers=json.dumps(sorted(signers)),
    )
    tx.execute(
        "DELETE FROM zaps WHERE rowid IN "
        "(SELECT rowid FROM zaps WHERE agent = :agent ORDER BY rowid DESC LIMIT -1 OFFSET :keep)",
        keep=MAX_CLAIMS,
    )
    return [Claim(*row) for row in rows]


def all_go_elsewhere(tx: Tx, received_before: int) -> bool:
    """Receipts have come for payments that the wallet does not show, and none yet for one that it does."""
    return bool(
        tx.value("SELECT 1 FROM zaps WHERE agent = :agent AND received_at < :line", line=received_before)
        and not tx.value("SELECT 1 FROM ledger WHERE agent = :agent AND why = 'zap' AND kind = 'income'")
    )
