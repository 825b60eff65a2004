"""Commands that show what is stored. They need no network."""

from typing import Annotated

from typer import Option

from dormouse.base.errors import DormouseError, UsageError
from dormouse.cli import options as o
from dormouse.cli.completion import one_of
from dormouse.cli.output import note, print_json, result, say, table
from dormouse.lifecycle import LifecycleState


def list_(
    state: Annotated[
        str | None,
        Option(
            "--state", metavar="STATE", help="Only the agents in this state.", autocompletion=one_of(LifecycleState)
        ),
    ] = None,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
    brief: Annotated[
        bool, Option("--brief", help="With --json: only state, balance and runway. Much quicker for a large fleet.")
    ] = False,
) -> None:
    """Show every agent with its state and runway.

    Each row also has the agent's balance and npub, and says so if the agent is not running.
    """
    from dormouse.cli import cards
    from dormouse.host.status import every_status, every_summary

    wanted = None if state is None else _parse_state(state)
    registry = o.open_registry(home)
    rows = (every_status if as_json and not brief else every_summary)(registry.home, wanted)
    if as_json:
        print_json(rows)
    elif rows:
        has_daemon = cards.has_daemon(registry)
        cells = [
            (
                row["name"],
                cards.state_text(row, should_run=has_daemon),
                cards.sats_text(row, "balance_sats"),
                cards.runway_text(row),
                row["npub"],
            )
            for row in rows
        ]
        table(("NAME", "STATE", "BALANCE", "RUNWAY", "NPUB"), cells, right=("BALANCE", "RUNWAY"))
        if not has_daemon:
            note("No daemon is running, so no agent answers. Start one with `dormouse run`.")
    else:
        say(f"No agent is {wanted.label}." if wanted else "No agents yet. Make one with `dormouse spawn NAME`.")


def status(agent: o.AgentArgument, home: o.HomeOption = None, as_json: o.JsonOption = False) -> None:
    """Show an agent's state, money, relays and what needs attention."""
    from dormouse.cli import cards

    registry = o.open_registry(home)
    found = cards.status(registry, agent)
    result(as_json, found, cards.status_card(found, has_daemon=cards.has_daemon(registry)))


def health(home: o.HomeOption = None, as_json: o.JsonOption = False) -> None:
    """Exit 0 if the daemon of this home is alive.

    A daemon is alive if it holds the home, has shown a pulse in the last 30 seconds, and can write its database.
    """
    from dormouse.host.home import Home
    from dormouse.host.pulse import read_pulse

    pulse = read_pulse(Home.open(home))
    if pulse is None:
        raise DormouseError("No daemon is running on this home. Start one with `dormouse run`.")
    if pulse.trouble:
        raise DormouseError(pulse.trouble)
    result(as_json, {"alive": True, "pid": pulse.pid}, f"The daemon is alive (process {pulse.pid}).")


def _parse_state(text: str) -> LifecycleState:
    letters = "".join(filter(str.isalpha, text.lower()))
    for state in LifecycleState:
        if state.label.lower() == letters:
            return state
    raise UsageError(f"--state is one of: {', '.join(LifecycleState)}.")
