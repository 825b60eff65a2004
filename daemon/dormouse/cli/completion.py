"""What the shell offers at a Tab. It makes no home and opens no database, and never fails."""

import os
from collections.abc import Callable, Iterable

from typer import Context


def agent_names(context: Context, incomplete: str) -> list[str]:
    from dormouse.host.home import Home

    home = context.params.get("home") or context.find_root().params.get("home")
    try:
        names = os.listdir(Home.locate(home).agents)
    except (OSError, RuntimeError):  # the second is for ~nobody
        return []
    return sorted(name for name in names if name.startswith(incomplete) and not name.startswith("."))


def setting_keys() -> list[str]:
    from dormouse.config.parsing import KEYS

    return list(KEYS)


def secret_names() -> list[str]:
    from dormouse.config.secrets import NAMES

    return [name.replace("_", "-") for name in NAMES if name != "nsec"]  # the key cannot be replaced


def one_of(choices: Iterable[str]) -> Callable[[], list[str]]:
    return lambda: list(choices)
