"""What the wallet has at one mint: its proofs, its counters, and the payments that explain them.

The payments always add up to the proofs. When they do not, something happened that this disk did not see,
and an audit is due.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from dormouse.base.clock import DAY
from dormouse.cashu.proofs import Proof
from dormouse.store import agents
from dormouse.store.agents import MSAT_PER_SAT
from dormouse.store.connection import Tx
from dormouse.wallets.base import Payment

FREE = ""
STRAY = "stray"
"""Holds a proof that the mint says is being spent, by no operation that this disk knows of. It is not counted."""
EXPIRED = "expired"
"""Holds one of a keyset that has expired, or that the mint no longer lists. It is not counted, and may come back."""
KEPT_SECONDS = 7 * DAY

_HERE = "agent = :agent AND mint = :mint"
_SENT = "agent = :agent AND reference = :reference AND amount_msat < 0"
_PAYMENTS = "SELECT reference, amount_msat, fee_msat, settled_at, memo FROM cashu_payments"


def to_text(proofs: Iterable[Proof]) -> str:
    return json.dumps([proof.to_json() for proof in proofs], separators=(",", ":"))


def from_text(text: str) -> list[Proof]:
    return [Proof.from_json(each) for each in json.loads(text)]


def proofs(tx: Tx, mint: str, held_by: str = FREE) -> dict[str, Proof]:
    """By their Y, which is dear to compute."""
    sql = f"SELECT y, amount, keyset_id, secret, signature FROM cashu_proofs WHERE {_HERE} AND held_by = :held_by"
    return {y: Proof(*fields) for y, *fields in tx.rows(sql, mint=mint, held_by=held_by)}


def add(tx: Tx, mint: str, new: Iterable[Proof]) -> None:
    """One that is known stays as it is, unless the mint has a new address."""
    for proof in new:
        tx.execute(
            "INSERT INTO cashu_proofs VALUES (:agent, :y, :mint, :amount, :keyset_id, :secret, :signature, '') "
            "ON CONFLICT DO UPDATE SET mint = :mint, held_by = '' WHERE mint != :mint",
            y=proof.y,
            mint=mint,
            amount=proof.amount,
            keyset_id=proof.keyset_id,
            secret=proof.secret,
            signature=proof.signature,
        )


def hold(tx: Tx, ys: Iterable[str], held_by: str) -> None:
    for y in ys:
        tx.execute("UPDATE cashu_proofs SET held_by = :held_by WHERE agent = :agent AND y = :y", y=y, held_by=held_by)


def remove(tx: Tx, ys: Iterable[str]) -> None:
    for y in ys:
        tx.execute("DELETE FROM cashu_proofs WHERE agent = :agent AND y = :y", y=y)


def counters(tx: Tx, mint: str, keyset_id: str) -> tuple[int, int]:
    """The first that is not known to be used, and the first whose signature the wallet may lack."""
    sql = f"SELECT next, scan_from FROM cashu_counters WHERE {_HERE} AND keyset_id = :keyset_id"
    rows = tx.rows(sql, mint=mint, keyset_id=keyset_id)
    return (rows[0][0], rows[0][1]) if rows else (0, 0)


def keyset_ids(tx: Tx) -> list[str]:
    """Those that have been used, at any mint."""
    return [row[0] for row in tx.rows("SELECT keyset_id FROM cashu_counters WHERE agent = :agent")]


def use_counters(tx: Tx, mint: str, keyset_id: str, end: int, *, are_scanned: bool = False) -> None:
    tx.execute(
        "INSERT INTO cashu_counters VALUES (:agent, :mint, :keyset_id, :end, :scanned) "
        "ON CONFLICT DO UPDATE SET next = max(next, :end), scan_from = max(scan_from, :scanned)",
        mint=mint,
        keyset_id=keyset_id,
        end=end,
        scanned=end if are_scanned else 0,
    )


def skip_counters(tx: Tx, mint: str, count: int) -> None:
    tx.execute(f"UPDATE cashu_counters SET next = next + :count WHERE {_HERE}", mint=mint, count=count)


def scan_again(tx: Tx, mint: str, first_counter: int = 0) -> None:
    sql = f"UPDATE cashu_counters SET scan_from = min(scan_from, :first) WHERE {_HERE}"
    tx.execute(sql, mint=mint, first=first_counter)
    set_mint(tx, mint, audit_at=0)


def mint_row(tx: Tx, mint: str) -> Mapping[str, Any]:
    rows = tx.rows("SELECT * FROM cashu_mints WHERE agent = :agent AND url = :mint", mint=mint)
    return dict(rows[0]) if rows else {}


def set_mint(tx: Tx, /, mint: str, **columns: object) -> None:
    tx.insert("cashu_mints", {"url": mint}, on_conflict="IGNORE")
    assignments = ", ".join(f"{column} = :{column}" for column in columns)
    tx.execute(f"UPDATE cashu_mints SET {assignments} WHERE agent = :agent AND url = :mint", mint=mint, **columns)


def balance_msat(tx: Tx, mint: str) -> int:
    """The sum of its payments. Proofs that an open payment holds are still in it, since the books reserve for that."""
    return int(tx.value("SELECT listed_msat FROM cashu_mints WHERE agent = :agent AND url = :mint", mint=mint) or 0)


def unexplained_msat(tx: Tx, mint: str) -> int:
    counted = f"held_by NOT IN ('{STRAY}', '{EXPIRED}')"
    sats = tx.value(f"SELECT sum(amount) FROM cashu_proofs WHERE {_HERE} AND {counted}", mint=mint)
    return int(sats or 0) * MSAT_PER_SAT - balance_msat(tx, mint)


def record(tx: Tx, mint: str, payment: Payment) -> None:
    """Once for each reference and direction."""
    row = {
        "mint": mint,
        "reference": payment.payment_hash,
        "amount_msat": payment.amount_msat,
        "fee_msat": payment.fee_msat,
        # The books pass over what is dated before their horizon, as a payment is if the clock was set back.
        "settled_at": max(payment.settled_at, agents.load(tx).wallet_horizon),
        "memo": payment.memo,
    }
    if tx.append("cashu_payments", row, on_conflict="IGNORE"):
        set_mint(tx, mint, listed_msat=balance_msat(tx, mint) + payment.amount_msat - payment.fee_msat)
    tx.save(at_once=True)


def payment(tx: Tx, reference: str, *, is_income: bool) -> Payment | None:
    sql = f"{_PAYMENTS} WHERE agent = :agent AND reference = :reference AND (amount_msat > 0) = :is_income"
    rows = tx.rows(sql, reference=reference, is_income=is_income)
    return Payment(*rows[0]) if rows else None


def note_preimage(tx: Tx, reference: str, preimage: str) -> None:
    tx.execute(f"UPDATE cashu_payments SET preimage = :preimage WHERE {_SENT}", reference=reference, preimage=preimage)


def preimage(tx: Tx, reference: str) -> str:
    return str(tx.value(f"SELECT preimage FROM cashu_payments WHERE {_SENT}", reference=reference) or "")


def settled_since(tx: Tx, mint: str, since: int) -> Sequence[Payment]:
    """With all that were recorded after one of those, which a clock that was set back has dated earlier."""
    first = f"SELECT min(seq) FROM cashu_payments WHERE {_HERE} AND settled_at >= :since"
    sql = f"{_PAYMENTS} WHERE {_HERE} AND seq >= ({first}) ORDER BY settled_at, seq"
    return [Payment(*row) for row in tx.rows(sql, mint=mint, since=since)]


def prune(tx: Tx, now: int) -> None:
    """Only payments that the books have had a chance to list."""
    line = min(now, agents.load(tx).wallet_listed_until) - KEPT_SECONDS
    first_kept = "SELECT min(seq) FROM cashu_payments WHERE agent = :agent AND settled_at >= :line"
    tx.execute(f"DELETE FROM cashu_payments WHERE agent = :agent AND seq < ({first_kept})", line=line)
    sql = "DELETE FROM cashu_operations WHERE agent = :agent AND failure NOT NULL AND started_at < :line"
    tx.execute(sql, line=now - KEPT_SECONDS)
