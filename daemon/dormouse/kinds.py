"""What a plug-in needs to add a kind of wallet or model: the two protocols, and their values and errors."""

from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from dormouse.base.errors import WalletError
from dormouse.lightning.invoices import Invoice, parse_invoice
from dormouse.models.base import (
    CannotSeeError,
    Completion,
    ContextOverflowError,
    Message,
    Model,
    ModelError,
    Picture,
    PromptRefusedError,
    ToolCall,
    ToolSpec,
)
from dormouse.plugins.kinds.marking import ModelSetup, Setup
from dormouse.wallets.base import Outcome, Payment, PayState, Wallet, WalletInfo
from dormouse.wallets.checks import NoDescriptionHashError, UnknownKeyError
from dormouse.wallets.limitations import Limitation

__all__ = [
    "CannotSeeError",
    "Completion",
    "ContextOverflowError",
    "Invoice",
    "Limitation",
    "Message",
    "Model",
    "ModelError",
    "ModelSetup",
    "NoDescriptionHashError",
    "Outcome",
    "PayState",
    "Payment",
    "Picture",
    "PromptRefusedError",
    "Setup",
    "Tasks",
    "ToolCall",
    "ToolSpec",
    "UnknownKeyError",
    "Wallet",
    "WalletError",
    "WalletInfo",
    "parse_invoice",
]


class Tasks(Protocol):
    """What a wallet's `watch` may use of the tasks that it is handed. They end when the agent stops."""

    def start(self, work: Callable[..., Awaitable[object]], *args: Any) -> None:
        """Runs `work(*args)` in a task. If that raises, they all end, and `watch` is called again after a wait."""

    def on_close(self, closer: Callable[[], None]) -> None:
        """Calls `closer` when they end. It must neither wait nor fail."""
