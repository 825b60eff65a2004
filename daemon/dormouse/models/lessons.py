"""What calls have shown about an agent's models. A restart forgets it, since a server may have been mended."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dormouse.models.openai_wire import Dialect


@dataclass(slots=True)
class Habits:
    dialect: "Dialect"
    server_shows_reasoning: bool = False
    template_opens_reasoning: bool | None = None


@dataclass(slots=True)
class Lessons:
    """They outlast an agent that is put away, which would otherwise pay for each of them at every load."""

    habits: dict[tuple[str, str], Habits] = field(default_factory=dict)
    """By the server's address and the model's name."""
    without_tools: tuple[str, ...] = ()
    """Models with which a heartbeat costs a tick and can do nothing."""

    def __bool__(self) -> bool:
        return bool(self.habits or self.without_tools)

    def take_up(self, earlier: "Lessons") -> None:
        self.habits, self.without_tools = earlier.habits, earlier.without_tools
