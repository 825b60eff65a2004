"""Skills that run other skills: how deep that goes, and what they need between them."""

from dormouse.skills.block_type import Power
from dormouse.skills.blocks import RunSkill
from dormouse.skills.catalog import TYPES
from dormouse.skills.graph import Block, Library, Skill, plain_name
from dormouse.skills.limits import MAX_DEPTH


def inner_name(block: Block) -> str | None:
    """The skill that it runs, if it is that type of block."""
    return plain_name(block.config.get("skill", "")) if block.type == RunSkill.name else None


def inner_names(skill: Skill) -> set[str]:
    return {name for block in skill.blocks if (name := inner_name(block))}


def nesting_of(name: str, library: Library, *, within: str) -> int | None:
    """How many levels of skills it takes, counted up to the limit. None if one of them is `within`."""
    level, depth = {name}, 0
    while level and depth <= MAX_DEPTH:
        if within in level:
            return None
        level = {inner for found in level if found in library for inner in inner_names(library[found])}
        depth += 1
    return depth


def powers_of(skill: Skill, library: Library) -> set[Power]:
    """All that a run may ask of the agent, through inner skills too."""
    powers: set[Power] = set()
    waiting, seen = [skill], {skill.name}
    while waiting:
        current = waiting.pop()
        powers.update(power for block in current.blocks if block.type in TYPES and (power := TYPES[block.type].power))
        for name in inner_names(current) - seen:
            seen.add(name)
            waiting += [library[name]] if name in library else []
    return powers


def is_paid(skill: Skill, library: Library) -> bool:
    return Power.GENERATE in powers_of(skill, library)
