"""Commands for an agent's goals."""

from dataclasses import asdict
from typing import Annotated

from typer import Argument, Option

from dormouse.cli import options as o
from dormouse.cli.output import print_json, result, say, table


def add(
    agent: o.AgentArgument,
    text: Annotated[list[str], Argument(metavar="TEXT", help="What the agent should do.", show_default=False)],
    schedule: Annotated[
        str | None,
        Option(
            metavar="WHEN",
            help='Such as "mon-fri at 9", "every 6 hours", "tomorrow at noon" or cron. Default: each heartbeat.',
        ),
    ] = None,
    priority: Annotated[str, Option(metavar="LEVEL", help="Its priority: high, normal or low.")] = "normal",
    private: Annotated[
        bool, Option("--private", help="Let it see the owner's notes. It can then write only to the owner.")
    ] = False,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Give the agent a goal to work on at heartbeats.

    An agent has at most 50 goals. Each heartbeat at which one is due costs a tick.
    """
    from dormouse.host.status import settings_of
    from dormouse.work.mind import goals

    registry = o.open_to_change(home, agent)
    settings, _ = settings_of(registry.home, registry.get(agent))
    written, zone = goals.NewGoal(" ".join(text), priority, schedule or "", private), settings.schedule.timezone
    with registry.changing(agent) as tx:
        goal = goals.add_written(tx, written, zone, registry.now())
    when = goals.when_due(goal, zone, registry.now())
    due = f"It is due {when}" if goal.schedule else "It is due at each heartbeat until done"
    said = f"Added {'private ' * private}goal {goal.id}. {due}; a heartbeat with a goal due costs a tick."
    result(as_json, asdict(goal) | {"when": when}, said)


def list_(agent: o.AgentArgument, home: o.HomeOption = None, as_json: o.JsonOption = False) -> None:
    """Show the agent's goals."""
    from dormouse.host.status import settings_of
    from dormouse.work.mind import goals

    registry = o.open_registry(home)
    settings, _ = settings_of(registry.home, registry.get(agent))
    with registry.reading(agent) as tx:
        found = {goal: goals.when_due(goal, settings.schedule.timezone, registry.now()) for goal in goals.every(tx)}
    if as_json:
        print_json([asdict(goal) | {"when": when} for goal, when in found.items()])
    elif found:
        cells = [
            (str(goal.id), goal.status + ", private" * goal.private, goal.priority, when, goal.text, goal.progress)
            for goal, when in found.items()
        ]
        table(("ID", "STATUS", "PRIORITY", "WHEN", "GOAL", "PROGRESS"), cells)
    else:
        say(f"No goals, so heartbeats cost nothing. Add one with `dormouse goal add {agent} TEXT`.")


def remove(
    agent: o.AgentArgument,
    goal_id: Annotated[int, Argument(metavar="ID", help="The goal, as `goal list` shows it.", show_default=False)],
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Remove a goal."""
    from dormouse.work.mind import goals

    with o.open_to_change(home, agent).changing(agent) as tx:
        goals.remove(tx, goal_id)
    result(as_json, {"removed": goal_id}, f"Removed goal {goal_id}.")
