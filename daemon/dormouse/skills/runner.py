"""Runs a skill. A block starts as soon as its inputs are there, so independent branches go side by side.

After a failure nothing new starts, but calls under way are waited for: they may cost money, which must be booked.
A value is untrusted if anything that it was made from is, and the same goes for having been browsed.
"""

import graphlib
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import anyio
from anyio.abc import TaskGroup

from dormouse.base.errors import UsageError, first_error
from dormouse.skills import limits
from dormouse.skills.arguments import complete_inputs
from dormouse.skills.block_type import BlockType, Power, Values
from dormouse.skills.catalog import TYPES, label_of, ports_of, value_of
from dormouse.skills.checks import problems
from dormouse.skills.graph import INPUT, OUTPUT, Block, End, Library, Skill
from dormouse.skills.runs import BlockState, Run, RunState
from dormouse.skills.tool_commands import RESULT
from dormouse.skills.tool_info import ToolInfo
from dormouse.skills.values import BlockError, PortType, read_number, storable


@dataclass(frozen=True, slots=True, repr=False)
class Request:
    power: Power
    key: str  # names this block within the run, the same at each attempt
    text: str
    instructions: str
    untrusted: bool
    browsed: bool = False
    arguments: Mapping[str, object] = field(default_factory=dict)  # for a call, whose text is the type of its block


@dataclass(frozen=True, slots=True, repr=False)
class Value:
    text: str
    untrusted: bool = False
    browsed: bool = False  # it comes from a page or an untrusted note, which the owner has not seen


Powers = Callable[[Request], Awaitable[Value]]
"""The agent's side of a block. Raises BlockError."""


async def run_skill(
    run: Run,
    skill: Skill,
    library: Library,
    powers: Powers,
    *,
    untrusted: bool = False,
    on_change: Callable[[], None] = lambda: None,
) -> bool:
    """Fills in `run` as it goes, and ends it. Returns whether anything in it is untrusted."""
    shared = _Shared(library, powers, untrusted)
    graph = _Graph(shared, skill, run, (), untrusted, on_change)
    try:
        with anyio.move_on_after(limits.MAX_RUN_SECONDS):
            await graph.run()
    except ExceptionGroup as group:
        error = first_error(group)
        raise error from error.__cause__
    if run.state is RunState.EXECUTING:
        late = next((block for block in skill.blocks if run.blocks[block.id] is BlockState.RUNNING), None)
        graph.fail(late, BlockError(f"the run took more than {limits.MAX_RUN_SECONDS} seconds."))
        graph.end()
    return shared.untrusted


class _StoppedError(Exception):
    """Another block has failed, so this one does not go on."""


@dataclass(slots=True, repr=False)
class _Shared:
    """By a run and all the skills within it."""

    library: Library
    powers: Powers
    untrusted: bool
    places: anyio.Semaphore = field(default_factory=lambda: anyio.Semaphore(limits.MAX_AT_ONCE))
    checked: set[str] = field(default_factory=set)
    blocks: int = 0
    chars: int = 0
    has_failed: bool = False


class _Graph:
    def __init__(
        self,
        shared: _Shared,
        skill: Skill,
        run: Run,
        path: tuple[str, ...],
        untrusted: bool,
        on_change: Callable[[], None] = lambda: None,
        *,
        browsed: bool = False,
    ) -> None:
        self.shared = shared
        self.path = path
        self._skill = skill
        self._run = run
        self._untrusted = untrusted
        self._browsed = browsed
        self._on_change = on_change
        self._blocks = {block.id: block for block in skill.blocks}
        self._sources = {link.target: link.source for link in skill.links}
        self._order = graphlib.TopologicalSorter[str]({block.id: () for block in skill.blocks})
        self._failure: tuple[Block | None, BlockError] | None = None
        self.values: dict[End, Value] = {}
        run.blocks = dict.fromkeys(self._blocks, BlockState.WAITING)

    async def run(self) -> None:
        shared, skill = self.shared, self._skill
        shared.blocks += len(skill.blocks)
        if shared.blocks > limits.MAX_BLOCKS_RUN:
            self.fail(None, BlockError(f"A run has at most {limits.MAX_BLOCKS_RUN:,} blocks, inner skills included."))
        elif skill.name not in shared.checked and (found := problems(skill, shared.library)):
            shared.has_failed = True
            self._run.end(RunState.ERROR, f"A connection is incomplete: {found[0].message}", found[0].block)
            return
        else:
            shared.checked.add(skill.name)
            for link in skill.links:
                self._order.add(link.target.block, link.source.block)
            self._order.prepare()
            async with anyio.create_task_group() as tasks:
                self._start_ready(tasks)
        self.end()

    def fail(self, block: Block | None, error: BlockError) -> None:
        self.shared.has_failed = True
        self._failure = self._failure or (block, error)

    def end(self) -> None:
        run = self._run
        if self._failure:
            block, error = self._failure
            message = f"{label_of(block)} failed: {error}" if block else str(error)
            run.end(RunState.ERROR, message, block.id if block else None, error.detail)
            return
        ends = {name: End(block.id, "value") for name, block in self._skill.outputs.items()}
        run.outputs = {name: self.values[end].text for name, end in ends.items() if end in self.values}
        run.end(RunState.CANCELLED if self.shared.has_failed else RunState.COMPLETED)

    def _start_ready(self, tasks: TaskGroup) -> None:
        for block_id in self._order.get_ready():
            tasks.start_soon(self._take_turn, self._blocks[block_id], tasks)

    async def _take_turn(self, block: Block, tasks: TaskGroup) -> None:
        try:
            state = await self._run_block(block)
        except _StoppedError:
            state = BlockState.SKIPPED
        except BlockError as error:
            self.fail(block, error)
            state = BlockState.FAILED
        self._mark(block, state)
        if not self.shared.has_failed:
            self._order.done(block.id)
            self._start_ready(tasks)

    async def _run_block(self, block: Block) -> BlockState:
        if self.shared.has_failed or (arrived := self._arrived(block)) is None:
            return BlockState.SKIPPED
        self._mark(block, BlockState.RUNNING)
        untrusted = self._untrusted or any(value.untrusted for value in arrived.values())
        browsed = self._browsed or any(value.browsed for value in arrived.values())
        job = _Job(self, block, {name: value.text for name, value in arrived.items()}, untrusted, browsed)
        tool = self.shared.library.tools.get(block.type)
        given = await (job.call(tool) if tool else _instance(block, job.values).run(job))
        for port, text in given.items():
            self._count(text)
            self.values[End(block.id, port)] = Value(text, job.untrusted, job.browsed)
            if block.type != OUTPUT:
                self._run.values[f"{block.id}.{port}"] = text
        return BlockState.DONE

    def _arrived(self, block: Block) -> dict[str, Value] | None:
        """None if a condition has sent the run another way."""
        if block.type == INPUT:
            return {"value": Value(self._run.inputs[block.key])}
        arrived: dict[str, Value] = {}
        lacks = False
        for port in ports_of(block, self.shared.library)[0]:
            source = self._sources.get(End(block.id, port.name))
            if source in self.values:
                arrived[port.name] = self.values[source]
            elif source and port.required:
                return None
            elif block.config.get(port.name, "").strip():
                arrived[port.name] = Value(block.config[port.name])
            elif source:
                lacks = True
        return None if lacks and not arrived else arrived

    def _count(self, text: str) -> None:
        self.shared.chars += len(text)
        if len(text) > limits.MAX_VALUE_CHARS:
            raise BlockError(f"its result is longer than {limits.MAX_VALUE_CHARS:,} characters.")
        if self.shared.chars > limits.MAX_RUN_CHARS:
            raise BlockError(f"the run's values have passed {limits.MAX_RUN_CHARS:,} characters in all.")

    def _mark(self, block: Block, state: BlockState) -> None:
        self._run.blocks[block.id] = state
        self._on_change()


def _instance(block: Block, values: Values) -> BlockType:
    kind = TYPES[block.type]
    fields: dict[str, Any] = {setting.name: value_of(setting, block) for setting in kind.settings}
    for port in kind.takes:
        if (text := values.get(port.name)) is not None:
            fields[port.name] = read_number(text, port.name) if port.type is PortType.NUMBER else text
    return kind(**fields)


@dataclass(slots=True, repr=False)
class _Job:
    graph: _Graph
    block: Block
    values: Values
    untrusted: bool
    browsed: bool

    async def use(self, power: Power, text: str, instructions: str = "") -> str:
        return await self._ask(power, text, instructions, {})

    async def call(self, tool: ToolInfo) -> Values:
        return {RESULT: await self._ask(Power.CALL, tool.type, "", tool.read(self.values))}

    async def _ask(self, power: Power, text: str, instructions: str, arguments: Mapping[str, object]) -> str:
        shared = self.graph.shared
        key = "/".join((*self.graph.path, self.block.id, power))
        async with shared.places:
            if shared.has_failed:
                raise _StoppedError
            given = await shared.powers(
                Request(power, key, text, instructions, self.untrusted, self.browsed, arguments)
            )
        self.browsed |= given.untrusted and power in (Power.READ, Power.RECALL, Power.SEARCH, Power.BUY)
        self.untrusted |= given.untrusted
        shared.untrusted |= given.untrusted
        return storable(given.text)

    async def run_skill(self, name: str, inputs: Values) -> Values:
        shared, path = self.graph.shared, (*self.graph.path, self.block.id)
        skill = shared.library[name]
        try:
            run = Run("", name, complete_inputs(skill, inputs), 0)
        except UsageError as error:
            raise BlockError(str(error)) from None
        inner = _Graph(shared, skill, run, path, self.untrusted, browsed=self.browsed)
        await inner.run()
        if run.error:
            raise BlockError(run.error, run.error_detail)
        if run.state is RunState.CANCELLED:
            raise _StoppedError
        self.untrusted |= any(value.untrusted for value in inner.values.values())
        self.browsed |= any(value.browsed for value in inner.values.values())
        return run.outputs
