"""The `dormouse` command, and the one place where an error becomes a sentence and an exit code."""

import atexit
import gc
import io
import os
import sys
from typing import Annotated

import typer

from dormouse.base.errors import DormouseError, UsageError, describe, first_error
from dormouse.cli.guiding import Commands
from dormouse.cli.options import HomeOption
from dormouse.cli.output import note, print_json

YOUNG_OBJECTS = 10_000  # between two runs of the garbage collector

app = typer.Typer(
    cls=Commands,
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # they would print local variables, and so keys
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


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


def main() -> None:
    # Imports make no garbage. Searching them for some takes a tenth of a start, and a fifth of a short command.
    gc.set_threshold(YOUNG_OBJECTS)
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
