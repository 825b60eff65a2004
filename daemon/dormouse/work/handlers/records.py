"""What an agent knows of its plug-ins: their names and their handlers' names, and never their code.

Jobs are made from these, so a command makes the same ones as the daemon, and a revived agent knows what it lacks.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace

from dormouse.base.errors import NotFoundError
from dormouse.config.identity import Identity
from dormouse.config.schedules import parse_schedule
from dormouse.jobs import inbox, notices, parking
from dormouse.jobs.job import Line
from dormouse.plugins.base import Event, Plugins
from dormouse.store import agents
from dormouse.store.connection import Tx
from dormouse.work.skills import known_tools

_KEY = "plugins"
_TOPIC = "lacking plug-ins"


@dataclass(frozen=True, slots=True)
class HandlerRecord:
    name: str
    event: str
    schedule: str = ""
    due_at: int = 0  # 0 once its schedule has ended


@dataclass(frozen=True, slots=True)
class PluginRecord:
    name: str
    loaded_in: int | None  # the agent's epoch; None if the operator has since started it without this plug-in
    handlers: tuple[HandlerRecord, ...] = ()


def every(tx: Tx) -> list[PluginRecord]:
    return [
        PluginRecord(row["name"], row["loaded_in"], tuple(HandlerRecord(**each) for each in row["handlers"]))
        for row in agents.get_value(tx, _KEY) or ()
    ]


def save(tx: Tx, records: list[PluginRecord]) -> None:
    if records != every(tx):
        agents.set_value(tx, _KEY, list(map(asdict, records)))


def handlers_for(tx: Tx, event: Event) -> list[str]:
    return [handler.name for record in every(tx) for handler in record.handlers if handler.event == event]


def lacking(tx: Tx) -> list[str]:
    return [record.name for record in every(tx) if record.loaded_in != agents.load(tx).epoch]


def note_start(tx: Tx, plugins: Plugins, identity: Identity, now: int) -> list[str]:
    """Returns warnings.

    The handlers that an earlier life had keep getting jobs, which are held. Those that the operator left out get none.
    """
    for name in {*plugins.names, *(tool.plugin or tool.name for tool in plugins.tools)}:
        parking.release(tx, name)
    before = every(tx)
    if not (before or plugins.names):
        return []
    epoch, zone = agents.load(tx).epoch, identity.settings.schedule.timezone
    dates = {(each.name, each.schedule): each.due_at for record in before for each in record.handlers}

    def handlers_of(plugin: str) -> Iterator[HandlerRecord]:
        for handler in plugins.handlers:
            if handler.plugin == plugin and not handler.schedule:
                yield HandlerRecord(handler.name, handler.event)
            elif handler.plugin == plugin:
                schedule = parse_schedule(handler.schedule, zone)
                due_at = dates.get((handler.name, str(schedule))) or schedule.next_after(now) or 0
                yield HandlerRecord(handler.name, handler.event, str(schedule), due_at)

    records, warnings = [PluginRecord(name, epoch, tuple(handlers_of(name))) for name in plugins.names], []
    for record in before:
        if record.name in plugins.names:
            continue
        if record.loaded_in not in (None, epoch):
            records.append(record)
        elif _has_jobs(tx, record.name) or known_tools.is_needed(tx, record.name):
            records.append(PluginRecord(record.name, None))
        else:
            known_tools.forget(tx, record.name)
            warnings.append(f"It ran with the plug-in {record.name} before, and now runs without.")
    save(tx, records)
    if advice := list(problems(tx)):
        notices.tell_owner_once(tx, identity, _TOPIC, f"{epoch} {lacking(tx)}", "\n\n".join(advice), now)
    return warnings + advice


def drop(tx: Tx, name: str) -> int:
    """The agent goes on without a plug-in that it lacks. Returns how many jobs were held for it."""
    found = next((each for each in lacking(tx) if each.lower() == name.strip().lower().removesuffix(".py")), None)
    if found is None:
        listed = ", ".join(lacking(tx)) or "none"
        raise NotFoundError(
            f"The agent lacks no plug-in of that name. It lacks: {listed}. "
            "To stop using one that is loaded, start the daemon without it."
        )
    save(tx, [record for record in every(tx) if record.name != found])
    known_tools.forget(tx, found)
    return parking.release(tx, found)


def set_due(tx: Tx, handler: HandlerRecord, due_at: int) -> None:
    def updated(record: PluginRecord) -> PluginRecord:
        handlers = tuple(replace(each, due_at=due_at) if each == handler else each for each in record.handlers)
        return replace(record, handlers=handlers)

    save(tx, list(map(updated, every(tx))))


def problems(tx: Tx) -> Iterator[str]:
    for name in lacking(tx):
        agent = agents.load(tx).name
        yield (
            f"{agent} lacks the plug-in {name}, so its jobs are held. Start the daemon with --plugin, "
            f"or go on without it: `dormouse plugin drop {agent} {name}`."
        )


def plugin_of(handler_name: str) -> str:
    return handler_name.rpartition(":")[0]


def _has_jobs(tx: Tx, plugin: str) -> bool:
    calls = (job.request for job in inbox.select(tx, "line = :line", line=Line.HANDLER))
    return bool(parking.held_for(tx, plugin)) or any(
        plugin in map(plugin_of, getattr(call, "handlers", ())) for call in calls
    )
