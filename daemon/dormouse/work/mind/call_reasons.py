"""Why a tool call was not done, for the history and the trace. The words are ours, and quote nobody."""

from dataclasses import replace
from typing import Any

from dormouse.base.errors import DormouseError, NotFoundError, RelayError, UsageError, WalletError
from dormouse.base.network import ForbiddenAddressError
from dormouse.books.purchases import PaymentRefusedError
from dormouse.models.base import ToolCall
from dormouse.store.connection import together
from dormouse.tools.base import ToolError
from dormouse.wallets.lnurl import LnurlError
from dormouse.work.mind.actions import Result
from dormouse.work.mind.toolkit import Tick

TRACED_RESULT_CHARS = 20_000  # the next prompt shows how much of it the model got

_BY_ERROR = {
    ForbiddenAddressError: "the address leads to a private network, and network.allow_private is off",
    LnurlError: "the payee's server failed or refused",
    RelayError: "no relay answered",
    WalletError: "the wallet could not be reached, or refused",
    NotFoundError: "what its arguments name was not found",
    UsageError: "wrong arguments",
}
_TOOL_FAILED = "the tool gave an error"


def reason_of(error: DormouseError) -> str:
    """Its message will not do: that may quote an argument, a page or a payee."""
    if isinstance(error, ToolError | PaymentRefusedError) and error.reason:
        return error.reason
    return next((reason for kind, reason in _BY_ERROR.items() if isinstance(error, kind)), _TOOL_FAILED)


def line_of(name: str, outcome: str, reason: str) -> dict[str, str]:
    """A call as the history has it."""
    return {"name": name, "outcome": outcome} | ({"reason": reason} if reason else {})


async def recorded(tick: Tick, call: ToolCall, result: Result, seconds: float = 0) -> Result:
    """Every call's result passes through here. The caller commits the effect of the one that is returned."""
    if result.outcome == "failed" and not result.reason:
        result = replace(result, reason=_TOOL_FAILED)
    if result.reason and tick.situation.in_skill:
        tick.journal.calls_not_done.append(line_of(call.name, result.outcome, result.reason))
    if (tracer := tick.journal.tracer) is None:
        return result
    fields: dict[str, Any] = {"name": call.name, "arguments": call.arguments, "seconds": round(seconds, 3)}
    fields |= {"outcome": result.outcome, "reason": result.reason, "untrusted": result.untrusted}
    fields["result"] = result.text[:TRACED_RESULT_CHARS]
    if result.effect is None:
        await tracer.note(tick.job.id, "tool", **fields)
        return result
    return replace(result, effect=together(result.effect, tracer.noting(tick.job.id, "tool", **fields)))
