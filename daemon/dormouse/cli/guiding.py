"""The list of commands under headings, and directions for those who try another program's word for one."""

from typing import Any

from typer.core import TyperGroup

from dormouse.cli.commands import LazyCommands

SECTIONS = {
    "Starting": "demo models spawn fund run console",
    "Looking": "list status history trace ledger report doctor health",
    "As its owner": "chat goal reminder memory docs watch hook skill plugin approve deny",
    "Money": "pay services buy purchase settle release credit nodes",
    "Changing": "config secret pause resume retry delete",
    "Moving and backing up": "key words move handover revive export import backup restore",
}
_DIRECTIONS = {
    "help": "Try `dormouse --help`, or `dormouse COMMAND --help`.",
    "version": "Try `dormouse --version`.",
    "completion completions": "Try `dormouse --install-completion`.",
    "init new create add": "`dormouse spawn NAME` makes an agent.",
    "start serve up daemon": "`dormouse run` is the daemon.",
    "stop restart": "Ctrl-C or SIGTERM stops the daemon; `dormouse pause AGENT` stops one agent's spending.",
    "log logs": "The daemon logs to its standard error; `dormouse history AGENT` shows what an agent did.",
    "ls agents": "`dormouse list` shows the agents.",
    "balance info show": "`dormouse status AGENT` shows how an agent stands.",
    "set settings": "`dormouse config AGENT KEY=VALUE` changes a setting.",
    "rm remove": "`dormouse delete AGENT` removes an agent.",
    "retire": "`dormouse delete AGENT --retire` ends an agent on relays too.",
    "seed mnemonic": "`dormouse words AGENT` shows the recovery words of a Cashu wallet.",
    "dashboard builder ui": "`dormouse run --console 8090` serves the console.",
    "metrics": "`dormouse run --metrics 9464` serves them.",
}


class Commands(TyperGroup):
    # The parser's own classes come from click or from Typer's copy of it, by version: hence Any.

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.commands = LazyCommands()  # type: ignore[assignment]  # nothing is added to it

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, names in SECTIONS.items():
            with formatter.section(title):
                rows = [(f"{name:<8}", self.commands[name].get_short_help_str(200)) for name in names.split()]
                formatter.write_dl(rows)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        for words, direction in _DIRECTIONS.items():
            if args[0].lower() in words.split() and not ctx.resilient_parsing:
                ctx.fail(f"No such command {args[0]!r}. {direction}")
        return super().resolve_command(ctx, args)
