"""The items that wait for a watch, and the ids of those that it has had.

An item that was received is waiting, handled or skipped. Only the first two are counted, so none can go missing
without showing as skipped.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from hashlib import sha256
from typing import Any

from pydantic_core import from_json, to_json

from dormouse.base.ecash_text import without_tokens
from dormouse.store.connection import Tx
from dormouse.work.watches import watches
from dormouse.work.watches.watch import Item, Watch

MAX_WAITING = 500  # of one watch; past it the oldest are skipped
SEEN_IDS = 5000  # of one watch
TOO_MANY = f"more than {MAX_WAITING} were waiting"

_OF_WATCH = "agent = :agent AND watch = :watch"


class ItemsChanged:
    """A watch may have a batch to begin."""


def _short(item_id: str) -> str:
    return sha256(item_id.encode(errors="replace")).hexdigest()[:20]


def mark_seen(tx: Tx, watch: Watch, item_id: str, at: int) -> bool:
    """Whether it is new."""
    return tx.insert("watch_seen", {"watch": watch.id, "id": _short(item_id), "at": at}, on_conflict="IGNORE")


def has_seen(tx: Tx, watch: Watch, item_id: str) -> bool:
    sql = f"SELECT 1 FROM watch_seen WHERE {_OF_WATCH} AND id = :id"
    return bool(tx.value(sql, watch=watch.id, id=_short(item_id)))


def date_past_limit(tx: Tx, watch: Watch) -> int | None:
    """The date of the newest id that is one too many."""
    sql = f"SELECT at FROM watch_seen WHERE {_OF_WATCH} ORDER BY at DESC LIMIT 1 OFFSET :keep"
    at: int | None = tx.value(sql, watch=watch.id, keep=SEEN_IDS)
    return at


def forget_before(tx: Tx, watch: Watch, date: int) -> int | None:
    """Returns the newest date among the ids that it forgot."""
    rows = tx.rows(f"DELETE FROM watch_seen WHERE {_OF_WATCH} AND at < :date RETURNING at", watch=watch.id, date=date)
    return max((at for (at,) in rows), default=None)


def forget_oldest(tx: Tx, watch: Watch, but: Collection[str] = ()) -> None:
    """Down to the limit."""
    kept = set(map(_short, but))
    sql = f"SELECT id FROM watch_seen WHERE {_OF_WATCH} ORDER BY at DESC LIMIT -1 OFFSET :keep"
    for (short_id,) in tx.rows(sql, watch=watch.id, keep=SEEN_IDS):
        if short_id not in kept:
            tx.execute(f"DELETE FROM watch_seen WHERE {_OF_WATCH} AND id = :id", watch=watch.id, id=short_id)


def count_waiting(tx: Tx, watch: Watch) -> int:
    """Those in a batch that has not ended included."""
    return int(tx.value(f"SELECT count(*) FROM watch_items WHERE {_OF_WATCH}", watch=watch.id))


def add(tx: Tx, watch: Watch, new: Sequence[Item], now: int) -> None:
    if not new:
        return
    watches.update(tx, watch, received=watch.received + len(new))
    if watch.is_spent(now):
        return
    before = count_waiting(tx, watch)
    # Those that wait already have a timer, or a batch before them whose end is news.
    if not tx.value(f"SELECT 1 FROM watch_items WHERE {_OF_WATCH} AND job IS NULL LIMIT 1", watch=watch.id):
        tx.emit(ItemsChanged())
    for number, item in enumerate(map(_without_ecash, new), watch.received + 1):
        tx.insert("watch_items", {"watch": watch.id, "number": number, "at": item.at, "item": to_json(item).decode()})
    if (excess := before + len(new) - MAX_WAITING) > 0:
        oldest = f"SELECT number FROM watch_items WHERE {_OF_WATCH} AND job IS NULL ORDER BY at, number LIMIT :excess"
        skip(tx, watch, TOO_MANY, f"number IN ({oldest})", excess=excess)


def _without_ecash(item: Item) -> Item:
    texts: dict[str, Any] = {name: without_tokens(getattr(item, name)) for name in ("text", "title", "link")}
    fields = {without_tokens(name): without_tokens(value) for name, value in item.fields.items()}
    return replace(item, fields=fields, **texts)


def unbatched(tx: Tx, watch: Watch) -> list[tuple[int, int]]:
    """The number and the size of each, oldest first."""
    sql = (
        "SELECT number, length(json_extract(item, '$.text')) + length(json_extract(item, '$.link')) "
        f"FROM watch_items WHERE {_OF_WATCH} AND job IS NULL ORDER BY at, number"
    )
    return [(number, size) for number, size in tx.rows(sql, watch=watch.id)]


def give_to(tx: Tx, watch: Watch, job_id: str, numbers: Sequence[int]) -> None:
    for number in numbers:
        sql = f"UPDATE watch_items SET job = :job WHERE {_OF_WATCH} AND number = :number"
        tx.execute(sql, watch=watch.id, job=job_id, number=number)


def of_job(tx: Tx, watch: Watch, job_id: str) -> list[Item]:
    sql = f"SELECT item FROM watch_items WHERE {_OF_WATCH} AND job = :job ORDER BY at, number"
    return [Item(**from_json(item)) for (item,) in tx.rows(sql, watch=watch.id, job=job_id)]


def mark_handled(tx: Tx, watch: Watch, job_id: str, count: int) -> None:
    tx.execute(f"DELETE FROM watch_items WHERE {_OF_WATCH} AND job = :job", watch=watch.id, job=job_id)
    watches.update(tx, watch, handled=watch.handled + count)


def skip(tx: Tx, watch: Watch, reason: str, condition: str, **values: object) -> None:
    sql = f"DELETE FROM watch_items WHERE {_OF_WATCH} AND {condition}"
    if tx.execute(sql, watch=watch.id, **values).rowcount:
        watches.update(tx, watch, last_skip=reason)
        tx.save()
