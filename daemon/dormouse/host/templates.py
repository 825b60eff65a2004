"""A file to spawn an agent from: settings as in agent.toml, goals and watches."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from dormouse.base.errors import UsageError
from dormouse.config.parsing import Changes, clean, flatten
from dormouse.config.schedules import check_schedule
from dormouse.config.settings_file import read_sections
from dormouse.work.mind.goals import MAX_GOALS, NewGoal, clean_goal, parse_budget, parse_priority

if TYPE_CHECKING:
    from dormouse.work.watches.written import NewWatch

EXAMPLES = Path(__file__).parent / "examples"  # links to config/, and copies in a wheel

_GOAL_KEYS = {"text": str, "schedule": str, "priority": str, "private": bool, "budget_sats": int}
_GOAL_SHAPE = (
    'Write each goal as [[goals]] on a line, and below it text = "...", with schedule, priority and private if wanted. '
    "A budget is written as budget_sats = 2000."
)


@dataclass(frozen=True, slots=True)
class Template:
    changes: Changes
    goals: tuple[NewGoal, ...]
    watches: tuple["NewWatch", ...] = ()


def find_template(path: Path) -> Path:
    """A file, or else one of the agents that come with Dormouse, as `digest` or `config/digest.toml`."""
    if path.is_file() or path.parent not in (Path(), Path("config")):
        return path
    examples = {example.stem: example for example in sorted(EXAMPLES.glob("*.toml"))}
    if found := examples.get(path.name.lower().removesuffix(".toml")):
        return found
    raise UsageError(f"There is no file {path}. Name one, or an agent that comes with Dormouse: {', '.join(examples)}.")


def read_template(path: Path) -> Template:
    sections = read_sections(path)
    try:
        written = sections.pop("goals", [])
        if not isinstance(written, list) or "goal" in sections:
            raise UsageError(_GOAL_SHAPE)
        if len(written) > MAX_GOALS:
            raise UsageError(f"An agent has at most {MAX_GOALS} goals.")
        watches: tuple[NewWatch, ...] = ()
        if "watches" in sections or "watch" in sections:
            from dormouse.work.watches.tables import read_tables

            watches = read_tables(None if "watch" in sections else sections.pop("watches"))
        return Template(flatten(clean(sections)), tuple(map(_goal, written)), watches)
    except UsageError as error:
        raise UsageError(f"In {path}: {error}") from None


def _goal(table: object) -> NewGoal:
    if not isinstance(table, dict) or not all(isinstance(v, _GOAL_KEYS.get(key, ())) for key, v in table.items()):
        raise UsageError(_GOAL_SHAPE)
    if schedule := table.get("schedule", "").strip():
        check_schedule(schedule)  # read again at spawning, when the time zone is settled
    priority = parse_priority(table.get("priority", "normal"))
    budget_sats = parse_budget(str(table.get("budget_sats", "none")))
    return NewGoal(clean_goal(table.get("text", "")), priority, schedule, table.get("private", False), budget_sats)
