"""A request that moves ecash, as it is committed before the mint hears of it.

Its outputs follow from the key and its counters, so the row is all that is needed to ask what became of it.
A counter is used up only by a signature. So refused requests, however many, leave no gap that would end a restore.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, fields, replace
from enum import StrEnum

from dormouse.cashu.proofs import Proof
from dormouse.store.connection import Tx
from dormouse.wallets.cashu import holdings


class Kind(StrEnum):
    MINT = "mint"  # a paid invoice for proofs
    TAKE = "take"  # someone's token for proofs
    GIVE = "give"  # proofs for a token, and change
    RENEW = "renew"  # proofs for other proofs
    MELT = "melt"  # proofs for a Lightning payment, and change


@dataclass(frozen=True, slots=True, repr=False)
class Operation:
    kind: str
    reference: str
    mint: str
    keyset_id: str
    amounts: Sequence[int]  # of the outputs that the wallet keeps, one for each counter
    started_at: int
    amount_msat: int = 0  # what a melt or a token pays
    memo: str = ""
    quote_id: str = ""
    locked_to: str | None = None  # the key of a token that it makes, or of a quote that it collects
    first_counter: int = 0
    tries: int = 0  # that got no answer
    has_arrived: bool = False  # the mint has had the request, so it cannot come late
    failure: str | None = None  # kept for a payment, whose payer will ask

    @property
    def name(self) -> str:
        return f"{self.kind} {self.reference}"

    @property
    def counters(self) -> range:
        return range(self.first_counter, self.first_counter + len(self.amounts))


_SELECT = f"SELECT {', '.join(field.name for field in fields(Operation))} FROM cashu_operations WHERE agent = :agent"


def _select(tx: Tx, condition: str, **values: str) -> list[Operation]:
    rows = tx.rows(f"{_SELECT} AND {condition} ORDER BY first_counter", **values)
    return [Operation(**dict(row) | {"amounts": json.loads(row["amounts"])}) for row in rows]


def still_open(tx: Tx, mint: str) -> list[Operation]:
    return _select(tx, "mint = :mint AND failure IS NULL", mint=mint)


def payment(tx: Tx, reference: str) -> Operation | None:
    """At any mint."""
    found = _select(tx, f"kind IN ('{Kind.MELT}', '{Kind.GIVE}') AND reference = :reference", reference=reference)
    return found[0] if found else None


def inputs(tx: Tx, operation: Operation) -> dict[str, Proof]:
    """The wallet's own."""
    return holdings.proofs(tx, operation.mint, operation.name)


def save(tx: Tx, operation: Operation) -> None:
    tx.insert("cashu_operations", asdict(operation) | {"amounts": json.dumps(operation.amounts)}, on_conflict="REPLACE")
    tx.save()


def begin(tx: Tx, draft: Operation, spent: Iterable[Proof]) -> Operation:
    others = (each for each in still_open(tx, draft.mint) if each.keyset_id == draft.keyset_id)
    unused, _ = holdings.counters(tx, draft.mint, draft.keyset_id)
    operation = replace(draft, first_counter=max([unused, *(each.counters.stop for each in others)]))
    save(tx, operation)
    holdings.hold(tx, (proof.y for proof in spent), operation.name)
    return operation


def finish(tx: Tx, operation: Operation, new: Sequence[Proof]) -> None:
    holdings.remove(tx, inputs(tx, operation))
    holdings.add(tx, operation.mint, new)
    holdings.use_counters(tx, operation.mint, operation.keyset_id, operation.first_counter + len(new))
    _delete(tx, operation)


def drop(tx: Tx, operation: Operation, words: str) -> None:
    """It has moved nothing."""
    holdings.hold(tx, inputs(tx, operation), holdings.FREE)
    if operation.kind in (Kind.MELT, Kind.GIVE):
        save(tx, replace(operation, failure=words))
    else:
        _delete(tx, operation)


def _delete(tx: Tx, operation: Operation) -> None:
    sql = "DELETE FROM cashu_operations WHERE agent = :agent AND kind = :kind AND reference = :reference"
    tx.execute(sql, kind=operation.kind, reference=operation.reference)
