"""Runs agents inside someone else's anyio program."""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import anyio

from dormouse.base.waiting import owned_tasks
from dormouse.config.secrets import Secrets
from dormouse.host import chatting
from dormouse.host.app import open_services
from dormouse.host.daemon import PULSE_SECONDS
from dormouse.host.host import Host
from dormouse.host.plugins import load_plugins
from dormouse.host.pulse import hold_home, read_pulse
from dormouse.host.registry import Registry
from dormouse.host.status import status_of
from dormouse.plugins.base import Plugins
from dormouse.plugins.loading import Source
from dormouse.tools.base import OutsideTool
from dormouse.web.ports import Ports, open_ports


class RunningAgents:
    """The agents that `run_agents` runs."""

    def __init__(self, registry: Registry) -> None:
        self.registry = registry

    async def chat(self, agent: str, text: str) -> str:
        """Writes to the agent as its owner, and returns its answer; empty if it chose silence."""
        return "\n\n".join(await chatting.ask(self.registry, agent, text))

    def status(self, agent: str) -> dict[str, Any]:
        """As `dormouse status --json` gives it."""
        with self.registry.reading(agent) as tx:
            return status_of(tx, self.registry.home, read_pulse(self.registry.home))


@asynccontextmanager
async def run_agents(
    agents: Iterable[str] = (),
    *,
    home: str | Path | None = None,
    tools: Sequence[OutsideTool] = (),
    secrets: Secrets | None = None,
    plugins: Sequence[Source] = (),
    listen: str | None = None,
    public_url: str | None = None,
    console: str | None = None,
    console_url: str | None = None,
    metrics: str | None = None,
) -> AsyncIterator[RunningAgents]:
    """The named agents, or all of the home's, run while the block does. Leaving it saves their state.

    Each of `plugins` is what `--plugin` takes, or a module, or a decorated function. The arguments after it are the
    flags of `dormouse run` with the same names, and serve the public routes, the console and the metrics.

    Raises a DormouseError if a named agent cannot start, or if none of the home's can.
    """
    loaded = load_plugins([plugins] if isinstance(plugins, str | Path) else plugins, tools)
    ports = Ports.parse(listen=listen, public_url=public_url, console=console, console_url=console_url, metrics=metrics)
    named = [agents] if isinstance(agents, str) else agents
    async with run_loaded(Registry(home), named, secrets, loaded, ports) as running:
        yield running


@asynccontextmanager
async def run_loaded(
    registry: Registry, agents: Iterable[str], secrets: Secrets | None, loaded: Plugins, ports: Ports
) -> AsyncIterator[RunningAgents]:
    pubkeys = {registry.get(agent).pubkey for agent in agents}
    started, ended = anyio.Event(), anyio.Event()

    async def run(host: Host) -> None:
        await host.run(started.set)
        started.set()  # a host that ends at once gives no pulse
        ended.set()

    async def keep_pulsing() -> None:
        while True:
            lock.beat(str(services.database.failure) if services.database.failure else None)
            await anyio.sleep(PULSE_SECONDS)

    with hold_home(registry.home, is_listening=bool(ports.public)) as lock:
        async with open_services(registry.home, public_url=ports.public_url, plugins=loaded) as services:
            own = replace(services, keeps_address=not ports.public_url)
            host = Host(own, pubkeys=pubkeys, supplied=secrets, run_id=lock.run_id)
            async with open_ports(ports, host), owned_tasks() as tasks:
                tasks.start_soon(run, host)
                tasks.start_soon(keep_pulsing)
                await started.wait()
                try:
                    for supervisor in host.supervisors.values():
                        if pubkeys and supervisor.failure:
                            raise supervisor.failure
                    yield RunningAgents(registry)
                finally:
                    host.stop()
                    await ended.wait()
