"""Which memory notes a tick may see, and where those that it makes are kept. Pure."""

from dataclasses import dataclass
from typing import Any

from dormouse.jobs.job import DueGoals, Job
from dormouse.jobs.rights import HEARTBEAT, Rights


@dataclass(frozen=True, slots=True)
class Scope:
    person: str  # whose conversation it is
    public: bool = False
    goal: int = 0  # of a heartbeat for one goal alone
    with_heartbeats: bool = False  # it sees their notes too, as the owner does
    trusted_only: bool = False
    is_only_goal: bool = False  # so all that heartbeats have noted or asked for is its own

    @property
    def asker(self) -> str:
        return f"goal {self.goal}" if self.goal else self.person

    @property
    def askers_seen(self) -> list[str]:
        return [self.asker, *[self.person] * self.is_only_goal]

    @property
    def columns(self) -> dict[str, Any]:
        """Of a note that is made in it. Only a note with the same ones may be replaced from there."""
        return {"person": self.person, "public": self.public, "goal": self.goal}

    @property
    def condition(self) -> str:
        """SQL on a row of `notes`, with `columns` as its parameters."""
        own = "notes.person = :person AND notes.goal = :goal"
        if self.with_heartbeats:
            own = "notes.person IN (:person, '')"
        elif self.is_only_goal:
            own = "notes.person = :person"
        return f"{own} AND notes.public = :public" + (" AND NOT notes.untrusted" if self.trusted_only else "")


def scope_of(job: Job, person: str, rights: Rights, reading_goal: int = 0, *, is_only_goal: bool = False) -> Scope:
    """A goal that reads outside text has notes of its own, so that it can neither post nor taint the others'."""
    if rights is HEARTBEAT and isinstance(job.request, DueGoals):
        if reading_goal:
            return Scope(person, goal=reading_goal, is_only_goal=is_only_goal)
        return Scope(person, trusted_only=True)
    return Scope(person, job.is_public, with_heartbeats=rights.sees_private)
