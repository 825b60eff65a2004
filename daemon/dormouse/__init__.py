"""AI agents that live on Nostr and pay their own way.

The public names load on first use, so that `import dormouse` is cheap and opens nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dormouse.base.errors import DormouseError
    from dormouse.config.secrets import Secrets
    from dormouse.config.tools import Trust
    from dormouse.embedding import RunningAgents, run_agents
    from dormouse.host.registry import Registry
    from dormouse.lifecycle import LifecycleConfig, LifecycleManager, LifecycleState, RunwayAnalysis
    from dormouse.managed import (
        AgentLifecycleProtocol,
        AgentState,
        LifecycleMetrics,
        ManagedAgent,
        ProcessConfig,
        ShutdownError,
        StartupError,
        StateOwnership,
        StateViolationError,
        agent_lifecycle,
        requires_state,
    )
    from dormouse.models.base import Model
    from dormouse.plugins.context import ActionResult, Context, Message, PurchaseResult, State, Zap
    from dormouse.plugins.decorators import every, on_message, on_zap
    from dormouse.plugins.kinds.marking import model_kind, wallet_kind
    from dormouse.tools.base import ToolError
    from dormouse.tools.function import tool
    from dormouse.wallets.base import Wallet

__all__ = [
    "ActionResult",
    "AgentLifecycleProtocol",
    "AgentState",
    "Context",
    "DormouseError",
    "LifecycleConfig",
    "LifecycleManager",
    "LifecycleMetrics",
    "LifecycleState",
    "ManagedAgent",
    "Message",
    "Model",
    "ProcessConfig",
    "PurchaseResult",
    "Registry",
    "RunningAgents",
    "RunwayAnalysis",
    "Secrets",
    "ShutdownError",
    "StartupError",
    "State",
    "StateOwnership",
    "StateViolationError",
    "ToolError",
    "Trust",
    "Wallet",
    "Zap",
    "agent_lifecycle",
    "every",
    "model_kind",
    "on_message",
    "on_zap",
    "requires_state",
    "run_agents",
    "tool",
    "wallet_kind",
]

_MODULE_OF = {
    **dict.fromkeys(__all__, "managed"),
    **dict.fromkeys(["LifecycleConfig", "LifecycleManager", "LifecycleState", "RunwayAnalysis"], "lifecycle"),
    **dict.fromkeys(["RunningAgents", "run_agents"], "embedding"),
    **dict.fromkeys(["model_kind", "wallet_kind"], "plugins.kinds.marking"),
    **dict.fromkeys(["ActionResult", "Context", "Message", "PurchaseResult", "State", "Zap"], "plugins.context"),
    **dict.fromkeys(["every", "on_message", "on_zap"], "plugins.decorators"),
    "Model": "models.base",
    "Wallet": "wallets.base",
    "DormouseError": "base.errors",
    "Secrets": "config.secrets",
    "ToolError": "tools.base",
    "Trust": "config.tools",
    "Registry": "host.registry",
    "tool": "tools.function",
}

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
