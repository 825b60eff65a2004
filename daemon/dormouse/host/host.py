"""The orchestrator: runs the agents of a home as they come and go. In a large home, idle ones are put away."""

import logging
import sqlite3
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import asynccontextmanager, nullcontext, suppress
from typing import TYPE_CHECKING, Any

import anyio
from anyio.abc import TaskGroup

from dormouse.agent import Agent
from dormouse.base.errors import DormouseError, StorageError, UsageError
from dormouse.base.waiting import Signal, loop_time, owned_tasks
from dormouse.config.parsing import in_force
from dormouse.config.secrets import Secrets
from dormouse.config.settings import Settings
from dormouse.config.settings_file import read_settings
from dormouse.host import handover
from dormouse.host.crew import Crew
from dormouse.host.report_writer import ReportWriter
from dormouse.host.room import Room
from dormouse.host.roster import Roster
from dormouse.host.services import Services
from dormouse.host.supervisor import Supervisor
from dormouse.store.connection import DamagedDatabaseError, Tx

if TYPE_CHECKING:
    from dormouse.host.away.fleet import Fleet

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
        room: Room | None = None,
    ) -> None:
        """It runs the agents with these `pubkeys`, or all of them."""
        self.services = services
        self._pubkeys = pubkeys
        self.run_id = run_id
        self._shutdown_seconds = shutdown_seconds
        self._look_seconds = look_seconds
        self._room = room or Room()
        self._crew = Crew(services, supplied or Secrets(), shutdown_seconds)
        self.supervisors = self._crew.supervisors
        """By id. An agent that is put away has none."""
        self._fleet: Fleet | None = None
        self._ids: dict[str, int] = {}
        self._report_writer = ReportWriter(services.database, run_id)
        self._roster = Roster()
        self._stopping = False
        self._woken = Signal()
        self._stop_asked = Signal()
        self.is_starting = True
        """Until the agents that were there at first have been tried, or the first of those that load by turns."""

    @property
    def is_healthy(self) -> bool:
        return not self._stopping and self.services.database.failure is None

    def supervisor_of(self, name: str) -> Supervisor | None:
        """None while the agent is put away."""
        return self.supervisors.get(self._ids.get(name, 0))

    def id_of(self, name: str) -> int | None:
        """For reading an agent's rows through `services.store_of`, which loads nothing."""
        return self._ids.get(name)

    def settings_of(self, name: str) -> tuple[str, Settings] | None:
        """An agent's public key and its settings, if it has had good ones. It loads nothing."""
        if (supervisor := self.supervisor_of(name)) and supervisor.identity:
            return supervisor.identity.keys.pubkey, supervisor.identity.settings
        if self._fleet and (pubkey := self._fleet.pubkey_of(self._ids.get(name, 0))):
            with suppress(UsageError):
                return pubkey, in_force(read_settings(self.services.home.settings_file(name)))
        return None

    def report_of(self, agent_id: int) -> dict[str, Any]:
        """How its connections are doing. Empty if this host does not run it."""
        source = self.supervisors.get(agent_id) or (self._fleet.absent.get(agent_id) if self._fleet else None)
        return source.report() if source else {}

    def reports(self) -> dict[int, dict[str, Any]]:
        """Of every agent, by id. Many may be one and the same, so none must be changed."""
        absent = self._fleet.reports() if self._fleet else {}
        return absent | {agent_id: supervisor.report() for agent_id, supervisor in self.supervisors.items()}

    @asynccontextmanager
    async def loaded(self, name: str) -> AsyncIterator[Agent | None]:
        """The running agent, loaded if it was put away, and not put away within the block. None if it does not run."""
        async with self._fleet.keeping(self._ids.get(name, 0)) if self._fleet else nullcontext():
            supervisor = self.supervisor_of(name)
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
                tasks.start_soon(self._stop_in_waves, stopped := anyio.Event())
                await self._look(tasks, once=once)
                if await self._all_are_refused():
                    self.stop()
                    once = True  # with no pulse, so that systemd sees a start that failed
                elif once:
                    tasks.start_soon(self._keep_pulsing, on_pulse)
                elif not self._ids:
                    log.info("No agents yet; waiting for one. Make one with `dormouse spawn NAME`")
                while not once and not self._stopping:
                    await self._pulse(on_pulse)
                    await self._woken.wait(self._look_seconds)
                    with suppress(StorageError):  # the agents meet the same error, and say so
                        await self._look(tasks, once=False)
                    if isinstance(self.services.database.failure, DamagedDatabaseError):
                        raise self.services.database.failure
                if self._stopping:
                    await stopped.wait()
                for supervisor in list(self.supervisors.values()):
                    await supervisor.wait_over()
            finally:
                if self._fleet:
                    self._fleet.close()
                for supervisor in self.supervisors.values():  # their timers would outlive the task group
                    supervisor.cut_off()
        if once:
            self._raise_first_failure()

    async def _stop_in_waves(self, stopped: anyio.Event) -> None:
        """If all saved at once, a fleet too large for the time allowed would save nothing."""
        await self._stop_asked.wait()
        deadline = loop_time() + self._shutdown_seconds
        if self._fleet:
            await self._fleet.stop(self._shutdown_seconds)
        stopped.set()
        for supervisor in self.supervisors.values():  # in one step with making the waves, or one could miss both
            if supervisor.agent is None:
                supervisor.stop(self._shutdown_seconds)
        unsaved: list[Supervisor] = []
        for number, wave in enumerate(_waves([each for each in self.supervisors.values() if each.agent])):
            seconds = deadline - loop_time() if number or self._fleet else self._shutdown_seconds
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
        if self._fleet:
            is_refused = await self._fleet.all_are_refused()
            self.is_starting = False
            return is_refused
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
        for name, agent_id in [each for each in self._ids.items() if each[1] not in present]:
            self._remove(name, agent_id)
        new = [row for agent_id, row in sorted(present.items()) if self._ids.get(row["name"]) != agent_id]
        for row in new:
            self._ids[row["name"]] = row["id"]
            self._crew.lookout.add(row["id"])
        if self._fleet is None and len(present) > self._room.few and not once:
            from dormouse.host.away.fleet import Fleet

            self._fleet = Fleet(self._crew, tasks, self._room)
        if self._fleet:
            await self._fleet.add(new, is_first=is_first)
        else:
            tasks.start_soon(self._start_in_waves, tasks, [self._crew.add(row["id"], row["name"]) for row in new], once)
        for agent_id, row in present.items():
            if supervisor := self.supervisors.get(agent_id):
                supervisor.note_revision(row["revision"])
            elif self._fleet:
                self._fleet.note_revision(agent_id, row["revision"])
        if self._pubkeys:
            await self.services.database.run(lambda db: _let_others_move(db, present))

    def _remove(self, name: str, agent_id: int) -> None:
        if self._fleet:
            self._fleet.remove(agent_id)
        if supervisor := self.supervisors.get(agent_id):
            supervisor.log.info("No longer in this home; stopped")
            self._crew.remove(agent_id)
        del self._ids[name]
        self._report_writer.forget(agent_id)
        self._crew.lookout.remove(agent_id)

    async def _start_in_waves(self, tasks: TaskGroup, new: list[Supervisor], once: bool) -> None:
        for wave in _waves(new):
            for supervisor in wave:
                supervisor.start(tasks, once=once)
            for supervisor in wave:
                await supervisor.wait_tried()
        self.is_starting = False

    async def _keep_pulsing(self, on_pulse: Callable[[], None]) -> None:
        while True:
            await self._pulse(on_pulse)
            await anyio.sleep(self._look_seconds)

    async def _pulse(self, on_pulse: Callable[[], None]) -> None:
        in_turn, with_news = self._crew.lookout.next_round()
        for agent_id in in_turn | with_news:
            if supervisor := self.supervisors.get(agent_id):
                supervisor.look()
            elif self._fleet and agent_id in in_turn:
                self._fleet.look(agent_id)
        await self._report_writer.write({agent_id: self.report_of(agent_id) for agent_id in in_turn | with_news})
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


def _let_others_move(db: sqlite3.Connection, served: Collection[int]) -> None:
    """A move waits for the daemon's word that the agent does not run, also if the daemon was told to run others."""
    for (agent_id,) in db.execute("SELECT id FROM agents WHERE leaving").fetchall():
        if agent_id not in served and handover.is_moving(tx := Tx(db, agent_id)):
            handover.conclude(tx, saved=False)
