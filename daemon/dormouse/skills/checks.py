"""Every reason why a graph cannot run, each with the block and port that it concerns. Pure."""

import graphlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from dormouse.base.errors import UsageError
from dormouse.config.schedules import check_schedule
from dormouse.config.tools import Trust
from dormouse.skills.block_type import Port
from dormouse.skills.catalog import TYPES, label_of, ports_of, value_of
from dormouse.skills.graph import INPUT, OUTPUT, PORT_NAME, Block, End, Library, Link, Skill, clean_name, plain_name
from dormouse.skills.limits import MAX_DEPTH, MAX_SETTINGS
from dormouse.skills.nesting import inner_name, nesting_of, tools_within
from dormouse.skills.values import BlockError, PortType, read_number

PROBLEMS_SHOWN = 10
TOOLS_SHOWN = 20

_Ports = dict[str, Port]


@dataclass(frozen=True, slots=True)
class Problem:
    message: str  # whole by itself: it names its block
    block: str | None = None
    port: str | None = None  # or the setting
    link: int | None = None  # its index, if the link should not be there


class FieldError(UsageError):
    """One of the skill's own keys, such as its schedule, is why it cannot be saved."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


def problems(skill: Skill, library: Library) -> list[Problem]:
    """Empty if the graph is complete. The name, schedule and default are for `check_for_saving`."""
    if not skill.blocks:
        return [Problem("The skill has no blocks. Add one.")]
    graph = _Graph(skill, library)
    found = list(graph.link_problems())
    for block in skill.blocks:
        found += graph.block_problems(block)
    found += graph.loop()
    if not any(block.type == OUTPUT or _acts(block, library) for block in skill.blocks):
        found.append(Problem("The skill has no Output block. Add one, and link a result to it."))
    return found


def check_for_saving(skill: Skill, library: Library) -> None:
    """`library` has the other skills. Raises UsageError."""
    check_name(skill.name, library)
    if found := problems(skill, library):
        more = [f"and {len(found) - PROBLEMS_SHOWN} more"] if len(found) > PROBLEMS_SHOWN else []
        lines = [problem.message for problem in found[:PROBLEMS_SHOWN]] + more
        raise UsageError("The skill is incomplete:" + "".join(f"\n- {line}" for line in lines))
    if skill.schedule:
        try:
            check_schedule(skill.schedule)
        except UsageError as error:
            raise FieldError("schedule", str(error)) from None
        if skill.required_inputs:
            names = ", ".join(skill.required_inputs)
            raise FieldError("schedule", f"A scheduled skill needs a default for each input: {names}.")
        if tool := next((each for each in tools_within(skill, library) if each.trust is Trust.OWNER), None):
            advice = 'Give it the trust "heartbeat".'
            raise FieldError("schedule", f"A schedule may not use {tool.name}, which is for the owner alone. {advice}")
    if skill.default and message_input(skill) is None:
        raise FieldError("default", "A skill that answers plain DMs needs exactly one required input, for the message.")
    if skill.default and (rival := next((other for other in library.values() if other.default), None)):
        raise FieldError("default", f'The skill {rival.name} already answers plain DMs. Only one can be the "default".')


def check_name(name: str, library: Library) -> None:
    """Raises UsageError unless a skill may be saved under it."""
    if (command := library.commands.get(clean_name(name))) and command.tool:
        raise UsageError(f"/{command.name} is a command of {command.tool.source}. Give the skill another name.")


def message_input(skill: Skill) -> str | None:
    """The input that takes a whole line, if there is no doubt which."""
    names = skill.required_inputs or list(skill.inputs)
    return names[0] if len(names) == 1 else None


def _acts(block: Block, library: Library) -> bool:
    return block.type in ("post", "remember", "run_skill") or block.type in library.tools


class _Graph:
    def __init__(self, skill: Skill, library: Library) -> None:
        self._skill = skill
        self._library = library
        self._blocks = {block.id: block for block in skill.blocks}
        self._takes: dict[str, _Ports] = {}
        self._gives: dict[str, _Ports] = {}
        for block in skill.blocks:
            takes, gives = ports_of(block, library)
            self._takes[block.id] = {port.name: port for port in takes}
            self._gives[block.id] = {port.name: port for port in gives}
        self._fed = {link.target for link in skill.links}
        self._fed_blocks = {link.target.block for link in skill.links}
        self._used = {link.source.block for link in skill.links}
        self._named = {INPUT: skill.inputs, OUTPUT: skill.outputs}
        self._depths: dict[str, int | None] = {}

    def link_problems(self) -> Iterator[Problem]:
        taken: set[End] = set()
        for index, link in enumerate(self._skill.links):
            problem = self._end_problem(link, link.source, index) or self._end_problem(link, link.target, index)
            if problem:
                yield problem
                continue
            source, target = link.source, link.target
            gives, takes = self._gives[source.block].get(source.port), self._takes[target.block].get(target.port)
            label = label_of(self._blocks[target.block])
            if target in taken:
                yield Problem(f"{label} has two links to {target.port}. Remove one.", target.block, target.port, index)
            elif gives and takes and not gives.type.fits(takes.type):
                message = f"{label} needs a number at {target.port}, and {source} gives text."
                yield Problem(message, target.block, target.port, index)
            taken.add(target)

    def _end_problem(self, link: Link, end: End, index: int) -> Problem | None:
        if (block := self._blocks.get(end.block)) is None:
            return Problem(f'The link from {link.source} to {link.target} names no block "{end.block}".', link=index)
        side, ports = ("output", self._gives[block.id]) if end is link.source else ("input", self._takes[block.id])
        if end.port in ports or not self._is_known(block):
            return None
        has = f"It has: {', '.join(list(ports)[:10])}." if ports else "Remove the link."
        return Problem(f'{label_of(block)} has no {side} "{end.port}". {has}', block.id, end.port, index)

    def _is_known(self, block: Block) -> bool:
        """If not, that is its one problem: nothing can be said of its ports."""
        if block.type in self._library.tools:
            return True
        return block.type in TYPES and (inner_name(block) is None or inner_name(block) in self._library)

    def block_problems(self, block: Block) -> Iterator[Problem]:
        for port, message in self._reasons(block):
            yield Problem(f"{label_of(block)} {message}", block.id, port)

    def _reasons(self, block: Block) -> Iterator[tuple[str | None, str]]:
        if block.type not in TYPES and block.type not in self._library.tools:
            types = ", ".join([*TYPES, *list(self._library.tools)[:TOOLS_SHOWN]])
            advice = "A tool becomes one when the agent runs with its plug-in or MCP server."
            yield None, f'has the unknown type "{block.type}". The types are: {types}. {advice}'
            return
        if reason := self._inner_reason(block):
            yield "skill", reason
            return
        if block.type in self._named:
            if not PORT_NAME.fullmatch(block.key):
                yield "name", "needs a name: a letter, then letters, digits, - or _."
            elif self._named[block.type][block.key] is not block:
                yield "name", f"shares its name with another {block.type}. Rename one."
        if len(self._takes[block.id]) > MAX_SETTINGS:
            yield None, f"has more than {MAX_SETTINGS} ports."
            return
        yield from self._setting_reasons(block)
        unfed = list(self._port_reasons(block))
        yield from unfed
        if block.id not in self._used and block.type != OUTPUT and not _acts(block, self._library):
            port = next(iter(self._gives[block.id]), None)
            yield port, f"leads nowhere. Link its {' or '.join(self._gives[block.id])} to another block."
        elif not unfed and self._is_alone(block):
            yield None, "is not linked to anything."

    def _is_alone(self, block: Block) -> bool:
        takes = self._takes[block.id].values()
        if block.id in self._fed_blocks or any(block.config.get(port.name, "").strip() for port in takes):
            return False
        return bool(takes) and inner_name(block) is None and block.type in TYPES

    def _inner_reason(self, block: Block) -> str | None:
        if (name := inner_name(block)) is None:
            return None
        if not name:
            return "needs a skill to run. Choose one."
        if name not in self._depths:
            self._depths[name] = nesting_of(name, self._library, within=plain_name(self._skill.name))
        if (depth := self._depths[name]) is None:
            return f'runs "{name}", which leads back to this skill.'
        if name not in self._library:
            return f'runs "{name}", and no skill has that name.'
        return f"nests skills more than {MAX_DEPTH} deep." if depth >= MAX_DEPTH else None

    def _setting_reasons(self, block: Block) -> Iterator[tuple[str, str]]:
        kind = TYPES.get(block.type)
        settings = {setting.name: setting for setting in kind.settings} if kind else {}
        for name, setting in settings.items():
            value = value_of(setting, block)
            if setting.choices and value not in setting.choices:
                yield name, f"needs one of these as its {name}: {', '.join(setting.choices)}."
            elif setting.required and not value:
                yield name, f"needs its {name}."
            if name in self._takes[block.id]:
                yield name, f'cannot have a port named "{name}". Rename it.'
        if kind:
            yield from kind.faults(block.config)
        if kind and "ports" in vars(kind):
            return  # a fixed value may outlive its port when the settings change
        for name in block.config:
            if name not in settings and name not in self._takes[block.id]:
                known = ", ".join([*settings, *self._takes[block.id]])
                yield name, f'has no setting "{name}". It has: {known or "none"}.'

    def _port_reasons(self, block: Block) -> Iterator[tuple[str, str]]:
        tool = self._library.tools.get(block.type)
        arguments = {each.port: each for each in tool.arguments} if tool else {}
        for name, port in self._takes[block.id].items():
            if End(block.id, name) in self._fed:
                continue
            fixed = block.config.get(name, "").strip()
            if not fixed and port.required:
                yield name, f"is missing a link to {name}."
            elif fixed:
                try:
                    if name in arguments:
                        arguments[name].read(fixed)
                    elif port.type is PortType.NUMBER:
                        read_number(fixed, name)
                except BlockError as error:
                    yield name, f"has a wrong fixed value: {error}"

    def loop(self) -> Iterator[Problem]:
        sorter: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
        links = {
            (link.source.block, link.target.block): index
            for index, link in enumerate(self._skill.links)
            if link.source.block in self._blocks and link.target.block in self._blocks
        }
        for source, target in links:
            sorter.add(target, source)
        try:
            sorter.prepare()
        except graphlib.CycleError as error:
            ring = error.args[1]
            index = max(links[pair] for pair in itertools.pairwise(ring))
            end = self._skill.links[index].target
            message = f"{label_of(self._blocks[end.block])} is part of a cycle. Remove the link to its {end.port}."
            yield Problem(message, end.block, end.port, index)
