"""Aids for testing your own agents. They need no test framework.

The names load on first use, since pytest imports this package in every project that has Dormouse installed.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dormouse.testing.agent import SentPayment, TestAgent
    from dormouse.testing.compliance import (
        CHECK_SECONDS,
        CHECKS,
        CLEANUP_SECONDS,
        AgentFactory,
        ComplianceTests,
        check_compliance,
        check_concurrent_calls,
        check_initial_state,
        check_no_restart,
        check_shutdown,
        check_startup,
    )
    from dormouse.testing.model import ScriptedModel
    from dormouse.testing.person import Person
    from dormouse.testing.seller import Seller

__all__ = [
    "CHECKS",
    "CHECK_SECONDS",
    "CLEANUP_SECONDS",
    "AgentFactory",
    "ComplianceTests",
    "Person",
    "ScriptedModel",
    "Seller",
    "SentPayment",
    "TestAgent",
    "check_compliance",
    "check_concurrent_calls",
    "check_initial_state",
    "check_no_restart",
    "check_shutdown",
    "check_startup",
]

_MODULE_OF = {
    **dict.fromkeys(__all__, "compliance"),
    **dict.fromkeys(["SentPayment", "TestAgent"], "agent"),
    "Person": "person",
    "ScriptedModel": "model",
    "Seller": "seller",
}

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
