"""Saving and removing an agent's skills."""

from dataclasses import replace

from dormouse.base.errors import AlreadyExistsError, UsageError
from dormouse.config.schedules import parse_schedule
from dormouse.skills import limits
from dormouse.skills.breakage import carried_over
from dormouse.skills.checks import check_for_saving
from dormouse.skills.file_format import dump_skill, parse_skill
from dormouse.skills.graph import Skill, clean_name, plain_name
from dormouse.skills.nesting import tools_within
from dormouse.store.connection import Tx
from dormouse.work.skills import known_tools, skill_runs, skills, workspaces


def save(tx: Tx, skill: Skill, zone: str, now: int, *, replacing: str | None = None) -> Skill:
    """Returns it as stored. `replacing` names the skill that it takes the place of, if that exists."""
    skill = replace(skill, name=clean_name(skill.name))
    library, due_dates = skills.library(tx), skills.due_dates(tx)
    old = library.get(plain_name(replacing or ""))
    others = library.without(old.name) if old else library
    if skill.name in others:
        raise AlreadyExistsError(f"The agent already has a skill named {skill.name}.")
    if old:
        others = others.with_skills(
            {name: _carry_over(tx, other, old, skill, due_dates.get(name)) for name, other in others.items()}
        )
        workspaces.rewrite_drafts(tx, lambda draft: carried_over(draft, old, skill))
    check_for_saving(skill, others)
    due_at = None
    if skill.schedule:
        is_kept = old and old.schedule == skill.schedule  # though its one time may have passed
        schedule = parse_schedule(skill.schedule, zone, None if is_kept else now)
        skill = replace(skill, schedule=str(schedule))
        due_at = due_dates.get(old.name) if old and old.schedule == skill.schedule else schedule.next_after(now)
    if old and old.name != skill.name:
        skills.remove(tx, old.name)
        skill_runs.rename(tx, old.name, skill.name)
    definition = dump_skill(skill)
    skill = parse_skill(definition.encode())  # what is stored can be exported and added again
    skills.put(tx, skill.name, definition, due_at)
    known_tools.mark_needed(tx, (block.type for block in skill.blocks if block.type in library.tools))
    if old:
        known_tools.release_jobs(tx, tools_within(old, library))
    count, size = skills.size(tx)
    if count > limits.MAX_SKILLS or size > limits.MAX_LIBRARY_BYTES:
        raise UsageError(
            f"An agent has at most {limits.MAX_SKILLS} skills, of {limits.MAX_LIBRARY_BYTES:,} bytes in all. "
            "Remove one first."
        )
    return skill


def _carry_over(tx: Tx, caller: Skill, old: Skill, new: Skill, due_at: int | None) -> Skill:
    if (carried := carried_over(caller, old, new)) != caller:
        skills.put(tx, caller.name, definition := dump_skill(carried), due_at)
        parse_skill(definition.encode())  # longer names must not take it past the size that can be read back
    return carried


def remove(tx: Tx, name: str) -> Skill:
    """A tool's command can be removed only while its code is missing. Then the calls that waited for it are refused."""
    skill = skills.called(tx, name)
    known_tools.release_jobs(tx, tools_within(skill, skills.library(tx)))
    if skill.tool is None:
        skills.remove(tx, skill.name)
    elif skill.tool.is_missing:
        known_tools.put(tx, replace(skill.tool, command="", price_sats=0))
    else:
        raise UsageError(f"/{skill.name} is a command of {skill.tool.source}. Take it out there, and start again.")
    skill_runs.remove_of(tx, skill.name)
    return skill
