"""The tools that every agent has. Each is a method of a class that holds what it works with."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from dormouse.work.mind import (
    acting_tools,
    buying_tools,
    document_tools,
    goal_tools,
    memory_tools,
    reading_tools,
    reminder_tools,
    service_tools,
    writing_tools,
)
from dormouse.work.mind.toolkit import Tool

TOOLS: Mapping[type, Sequence[Callable[[Any], Tool]]] = {
    writing_tools.WritingTools: writing_tools.TOOLS,
    memory_tools.MemoryTools: memory_tools.TOOLS,
    document_tools.DocumentTools: document_tools.TOOLS,
    acting_tools.ActingTools: acting_tools.TOOLS,
    buying_tools.BuyingTools: buying_tools.TOOLS,
    goal_tools.GoalTools: goal_tools.TOOLS,
    reminder_tools.ReminderTools: reminder_tools.TOOLS,
    reading_tools.ReadingTools: reading_tools.TOOLS,
    service_tools.ServiceTools: service_tools.TOOLS,
}


def bound_to(*holders: object) -> list[Tool]:
    return [bind(holder) for holder in holders for bind in TOOLS[type(holder)]]
