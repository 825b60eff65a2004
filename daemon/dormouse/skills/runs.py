"""What is known of one run of a skill."""

from dataclasses import dataclass, field
from enum import StrEnum


class RunState(StrEnum):
    EXECUTING = "executing"
    COMPLETED = "completed"
    ERROR = "error"
    CANCELLED = "cancelled"


class BlockState(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"
    DONE = "done"
    SKIPPED = "skipped"  # by a condition, or because the run ended first
    FAILED = "failed"


@dataclass(slots=True, repr=False)  # it holds people's text
class Run:
    id: str
    skill: str
    inputs: dict[str, str]
    started_at: int
    state: RunState = RunState.EXECUTING
    blocks: dict[str, BlockState] = field(default_factory=dict)
    values: dict[str, str] = field(default_factory=dict)  # by "block.port": what is on each link from there
    outputs: dict[str, str] = field(default_factory=dict)
    error: str | None = None
    error_block: str | None = None
    error_detail: str = ""  # may quote a server, so it is not logged or shown to strangers
    ended_at: int | None = None
    cost_msat: int = 0

    def end(self, state: RunState, error: str | None = None, block: str | None = None, detail: str = "") -> None:
        self.state, self.error, self.error_block, self.error_detail = state, error, block, detail
        for block_id, block_state in self.blocks.items():
            if block_state in (BlockState.WAITING, BlockState.RUNNING):
                self.blocks[block_id] = BlockState.SKIPPED
        if block in self.blocks:
            self.blocks[block] = BlockState.FAILED
        if state is not RunState.COMPLETED:
            self.outputs = {}
