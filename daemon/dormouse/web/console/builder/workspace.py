"""One skill or draft as the builder holds it.

A saved skill's workspace has the skill's name as its id. A draft that was never saved has a number, which no skill's
name can be.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from dormouse.base.errors import NotFoundError, UsageError
from dormouse.config.schedules import parse_schedule
from dormouse.skills.checks import check_name, problems
from dormouse.skills.file_format import parse_skill
from dormouse.skills.graph import Library, Skill, plain_name
from dormouse.skills.runs import Run, RunState
from dormouse.web.console.builder import machine
from dormouse.web.console.builder.machine import Action, Facts, State
from dormouse.work.skills.workspaces import WorkspaceRow

_DRAFT_ID = re.compile(r"[0-9]{1,20}")
_ENDINGS = {RunState.COMPLETED: Action.COMPLETE, RunState.ERROR: Action.FAIL, RunState.CANCELLED: Action.CANCEL}


@dataclass(frozen=True, slots=True, repr=False)
class Workspace:
    id: str
    library: Library
    state: State = State.INITIAL
    skill: Skill = Skill()  # noqa: RUF009 (it is frozen)
    revision: int = 0
    run: Run | None = None

    @classmethod
    def of(cls, workspace_id: str, library: Library, row: WorkspaceRow | None, run: Run | None) -> Self:
        """Commands change skills, and runs end, while no page looks; so the stored state is brought up to date."""
        revision = row.revision if row else 0
        if row and row.draft:
            draft, saved = parse_skill(row.draft), library.get(workspace_id)
            is_untouched = row.state == State.DRAFT and draft == saved
            state = State.DRAFT if is_untouched else machine.shape(facts_of(draft, library))
            return cls(workspace_id, library, state, draft, revision, run)
        if workspace_id in library:
            state = State(row.state) if row and run else State.SAVED
            if state is State.EXECUTING and run and run.state in _ENDINGS:
                state = machine.step(state, _ENDINGS[run.state], Facts()).state
            return cls(workspace_id, library, state, library[workspace_id], revision, run)
        if _DRAFT_ID.fullmatch(workspace_id):
            return cls(workspace_id, library)
        raise NotFoundError("The agent has no skill of that name. It may have been renamed or deleted.")

    @property
    def origin(self) -> str | None:
        return self.id if self.id in self.library else None

    @property
    def replaced(self) -> Skill | None:
        """The saved skill that a save would take the place of."""
        return self.library.get(self.origin or plain_name(self.skill.name))

    def holds(self, skill: Skill) -> bool:
        """Whether it has that very version, allowing for the spelling that a save gives a name and a schedule."""
        if self.is_editable or replace(skill, name=plain_name(skill.name), schedule=self.skill.schedule) != self.skill:
            return skill == self.skill
        with suppress(UsageError):
            kept = self.skill.schedule and parse_schedule(self.skill.schedule)
            zone = getattr(kept, "zone", "UTC")
            return kept == (skill.schedule and parse_schedule(skill.schedule, zone))
        return False

    @property
    def is_editable(self) -> bool:
        return Action.CHANGE in machine.MOVES[self.state]


def facts_of(skill: Skill, library: Library) -> Facts:
    name, fault = plain_name(skill.name), None
    try:
        check_name(name, library)
    except UsageError as error:
        fault = str(error)
    return Facts(bool(skill.blocks), not problems(skill, library), name, fault, name in library)
