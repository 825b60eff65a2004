"""What a job has done so far. One that runs again, after a crash or a wait, reads this instead of acting again."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from dormouse.jobs.job import Job
from dormouse.store.connection import Effect, Tx

if TYPE_CHECKING:  # `status` comes by here, and must not load asyncio
    from dormouse.store.database import AgentStore


@dataclass(frozen=True, slots=True, repr=False)
class Step:
    value: Any  # JSON
    effect: Effect | None = None


class Tracer(Protocol):
    """Records what jobs do, for people to read. An agent has one only with `log.traces`. Fields are JSON."""

    async def begin(self, job: Job) -> None:
        """At each attempt."""

    async def note(self, job_id: str, type_: str, /, **fields: Any) -> None: ...

    def noting(self, job_id: str, type_: str, /, **fields: Any) -> Effect:
        """A note that is true only if its transaction is committed."""

    def with_events(self, job_id: str, effect: Effect) -> Effect:
        """The same change, with a note of each event that it puts in the outbox."""


def traced(tracer: Tracer | None, job_id: str, effect: Effect | None) -> Effect | None:
    return tracer.with_events(job_id, effect) if tracer and effect else effect


def load(tx: Tx, job_id: str) -> dict[str, Any]:
    rows = tx.rows("SELECT key, value FROM journal WHERE agent = :agent AND job = :job", job=job_id)
    return {key: json.loads(value) for key, value in rows}


class Journal:
    def __init__(self, store: "AgentStore", job_id: str, recorded: dict[str, Any]) -> None:
        self._store = store
        self._job_id = job_id
        self.recorded = recorded
        self.tracer: Tracer | None = None
        self.calls_not_done: list[dict[str, str]] = []
        """By blocks and handlers in this attempt, for the history. A tick keeps its own list of the model's."""

    async def step(self, key: str, action: Callable[[], Awaitable[Step]]) -> Any:
        """The recorded value, or else the action's, which is recorded in one transaction with its effect.

        An action that does something outside the database must record its intent first, as a purchase does.
        """
        if key not in self.recorded:
            step = await action()
            await self._store.write(self._record, key, step)
            self.recorded[key] = step.value
        return self.recorded[key]

    def _record(self, tx: Tx, key: str, step: Step) -> None:
        if effect := traced(self.tracer, self._job_id, step.effect):
            effect(tx)
        tx.execute(
            "INSERT OR REPLACE INTO journal SELECT agent, id, :key, :value FROM inbox "
            "WHERE agent = :agent AND id = :job",
            job=self._job_id,
            key=key,
            value=json.dumps(step.value),
        )
        tx.save()
