"""Adding or rewording a goal, as an action that may wait for the owner's approval."""

from dataclasses import replace
from typing import ClassVar, Literal

from dormouse.base.text import quoted
from dormouse.books import wording
from dormouse.config.schedules import Schedule, parse_schedule, timing
from dormouse.config.settings import Settings
from dormouse.config.zones import local_time
from dormouse.jobs.rights import Act
from dormouse.store.connection import Tx
from dormouse.work.mind import goals
from dormouse.work.mind.action_base import BaseAction, Result


class WriteGoal(BaseAction):
    act: ClassVar[Act] = Act.WRITE_GOAL
    kind: Literal["goal"] = "goal"
    goal_id: int | None = None  # None for a new one
    text: str
    priority: str
    schedule: str | None
    start_at: int = 0  # of a new one
    private: bool = False
    budget_sats: int = 0  # of a new one; no action changes a budget
    next_at: int = 0  # as it was foreseen when asked; 0 for at once

    def describe(self, settings: Settings) -> str:
        kind = "private goal" if self.private else "goal"
        verb = f"Add a {kind}" if self.goal_id is None else f"Reword {kind} {self.goal_id}"
        when = self._when(self.next_at, settings.schedule.timezone)
        budget = f", a budget of {wording.sats(self.budget_sats, settings)}" if self.budget_sats else ""
        return f"{verb} ({self.priority} priority, {when}{budget}): {quoted(self.text)}"

    def _gist(self) -> tuple[str, str]:
        return "a new goal" if self.goal_id is None else f"a change to goal {self.goal_id}", self.text

    def performed(self, settings: Settings, now: int) -> Result:
        due_at = self.next_at if self.next_at > now else goals.first_due(self._schedule, now)
        is_timed = self.schedule or due_at > now
        when = f" It is due {self._when(due_at, settings.schedule.timezone)}." if is_timed else ""
        return Result(f"The goal is saved.{when}", effect=lambda tx: self.write(tx, now))

    def write(self, tx: Tx, now: int) -> None:
        schedule = self._schedule
        if self.goal_id is None:
            new = goals.add(tx, self.text, now, priority=self.priority, schedule=schedule, private=self.private)
            new = goals.with_budget(new, self.budget_sats)
            goals.save(tx, replace(new, due_at=goals.first_due(schedule, max(now, self.start_at))))
            return
        old = goals.get(tx, self.goal_id)
        new = replace(old, text=self.text, priority=self.priority, private=old.private or self.private)
        if self.text != old.text:  # what it read was for another task
            new = replace(new, reads=False, untrusted=False, progress="" if old.untrusted else old.progress)
        if self.schedule != old.schedule:
            new = replace(new, schedule=self.schedule, due_at=goals.first_due(schedule, now))
            if schedule and old.status == "done":
                goals.check_room(tx)
                new = replace(new, status="active")
        goals.save(tx, new)

    @property
    def _schedule(self) -> Schedule | None:
        return parse_schedule(self.schedule) if self.schedule else None

    def _when(self, due_at: int, zone: str) -> str:
        if self.schedule:
            return timing(self.schedule, due_at, zone) if due_at else f"{self.schedule}, first at the next heartbeat"
        return "at each heartbeat" + (f", next {local_time(due_at, zone)}" if due_at else "")
