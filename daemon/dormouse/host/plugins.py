"""The plug-ins of a home. It notes which its daemon was last started with, so that other commands can load the same."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from dormouse.base.errors import UsageError
from dormouse.base.files import write_atomically
from dormouse.host.home import Home
from dormouse.plugins.base import NO_PLUGINS, Plugins
from dormouse.tools.base import OutsideTool

if TYPE_CHECKING:
    from dormouse.plugins.loading import Source

VERSION = 1


def load_plugins(sources: Sequence["Source"], tools: Iterable[OutsideTool] = (), folder: Path | None = None) -> Plugins:
    """`tools` belong to no plug-in. Raises UsageError."""
    plugins = NO_PLUGINS
    if sources:
        from dormouse.plugins.loading import load

        plugins = load(sources, folder)
    plugins = replace(plugins, tools=(*plugins.tools, *tools))
    if plugins.tools:
        _check_tools(plugins.tools)
    return plugins


def note_named(home: Home, names: Sequence[str]) -> None:
    if names:
        noted = {"version": VERSION, "names": list(names), "folder": str(Path.cwd())}
        write_atomically(home.plugins_file, json.dumps(noted).encode())
    else:
        home.plugins_file.unlink(missing_ok=True)


def load_last_named(home: Home) -> Plugins:
    if not home.plugins_file.exists():
        return NO_PLUGINS
    try:
        noted = json.loads(home.plugins_file.read_bytes())
        if noted["version"] > VERSION:
            raise UsageError(f"A newer Dormouse wrote {home.plugins_file}. Upgrade this one.")
        names, folder = list(map(str, noted["names"])), Path(noted["folder"])
    except (ValueError, KeyError, TypeError):
        raise UsageError(f"{home.plugins_file} is damaged. Delete it; `dormouse run` writes it again.") from None
    try:
        return load_plugins(names, folder=folder)
    except UsageError as error:
        raise UsageError(f"{error} The last `dormouse run` named it; name others with --plugin.") from None


def _check_tools(tools: Sequence[OutsideTool]) -> None:
    from dormouse.work.mind.toolbox import RESERVED

    taken = set(RESERVED)
    for tool in tools:
        if not isinstance(tool, OutsideTool):
            raise UsageError("Put @dormouse.tool above each function in tools.")
        if tool.name in taken:
            raise UsageError(f'There is another tool named {tool.name}. Rename yours, as with @tool(name="...").')
        taken.add(tool.name)
