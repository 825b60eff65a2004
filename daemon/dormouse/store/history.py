"""What became of each job, and each change of state. It never holds a message's text, or words that a model chose."""

from dataclasses import dataclass, fields, replace
from hashlib import sha256

from dormouse.base.clock import HOUR
from dormouse.store.connection import Tx

ALIKE_IN_FULL = 30  # refusals with one reason among the latest lines; more are only counted
LATEST_LINES = 300


@dataclass(frozen=True, slots=True)
class HistoryEntry:
    at: int
    trigger: str  # the job's kind, by the name of its column and JSON key
    sender: str
    outcome: str
    detail: str = ""
    cost_msat: int = 0
    trace_id: str = ""
    steps: int = 0
    tools: str = "[]"  # JSON: each call's name, what came of it, and the reason if it was not done
    job_id: str = ""
    times: int = 1  # how many refusals the line stands for


_COLUMNS = tuple(field.name for field in fields(HistoryEntry))
_SELECT = f"SELECT {', '.join(_COLUMNS)} FROM history WHERE agent = :agent"


def id_of(job_id: str) -> str:
    """The trace id of a job outside a tick, which has one of its own."""
    return sha256(job_id.encode()).hexdigest()[:16]


def add(tx: Tx, entry: HistoryEntry) -> None:
    row = {column: getattr(entry, column) for column in _COLUMNS}
    if entry.job_id and not entry.trace_id:
        row["trace_id"] = id_of(entry.job_id)
    tx.insert("history", row)


def add_refusal(tx: Tx, entry: HistoryEntry) -> None:
    """For what anyone can cause at no cost. A flood is counted in one line an hour, which names no sender or job."""
    [(alike, tally)] = tx.rows(
        "SELECT count(*), max(CASE WHEN sender = '' AND job_id = '' THEN seq END) "
        "FROM (SELECT * FROM history WHERE agent = :agent ORDER BY seq DESC LIMIT :latest) "
        "WHERE (trigger, outcome, detail) = (:trigger, :outcome, :detail) AND at BETWEEN :at - :hour AND :at",
        **{name: getattr(entry, name) for name in ("trigger", "outcome", "detail", "at")},
        latest=LATEST_LINES,
        hour=HOUR,
    )
    if tally:
        tx.execute("UPDATE history SET times = times + :times WHERE seq = :seq", times=entry.times, seq=tally)
    else:
        add(tx, entry if alike < ALIKE_IN_FULL else replace(entry, sender="", trace_id="", job_id=""))


def add_once(tx: Tx, entry: HistoryEntry) -> None:
    """For a job that is ignored or delayed, which may be looked at any number of times."""
    told = "agent = :agent AND job_id = :job AND outcome IN ('ignored', 'delayed') AND detail = :detail"
    if not tx.value(f"SELECT 1 FROM history WHERE {told}", job=entry.job_id, detail=entry.detail):
        add_refusal(tx, entry)


def recent(tx: Tx, limit: int) -> list[HistoryEntry]:
    """Oldest first."""
    return [HistoryEntry(*row) for row in reversed(tx.rows(f"{_SELECT} ORDER BY seq DESC LIMIT :n", n=limit))]


def of_job(tx: Tx, job_id: str) -> list[HistoryEntry]:
    """Oldest first."""
    return [HistoryEntry(*row) for row in tx.rows(f"{_SELECT} AND job_id = :job ORDER BY seq", job=job_id)]
