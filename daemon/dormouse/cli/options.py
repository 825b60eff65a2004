"""Arguments and options that several commands share."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from dormouse.cli.completion import agent_names, one_of, setting_keys
from dormouse.cli.output import note

if TYPE_CHECKING:
    from dormouse.host.registry import Registry
    from dormouse.plugins.base import Plugins

HomeOption = Annotated[
    Path | None,
    Option("--home", metavar="DIR", help="Where agents are kept. Default: DORMOUSE_HOME, else your data folder."),
]
JsonOption = Annotated[bool, Option("--json", help="Print one JSON value and nothing else.")]
AgentArgument = Annotated[
    str, Argument(metavar="AGENT", help="A name or an npub.", show_default=False, autocompletion=agent_names)
]
LimitOption = Annotated[
    int | None, Option("--limit", metavar="N", min=1, max=10**9, help="How many of the latest rows to show.")
]
ForceOption = Annotated[bool, Option("--force", help="Replace this key's agent if it is already in the home.")]

RelayOption = Annotated[
    list[str] | None, Option("--relay", metavar="URL", help="A relay, for `nostr.relays`. Repeat for more.")
]
MintOption = Annotated[
    str | None,
    Option("--mint", metavar="URL", help="A Cashu mint, as `wallet.url`. It needs no account, and it holds the sats."),
]
LnbitsOption = Annotated[
    str | None,
    Option(
        "--lnbits", metavar="URL", help="An LNbits server, as `wallet.url`. Its key: DORMOUSE_LNBITS_KEY or a prompt."
    ),
]
NwcOption = Annotated[
    bool, Option("--nwc", help="A Nostr Wallet Connect wallet. Its connection string: DORMOUSE_NWC_URI or a prompt.")
]
PlayMoneyOption = Annotated[bool, Option("--play-money", help="A wallet of play money, for trying things out.")]
Lud16Option = Annotated[
    str | None,
    Option("--lud16", metavar="ADDRESS", help="A Lightning address that pays its wallet, as `profile.lud16`."),
]
ModelUrlOption = Annotated[
    str | None, Option("--model-url", metavar="URL", help="An OpenAI-compatible server, ending in /v1, as `model.url`.")
]
ModelOption = Annotated[
    str | None, Option("--model", metavar="NAME", help="The model to ask that server for, as `model.name`.")
]
OwnerOption = Annotated[str | None, Option("--owner", metavar="NPUB", help="Your own npub, as `owner.npub`.")]
AboutOption = Annotated[str | None, Option("--about", metavar="TEXT", help="What the agent is, as `profile.about`.")]
GoalOption = Annotated[list[str] | None, Option("--goal", metavar="TEXT", help="A goal. Repeat for more.")]
HeartbeatOption = Annotated[
    str | None,
    Option("--heartbeat", metavar="SECONDS", help="Time between heartbeats, as `schedule.heartbeat_seconds`."),
]
AutonomyOption = Annotated[
    str | None,
    Option(
        "--autonomy",
        metavar="LEVEL",
        help="What needs your approval, as `owner.autonomy`: supervised, bounded or autonomous.",
        autocompletion=one_of(("supervised", "bounded", "autonomous")),
    ),
]
SetOption = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Any setting. Repeat for more.", autocompletion=setting_keys),
]

PluginOption = Annotated[
    list[str] | None,
    Option(
        "--plugin",
        metavar="FILE_OR_MODULE",
        help="A plug-in to load: a file, a module or an installed package's name for it. Repeat for more, or list "
        "them in DORMOUSE_PLUGINS, with commas between.",
    ),
]


def plugin_names(named: list[str] | None) -> list[str]:
    listed = named or re.split(r'[,:;"\n]|(?<=\.py)\s', os.environ.get("DORMOUSE_PLUGINS", ""))
    return [name.strip() for name in listed if name.strip()]


def plugins_for(registry: "Registry", named: list[str] | None = None) -> "Plugins":
    """For a command that has to run their code: those that are named, or else those of the last `dormouse run`."""
    from dormouse.host.plugins import load_last_named, load_plugins

    names = plugin_names(named)
    return load_plugins(names) if names else load_last_named(registry.home)


def open_registry(home: Path | None) -> "Registry":
    from dormouse.host.registry import Registry

    return Registry(home)


def open_to_change(home: Path | None, agent: str) -> "Registry":
    registry = open_registry(home)
    warn_if_left(registry, agent)
    return registry


def warn_if_left(registry: "Registry", agent: str) -> None:
    """A change to an agent that has left this home reaches nobody, and a revival overwrites it."""
    if reason := registry.get(agent).stood_down:
        note(f"Warning: this changes only a copy that no longer runs. {reason}")
