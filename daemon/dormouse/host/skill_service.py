"""Skills for the console: each agent's library, and runs that can be watched and cancelled."""

import copy
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import anyio
from anyio.abc import TaskGroup

from dormouse.agent import Agent
from dormouse.base.errors import DormouseError, NotFoundError, UsageError, describe
from dormouse.base.waiting import Changes, owned_tasks
from dormouse.host.host import Host
from dormouse.skills.graph import Library, Skill
from dormouse.skills.runs import Run, RunState
from dormouse.store import agents
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.work.skills import shelf, skill_runs, skills
from dormouse.work.skills.cut_off import end_cut_off
from dormouse.work.skills.skill_runs import log_errors
from dormouse.work.skills.trials import Trial

log = logging.getLogger(__name__)

MAX_RUNS_AT_ONCE = 32
START_PATIENCE_SECONDS = 10  # for an agent that is starting, or starting again on new settings


@dataclass(slots=True, repr=False)
class _Live:
    trial: Trial
    changes: Changes = field(default_factory=Changes)
    version: int = 0
    is_over: bool = False

    def changed(self) -> None:
        self.version += 1
        self.changes.notify()

    def view(self) -> Run:
        """It is executing until its end is stored."""
        run = copy.deepcopy(self.trial.run)
        if not self.is_over:
            run.state = RunState.EXECUTING
        return run


@asynccontextmanager
async def open_skill_service(host: Host) -> AsyncIterator["SkillService"]:
    """One for a daemon: it takes any of the console's runs that it did not start for cut off."""
    async with owned_tasks() as tasks:
        yield SkillService(host, tasks)


class SkillService:
    """`agent` is a name. An unknown agent, skill or run raises NotFoundError."""

    def __init__(self, host: Host, tasks: TaskGroup) -> None:
        self._host = host
        self._tasks = tasks
        self._live: dict[tuple[str, str], _Live] = {}
        self._started: set[str] = set()

    async def library(self, agent: str) -> Library:
        return await self._store(agent).read(skills.library)

    async def get(self, agent: str, name: str) -> Skill:
        return await self._store(agent).read(skills.get, name)

    async def save(self, agent: str, skill: Skill, *, replacing: str | None = None) -> Skill:
        """Returns it as stored. Raises UsageError, or AlreadyExistsError if another skill has the name."""
        running = await self._running(agent)

        def save(tx: Tx) -> Skill:
            agents.raise_revision(tx)
            return shelf.save(
                tx, skill, running.identity.settings.schedule.timezone, running.store.now(), replacing=replacing
            )

        return await running.store.write(save)

    async def delete(self, agent: str, name: str) -> None:
        def remove(tx: Tx) -> None:
            agents.raise_revision(tx)
            shelf.remove(tx, name)

        await self._store(agent).write(remove)

    async def start(self, agent: str, name: str, inputs: Mapping[str, str]) -> Run:
        """Raises UsageError if the inputs do not fit. Whatever else goes wrong ends the run in an error."""
        running = await self._running(agent)
        async with self._host.loaded(agent):
            return await self._start(running, name, inputs)

    async def _start(self, running: Agent, name: str, inputs: Mapping[str, str]) -> Run:
        agent = running.identity.name
        with anyio.move_on_after(START_PATIENCE_SECONDS):
            await running.treasury.wait_for_first_reading(hurry=True)
        skill, library = await running.store.read(lambda tx: (skills.get(tx, name), skills.library(tx)))
        if len(self._live) >= MAX_RUNS_AT_ONCE:
            raise UsageError(f"{MAX_RUNS_AT_ONCE} runs are under way already. Wait for one, or cancel it.")
        live = _Live(running.trial(skill, library, inputs))
        self._started.add(live.trial.run.id)
        with anyio.CancelScope(shield=True):  # a browser that goes away must not leave it stored but never run
            await live.trial.begin(skill_runs.CONSOLE)
            self._live[agent, live.trial.run.id] = live
            self._tasks.start_soon(self._finish, agent, running.identity.log, live)
        return live.view()

    async def run(self, agent: str, run_id: str) -> Run:
        if live := self._live.get((agent, run_id)):
            return live.view()
        await self._end_cut_off(agent)
        return await self._store(agent).read(skill_runs.get, run_id)

    async def changed(self, agent: str, run_id: str, seconds: float) -> Run:
        """The run at its next change, or after that long, or at once if it has ended."""
        if live := self._live.get((agent, run_id)):
            with anyio.move_on_after(seconds):
                await live.changes.wait()
        return await self.run(agent, run_id)

    async def watch(self, agent: str, run_id: str) -> AsyncIterator[Run]:
        """The run as it is, after each change, and last as it ended. A slow reader skips some."""
        while live := self._live.get((agent, run_id)):
            seen = live.version
            yield live.view()
            if live.version == seen:
                await live.changes.wait()
        yield await self.run(agent, run_id)

    async def cancel(self, agent: str, run_id: str) -> Run:
        if live := self._live.get((agent, run_id)):
            live.trial.cancel()
            await live.changes.until(lambda: live.is_over)
        return await self.run(agent, run_id)

    async def runs(self, agent: str, name: str) -> list[Run]:
        """Newest first."""
        await self._end_cut_off(agent)
        stored = await self._store(agent).read(lambda tx: skill_runs.of_skill(tx, skills.get(tx, name).name))
        return [live.view() if (live := self._live.get((agent, run.id))) else run for run in stored]

    async def _finish(self, agent: str, agent_log: logging.Logger, live: _Live) -> None:
        try:
            async with self._host.loaded(agent):
                await live.trial.finish(live.changed)
            log_errors(agent_log, live.trial.run)
        except Exception as error:  # its stored record then shows it as cut off
            log.error("The end of a run of the skill %s was not stored: %s", live.trial.run.skill, describe(error))
        finally:
            del self._live[agent, live.trial.run.id]
            self._started.discard(live.trial.run.id)
            live.is_over = True
            live.changed()

    async def _end_cut_off(self, agent: str) -> None:
        def end(tx: Tx, now: int) -> list[Run]:
            runs = end_cut_off(tx, is_cut_off, now)
            if runs:
                agents.raise_revision(tx)  # the agent then frees what they had reserved
            return runs

        def is_cut_off(run: Run, origin: str) -> bool:
            return origin == skill_runs.CONSOLE and run.id not in self._started

        running = await self._running(agent)
        log_errors(running.identity.log, *await running.store.write(end, running.store.now()))

    def _store(self, agent: str) -> AgentStore:
        if (agent_id := self._host.id_of(agent)) is None:
            raise NotFoundError("This daemon runs no agent of that name.")
        return self._host.services.store_of(agent_id)

    async def _running(self, agent: str) -> Agent:
        """It stays loaded for a while, though not for a whole run."""
        with anyio.move_on_after(START_PATIENCE_SECONDS):
            while self._host.id_of(agent):
                async with self._host.loaded(agent) as running:
                    if running:
                        return running
                if (supervisor := self._host.supervisor_of(agent)) and supervisor.failure:
                    break
                await anyio.sleep(0.05)
        self._store(agent)
        raise DormouseError(f"{agent} is not running. `dormouse status {agent}` says why.")
