"""Writes each job's trace as the job runs."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from dormouse.base.clock import HOUR, earliest
from dormouse.base.scheduler import Routine, Tasks
from dormouse.config.identity import Identity
from dormouse.config.senders import OPERATOR, is_stranger
from dormouse.jobs import inbox
from dormouse.jobs.job import Command, Job
from dormouse.jobs.outbox import Queued
from dormouse.managed import current_trace_id
from dormouse.nostr.keys import npub_if_key
from dormouse.store import history
from dormouse.store.connection import Effect, Tx
from dormouse.store.database import AgentStore
from dormouse.work.mind import approvals
from dormouse.work.mind.conversations import person_of
from dormouse.work.tracing import expiry
from dormouse.work.tracing.redacting import redacted, secrets_of

SWEEP_AFTER_BYTES = 500_000  # so the total passes its limit by little, and a job does not pay for adding it up

# As tools and a mention's thread name a note's author. Whoever is only spoken of may not erase a trace.
_AUTHOR = re.compile(r"(?<= by )npub1[02-9ac-hj-np-z]{58}(?=, )|npub1[02-9ac-hj-np-z]{7}(?=: )")
_REQUEST_FIELDS = ("name", "argument", "skill", "handlers", "text")  # not all: a file's key is one


@dataclass(frozen=True, slots=True)
class _Recorded:
    size: int
    expires_at: int | None


class Recorder:
    """A `Tracer`."""

    def __init__(self, identity: Identity, store: AgentStore, tasks: Tasks) -> None:
        self._settings = identity.settings
        self._secrets = secrets_of(identity)
        self._store = store
        self._sweeping = Routine(self._sweep, tasks)
        self._sweep_at: int | None = None
        self._unswept_bytes = 0
        store.subscribe(_Recorded, self._plan_sweep)

    def start(self) -> None:
        self._sweeping.wake()

    async def begin(self, job: Job) -> None:
        await self._store.write_unsynced(self._begin, job, current_trace_id() or history.id_of(job.id))

    async def note(self, job_id: str, type_: str, /, **fields: Any) -> None:
        await self._store.write_unsynced(self._add, job_id, type_, fields)

    def noting(self, job_id: str, type_: str, /, **fields: Any) -> Effect:
        return lambda tx: self._add(tx, job_id, type_, fields)

    def with_events(self, job_id: str, effect: Effect) -> Effect:
        def change(tx: Tx) -> None:
            start = len(tx.events)
            effect(tx)
            for letter in [each.letter for each in tx.events[start:] if isinstance(each, Queued)]:
                event = json.loads(letter.body)
                self._add(
                    tx, job_id, "event", {"id": event["id"], "kind": event["kind"], "to": npub_if_key(letter.reader)}
                )

        return change

    def _begin(self, tx: Tx, job: Job, trace_id: str) -> None:
        if not inbox.has(tx, job.id):  # a /forget may have dropped it while it was queued
            return
        command = job.request.name if isinstance(job.request, Command) else None
        if command == "memory":  # its answer lists notes that may be forgotten or expire long before a trace would
            return
        row = {"job": job.id, "kind": job.kind, "sender": job.sender, "expires_at": job.expires_at}
        row |= {"own": not is_stranger(job.sender, self._settings), "updated_at": self._store.now()}
        if tx.insert("traces", row, on_conflict="IGNORE"):
            asked = {name: value for name in _REQUEST_FIELDS if (value := getattr(job.request, name, None))}
            if command in ("approve", "deny"):
                asked.pop("argument", None)
            self._add(tx, job.id, "request", asked)
            sql = "SELECT json_extract(item, '$.author') FROM watch_items WHERE agent = :agent AND job = :job"
            _quotes(tx, job.id, (npub_if_key(author) for (author,) in tx.rows(sql, job=job.id) if author))
        self._add(tx, job.id, "attempt", {"trace_id": trace_id})

    def _add(self, tx: Tx, job_id: str, type_: str, fields: Mapping[str, Any]) -> None:
        sql = "SELECT id, sender, own, expires_at, size FROM traces WHERE agent = :agent AND job = :job AND NOT erased"
        if not (rows := tx.rows(sql, job=job_id)):
            return
        [(trace, sender, is_own, expires_at, size)], now = rows, self._store.now()
        codes = [approval.id for approval in approvals.waiting(tx, now)]
        body = json.dumps(redacted(fields, self._secrets, codes), ensure_ascii=False)
        added = len(body.encode())
        # What ends a job is kept in any case, and there is a bound to it.
        if size + added > expiry.MAX_TRACE_BYTES * (2 if type_ in ("end", "event") else 1):
            tx.execute("UPDATE traces SET left_out = left_out + 1 WHERE id = :trace", trace=trace)
            return
        owner = person_of(OPERATOR, self._settings) if is_own else None
        expires_at = earliest(
            [expires_at, expiry.first_to_disappear(tx, job_id, person_of(sender, self._settings), owner, now)]
        )
        tx.db.execute("INSERT INTO trace_entries VALUES (NULL, ?, ?, ?, ?)", (trace, self._store.clock(), type_, body))
        if type_ in ("prompt", "tool"):
            _quotes(tx, job_id, _AUTHOR.findall(body))
        sql = "UPDATE traces SET size = size + :added, updated_at = :now, expires_at = :expires_at WHERE id = :trace"
        tx.execute(sql, trace=trace, added=added, now=now, expires_at=expires_at)
        tx.emit(_Recorded(added, expires_at))

    def _plan_sweep(self, recorded: _Recorded) -> None:
        self._unswept_bytes += recorded.size
        if self._unswept_bytes > SWEEP_AFTER_BYTES:
            self._sweeping.wake()
        else:
            self._sweep_by(earliest([recorded.expires_at, self._store.now() + HOUR]))

    def _sweep_by(self, date: int | None) -> None:
        if date is not None and (self._sweep_at is None or date < self._sweep_at):
            self._sweep_at = date
            self._sweeping.wake_at(date)

    async def _sweep(self) -> None:
        self._unswept_bytes, self._sweep_at = 0, None
        self._sweep_by(await self._store.write(expiry.sweep, self._store.now()))


def _quotes(tx: Tx, job_id: str, npubs: Iterable[str]) -> None:
    """The job's trace has words of these people, so their `/forget` erases it."""
    sql = "INSERT OR IGNORE INTO trace_people SELECT id, :npub FROM traces WHERE agent = :agent AND job = :job"
    for npub in set(npubs):
        tx.execute(sql, job=job_id, npub=npub)
