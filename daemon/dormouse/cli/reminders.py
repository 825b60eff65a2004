"""Commands for the reminders that an agent sends its owner."""

from dataclasses import asdict
from typing import Annotated

from typer import Argument, Option

from dormouse.cli import options as o
from dormouse.cli.output import print_json, result, say, table


def add(
    agent: o.AgentArgument,
    text: Annotated[list[str], Argument(metavar="TEXT", help="What the owner is sent.", show_default=False)],
    schedule: Annotated[
        str,
        Option(
            "--schedule",
            "--at",
            metavar="WHEN",
            help='Such as "tomorrow at 9", "in 90 minutes", "mon-fri at 9" or cron.',
            show_default=False,
        ),
    ],
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Have the agent send its owner a fixed text at a time.

    A reminder calls no model and costs nothing. If the agent has no owner, it goes to the chat.
    """
    from dormouse.host.status import settings_of
    from dormouse.work.mind import reminders

    registry = o.open_to_change(home, agent)
    settings, _ = settings_of(registry.home, registry.get(agent))
    with registry.changing(agent) as tx:
        new = reminders.add_written(tx, " ".join(text), schedule, settings.schedule.timezone, registry.now())
    when = reminders.when_due(new, settings.schedule.timezone)
    where = "" if settings.owner.pubkey else f" The agent has no owner, so it goes to `dormouse chat {agent}`."
    result(as_json, asdict(new) | {"when": when}, f"Reminder {new.id} is set: {when}.{where}")


def list_(agent: o.AgentArgument, home: o.HomeOption = None, as_json: o.JsonOption = False) -> None:
    """Show the reminders that are still to come."""
    from dormouse.host.status import settings_of
    from dormouse.work.mind import reminders

    registry = o.open_registry(home)
    settings, _ = settings_of(registry.home, registry.get(agent))
    with registry.reading(agent) as tx:
        found = {each: reminders.when_due(each, settings.schedule.timezone) for each in reminders.every(tx)}
    if as_json:
        print_json([asdict(each) | {"when": when} for each, when in found.items()])
    elif found:
        cells = [(str(each.id), when, "(untrusted) " * each.untrusted + each.text) for each, when in found.items()]
        table(("ID", "WHEN", "REMINDER"), cells)
    else:
        say(f'No reminders. Set one with `dormouse reminder add {agent} TEXT --at "tomorrow at 9"`.')


def remove(
    agent: o.AgentArgument,
    reminder_id: Annotated[
        int, Argument(metavar="ID", help="The reminder, as `reminder list` shows it.", show_default=False)
    ],
    home: o.HomeOption = None,
    as_json: o.JsonOption = False,
) -> None:
    """Cancel a reminder."""
    from dormouse.work.mind import reminders

    with o.open_to_change(home, agent).changing(agent) as tx:
        reminders.remove(tx, reminder_id)
    result(as_json, {"removed": reminder_id}, f"Reminder {reminder_id} is cancelled.")
