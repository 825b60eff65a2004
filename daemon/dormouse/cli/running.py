"""The command that is the daemon."""

import logging
from typing import Annotated

from typer import Argument, Option

from dormouse.base.errors import NotFoundError, UsageError
from dormouse.cli import options as o
from dormouse.cli.completion import agent_names, one_of
from dormouse.cli.output import note, print_json

log = logging.getLogger(__name__)


def run(
    agents: Annotated[
        list[str] | None,
        Argument(metavar="AGENT", help="Names or npubs. Default: all.", show_default=False, autocompletion=agent_names),
    ] = None,
    once: Annotated[bool, Option("--once", help="Catch up, do one heartbeat, flush and exit.")] = False,
    plugin: o.PluginOption = None,
    listen: Annotated[
        str | None,
        Option(
            metavar="HOST:PORT", envvar="DORMOUSE_LISTEN", help="Serve Lightning addresses, hooks, skills and /healthz."
        ),
    ] = None,
    public_url: Annotated[
        str | None,
        Option(metavar="URL", envvar="DORMOUSE_PUBLIC_URL", help="The address at which the world reaches --listen."),
    ] = None,
    console: Annotated[
        str | None,
        Option(metavar="HOST:PORT", envvar="DORMOUSE_CONSOLE", help="Serve the console here."),
    ] = None,
    console_url: Annotated[
        str | None,
        Option(metavar="URL", envvar="DORMOUSE_CONSOLE_URL", help="The address of --console behind a proxy."),
    ] = None,
    metrics: Annotated[
        str | None,
        Option(metavar="HOST:PORT", envvar="DORMOUSE_METRICS", help="Serve Prometheus metrics and probes here."),
    ] = None,
    log_format: Annotated[
        str,
        Option(
            metavar="FORMAT",
            envvar="DORMOUSE_LOG_FORMAT",
            help="How the log on standard error is written: text or json.",
            autocompletion=one_of(("text", "json")),
        ),
    ] = "text",
    log_level: Annotated[
        str,
        Option(
            metavar="LEVEL",
            envvar="DORMOUSE_LOG_LEVEL",
            help="The least level to log: debug, info, warning or error.",
            autocompletion=one_of(("debug", "info", "warning", "error")),
        ),
    ] = "info",
    shutdown_seconds: Annotated[
        float,
        Option(
            metavar="N",
            min=0,
            max=3600,
            envvar="DORMOUSE_SHUTDOWN_SECONDS",
            help="The most that stopping may take, up to 3,600. Running ticks get half of it.",
        ),
    ] = 20,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Run the daemon. With no agent yet it waits for one, or revives the one whose key is in DORMOUSE_NSEC.

    An agent that fails is restarted, and the others keep running. The wait before a restart begins at 1 second and
    doubles up to 5 minutes. A second daemon on the same home exits 5. Wherever an option takes HOST:PORT, a port alone
    means loopback.

    With --once it exits 4 if no relay answered in 20 seconds, 3 if the wallet did not answer, and 1 if the model did
    not. It skips an agent that was handed over, but exits 1 if you named that agent or the home has no other.
    """
    import anyio

    from dormouse.cli.asking import given_secrets
    from dormouse.host.app import open_services
    from dormouse.host.daemon import serve
    from dormouse.host.host import Host
    from dormouse.host.logs import start_daemon_logging
    from dormouse.host.plugins import load_plugins, note_named
    from dormouse.host.pulse import hold_home
    from dormouse.nostr.keys import Keys
    from dormouse.web.ports import Ports, open_ports

    start_daemon_logging(log_level, log_format)
    for agent in agents or ():
        if agent.lower().endswith(".py"):  # no agent's name has a dot
            raise UsageError(f"Give each plug-in its own option: --plugin {agent}")
    ports = Ports.parse(listen=listen, public_url=public_url, console=console, console_url=console_url, metrics=metrics)
    registry = o.open_registry(home)
    secrets = given_secrets()
    plugins = load_plugins(plugin_names := o.plugin_names(plugin))

    async def daemon() -> None:
        if secrets.nsec and not registry.list_all():
            from dormouse.cli.reviving import fill_empty_home

            await fill_empty_home(registry, Keys.parse(secrets.nsec), secrets, plugins)
        if secrets.nsec and Keys.parse(secrets.nsec).pubkey not in (agent.pubkey for agent in registry.list_all()):
            note("Warning: DORMOUSE_NSEC is the key of no agent in this home. `dormouse revive` would add that agent.")
        if once and not registry.list_all():
            raise NotFoundError("There is no agent to run. Make one with `dormouse spawn NAME`.")
        pubkeys = {registry.get(agent).pubkey for agent in agents or ()}
        async with open_services(registry.home, public_url=ports.public_url, plugins=plugins) as services:
            host = Host(
                services,
                pubkeys=pubkeys,
                supplied=secrets,
                run_id=lock.run_id,
                shutdown_seconds=shutdown_seconds,
            )
            async with open_ports(ports, host):
                await serve(host, services.database, lock, once=once)

    with hold_home(registry.home, is_listening=bool(ports.public)) as lock:
        note_named(registry.home, plugin_names)
        if plugins.names:
            log.info("Plug-ins loaded: %s", ", ".join(plugins.names))
        anyio.run(daemon)
    if as_json:
        from dormouse.host.status import every_status

        print_json(every_status(registry.home))
