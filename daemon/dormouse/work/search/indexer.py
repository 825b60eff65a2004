"""Makes the vectors that an agent's notes and passages lack: after a change, a revival or a new model."""

from logging import Logger

import anyio

from dormouse.base.errors import StorageError
from dormouse.base.network import NetworkPolicy
from dormouse.base.scheduler import Routine, Tasks
from dormouse.base.waiting import Changes, loop_time
from dormouse.store.connection import HealthChanged
from dormouse.store.database import AgentStore
from dormouse.work.search import vector_rows
from dormouse.work.search.model import RETRY_SECONDS, Encoder, SearchModel
from dormouse.work.search.model_files import SearchModelError

ROWS_AT_ONCE = 16
PATIENCE_SECONDS = 10  # from the start of a run, so a long one holds up only the first searches
COMMAND_PATIENCE_SECONDS = 60


class Indexer:
    def __init__(
        self,
        store: AgentStore,
        model: SearchModel,
        policy: NetworkPolicy,
        tasks: Tasks | None = None,
        log: Logger | None = None,
    ) -> None:
        """Unless the `tasks` are open, as in a daemon, the work is done by whoever waits for it."""
        self.model = model
        self.encoder: Encoder | None = None
        self._policy = policy
        self._log = log
        self._store = store
        self._tasks = tasks
        self._routine = Routine(self._run, tasks) if tasks else None
        self._ended = Changes()
        self._started_at: float | None = None
        self._failure: str | None = None
        self._is_opening = False

    @property
    def problem(self) -> str | None:
        reason = self._failure or (f"{self.model.name} is being fetched and loaded" if self._is_opening else None)
        return reason and f"Search goes by words alone for now: {reason}."

    def look(self) -> None:
        if self._routine:
            self._routine.wake()

    async def wait(self) -> None:
        """Until every row has its vector, or a search has waited long enough."""
        if not (self._tasks and self._tasks.is_open):
            with anyio.move_on_after(COMMAND_PATIENCE_SECONDS):
                await self.catch_up()
        elif self._failure is None:
            if self._started_at is None:
                self._started_at = loop_time()
            self.look()
            with anyio.CancelScope(deadline=self._started_at + PATIENCE_SECONDS):
                await self._ended.until(lambda: self._started_at is None)

    async def catch_up(self) -> None:
        """A failure of the model becomes `problem`."""
        store = self._store
        if not await store.read(vector_rows.has_rows):
            return self._note(None)
        try:
            encoder = self.encoder or await self._open()
            await store.write_unsynced(vector_rows.begin, encoder.identity)
            while rows := await store.read(vector_rows.lacking, ROWS_AT_ONCE):
                vectors = await self.model.embed_rows(encoder, [row.text for row in rows])
                if not await store.write_unsynced(vector_rows.keep, encoder.identity, rows, vectors):
                    break
        except SearchModelError as error:
            return self.fail(error)
        return self._note(None)

    def fail(self, error: SearchModelError) -> None:
        self.encoder = None
        self._note(str(error))
        if self._routine:
            self._routine.wake_in(RETRY_SECONDS + 1)

    async def _run(self) -> None:
        if self._started_at is None:
            self._started_at = loop_time()
        try:
            await self.catch_up()
        except StorageError:  # the agent reports that; the next search asks again
            pass
        finally:
            self._started_at = None
            self._ended.notify()

    async def _open(self) -> Encoder:
        self._is_opening = True
        self._store.emit(HealthChanged())
        self.encoder = encoder = await self.model.open(self._policy)
        self._note(None)
        return encoder

    def _note(self, failure: str | None) -> None:
        before, was_failing = self.problem, self._failure is not None
        self._failure, self._is_opening = failure, False
        if failure and not was_failing and self._log:
            self._log.warning("%s", self.problem)
        if self.problem != before:
            self._store.emit(HealthChanged())
