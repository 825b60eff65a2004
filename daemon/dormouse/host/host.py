"""The orchestrator: one supervisor for each agent of the home, as agents come and go."""

import json
import logging
import sqlite3
from collections.abc import Callable, Collection
from contextlib import suppress

import anyio
from anyio.abc import TaskGroup

from dormouse.config.secrets import Secrets
from dormouse.errors import DormouseError, StorageError, UsageError
from dormouse.host.services import Services
from dormouse.host.supervisor import Supervisor
from dormouse.store import agents
from dormouse.store.connection import DamagedDatabaseError
from dormouse.waiting import Signal, owned_tasks

log = logging.getLogger(__name__)

LOOK_SECONDS = 0.5  # how soon a command's change or an edit is noticed
SHUTDOWN_SECONDS = 20


class Host:
    def __init__(
        self,
        services: Services,
        *,
        pubkeys: Collection[str] = (),
        supplied: Secrets | None = None,
        run_id: str = "",
        shutdown_seconds: float = SHUTDOWN_SECONDS,
        look_seconds: float = LOOK_SECONDS,
    ) -> None:
        """It runs the agents with these `pubkeys`, or all of them."""
        self.services = services
        self._pubkeys = pubkeys
        self._supplied = supplied or Secrets()
        self.run_id = run_id
        self._shutdown_seconds = shutdown_seconds
        self._look_seconds = look_seconds
        self.supervisors: dict[int, Supervisor] = {}
        self._by_name: dict[str, Supervisor] = {}
        self._reports: dict[int, str] = {}
        self._stopping = False
        self._woken = Signal()

    @property
    def is_healthy(self) -> bool:
        return not self._stopping and self.services.database.failure is None

    def supervisor_of(self, name: str) -> Supervisor | None:
        return self._by_name.get(name)

    def stop(self) -> None:
        """`run` returns once every agent has finished or parked its work and flushed."""
        self._stopping = True
        self._woken.set()
        for supervisor in self.supervisors.values():
            supervisor.stop()

    async def run(self, on_pulse: Callable[[], None] = lambda: None, *, once: bool = False) -> None:
        """`on_pulse` is called when the agents have started, and at each look after that."""
        async with owned_tasks() as tasks:
            async with anyio.create_task_group() as supervised:
                await self._look(supervised, once=once)
                for supervisor in self.supervisors.values():
                    await supervisor.tried.wait()
                failures = [supervisor.failure for supervisor in self.supervisors.values()]
                if failures and all(isinstance(failure, UsageError) for failure in failures):
                    self.stop()
                    once = True  # with no pulse, so that systemd sees a start that failed
                elif once:
                    tasks.start_soon(self._keep_pulsing, on_pulse)
                elif not failures:
                    log.info("No agents yet; waiting for one. Make one with `dormouse spawn NAME`")
                while not once and not self._stopping:
                    await self._pulse(on_pulse)
                    await self._woken.wait(self._look_seconds)
                    with suppress(StorageError):  # the agents meet the same error, and say so
                        await self._look(supervised, once=False)
                    if isinstance(self.services.database.failure, DamagedDatabaseError):
                        raise self.services.database.failure
            if once:
                self._raise_first_failure()

    async def _look(self, tasks: TaskGroup, *, once: bool) -> None:
        rows = await self.services.database.run(agents.revisions)
        if self._stopping:
            return
        present = {row["id"]: row for row in rows if not self._pubkeys or row["pubkey"] in self._pubkeys}
        for agent_id in self.supervisors.keys() - present.keys():
            supervisor = self.supervisors.pop(agent_id)
            supervisor.abandon()
            del self._by_name[supervisor.name]
            self._reports.pop(agent_id, None)
        for agent_id, row in present.items():
            if agent_id not in self.supervisors:
                supervisor = Supervisor(self.services, agent_id, row["name"], self._supplied, self._shutdown_seconds)
                self.supervisors[agent_id] = self._by_name[supervisor.name] = supervisor
                tasks.start_soon(supervisor.run_once if once else supervisor.run)
            self.supervisors[agent_id].look(row["revision"])

    async def _keep_pulsing(self, on_pulse: Callable[[], None]) -> None:
        while True:
            await self._pulse(on_pulse)
            await anyio.sleep(self._look_seconds)

    async def _pulse(self, on_pulse: Callable[[], None]) -> None:
        reports = {
            agent_id: json.dumps({"run_id": self.run_id, **supervisor.report()})
            for agent_id, supervisor in self.supervisors.items()
        }
        changed = [(report, agent_id) for agent_id, report in reports.items() if self._reports.get(agent_id) != report]

        def write(db: sqlite3.Connection) -> None:
            db.executemany("UPDATE agents SET report = ? WHERE id = ?", changed)

        if changed:
            with suppress(StorageError):
                await self.services.database.run(write)
                self._reports = reports
        on_pulse()

    def _raise_first_failure(self) -> None:
        for supervisor in self.supervisors.values():
            if isinstance(supervisor.failure, DormouseError):
                raise supervisor.failure
            if supervisor.failure:
                raise DormouseError("An agent failed; the log above says where.")
