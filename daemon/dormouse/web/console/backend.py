"""The daemon, as the console's routes see it. Where a method takes `agent`, it is a name or an npub."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

import anyio

from dormouse.agent import Agent
from dormouse.base.errors import DormouseError
from dormouse.config.settings import Settings
from dormouse.host.host import Host
from dormouse.host.registry import Registry
from dormouse.host.skill_service import SkillService
from dormouse.host.status import settings_of
from dormouse.store import agents
from dormouse.store.connection import Tx
from dormouse.work.search.searcher import Searcher

T = TypeVar("T")

THREADS = 4


class Backend:
    """Its transactions have connections of their own, as a command's do, so a page never holds up a tick."""

    def __init__(self, host: Host, skills: SkillService, hooks_url: str | None = None) -> None:
        self.host = host
        self.skills = skills
        self.hooks_url = hooks_url  # where the daemon takes hooks' POSTs, if it does
        self.uploading = anyio.Lock()  # one file is in memory at a time
        self.home = host.services.home
        self.registry = Registry(self.home, host.services.clock)
        self._threads = anyio.CapacityLimiter(THREADS)

    def now(self) -> int:
        return self.registry.now()

    def settings(self, tx: Tx) -> Settings:
        return settings_of(self.home, agents.load(tx))[0]

    async def in_thread(self, work: Callable[[], T]) -> T:
        return await anyio.to_thread.run_sync(work, limiter=self._threads)

    async def read(self, agent: str, work: Callable[[Tx], T]) -> T:
        def transact() -> T:
            with self.registry.reading(agent) as tx:
                return work(tx)

        return await self.in_thread(transact)

    async def change(self, agent: str, work: Callable[[Tx], T]) -> T:
        """The running agent takes the change up, and saves it to its relays. Refused if it has left this home."""

        def transact() -> T:
            with self.registry.changing(agent) as tx:
                _check_here(agents.load(tx))
                return work(tx)

        return await self.in_thread(transact)

    async def here(self, agent: str) -> agents.AgentRow:
        """Refused if it has left this home."""
        return _check_here(await self.read(agent, agents.load))

    @asynccontextmanager
    async def running(self, agent: str) -> AsyncIterator[Agent]:
        name = (await self.here(agent)).name
        async with self.host.loaded(name) as running:
            if running is None:
                raise DormouseError(f"{name} is not running in this daemon. `dormouse status {name}` may say why.")
            yield running

    @asynccontextmanager
    async def searcher(self, agent: str) -> AsyncIterator[Searcher]:
        """The running agent's own, with its model. Any other agent is searched by words alone."""
        row = await self.read(agent, agents.load)
        async with self.host.loaded(row.name) as running:
            yield running.mind.searcher if running else Searcher(self.host.services.store_of(row.id))


def _check_here(agent: agents.AgentRow) -> agents.AgentRow:
    if agent.stood_down:
        raise DormouseError(agent.stood_down)
    return agent
