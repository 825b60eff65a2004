"""Commands for an agent's goals."""

from typing import Annotated

from typer import Argument, Option

from dormouse.cli import options as o
from dormouse.cli.output import print_json, result, say, table

_Id = Annotated[int, Argument(metavar="ID", help="The goal, as `goal list` shows it.", show_default=False)]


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
    budget: Annotated[
        str | None, Option(metavar="SATS", help="The most that its thinking, payments and fees may cost in all.")
    ] = None,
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
    budget_sats, zone = 0 if budget is None else goals.parse_budget(budget), settings.schedule.timezone
    written = goals.NewGoal(" ".join(text), priority, schedule or "", private, budget_sats)
    with registry.changing(agent) as tx:
        goal = goals.add_written(tx, written, zone, registry.now())
    when = goals.when_due(goal, zone, registry.now())
    due = f"It is due {when}" if goal.schedule else "It is due at each heartbeat until done"
    said = f"Added {'private ' * private}goal {goal.id}. {due}; a heartbeat with a goal due costs a tick."
    said += f" It may cost {budget_sats:,} sats in all." if budget_sats else ""
    result(as_json, goals.as_json(goal, zone, registry.now()), said)


def list_(agent: o.AgentArgument, home: o.HomeOption = None, as_json: o.JsonOption = False) -> None:
    """Show the agent's goals."""
    from dormouse.host.status import settings_of
    from dormouse.work.mind import goals

    registry = o.open_registry(home)
    settings, _ = settings_of(registry.home, registry.get(agent))
    with registry.reading(agent) as tx:
        found = {goal: goals.when_due(goal, settings.schedule.timezone, registry.now()) for goal in goals.every(tx)}
    if as_json:
        print_json([goals.as_json(goal, settings.schedule.timezone, registry.now()) for goal in found])
    elif found:
        has_budgets = any(goal.budget_msat for goal in found)
        cells = [
            (str(goal.id), goal.status + ", private" * goal.private, goal.priority, when)
            + (goal.spending,) * has_budgets
            + (goal.text, goal.progress)
            for goal, when in found.items()
        ]
        table(("ID", "STATUS", "PRIORITY", "WHEN", *["BUDGET"] * has_budgets, "GOAL", "PROGRESS"), cells)
    else:
        say(f"No goals, so heartbeats cost nothing. Add one with `dormouse goal add {agent} TEXT`.")


def budget(
    agent: o.AgentArgument,
    goal_id: _Id,
    sats: Annotated[str, Argument(metavar="SATS", help="The new total, or none.", show_default=False)],
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Set or lift a goal's budget.

    What it has spent of an earlier budget still counts.
    """
    from dormouse.host.status import settings_of
    from dormouse.work.mind import goals

    budget_sats, registry = goals.parse_budget(sats), o.open_to_change(home, agent)
    settings, _ = settings_of(registry.home, registry.get(agent))
    with registry.changing(agent) as tx:
        goal = goals.set_budget(tx, goal_id, budget_sats)
    result(as_json, goals.as_json(goal, settings.schedule.timezone, registry.now()), goals.budget_news(goal))


def remove(
    agent: o.AgentArgument,
    goal_id: _Id,
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Remove a goal."""
    from dormouse.work.mind import goals

    with o.open_to_change(home, agent).changing(agent) as tx:
        goals.remove(tx, goal_id)
    result(as_json, {"removed": goal_id}, f"Removed goal {goal_id}.")
