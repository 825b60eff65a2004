"""Finds a job's trace, for the command line and the console."""

import json
from dataclasses import asdict
from typing import Any

from dormouse.base.clock import DAY, earliest
from dormouse.base.errors import NotFoundError, UsageError
from dormouse.base.text import encodable
from dormouse.books import payments, reservations
from dormouse.config.settings import Settings
from dormouse.jobs import inbox
from dormouse.nostr.keys import npub_if_key, parse_event_id
from dormouse.store import agents, history
from dormouse.store.connection import Tx
from dormouse.work.tracing.expiry import IS_KEPT, KEPT_SECONDS, MAX_BYTES

LAST = "last"

_KEPT = f"FROM traces WHERE agent = :agent AND {IS_KEPT}"


def find(tx: Tx, wanted: str, settings: Settings, now: int) -> dict[str, Any]:
    """The trace, as JSON. It holds other people's text. Raises UsageError or NotFoundError.

    `wanted` is `last`, or the start of a trace id from the history or the log, or of the job's or its message's id.
    """
    wanted = encodable(wanted).strip().rstrip("…").lower()
    if not wanted:
        raise UsageError(f"Give an ID from the history, or `{LAST}`.")
    jobs = _last(tx, now) if wanted == LAST else _named(tx, wanted)
    rows = tx.rows(f"SELECT * {_KEPT} AND job IN (SELECT value FROM json_each(:jobs))", jobs=json.dumps(jobs), now=now)
    if len(jobs) > 1 and rows:
        raise UsageError("More than one job has an ID that begins so. Give more of it.")
    if not rows:
        raise NotFoundError(_why_none(agents.load(tx).name, settings, is_known=bool(jobs), is_last=wanted == LAST))
    return _whole(tx, dict(rows[0]))


def kept(tx: Tx, job_ids: list[str], now: int) -> set[str]:
    """Those of the jobs that have a trace to show."""
    sql = f"SELECT job {_KEPT} AND job IN (SELECT value FROM json_each(:jobs))"
    return {job for (job,) in tx.rows(sql, jobs=json.dumps(job_ids), now=now)}


def _last(tx: Tx, now: int) -> list[str]:
    """A heartbeat with nothing to do is rarely the one that is meant."""
    is_idle = "job IN (SELECT job_id FROM history WHERE agent = :agent AND outcome = 'idle')"
    latest = "(SELECT max(seq) FROM trace_entries WHERE trace = traces.id)"
    return [job for (job,) in tx.rows(f"SELECT job {_KEPT} ORDER BY {is_idle}, {latest} DESC LIMIT 1", now=now)]


def _named(tx: Tx, start: str) -> list[str]:
    if start.removeprefix("nostr:").startswith(("note1", "nevent1")):
        start = parse_event_id(start)
    rows = tx.rows(
        "SELECT DISTINCT job, name = :start FROM ("
        "SELECT job_id AS job, trace_id AS name FROM history WHERE agent = :agent "
        "UNION ALL SELECT job_id, lower(job_id) FROM history WHERE agent = :agent "
        "UNION ALL SELECT job, lower(job) FROM traces WHERE agent = :agent "
        "UNION ALL SELECT job, json_extract(body, '$.trace_id') FROM traces JOIN trace_entries ON trace = id "
        "WHERE agent = :agent AND type = 'attempt'"
        ") WHERE job != '' AND instr(name, :start) = 1 ORDER BY 2 DESC LIMIT 9",
        start=start,
    )
    return list({job for job, is_whole in rows if is_whole} or {job for job, _ in rows})


def _why_none(name: str, settings: Settings, *, is_known: bool, is_last: bool) -> str:
    if not settings.log.traces:
        return f"Traces are off. Run `dormouse config {name} log.traces=true`, and each job from then on leaves one."
    if not (is_known or is_last):
        return f"No job has that ID. `dormouse history {name}` shows the IDs."
    return (
        f"{'There is no trace yet' if is_last else 'That job has no trace'}. A job leaves one if it runs while "
        f"log.traces is on. It expires after {KEPT_SECONDS // DAY} days, past {MAX_BYTES // 10**6} MB of newer ones, "
        "or with a disappearing message; /forget or deleting a note or document erases it. "
        f"Send the message again for a new one, and then run `dormouse trace {name} {LAST}`."
    )


def _whole(tx: Tx, row: dict[str, Any]) -> dict[str, Any]:
    job, lines = row["job"], history.of_job(tx, row["job"])
    stored = tx.rows("SELECT at, type, body FROM trace_entries WHERE trace = :trace ORDER BY seq", trace=row["id"])
    entries = [{"at": round(at, 3), "type": type_, **json.loads(body)} for at, type_, body in stored]
    held, progress = reservations.get(tx, job), inbox.progress_of(tx, job)
    booked_msat = sum(line.cost_msat for line in lines) + (held.cost_msat if held and held.calls else 0)
    # What a job had spent before it waited for money is in no line of the history.
    cost_msat = max(booked_msat, sum(entry["cost_msat"] or 0 for entry in entries if entry["type"] == "answer"))
    return {
        "trace_id": lines[-1].trace_id if lines else history.id_of(job),
        "job_id": job,
        "trigger": row["kind"],
        "sender": npub_if_key(row["sender"]),
        "state": progress,
        "outcome": lines[-1].outcome if lines else None,
        "detail": lines[-1].detail if lines else "",
        "began_at": int(entries[0]["at"]),
        "seconds": round(entries[-1]["at"] - entries[0]["at"], 3),
        "expires_at": earliest([row["expires_at"], row["updated_at"] + KEPT_SECONDS]),
        "cost_msat": cost_msat,
        "paid_msat": payments.spent_by(tx, job),
        "events": [{key: entry[key] for key in ("id", "kind", "to")} for entry in entries if entry["type"] == "event"],
        "entries": entries,
        "entries_left_out": row["left_out"],
        "history": [
            asdict(line) | {"sender": npub_if_key(line.sender), "tools": json.loads(line.tools)} for line in lines
        ],
    }
