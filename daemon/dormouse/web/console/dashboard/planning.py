"""The calls for an agent's goals and reminders. Their times are worded in the owner's zone, not the browser's."""

from dataclasses import asdict
from typing import Any

from starlette.requests import Request

from dormouse.config.schedules import parse_schedule
from dormouse.store.connection import Tx
from dormouse.web.console.api import NumberedPath, Text, about, read_body, read_path
from dormouse.web.console.backend import Backend
from dormouse.work.mind import goals, reminders


class _Goal(Text):
    schedule: str | None = None
    priority: goals.Priority = goals.Priority.NORMAL
    private: bool = False
    budget_sats: int | str | None = None


class _Reminder(Text):
    schedule: str


async def add_goal(backend: Backend, request: Request) -> object:
    asked = await read_body(request, _Goal)

    def add(tx: Tx) -> dict[str, Any]:
        zone, now = backend.settings(tx).schedule.timezone, backend.now()
        with about("schedule"):
            when = (asked.schedule or "").strip()
            schedule = parse_schedule(when, zone, now) if when else None
        with about("budget_sats"):
            sats = 0 if asked.budget_sats in (None, "") else goals.parse_budget(str(asked.budget_sats))
        with about("text"):
            goal = goals.add(
                tx, asked.text, now, priority=asked.priority, schedule=schedule, private=asked.private, budget_sats=sats
            )
        return goals.as_json(goal, zone, now)

    return await backend.change(request.path_params["agent"], add)


async def remove_goal(backend: Backend, request: Request) -> object:
    path = read_path(request, NumberedPath)
    await backend.change(path.agent, lambda tx: goals.remove(tx, path.id))
    return {"removed": path.id}


def _of_reminder(reminder: reminders.Reminder, zone: str) -> dict[str, Any]:
    return asdict(reminder) | {"when": reminders.when_due(reminder, zone)}


async def every_reminder(backend: Backend, request: Request) -> object:
    def look(tx: Tx) -> dict[str, Any]:
        settings = backend.settings(tx)
        zone = settings.schedule.timezone
        found = [_of_reminder(each, zone) for each in reminders.every(tx)]
        return {"reminders": found, "timezone": zone, "has_owner": bool(settings.owner.pubkey)}

    return await backend.read(request.path_params["agent"], look)


async def add_reminder(backend: Backend, request: Request) -> object:
    asked = await read_body(request, _Reminder)

    def add(tx: Tx) -> dict[str, Any]:
        zone, now = backend.settings(tx).schedule.timezone, backend.now()
        with about("schedule"):
            parse_schedule(asked.schedule, zone, now, for_reminder=True)
        with about("text"):
            return _of_reminder(reminders.add_written(tx, asked.text, asked.schedule, zone, now), zone)

    return await backend.change(request.path_params["agent"], add)


async def cancel_reminder(backend: Backend, request: Request) -> object:
    path = read_path(request, NumberedPath)
    await backend.change(path.agent, lambda tx: reminders.remove(tx, path.id))
    return {"removed": path.id}
