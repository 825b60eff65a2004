"""What the agent needs to know of a tool that someone else wrote."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from dormouse.base.errors import DormouseError
from dormouse.config.tools import Trust

# Model APIs refuse a whole request over one longer name.
MAX_NAME_CHARS = 64
# Far more than a prompt has room for; it bounds what is kept in memory and in a tick's record.
MAX_RESULT_CHARS = 100_000


class ToolError(DormouseError):
    """A call failed. The model is shown the message, and may repeat it to whoever it is talking to."""

    reason = ""
    """For the history, so it quotes no argument, message or page."""

    def __init__(self, *args: object, reason: str = "") -> None:
        super().__init__(*args)
        self.reason = reason

    @classmethod
    def fixed(cls, message: str) -> Self:
        """For a message that quotes nothing, and so can be the reason too."""
        return cls(message, reason=message)


@dataclass(frozen=True)
class OutsideTool:
    name: str
    description: str
    parameters: Mapping[str, Any]
    """A JSON schema of the arguments."""
    trust: Trust
    call: Callable[[Mapping[str, Any]], Awaitable[str]]
    """Has its own deadline, and raises only ToolError."""
    plugin: str = ""
    """The one that it came from. An MCP server's tool has none, nor has one that a program gave to `run_agents`."""
    server: str = ""
    """Of MCP."""
    command: bool = False
    price_sats: int = 0
    check: Callable[[Mapping[str, Any]], object] | None = None
    """Raises ToolError for arguments that `call` would refuse, and does nothing else."""
    call_for_people: Callable[[Mapping[str, Any]], Awaitable[str]] | None = None
    """As `call`, for a block or a command: None gives no text, and a date or a Decimal has no quotes."""
