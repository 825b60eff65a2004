"""The `dormouse` command, and the one place where an error becomes a sentence and an exit code."""

import atexit
import gc
import io
import os
import sys
from typing import Annotated

import typer

from dormouse.base.errors import DormouseError, UsageError, describe, first_error
from dormouse.cli import (
    buying,
    changing,
    console,
    deleting,
    demo,
    doctor,
    documents,
    ecash,
    goals,
    handover,
    making,
    memory,
    money,
    moving,
    nodes,
    owning,
    plugins,
    records,
    reminders,
    running,
    services,
    shop,
    showing,
    skills,
    traces,
    watches,
)
from dormouse.cli.guiding import Commands
from dormouse.cli.helping import Command, OneWordEach
from dormouse.cli.options import HomeOption
from dormouse.cli.output import note, print_json

app = typer.Typer(
    cls=Commands,
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # they would print local variables, and so keys
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
credit = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="List, grant or refund customers' credit.")
docs = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Add, list, search or remove documents.")
goal = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Add, list or remove an agent's goals.")
plugin = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="List an agent's plug-ins, or go on without one."
)
reminder = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Add, list or remove the owner's reminders.")
skill = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Add, run, list, export or remove skills.")
watch = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Watch hashtags, authors or feeds.")
hook = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Take HTTP POSTs, such as a CI's.")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"dormouse {version('dormouse-agent')}")
        raise typer.Exit


@app.callback()
def _root(
    home: HomeOption = None,
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    """AI agents that live on Nostr and pay their own way. New here? Try `dormouse demo`."""
    if home:
        os.environ["DORMOUSE_HOME"] = str(home)


for _command in (
    demo.demo,
    nodes.models,
    making.spawn,
    money.fund,
    running.run,
    console.console,
    showing.list_,
    showing.status,
    records.history,
    traces.trace,
    records.ledger,
    shop.report,
    owning.chat,
    owning.approve,
    owning.deny,
    money.pay,
    services.services,
    buying.buy,
    money.settle,
    money.release,
    nodes.nodes,
    changing.config,
    changing.secret,
    changing.pause,
    changing.resume,
    changing.retry,
    changing.key,
    ecash.words,
    moving.move,
    handover.handover,
    making.revive,
    making.export,
    making.import_,
    moving.backup,
    moving.restore,
    deleting.delete,
    doctor.doctor,
    showing.health,
):
    app.command(_command.__name__.rstrip("_"), cls=OneWordEach if _command is changing.secret else Command)(_command)
for _credit_command in (shop.list_, shop.grant, shop.refund):
    credit.command(_credit_command.__name__.rstrip("_"), cls=Command)(_credit_command)
app.add_typer(credit, name="credit")
goal.command("add", cls=Command)(goals.add)
goal.command("list", cls=Command)(goals.list_)
goal.command("budget", cls=Command)(goals.budget)
goal.command("remove", cls=Command)(goals.remove)
app.add_typer(goal, name="goal")
docs.command("add", cls=Command)(documents.add)
docs.command("list", cls=Command)(documents.list_)
docs.command("search", cls=Command)(documents.search)
docs.command("remove", cls=Command)(documents.remove)
app.add_typer(docs, name="docs")
notes = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="List, search, correct or remove memory notes.")
for _note_command in (memory.list_, memory.search, memory.add, memory.edit, memory.remove):
    notes.command(_note_command.__name__.rstrip("_"), cls=Command)(_note_command)
app.add_typer(notes, name="memory")
purchase = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="List purchases, or settle undelivered ones.")
for _purchase_command in (buying.list_, buying.collect, buying.forgive):
    purchase.command(_purchase_command.__name__.rstrip("_"), cls=Command)(_purchase_command)
app.add_typer(purchase, name="purchase")
reminder.command("add", cls=Command)(reminders.add)
reminder.command("list", cls=Command)(reminders.list_)
reminder.command("remove", cls=Command)(reminders.remove)
app.add_typer(reminder, name="reminder")
skill.command("add", cls=Command)(skills.add)
skill.command("run", cls=Command, context_settings={"ignore_unknown_options": True})(skills.run)
skill.command("list", cls=Command)(skills.list_)
skill.command("export", cls=Command)(skills.export)
skill.command("remove", cls=Command)(skills.remove)
app.add_typer(skill, name="skill")
plugin.command("list", cls=Command)(plugins.list_)
plugin.command("drop", cls=Command)(plugins.drop)
app.add_typer(plugin, name="plugin")
watch.command("add", cls=Command)(watches.add_watch)
watch.command("list", cls=Command)(watches.list_watches)
watch.command("edit", cls=Command)(watches.edit_watch)
watch.command("remove", cls=Command)(watches.remove_watch)
app.add_typer(watch, name="watch")
hook.command("add", cls=Command)(watches.add_hook)
hook.command("list", cls=Command)(watches.list_hooks)
hook.command("edit", cls=Command)(watches.edit_hook)
hook.command("token", cls=Command)(watches.token)
hook.command("remove", cls=Command)(watches.remove_hook)
app.add_typer(hook, name="hook")


def main() -> None:
    # A short command is mostly imports, which make no garbage. Searching them for some takes an eighth of its time.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    # httpx tries to import its own command line, and with it click, pygments and most of rich.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    if isinstance(sys.stdout, io.TextIOWrapper):
        # An icon must not end a command on an ASCII terminal, nor a plug-in's print wait for a pipe's buffer to fill.
        sys.stdout.reconfigure(errors="replace", line_buffering=True)
    try:
        app(prog_name="dormouse")
    except SystemExit as ended:
        # Typer exits while it handles a command line that it cannot parse. The error's class differs by version.
        if explain := getattr(ended.__context__, "format_message", None):
            _tell_script(explain(), UsageError.exit_code)
        raise
    except Exception as raised:
        error = _for_people(raised)
        note(f"Error: {error}")
        _tell_script(str(error), error.exit_code)
        sys.exit(error.exit_code)


def _tell_script(error: str, exit_code: int) -> None:
    if "--json" in sys.argv:
        print_json({"error": error, "exit_code": exit_code})


def _for_people(raised: Exception) -> DormouseError:
    error = first_error(raised)
    if isinstance(error, DormouseError):
        return error
    if isinstance(error, OSError) and error.strerror:
        return DormouseError(f"{error.strerror}{f': {error.filename}' if error.filename else ''}.")
    return DormouseError(f"This is a bug in Dormouse; please report it: {describe(error)}")
