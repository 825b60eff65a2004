"""A file to spawn an agent from: settings as in agent.toml, and goals."""

from dataclasses import dataclass
from pathlib import Path

from dormouse.config.parsing import Changes, clean, flatten
from dormouse.config.settings_file import read_sections
from dormouse.errors import UsageError
from dormouse.schedules import parse_schedule
from dormouse.store.goals import MAX_GOALS, NewGoal, clean_goal, parse_priority

_GOAL_KEYS = ("text", "schedule", "priority")
_GOAL_SHAPE = 'Write each goal as [[goals]] on a line, and below it text = "...", with schedule and priority if wanted.'


@dataclass(frozen=True, slots=True)
class Template:
    changes: Changes
    goals: tuple[NewGoal, ...]


def read_template(path: Path) -> Template:
    sections = read_sections(path)
    try:
        written = sections.pop("goals", [])
        if not isinstance(written, list) or "goal" in sections:
            raise UsageError(_GOAL_SHAPE)
        if len(written) > MAX_GOALS:
            raise UsageError(f"An agent has at most {MAX_GOALS} goals.")
        return Template(flatten(clean(sections)), tuple(map(_goal, written)))
    except UsageError as error:
        raise UsageError(f"In {path}: {error}") from None


def _goal(table: object) -> NewGoal:
    if not isinstance(table, dict) or not all(key in _GOAL_KEYS and isinstance(v, str) for key, v in table.items()):
        raise UsageError(_GOAL_SHAPE)
    if schedule := table.get("schedule", "").strip():
        parse_schedule(schedule)  # read again at spawning, when the time zone is settled
    return NewGoal(clean_goal(table.get("text", "")), parse_priority(table.get("priority", "normal")), schedule)
