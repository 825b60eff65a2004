"""What the agent works on at its heartbeats."""

from dataclasses import asdict, dataclass, fields, replace
from enum import StrEnum
from typing import Any

from dormouse.base.amounts import parse_sats
from dormouse.base.errors import NotFoundError, UsageError
from dormouse.config.schedules import Every, Once, Schedule, parse_schedule, timing
from dormouse.config.zones import local_time
from dormouse.nostr.events import clean_text
from dormouse.store import agents
from dormouse.store.agents import MSAT_PER_SAT, sats_rounded_up
from dormouse.store.connection import Tx
from dormouse.work.mind.due_dates import DueDateSet

MAX_GOALS = 50  # that are not done
MAX_GOAL_CHARS = 2000
MAX_PROGRESS_CHARS = 500
DONE_KEPT = 50
MAX_BUDGET_SATS = 100_000_000


class Priority(StrEnum):
    HIGH = "high"
    NORMAL = "normal"
    LOW = "low"


@dataclass(frozen=True, slots=True)
class Goal:
    id: int
    text: str
    created_at: int
    priority: str = Priority.NORMAL
    status: str = "active"  # or "done"
    progress: str = ""
    untrusted: bool = False  # of the progress; the text is always the owner's, or approved
    schedule: str | None = None
    due_at: int = 0
    worked_at: int = 0
    private: bool = False  # it sees the owner's notes, and writes only to the owner
    reads: bool = False  # a tick for it has read outside text
    budget_msat: int = 0  # in all; 0 for none
    spent_msat: int = 0  # of it, as books/goal_budgets.py counts
    used_up: bool = False  # the owner has been told, and it rests until they set a new budget

    def is_due(self, now: int) -> bool:
        return self.status == "active" and self.due_at <= now and not self.used_up

    @property
    def spending(self) -> str:
        """Empty if it has no budget."""
        spent = f"{sats_rounded_up(self.spent_msat):,} of {self.budget_msat // MSAT_PER_SAT:,} sats spent"
        return spent + ", used up" * self.used_up if self.budget_msat else ""


@dataclass(frozen=True, slots=True)
class NewGoal:
    text: str
    priority: str = Priority.NORMAL
    schedule: str = ""  # as written, so perhaps without its time zone
    private: bool = False
    budget_sats: int = 0


_COLUMNS = ", ".join(field.name for field in fields(Goal))


def every(tx: Tx) -> list[Goal]:
    found = (Goal(*row) for row in tx.rows(f"SELECT {_COLUMNS} FROM goals WHERE agent = :agent ORDER BY id"))
    return [
        replace(g, untrusted=bool(g.untrusted), private=bool(g.private), reads=bool(g.reads), used_up=bool(g.used_up))
        for g in found
    ]


def as_json(goal: Goal, zone: str, now: int) -> dict[str, Any]:
    budget = {"budget_sats": goal.budget_msat // MSAT_PER_SAT or None, "spent_sats": sats_rounded_up(goal.spent_msat)}
    return asdict(goal) | budget | {"when": when_due(goal, zone, now)}


def active(tx: Tx) -> list[Goal]:
    """The most pressing first: by priority, then whichever has waited longest for a turn."""
    found = [goal for goal in every(tx) if goal.status == "active"]
    return sorted(found, key=lambda goal: (list(Priority).index(Priority(goal.priority)), goal.worked_at))


def get(tx: Tx, goal_id: int) -> Goal:
    for goal in every(tx):
        if goal.id == goal_id:
            return goal
    raise NotFoundError(f"There is no goal {goal_id}. List the goals to see their numbers.")


def clean_goal(text: str) -> str:
    text = " ".join(clean_text(text).split())
    if not 0 < len(text) <= MAX_GOAL_CHARS:
        raise UsageError(f"A goal needs between 1 and {MAX_GOAL_CHARS} characters.")
    return text


def parse_priority(text: str) -> Priority:
    try:
        return Priority(text.strip().lower())
    except ValueError:
        raise UsageError("A goal's priority is high, normal or low.") from None


def parse_budget(text: str) -> int:
    """In sats, and 0 for `none`. A typed 0 is refused, since it could mean either nothing or no limit."""
    if text.strip().rstrip(".!").lower() in ("none", "off"):
        return 0
    if not 0 < (sats := parse_sats(text) or 0) <= MAX_BUDGET_SATS:
        raise UsageError(f"A budget is a whole number of sats from 1 to {MAX_BUDGET_SATS:,}, such as 2000, or none.")
    return sats


def with_budget(goal: Goal, sats: int) -> Goal:
    """A new total, against which what is spent still counts."""
    return replace(goal, budget_msat=sats * MSAT_PER_SAT, used_up=False)


def set_budget(tx: Tx, goal_id: int, sats: int) -> Goal:
    save(tx, goal := with_budget(get(tx, goal_id), sats))
    return goal


def budget_news(goal: Goal) -> str:
    return f"Goal {goal.id} has {goal.spending or 'no budget now'}."


def drafted(written: NewGoal, zone: str, now: int) -> Goal:
    """As it would be added now, but for its id. Raises UsageError."""
    schedule = parse_schedule(written.schedule, zone, now) if written.schedule.strip() else None
    goal = _new(written.text, now, parse_priority(written.priority), schedule, private=written.private)
    return with_budget(goal, written.budget_sats)


def add_written(tx: Tx, goal: NewGoal, zone: str, now: int) -> Goal:
    return _insert(tx, drafted(goal, zone, now))


def add(
    tx: Tx,
    text: str,
    now: int,
    *,
    priority: str = Priority.NORMAL,
    schedule: Schedule | None = None,
    private: bool = False,
    budget_sats: int = 0,
) -> Goal:
    return _insert(tx, with_budget(_new(text, now, priority, schedule, private=private), budget_sats))


def _new(text: str, now: int, priority: str, schedule: Schedule | None, *, private: bool) -> Goal:
    stored, due_at = str(schedule) if schedule else None, first_due(schedule, now)
    return Goal(0, clean_goal(text), now, priority, schedule=stored, due_at=due_at, private=private)


def _insert(tx: Tx, goal: Goal) -> Goal:
    check_room(tx)
    # Never reused, so that repeating a removal cannot hit another goal.
    goal = replace(goal, id=(agents.get_value(tx, "last_goal_id") or 0) + 1)
    agents.set_value(tx, "last_goal_id", goal.id)
    save(tx, goal)
    for old in [each for each in every(tx) if each.status == "done"][:-DONE_KEPT]:
        remove(tx, old.id)
    return goal


def check_room(tx: Tx) -> None:
    if len(active(tx)) >= MAX_GOALS:
        raise UsageError(f"An agent has at most {MAX_GOALS} goals. Remove one first.")


def first_due(schedule: Schedule | None, now: int) -> int:
    """Also now if its one time has passed, as it can while an approval waits."""
    return now if schedule is None or isinstance(schedule, Every) else schedule.next_after(now) or now


def is_one_time(goal: Goal) -> bool:
    return goal.schedule is not None and isinstance(parse_schedule(goal.schedule), Once)


def one_times(tx: Tx) -> list[int]:
    """When the goals that name one time are due. Not those put off, or a page could have a tick every second."""
    sql = "SELECT schedule, due_at FROM goals WHERE agent = :agent AND status = 'active' AND schedule LIKE 'once %'"
    return [due_at for schedule, due_at in tx.rows(sql) if parse_schedule(schedule).next_after(0) == due_at]


def when_due(goal: Goal, zone: str, now: int) -> str:
    if goal.schedule:
        return timing(goal.schedule, goal.due_at if goal.status == "active" else None, zone)
    is_put_off = goal.status == "active" and goal.due_at > now
    return "each heartbeat" + (f", next {local_time(goal.due_at, zone)}" if is_put_off else "")


def save(tx: Tx, goal: Goal) -> None:
    tx.insert("goals", asdict(goal), on_conflict="REPLACE")
    if is_one_time(goal):
        tx.emit(DueDateSet())
    tx.save()


def mark_worked(tx: Tx, goal_ids: list[int], due_by: int, now: int) -> None:
    """A heartbeat has had these, as due by then. One with a schedule rests or ends; any other stays due."""
    for goal in every(tx):
        if goal.id in goal_ids:
            has_had_turn = goal.schedule and goal.due_at <= due_by
            save(tx, replace(_after_turn(goal, now) if has_had_turn else goal, worked_at=now))


def _after_turn(goal: Goal, now: int) -> Goal:
    schedule = parse_schedule(goal.schedule or "")
    # An interval counts from when it was due, so that waiting for a heartbeat does not add up.
    due_at = schedule.next_after(goal.due_at)
    if due_at is None or due_at <= now:
        due_at = schedule.next_after(now)
    return replace(goal, status="done") if due_at is None else replace(goal, due_at=due_at)


def remove(tx: Tx, goal_id: int) -> None:
    tx.execute("DELETE FROM goals WHERE agent = :agent AND id = :id", id=get(tx, goal_id).id)
    tx.save()
