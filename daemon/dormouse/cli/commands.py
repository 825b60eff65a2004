"""Every command, and the module that has it. Only the one that is asked for is imported and built."""

from collections.abc import Callable, Iterator, Mapping
from importlib import import_module
from typing import Any, NamedTuple

import typer
from typer.main import get_command

from dormouse.cli.helping import Command, OneWordEach


class _Group(NamedTuple):
    module: str
    help: str
    names: str


_TABLE: dict[str, str | _Group] = {
    "demo": "demo",
    "models": "nodes",
    "spawn": "making",
    "fund": "money",
    "run": "running",
    "console": "console",
    "list": "showing",
    "status": "showing",
    "history": "records",
    "trace": "traces",
    "ledger": "records",
    "report": "shop",
    "chat": "owning",
    "approve": "owning",
    "deny": "owning",
    "pay": "money",
    "services": "services",
    "buy": "buying",
    "settle": "money",
    "release": "money",
    "nodes": "nodes",
    "config": "changing",
    "secret": "changing",
    "pause": "changing",
    "resume": "changing",
    "retry": "changing",
    "key": "changing",
    "words": "ecash",
    "move": "moving",
    "handover": "handover",
    "revive": "making",
    "export": "making",
    "import": "making",
    "backup": "moving",
    "restore": "moving",
    "delete": "deleting",
    "doctor": "doctor",
    "health": "showing",
    "credit": _Group("shop", "List, grant or refund customers' credit.", "list grant refund"),
    "goal": _Group("goals", "Add, list or remove an agent's goals.", "add list budget remove"),
    "docs": _Group("documents", "Add, list, search or remove documents.", "add list search remove"),
    "memory": _Group("memory", "List, search, correct or remove memory notes.", "list search add edit remove"),
    "purchase": _Group("buying", "List purchases, or settle undelivered ones.", "list collect forgive"),
    "reminder": _Group("reminders", "Add, list or remove the owner's reminders.", "add list remove"),
    "skill": _Group("skills", "Add, run, list, export or remove skills.", "add run list export remove"),
    "plugin": _Group("plugins", "List an agent's plug-ins, or go on without one.", "list drop"),
    "watch": _Group("watches", "Watch hashtags, authors or feeds.", "add list edit remove"),
    "hook": _Group("watches", "Take HTTP POSTs, such as a CI's.", "add list edit token remove"),
}
_FUNCTIONS = {
    "watch add": "add_watch",
    "watch list": "list_watches",
    "watch edit": "edit_watch",
    "watch remove": "remove_watch",
    "hook add": "add_hook",
    "hook list": "list_hooks",
    "hook edit": "edit_hook",
    "hook remove": "remove_hook",
}
"""Any other has its command's name, with an underscore after one of Python's own."""
_OPTIONS: dict[str, dict[str, Any]] = {
    "secret": {"cls": OneWordEach},
    "skill run": {"context_settings": {"ignore_unknown_options": True}},
}


class LazyCommands(Mapping[str, Any]):
    """The parser's classes come from click or from Typer's copy of it, by version: hence Any."""

    def __init__(self) -> None:
        self._built: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._built:
            self._built[name] = _build(name, _TABLE[name])
        return self._built[name]

    def __iter__(self) -> Iterator[str]:
        return iter(_TABLE)

    def __len__(self) -> int:
        return len(_TABLE)


def _build(name: str, entry: str | _Group) -> Any:
    if isinstance(entry, str):
        app = typer.Typer(add_completion=False, rich_markup_mode=None)
        _add(app, entry, name)
    else:
        app = typer.Typer(name=name, help=entry.help, no_args_is_help=True, add_completion=False, rich_markup_mode=None)
        for inner in entry.names.split():
            _add(app, entry.module, f"{name} {inner}")
    return get_command(app)


def _add(app: typer.Typer, module: str, words: str) -> None:
    name = words.split()[-1]
    function_name = _FUNCTIONS.get(words) or name + "_" * (name in ("list", "import"))
    function: Callable[..., None] = getattr(import_module(f"dormouse.cli.{module}"), function_name)
    options: dict[str, Any] = {"cls": Command, **_OPTIONS.get(words, {})}
    app.command(name, **options)(function)
