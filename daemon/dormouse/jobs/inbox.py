"""The jobs that are not done, and the ids of all that have been taken."""

import json
import sqlite3
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from pydantic_core import from_json, to_json

from dormouse.base.clock import DAY
from dormouse.books import limits, sales
from dormouse.config.senders import NOBODY, WATCH_PREFIX, is_stranger
from dormouse.config.settings import Settings
from dormouse.jobs.job import MOVES, REQUESTS, Channel, Job, Line, Rank, Stage
from dormouse.store import agents
from dormouse.store.agents import MSAT_PER_SAT
from dormouse.store.connection import Tx

SEEN_SECONDS = 7 * DAY  # also how long one relay may be down before what only it holds is given up
KEPT_FOR_A_PAYER = 10  # not all, or one sat of credit would buy the whole inbox

_TYPES = {shape: name for name, shape in REQUESTS.items()}
_SELECT = (
    "SELECT id, channel, sender, created_at, type, request, thinks, price_msat, address, automatic, expires_at, "
    "stage, errors FROM inbox WHERE agent = :agent"
)
IN_LINE = "stage IN ('received', 'admitted', 'waiting') AND channel != 'skill run'"
# A watch is told by its sender and not its channel, so that each new message is counted from an index alone.
_OF_STRANGERS = f"agent = :agent AND sender NOT IN ('', 'operator', :owner) AND sender NOT GLOB '{WATCH_PREFIX}*'"
_HAS_CREDIT = "sender IN (SELECT pubkey FROM credits WHERE agent = :agent AND msat > 0)"
UNSTARTED = "stage IN ('received', 'parked') AND id NOT IN (SELECT job FROM sales WHERE agent = :agent)"
"""It holds no reservation, and nobody has been billed for it."""
_MISSING = (
    "FROM unstarted WHERE agent = :agent "
    "AND NOT EXISTS (SELECT 1 FROM inbox WHERE inbox.agent = :agent AND inbox.id = unstarted.id)"
)
"""Messages that a snapshot only named, and that have not been read again since the revival."""


@dataclass(frozen=True, slots=True)
class InboxChanged:
    """The sender may have a job to run, or no longer one that waited."""

    sender: str


class JobGoneError(Exception):
    """It was dropped, or found to be answered, while it ran."""


def _job(row: sqlite3.Row) -> Job:
    job_id, channel, sender, created_at, name, request, thinks, price_msat, address, automatic, *rest = row
    expires_at, stage, errors = rest
    parsed = REQUESTS[name](**from_json(request))
    terms = bool(thinks), price_msat, json.loads(address), bool(automatic), expires_at
    return Job(job_id, Channel(channel), sender, created_at, parsed, *terms, Stage(stage), errors)


def select(tx: Tx, condition: str, **values: Any) -> list[Job]:
    return list(map(_job, tx.rows(f"{_SELECT} AND {condition}", **values)))


def get(tx: Tx, job_id: str) -> Job | None:
    return next(iter(select(tx, "id = :id", id=job_id)), None)


def current(tx: Tx, job: Job) -> Job | None:
    """The job at the stage that it has now, or None if it is gone. Cheaper than `get`, since the rest never changes."""
    stage = tx.value("SELECT stage FROM inbox WHERE agent = :agent AND id = :id", id=job.id)
    if stage is None:
        return None
    return job if stage == job.stage else replace(job, stage=Stage(stage))


def has(tx: Tx, job_id: str) -> bool:
    return bool(tx.value("SELECT 1 FROM inbox WHERE agent = :agent AND id = :id", id=job_id))


def of_sender(tx: Tx, sender: str) -> list[Job]:
    return select(tx, "sender = :sender", sender=sender)


def mark_seen(tx: Tx, job_id: str, created_at: int) -> bool:
    """Whether it is new. Anything older than the horizon may have been seen, so it counts as seen."""
    added = tx.execute(
        "INSERT OR IGNORE INTO seen SELECT id, :id, :at FROM agents WHERE id = :agent AND horizon <= :at",
        id=job_id,
        at=created_at,
    )
    if added.rowcount == 0:  # an id must not be pruned before the horizon can pass its message
        tx.execute(
            "UPDATE seen SET created_at = :at WHERE agent = :agent AND id = :id AND created_at < :at",
            id=job_id,
            at=created_at,
        )
    return tx.execute(f"DELETE {_MISSING} AND id = :id", id=job_id).rowcount > 0 or added.rowcount > 0


def leave_with_channel(tx: Tx, job: Job, now: int) -> None:
    """Before `add`. Its channel can read it again, so until it is started, snapshots only name it."""
    tx.insert("unstarted", {"id": job.id, "sender": job.sender, "at": min(job.created_at, now)})


def missing_since(tx: Tx, at_latest: int) -> int:
    """From when on channels must read, to find all the messages that a snapshot only named."""
    return int(tx.value(f"SELECT coalesce(min(at), :latest) {_MISSING} AND at < :latest", latest=at_latest))


def give_up_missing(tx: Tx, until: int, sender: str | None = None) -> int:
    """They count as seen from now on. Returns how many there were."""
    sql = f"DELETE {_MISSING} AND at <= :until AND sender = coalesce(:sender, sender)"
    return tx.execute(sql, until=until, sender=sender).rowcount


def leave_unsaved(tx: Tx, job: Job) -> None:
    """Snapshots do without its id, so a revived agent may be offered it again."""
    sql = "DELETE FROM saved_rows WHERE (agent, name, a, b) = (:agent, 'seen', :at, :id)"
    tx.execute(sql, at=job.created_at, id=job.id)


def add(tx: Tx, job: Job, now: int, seq: int | None = None) -> None:
    request, address = to_json(job.request).decode(), json.dumps(job.address)
    fixed = ("id", "channel", "sender", "created_at", "thinks", "price_msat", "automatic", "expires_at")
    row = {column: getattr(job, column) for column in (*fixed, "kind", "line", "stage")}
    row |= {"type": _TYPES[type(job.request)], "request": request, "address": address}
    tx.insert("inbox", row | {"seq": seq, "received_at": now, "size": len(request) + len(address)})
    tx.emit(InboxChanged(job.sender))
    if job.sender != NOBODY:  # a beat that finds nothing to do is not worth a snapshot
        tx.save()


def move(tx: Tx, job: Job, stage: Stage, **columns: Any) -> None:
    """The one way to change a job's stage."""
    assert stage is job.stage or stage in MOVES[job.stage], f"from {job.stage} to {stage}"
    columns["stage"] = stage
    assignments = ", ".join(f"{column} = :{column}" for column in columns)
    tx.execute(f"UPDATE inbox SET {assignments} WHERE agent = :agent AND id = :id", id=job.id, **columns)


def remove(tx: Tx, job: Job) -> None:
    tx.execute("DELETE FROM inbox WHERE agent = :agent AND id = :id", id=job.id)
    if job.sender != NOBODY:
        tx.save()


def put_in_place(tx: Tx, successor: Job) -> None:
    """Of the job with the same id, whose journal ends with it."""
    sql = "SELECT seq, received_at, (SELECT at FROM unstarted WHERE agent = :agent AND id = :id) FROM inbox"
    [(seq, received_at, left_at)] = tx.rows(f"{sql} WHERE agent = :agent AND id = :id", id=successor.id)
    remove(tx, successor)
    if left_at is not None:
        leave_with_channel(tx, successor, left_at)
    add(tx, successor, received_at, seq)


def next_from(tx: Tx, sender: str, held_up: Collection[Line] = ()) -> Job | None:
    """The sender's oldest job in any other line."""
    condition = f"sender = :sender AND {IN_LINE} AND NOT instr(:held_up, line) ORDER BY created_at, seq LIMIT 1"
    return next(iter(select(tx, condition, sender=sender, held_up=" ".join(held_up))), None)


def has_others(tx: Tx, job: Job) -> bool:
    """Whether its sender has another job, at any stage."""
    sql = "SELECT 1 FROM inbox WHERE agent = :agent AND sender = :sender AND id != :id LIMIT 1"
    return bool(tx.value(sql, sender=job.sender, id=job.id))


def rank_of(tx: Tx, sender: str, settings: Settings, price_msat: int = 0) -> Rank:
    """PAID if their credit covers that price, or a reply's if there is none."""
    if not is_stranger(sender, settings):
        return Rank.OWN
    credit_msat, has_paid = sales.standing_of(tx, sender)
    if credit_msat >= MSAT_PER_SAT and not has_paid:
        has_paid = (
            credit_msat >= price_msat if price_msat else limits.charge_msat(agents.load(tx), settings, credit_msat) > 0
        )
    return Rank.PAID if has_paid else Rank.FREE


def senders(tx: Tx) -> dict[str, bool]:
    """Everyone with a job in line, and whether they have credit or a job that has not been refused.

    Those with credit come first, and then whoever has waited longest.
    """
    rows = tx.rows(
        f"SELECT sender, {_HAS_CREDIT} OR max(skipped IS NULL) FROM inbox WHERE agent = :agent AND {IN_LINE} "
        f"GROUP BY sender ORDER BY {_HAS_CREDIT} DESC, min(seq)"
    )
    return {sender: bool(has_news) for sender, has_news in rows}


def mark_skipped(tx: Tx, job: Job, reason: str, *, dry_run: bool = False) -> list[tuple[str, str]]:
    """Notes why the jobs in this one's line wait. Returns the kinds and ids of those for which that reason is news."""
    unmarked = f"agent = :agent AND sender = :sender AND line = :line AND {IN_LINE} AND skipped IS NOT :reason"
    sql = f"UPDATE inbox SET skipped = :reason WHERE {unmarked} RETURNING kind, id"
    sql = f"SELECT kind, id FROM inbox WHERE {unmarked} LIMIT 1" if dry_run else sql
    return [(kind, job_id) for kind, job_id in tx.rows(sql, sender=job.sender, line=job.line, reason=reason)]


def words_before(tx: Tx, job: Job) -> list[Job]:
    """What the same sender wrote earlier that still waits."""
    return select(
        tx,
        "sender = :sender AND channel != 'zap' AND (line != 'free' OR kind = 'dm') AND channel != 'skill run' "
        "AND (created_at, seq) < (SELECT created_at, seq FROM inbox WHERE agent = :agent AND id = :id)",
        sender=job.sender,
        id=job.id,
    )


def parked(tx: Tx) -> list[dict[str, Any]]:
    rows = tx.rows(
        "SELECT id, kind, sender, created_at, error FROM inbox WHERE agent = :agent AND stage = 'parked' ORDER BY seq"
    )
    return [dict(row) for row in rows]


def unpark(tx: Tx) -> int:
    jobs = select(tx, "stage = 'parked'")
    for job in jobs:
        move(tx, job, Stage.RECEIVED, errors=0, error=None, skipped=None)
    return len(jobs)


def count_waiting(tx: Tx) -> int:
    return int(tx.value(f"SELECT count(*) FROM inbox WHERE agent = :agent AND sender != '' AND {IN_LINE}"))


def load_of_strangers(tx: Tx, owner: str) -> tuple[int, int]:
    """How many jobs strangers have, and their size in characters. Orders have a bound of their own."""
    sql = f"SELECT count(*), total(size) FROM inbox WHERE {_OF_STRANGERS} AND stage != 'awaiting payment'"
    [(count, size)] = tx.rows(sql, owner=owner)
    return count, int(size)


def most_expendable(tx: Tx, owner: str) -> list[sqlite3.Row]:
    """Strangers' unstarted jobs, those deepest in their own sender's pile first, then the newest.

    The first few of a sender who has credit go last, so that a crowd of fresh keys cannot push them out.
    """
    return tx.rows(
        "SELECT id, size, row_number() OVER (PARTITION BY sender ORDER BY created_at, seq) AS depth FROM inbox "
        f"WHERE {_OF_STRANGERS} AND {UNSTARTED} "
        f"ORDER BY channel = 'zap', depth <= :few AND {_HAS_CREDIT}, depth DESC, seq DESC",
        few=KEPT_FOR_A_PAYER,
        owner=owner,
    )


def progress_of(tx: Tx, job_id: str) -> str:
    """One of waiting, skipped, begun, parked and done."""
    sql = (
        "SELECT CASE WHEN stage = 'parked' THEN stage WHEN stage IN ('admitted', 'waiting') THEN 'begun' "
        "WHEN skipped NOT NULL THEN 'skipped' ELSE 'waiting' END FROM inbox WHERE agent = :agent AND id = :id"
    )
    return str(tx.value(sql, id=job_id) or "done")
