"""Skills that run other skills: how deep that goes, and what they need between them."""

from dormouse.skills.block_type import Power
from dormouse.skills.blocks import AiText, Buy, RunSkill
from dormouse.skills.catalog import TYPES
from dormouse.skills.graph import Block, Library, Skill, plain_name
from dormouse.skills.limits import MAX_DEPTH, MAX_MODEL_CALLS
from dormouse.skills.tool_info import ToolInfo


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


def skills_within(skill: Skill, library: Library) -> dict[str, Skill]:
    """The skill and all that a run of it may run."""
    found, waiting = {skill.name: skill}, [skill]
    while waiting:
        for name in inner_names(waiting.pop()):
            if name in library and name not in found:
                found[name] = library[name]
                waiting.append(library[name])
    return found


def powers_of(skill: Skill, library: Library) -> set[Power]:
    """All that a run may ask of the agent, through inner skills too."""
    blocks = (block for each in skills_within(skill, library).values() for block in each.blocks)
    return {power for block in blocks if block.type in TYPES and (power := TYPES[block.type].power)}


def tools_within(skill: Skill, library: Library) -> list[ToolInfo]:
    """The outside tools that a run may call, through inner skills too."""
    if not library.tools:
        return []
    types = {block.type for each in skills_within(skill, library).values() for block in each.blocks}
    return [library.tools[block_type] for block_type in sorted(types & library.tools.keys())]


def missing_tool(skill: Skill, library: Library) -> ToolInfo | None:
    return next((tool for tool in tools_within(skill, library) if tool.is_missing), None)


def model_calls(skill: Skill, library: Library) -> int:
    """The most that a run makes: both sides of a condition count."""
    counts: dict[str, int] = {}

    def count(current: Skill, depth: int) -> int:
        if current.name not in counts:
            counts[current.name] = 0  # a draft may lead back to itself
            names = [name for block in current.blocks if (name := inner_name(block)) and name in library]
            inner = sum(count(library[name], depth + 1) for name in names) if depth < MAX_DEPTH else 0
            counts[current.name] = inner + sum(block.type == AiText.name for block in current.blocks)
        return counts[current.name]

    return min(count(skill, 0), MAX_MODEL_CALLS)


def buy_blocks(skill: Skill, library: Library) -> list[Block]:
    """Those of inner skills too."""
    return [block for each in skills_within(skill, library).values() for block in each.blocks if block.type == Buy.name]


def most_bought_sats(skill: Skill, library: Library) -> int | None:
    """What its Buy blocks may cost together. None if it has none."""
    amounts = [Buy.most_sats(block.config) or 0 for block in buy_blocks(skill, library)]
    return sum(amounts) if amounts else None


def is_paid(skill: Skill, library: Library) -> bool:
    return Power.GENERATE in powers_of(skill, library)
