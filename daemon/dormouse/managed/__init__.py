"""The process lifecycle: start-up, ticks, pauses, shutdown, and who owns which state."""

from dormouse.managed.agent import ManagedAgent
from dormouse.managed.ownership import PAUSED_KEY, Memory, MemoryBackend, ProcessMemory, current_trace_id
from dormouse.managed.protocol import (
    AgentLifecycleProtocol,
    AgentState,
    LifecycleMetrics,
    ProcessConfig,
    ShutdownError,
    StartupError,
    StateOwnership,
    StateViolationError,
    agent_lifecycle,
    requires_state,
)

__all__ = [
    "PAUSED_KEY",
    "AgentLifecycleProtocol",
    "AgentState",
    "LifecycleMetrics",
    "ManagedAgent",
    "Memory",
    "MemoryBackend",
    "ProcessConfig",
    "ProcessMemory",
    "ShutdownError",
    "StartupError",
    "StateOwnership",
    "StateViolationError",
    "agent_lifecycle",
    "current_trace_id",
    "requires_state",
]
