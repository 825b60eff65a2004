"""One agent's checks: those of its files first, and then all that need the network at once."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

import anyio

from dormouse.base.errors import UsageError
from dormouse.base.network import NetworkPolicy
from dormouse.base.scheduler import open_tasks
from dormouse.config.identity import Identity
from dormouse.config.secrets import Secrets
from dormouse.host.doctor import providers
from dormouse.host.doctor.findings import Check, Finding
from dormouse.host.doctor.market import check_market
from dormouse.host.doctor.mcp import check_mcp
from dormouse.host.doctor.model import check_model
from dormouse.host.doctor.relays import RelayExam
from dormouse.host.doctor.search import check_search
from dormouse.host.doctor.snapshot import check_snapshot
from dormouse.host.identity import load_identity, load_secrets
from dormouse.host.pulse import Pulse
from dormouse.host.services import Services
from dormouse.host.status import status_of
from dormouse.lifecycle import LifecycleState
from dormouse.store.agents import AgentRow
from dormouse.store.database import AgentStore

_OPEN_TO_OTHERS = 0o077


async def examine(
    services: Services,
    agent: AgentRow,
    supplied: Secrets,
    pulse: Pulse | None,
    read_clock: Callable[[NetworkPolicy, str], Awaitable[float | None]],
) -> list[Finding]:
    findings, identity = _check_files(services, agent, supplied)
    if identity is None:
        return findings
    examined = services.agent(agent.id, identity)
    status = await AgentStore(services.database, agent.id).read(status_of, services.home, pulse, services.clock)
    address = status["lightning_address"]
    served = address if address != identity.settings.profile.lud16 else None
    of_relay: dict[str, list[Finding]] = {}
    others: dict[str, Finding] = {}

    async def examine_relay(url: str) -> None:
        of_relay[url] = await RelayExam(examined, url, partial(read_clock, identity.settings.network.policy)).run()

    async def keep(check: Callable[[], Awaitable[Finding | None]]) -> None:
        if finding := await check():
            others[finding.check] = finding

    async def examine_mind() -> None:
        async with open_tasks() as running:
            if servers := examined.mind.mcp:  # first, so that the model is tried with their tools
                servers.start(running)
                await keep(partial(check_mcp, servers))
            await keep(partial(check_model, examined))

    async with anyio.create_task_group() as tasks:
        for url in identity.settings.nostr.relays:
            tasks.start_soon(examine_relay, url)
        tasks.start_soon(keep, partial(providers.check_wallet, examined))
        tasks.start_soon(examine_mind)
        tasks.start_soon(keep, partial(check_search, examined))
        tasks.start_soon(keep, partial(providers.check_address, examined, served))
        tasks.start_soon(keep, partial(check_snapshot, services, examined))
    findings += [finding for url in identity.settings.nostr.relays for finding in of_relay[url]]
    findings += [others[name] for name in ("wallet", "model", "mcp", "search", "address", "snapshot") if name in others]
    return [*findings, *_check_plugins(status), *check_market(identity, pulse), _check_life(status, pulse)]


def _check_plugins(status: Mapping[str, Any]) -> list[Finding]:
    check, names = Check("plug-ins"), [plugin["name"] for plugin in status["plugins"]]
    if lacking := [plugin["name"] for plugin in status["plugins"] if plugin["lacking"]]:
        fix = f"Start the daemon with --plugin, or run `dormouse plugin drop {status['name']} {lacking[0]}`."
        return [check.failed(f"It lacks {', '.join(lacking)}, and holds the jobs for that.", fix)]
    return [check.ok(f"It last started with {', '.join(names)}.")] if names else []


def _check_files(services: Services, agent: AgentRow, supplied: Secrets) -> tuple[list[Finding], Identity | None]:
    home, settings = services.home, Check("settings")
    try:
        load_secrets(home, agent, supplied)
    except UsageError as error:
        fix = f"Put its secrets.json back, or run `dormouse revive {agent.name} --force` with the key in DORMOUSE_NSEC."
        return [Check("key").failed(str(error), fix)], None
    key = _check_key(services, agent)
    try:
        identity = load_identity(home, agent, supplied)
        services.check(agent.id, identity)
    except UsageError as error:
        fix = f"Mend that in {home.settings_file(agent.name)}, or as it says. The other checks need it."
        return [key, settings.failed(str(error), fix)], None
    return [key, settings.ok("They are valid, and no secret is missing.")], identity


def _check_key(services: Services, agent: AgentRow) -> Finding:
    check, path = Check("key"), services.home.secrets_file(agent.name)
    if path.stat().st_mode & _OPEN_TO_OTHERS:
        return check.warning("Its file is not closed to other users.", f"Run `chmod 600 {path}`.")
    if not agent.key_shown:
        return check.warning(
            "It has never been shown, and nothing else revives the agent.", f"Save it now: `dormouse key {agent.name}`."
        )
    return check.ok("It is this agent's, and closed to other users.")


def _check_life(status: Mapping[str, Any], pulse: Pulse | None) -> Finding:
    """Why an agent whose every connection works may still answer nobody."""
    check, name, state = Check("life"), status["name"], LifecycleState(status["state"])
    if status["stood_down"]:
        return check.failed(status["stood_down"], f"If the other home has it for good: `dormouse delete {name}`.")
    if pulse and not pulse.is_fresh:
        return check.failed(f"The daemon (process {pulse.pid}) has stopped responding.", "Restart it.")
    if pulse and pulse.problem:
        return check.failed(pulse.problem, "Mend that; `dormouse health` says when it is over.")
    if not status["running"]:
        fix = f"See `dormouse status {name}` and the daemon's log." if pulse else "Start one: `dormouse run`."
        return check.warning("No daemon is running it.", fix)
    if status["paused"]:
        return check.warning("It is paused, so messages wait.", f"Run `dormouse resume {name}`.")
    if not state.is_awake:
        fix = f"Wake it: `dormouse fund {name} {max(1, status['sats_to_wake'])}`."
        return check.warning(f"It is {state.label}, so messages wait.", fix)
    return check.ok(f"It is running, and {state.label}.")
