"""The tokens that the wallet has been given and not yet swapped, and those that it has made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from dormouse.base.clock import DAY, HOUR
from dormouse.cashu.errors import InvalidCashuError
from dormouse.cashu.keysets import Keyset, KeysetInfo, input_fee, resolve_id
from dormouse.cashu.locks import Lock, lock_of
from dormouse.cashu.proofs import Proof, has_valid_dleq, total
from dormouse.cashu.tokens import Token, decode
from dormouse.cashu.urls import normal_mint_url
from dormouse.store.connection import Tx
from dormouse.wallets.base import Taking, TakingEnded, TokenRefusal
from dormouse.wallets.cashu import holdings

MAX_PROOFS = 200  # any amount fits in 51, and wallets send some dozens at most
MAX_CHARS = 128 * 1024
MAX_WAITING = 200
MAX_WAITING_CHARS = 1024 * 1024  # they travel in snapshots
MAX_REFUSALS_KEPT = 2000

_WAITING = "FROM cashu_takings WHERE agent = :agent AND refusal IS NULL"


@dataclass(frozen=True, slots=True, repr=False)
class Queued:
    reference: str
    proofs: Sequence[Proof]
    memo: str
    queued_at: int


def read(token: Token | str, mint: str, lock_pubkey: str, now: int) -> list[Proof] | TokenRefusal:
    """What can be told with nothing from the mint."""
    try:
        token = decode(token) if isinstance(token, str) else token
        if normal_mint_url(token.mint) != normal_mint_url(mint):
            return TokenRefusal.OTHER_MINT
    except InvalidCashuError:
        return TokenRefusal.MALFORMED
    if token.unit != "sat":
        return TokenRefusal.OTHER_UNIT
    if len(token.proofs) > MAX_PROOFS or len(holdings.to_text(token.proofs)) > MAX_CHARS:
        return TokenRefusal.TOO_LARGE
    if not token.proofs or len({proof.secret for proof in token.proofs}) < len(token.proofs):
        return TokenRefusal.FORGED
    if any(lock_of(proof, lock_pubkey, now) is Lock.OTHER for proof in token.proofs):
        return TokenRefusal.LOCKED
    return [replace(proof, witness=None) for proof in token.proofs]


def with_full_ids(proofs: Sequence[Proof], keysets: Mapping[str, KeysetInfo]) -> list[Proof] | None:
    """None if one names no keyset of these."""
    ids = {short: resolve_id(short, keysets) for short in {proof.keyset_id for proof in proofs}}
    return [replace(proof, keyset_id=ids[proof.keyset_id] or "") for proof in proofs] if all(ids.values()) else None


def fault_of(
    proofs: Sequence[Proof], keysets: Mapping[str, KeysetInfo], keys: Mapping[str, Keyset]
) -> TokenRefusal | None:
    """What the mint's keys show, as far as they are known."""
    if any(keysets[proof.keyset_id].unit != "sat" for proof in proofs):
        return TokenRefusal.OTHER_UNIT
    if total(proofs) <= input_fee(proofs, keysets):
        return TokenRefusal.DUST
    for proof in proofs:
        keyset = keys.get(proof.keyset_id)
        if keyset and (
            proof.amount not in keyset.keys or (proof.dleq and proof.dleq.r and not has_valid_dleq(proof, keyset))
        ):
            return TokenRefusal.FORGED
    return None


def taking(tx: Tx, reference: str) -> Taking | None:
    if income := holdings.payment(tx, reference, is_income=True):
        return Taking(income.amount_msat)
    rows = tx.rows("SELECT refusal FROM cashu_takings WHERE agent = :agent AND reference = :ref", ref=reference)
    return Taking(refusal=TokenRefusal[rows[0][0]] if rows[0][0] else None) if rows else None


def queue(tx: Tx, mint: str, token: Queued, rank: int) -> Taking:
    """Each rank has room of its own, and the higher goes first."""
    text = holdings.to_text(token.proofs)
    sql = f"SELECT count(*), total(length(proofs)) {_WAITING} AND mint = :mint AND rank = :rank"
    [(count, chars)] = tx.rows(sql, mint=mint, rank=rank)
    if count >= MAX_WAITING or chars + len(text) > MAX_WAITING_CHARS:
        return Taking(refusal=TokenRefusal.BUSY)
    row = {"reference": token.reference, "mint": mint, "proofs": text, "memo": token.memo, "rank": rank}
    tx.insert("cashu_takings", row | {"queued_at": token.queued_at, "due_at": 0})
    tx.save()
    return Taking()


def queued(tx: Tx, mint: str, reference: str) -> Queued | None:
    sql = f"SELECT proofs, memo, queued_at {_WAITING} AND mint = :mint AND reference = :ref"
    for proofs, memo, queued_at in tx.rows(sql, mint=mint, ref=reference):
        return Queued(reference, holdings.from_text(proofs), memo, queued_at)
    return None


def first_waiting(tx: Tx, mint: str, most_proofs: int) -> list[Queued]:
    found: list[Queued] = []
    for (reference,) in tx.rows(f"SELECT reference {_WAITING} AND mint = :mint ORDER BY rank DESC, rowid", mint=mint):
        if token := queued(tx, mint, reference):
            found.append(token)
            if (most_proofs := most_proofs - len(token.proofs)) <= 0:
                break
    return found


def next_due(tx: Tx, mint: str, now: int) -> tuple[str, int] | None:
    """Its reference, and in how many seconds."""
    wait = "CASE WHEN due_at - :now BETWEEN 0 AND :longest THEN due_at - :now ELSE 0 END"
    sql = f"SELECT reference, {wait} {_WAITING} AND mint = :mint ORDER BY 2, rank DESC, due_at, rowid LIMIT 1"
    return next(((row[0], row[1]) for row in tx.rows(sql, mint=mint, now=now, longest=DAY)), None)


def keep_only(tx: Tx, reference: str, proofs: Sequence[Proof]) -> None:
    sql = "UPDATE cashu_takings SET proofs = :proofs WHERE agent = :agent AND reference = :ref"
    tx.execute(sql, ref=reference, proofs=holdings.to_text(proofs))


def put_off(tx: Tx, reference: str, until: int) -> None:
    sql = "UPDATE cashu_takings SET due_at = :until WHERE agent = :agent AND reference = :ref"
    tx.execute(sql, ref=reference, until=until)


def end(tx: Tx, reference: str) -> None:
    """Its secrets go."""
    tx.execute("DELETE FROM cashu_takings WHERE agent = :agent AND reference = :ref", ref=reference)
    tx.emit(TakingEnded(reference))
    tx.save()


def refuse(tx: Tx, reference: str, refusal: TokenRefusal, now: int) -> None:
    end(tx, reference)
    row = {"reference": reference, "mint": "", "memo": "", "rank": 0, "queued_at": now, "due_at": 0}
    tx.insert("cashu_takings", row | {"refusal": refusal.name})
    refused = "FROM cashu_takings WHERE agent = :agent AND refusal NOT NULL"
    kept = f"SELECT rowid {refused} AND queued_at >= :line ORDER BY rowid DESC LIMIT {MAX_REFUSALS_KEPT}"
    tx.execute(f"DELETE {refused} AND rowid NOT IN ({kept})", line=now - DAY)


def refuse_if_old(tx: Tx, mint: str, reference: str, now: int) -> None:
    """For one at which the mint fails with no reason, as some do at a bad proof."""
    if (token := queued(tx, mint, reference)) and now - token.queued_at > HOUR:
        refuse(tx, reference, TokenRefusal.FORGED, now)


def keep_made(tx: Tx, reference: str, token: Token, now: int, *, is_locked: bool) -> None:
    row = {"reference": reference, "mint": token.mint, "proofs": holdings.to_text(token.proofs)}
    tx.insert("cashu_tokens", row | {"is_locked": is_locked, "made_at": now}, on_conflict="IGNORE")


def made(tx: Tx, reference: str) -> Token | None:
    sql = "SELECT mint, proofs FROM cashu_tokens WHERE agent = :agent AND reference = :ref"
    return next((Token(row[0], tuple(holdings.from_text(row[1]))) for row in tx.rows(sql, ref=reference)), None)


def old_made(tx: Tx, mint: str, now: int) -> dict[str, list[Proof]]:
    """The plain ones, which are money until they are claimed. The locked ones go."""
    old = "FROM cashu_tokens WHERE agent = :agent AND made_at < :line"
    tx.execute(f"DELETE {old} AND is_locked", line=now - holdings.KEPT_SECONDS)
    rows = tx.rows(f"SELECT reference, proofs {old} AND mint = :mint", line=now - holdings.KEPT_SECONDS, mint=mint)
    return {reference: holdings.from_text(proofs) for reference, proofs in rows}


def forget_made(tx: Tx, references: Sequence[str]) -> None:
    for reference in references:
        tx.execute("DELETE FROM cashu_tokens WHERE agent = :agent AND reference = :ref", ref=reference)
