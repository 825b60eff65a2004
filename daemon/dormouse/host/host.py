"""The orchestrator: one supervisor for each agent of the home, as agents come and go."""

import json
import logging
import sqlite3
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import asynccontextmanager, suppress
from functools import partial

import anyio
from anyio.abc import TaskGroup

from dormouse.agent import Agent
from dormouse.base.errors import DormouseError, StorageError, UsageError
from dormouse.base.waiting import Signal, owned_tasks
from dormouse.config.secrets import Secrets
from dormouse.host.lookout import Lookout
from dormouse.host.roster import Roster
from dormouse.host.services import Services
from dormouse.host.supervisor import Supervisor
from dormouse.store.connection import DamagedDatabaseError

log = logging.getLogger(__name__)

LOOK_SECONDS = 0.5  # how soon a command's change or an edit is noticed
SHUTDOWN_SECONDS = 20
WAVE = 256  # as many as share one subscription; thousands would hold the loop past their own deadlines
WAVE_PATIENCE_SECONDS = 2  # a stalled agent must not use up the others' time to stop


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
        self._roster = Roster()
        self._lookout = Lookout()
        self._stopping = False
        self._woken = Signal()
        self._stop_asked = Signal()
        self.is_starting = True
        """Until the agents that were there at first have been tried."""

    @property
    def is_healthy(self) -> bool:
        return not self._stopping and self.services.database.failure is None

    def supervisor_of(self, name: str) -> Supervisor | None:
        return self._by_name.get(name)

    def id_of(self, name: str) -> int | None:
        """For reading an agent's rows through `services.store_of`, which loads nothing."""
        supervisor = self._by_name.get(name)
        return supervisor.store.agent_id if supervisor else None

    @asynccontextmanager
    async def loaded(self, name: str) -> AsyncIterator[Agent | None]:
        """The running agent, loaded if it was put away, and not put away within the block. None if it does not run."""
        supervisor = self._by_name.get(name)
        yield supervisor.agent if supervisor else None

    def look_now(self) -> None:
        """It takes its next look at the home without waiting out `look_seconds`."""
        self._woken.set()

    def stop(self) -> None:
        """`run` returns once every agent has finished or parked its work and flushed."""
        self._stopping = True
        self._woken.set()
        self._stop_asked.set()

    async def run(self, on_pulse: Callable[[], None] = lambda: None, *, once: bool = False) -> None:
        """`on_pulse` is called when the agents have started, and at each look after that."""
        async with owned_tasks() as tasks:
            try:
                tasks.start_soon(self._stop_in_waves)
                await self._look(tasks, once=once)
                if await self._all_are_refused():
                    self.stop()
                    once = True  # with no pulse, so that systemd sees a start that failed
                elif once:
                    tasks.start_soon(self._keep_pulsing, on_pulse)
                elif not self.supervisors:
                    log.info("No agents yet; waiting for one. Make one with `dormouse spawn NAME`")
                while not once and not self._stopping:
                    await self._pulse(on_pulse)
                    await self._woken.wait(self._look_seconds)
                    with suppress(StorageError):  # the agents meet the same error, and say so
                        await self._look(tasks, once=False)
                    if isinstance(self.services.database.failure, DamagedDatabaseError):
                        raise self.services.database.failure
                for supervisor in self.supervisors.values():
                    await supervisor.wait_over()
            finally:
                for supervisor in self.supervisors.values():  # their timers would outlive the task group
                    supervisor.cut_off()
        if once:
            self._raise_first_failure()

    async def _stop_in_waves(self) -> None:
        """If all saved at once, a fleet too large for the time allowed would save nothing."""
        await self._stop_asked.wait()
        deadline = anyio.current_time() + self._shutdown_seconds
        for supervisor in self.supervisors.values():  # in one step with making the waves, or one could miss both
            if supervisor.agent is None:
                supervisor.stop(self._shutdown_seconds)
        unsaved: list[Supervisor] = []
        for number, wave in enumerate(_waves([each for each in self.supervisors.values() if each.agent])):
            seconds = deadline - anyio.current_time() if number else self._shutdown_seconds
            if number and seconds < WAVE_PATIENCE_SECONDS:
                unsaved += wave
                continue
            for supervisor in wave:
                supervisor.stop(seconds)
            with anyio.move_on_after(WAVE_PATIENCE_SECONDS):
                for supervisor in wave:
                    await supervisor.wait_stopped()
        if unsaved:
            log.warning(
                "No time is left for the last snapshot of %d agents. Their state is safe in this home, and goes out "
                "at the next start. Raise --shutdown-seconds",
                len(unsaved),
            )
        for supervisor in unsaved:
            supervisor.cut_off()

    async def _all_are_refused(self) -> bool:
        """Waits for the first agents to start, and for later ones only while none has."""
        any_usable = False
        for number, supervisor in enumerate(self.supervisors.values()):
            if any_usable and number >= WAVE:
                break
            await supervisor.wait_tried()
            any_usable |= not isinstance(supervisor.failure, UsageError)
        return bool(self.supervisors) and not any_usable

    async def _look(self, tasks: TaskGroup, *, once: bool) -> None:
        is_first = self._roster.mark is None
        self._roster, rows = await self.services.database.run(self._roster.look)
        if rows is None or self._stopping:
            return
        present = {row["id"]: row for row in rows if not self._pubkeys or row["pubkey"] in self._pubkeys}
        for agent_id in self.supervisors.keys() - present.keys():
            supervisor = self.supervisors.pop(agent_id)
            supervisor.log.info("No longer in this home; stopped")
            supervisor.cut_off()
            del self._by_name[supervisor.name]
            self._reports.pop(agent_id, None)
            self._lookout.remove(agent_id)
        new = [
            self._add(agent_id, row["name"]) for agent_id, row in present.items() if agent_id not in self.supervisors
        ]
        for agent_id, row in present.items():
            self.supervisors[agent_id].note_revision(row["revision"])

        async def start_in_waves() -> None:
            for wave in _waves(new):
                for supervisor in wave:
                    supervisor.start(tasks, once=once)
                for supervisor in wave:
                    await supervisor.wait_tried()
            if is_first:
                self.is_starting = False

        tasks.start_soon(start_in_waves)

    def _add(self, agent_id: int, name: str) -> Supervisor:
        on_news = partial(self._lookout.note_news, agent_id)
        supervisor = Supervisor(self.services, agent_id, name, self._supplied, self._shutdown_seconds, on_news)
        self.supervisors[agent_id] = self._by_name[name] = supervisor
        self._lookout.add(agent_id)
        return supervisor

    async def _keep_pulsing(self, on_pulse: Callable[[], None]) -> None:
        while True:
            await self._pulse(on_pulse)
            await anyio.sleep(self._look_seconds)

    async def _pulse(self, on_pulse: Callable[[], None]) -> None:
        reports = {}
        for agent_id in self._lookout.next_round():
            self.supervisors[agent_id].look()
            reports[agent_id] = json.dumps({"run_id": self.run_id, **self.supervisors[agent_id].report()})
        changed = [(report, agent_id) for agent_id, report in reports.items() if self._reports.get(agent_id) != report]

        def write(db: sqlite3.Connection) -> None:
            db.executemany("UPDATE agents SET report = ? WHERE id = ?", changed)

        if changed:
            with suppress(StorageError):
                await self.services.database.run(write)
                self._reports |= reports
        on_pulse()

    def _raise_first_failure(self) -> None:
        """An agent that was handed over has not failed, unless it was asked for or nothing else could run."""
        expected = [each for each in self.supervisors.values() if self._pubkeys or not each.was_handed_over]
        for supervisor in expected or self.supervisors.values():
            if isinstance(supervisor.failure, DormouseError):
                raise supervisor.failure
            if supervisor.failure:
                raise DormouseError("An agent failed; the log above says where.")


def _waves(supervisors: list[Supervisor]) -> Iterator[list[Supervisor]]:
    return (supervisors[first : first + WAVE] for first in range(0, len(supervisors), WAVE))
