"""The commands for many agents at once: a move between homes, and a whole home's backup."""

import os
import shlex
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from dormouse.base.errors import AlreadyExistsError, NotFoundError, RelayError, UsageError
from dormouse.cli import options as o
from dormouse.cli.completion import agent_names
from dormouse.cli.output import is_interactive, note, result

if TYPE_CHECKING:
    from dormouse.host.home import Home

_WithoutPlugins = Annotated[
    bool, Option("--without-plugins", help="Go ahead though that home's daemon lacks a plug-in. Its jobs are held.")
]
_SKIPPED_SHOWN = 10


def move(
    agents: Annotated[
        list[str] | None,
        Argument(
            metavar="AGENT",
            help="Names, npubs, or patterns such as 'shop-*'.",
            show_default=False,
            autocompletion=agent_names,
        ),
    ] = None,
    to: Annotated[
        str | None, Option("--to", metavar="DIR", help="The home to move them to. It is made if need be.")
    ] = None,
    count: Annotated[
        int | None, Option("--count", metavar="N", min=1, help="Move only this many, the oldest first.")
    ] = None,
    everyone: Annotated[bool, Option("--all", help="Move every agent.")] = False,
    without_plugins: _WithoutPlugins = False,
    call_off: Annotated[
        bool, Option("--call-off", help="After a move was killed, run the agents that it had stopped here again.")
    ] = False,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Move agents to another home, with all that they hold.

    Either home's daemon may be running. If the command is cut off, run it again to finish. The JSON has `moved`, `to`,
    `skipped` and `lacking_plugins`, or `called_off`.
    """
    from dormouse.host.home import Home
    from dormouse.host.moving import move as moving
    from dormouse.host.moving.choosing import Wanted
    from dormouse.host.moving.obstacles import refuse_overlap

    source = _existing(home)
    if call_off:
        names = moving.call_off(source)
        too_late = "The other home has it by now."
        _tell_of_skipped({each.name: f"{too_late} {moving.how_to_finish(each)}" for each in moving.given_up(source)})
        result(as_json, {"called_off": names}, f"Called off the move of {_agents(len(names))}.")
        return
    if not to:  # an unset shell variable must not mean this folder
        raise UsageError("Name the other home with --to DIR.")
    if ":" in to.partition("/")[0]:  # as scp tells them apart
        raise UsageError(
            "--to takes a folder on this machine. For another machine, move the agents to a new folder and copy that, "
            "or use `dormouse handover`. If the colon is part of a folder's name, begin with ./"
        )
    if everyone == bool(agents or count):
        raise UsageError("Say which agents to move: names, a pattern such as 'shop-*', or --count N; or else --all.")

    def progress(done: int, total: int) -> None:
        if done < total:
            note(f"Moved {done:,} of {total:,}")

    refuse_overlap(source, Home.locate(to))
    target = Home.open(to, option="--to")
    moved = moving.move(source, target, Wanted(agents or (), count), without_plugins=without_plugins, progress=progress)
    _tell_of_skipped(moved.skipped)
    value = {
        "moved": moved.names,
        "to": str(target.path),
        "skipped": moved.skipped,
        "lacking_plugins": moved.lacking_plugins,
    }
    text = f"Moved {_agents(len(moved.names))} to {target.path}."
    result(as_json, value, text + (_what_next(target, moved.lacking_plugins) if moved.names else ""))


def backup(
    file: Annotated[Path, Argument(metavar="FILE", help="The backup to write.", show_default=False)],
    no_password: Annotated[
        bool, Option("--no-password", help="Set no password, so that whoever reads the file has every key.")
    ] = False,
    force: Annotated[bool, Option("--force", help="Replace the file if it exists.")] = False,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Back up the whole home, even while it runs.

    The file holds every agent's key, so it is encrypted with a password, from DORMOUSE_PASSWORD or a prompt. For one
    agent, see `export`. The JSON has `file`, `agents`, `bytes` and `has_password`.
    """
    from dormouse.cli.asking import PASSWORD_VARIABLE, ask_password
    from dormouse.host.home_backup.archive import write_home

    source, file = _existing(home), file.expanduser()
    if (name := str(file).lower()) in os.listdir(source.agents):
        raise UsageError(
            f"`backup` writes the whole home to a file, such as home.backup. For {name} alone: "
            f"`dormouse export {name} FILE`."
        )
    if (file.exists() and not file.is_file()) or not file.parent.is_dir():
        raise UsageError(f"Cannot write {file}. Name a file in a folder that exists, such as home.backup.")
    if file.exists() and not force:
        raise AlreadyExistsError(f"{file} exists. Choose another name, or add --force.")
    password = None if no_password else ask_password(confirm=True, question="Password for the backup")
    if not (password or no_password):
        how = "Give a password" if is_interactive() else f"Set {PASSWORD_VARIABLE}"
        raise UsageError(f"The backup holds every agent's key. {how}, or add --no-password.")
    count = write_home(source, file, password, int(time.time()))
    size = file.stat().st_size
    value = {"file": str(file), "agents": count, "bytes": size, "has_password": bool(password)}
    opens = "opens it with its password" if password else "opens it. It has no password, so guard it as you do the keys"
    result(as_json, value, f"Wrote {file}: {_agents(count)}, {size / 1000:,.0f} kB. `dormouse restore` {opens}.")


def restore(
    file: Annotated[Path, Argument(metavar="FILE", help="A backup made by `backup`.", show_default=False)],
    take_over: Annotated[
        bool, Option("--take-over", help="Also restore agents that have been moved or revived elsewhere since.")
    ] = False,
    offline: Annotated[
        bool, Option("--offline", help="Ask no relay. The backup then replaces any later state that they hold.")
    ] = False,
    without_plugins: _WithoutPlugins = False,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Bring back the agents of a home's backup.

    Each catches up with what its relays have saved since, so that it answers and pays nothing twice. Agents that this
    home has are left as they are. It exits 4 if some agent's relays did not answer, or 2 if a file left in its folder
    is damaged; run it again for those. The JSON has `restored`, `caught_up`, `skipped` and `lacking_plugins`.
    """
    from dormouse.cli.asking import ask_password
    from dormouse.host.home import Home
    from dormouse.host.home_backup.restoring import Choices, restore_home
    from dormouse.host.moving.obstacles import listed

    target = Home.open(home)
    choices = Choices(take_over, offline, without_plugins)
    done = restore_home(file.expanduser(), target, lambda: ask_password(confirm=False), choices, note)
    _tell_of_skipped(done.skipped | done.damaged | done.failed)
    if done.silent_relays:
        note(f"Warning: these did not answer, and may hold a later state: {listed(done.silent_relays)}")
    text = f"Restored {_agents(len(done.names))} to {target.path}."
    if done.failed:
        raise RelayError(
            f"{text} These are not restored, since their latest state is unknown: {listed(done.failed)}. "
            "Run the command again, or add --offline to take them as the backup has them."
        )
    if done.damaged:
        raise UsageError(
            f"{text} These are not restored, because of a damaged file: {listed(done.damaged)}. "
            "Mend each, or move it away to take the backup's copy. Then run the command again."
        )
    if done.caught_up:
        text += f" Relays had a later state of {len(done.caught_up):,}."
    value = {
        "restored": done.names,
        "caught_up": done.caught_up,
        "skipped": done.skipped,
        "lacking_plugins": done.lacking_plugins,
    }
    result(as_json, value, text + (_what_next(target, done.lacking_plugins) if done.names else ""))


def _existing(home: Path | None) -> "Home":
    """A slip in --home must not look like a home with no agents."""
    from dormouse.host.home import Home

    found = Home.locate(home)
    if not (found.path.is_dir() and Home.open(found.path).database.exists()):
        raise NotFoundError(f"There is no home at {found.path}. Name one with --home.")
    return found


def _agents(count: int) -> str:
    return f"{count:,} agent{'' if count == 1 else 's'}"


def _tell_of_skipped(skipped: Mapping[str, str]) -> None:
    for name in sorted(skipped)[:_SKIPPED_SHOWN]:
        note(f"Left out {name}: {skipped[name]}")
    if len(skipped) > _SKIPPED_SHOWN:
        note(f"Left out {len(skipped) - _SKIPPED_SHOWN:,} more.")


def _what_next(home: "Home", lacking_plugins: Sequence[str]) -> str:
    from dormouse.host.pulse import read_pulse

    held = f"\nJobs for these plug-ins are held until a daemon there has them: {', '.join(lacking_plugins)}."
    run = shlex.join(["dormouse", "run", "--home", str(home.path)])
    start = "Its daemon picks them up." if read_pulse(home) else f"Messages wait on the relays until `{run}`."
    return f"\n{start}{held if lacking_plugins else ''}"
