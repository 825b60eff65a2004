"""What an agent needs of a language model. Conversation text is kept out of every repr."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from dormouse.base.errors import DormouseError

Role = Literal["system", "user", "assistant", "tool"]

PICTURE_TOKENS = 6500  # above what common models count for a picture of the size that agents send


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A model's request to use a tool."""

    id: str
    """Its result comes back with this as its `tool_call_id`."""
    name: str
    arguments: str = field(repr=False)
    """JSON as the model wrote it, which may be broken."""
    attached: str = field(default="", repr=False)
    """Whatever else the provider put on the call, such as a signature, to be sent back with it. Opaque."""


def new_call_id() -> str:
    return secrets.token_hex(5)[:9]  # Mistral's templates take only nine letters or digits


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """A tool that is offered to the model."""

    name: str
    description: str
    parameters: Mapping[str, Any]
    """A JSON schema."""


@dataclass(frozen=True, slots=True)
class Picture:
    """A picture for the model to look at."""

    media_type: str
    """`image/jpeg` or `image/png`."""
    data: bytes = field(repr=False)
    max_tokens: int = PICTURE_TOKENS
    """What is reserved for it, if tokens are priced."""


@dataclass(frozen=True, slots=True)
class Message:
    """One turn of a prompt."""

    role: Role
    """`system`, `user`, `assistant` or `tool`."""
    content: str = field(repr=False)
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    attached: str = field(default="", repr=False)
    """That of the completion which this message repeats."""
    pictures: tuple[Picture, ...] = ()
    """Only on a `user` message, and only for a model whose attribute `sees` is true."""


@dataclass(frozen=True, slots=True)
class Completion:
    """A model's turn: text, calls of tools, or both."""

    text: str = field(repr=False)
    """The answer without the model's reasoning. May be empty, and may hold a tool call that was written as text."""
    tool_calls: tuple[ToolCall, ...] = ()
    prompt_tokens: int = 0
    """Both counts are 0 when the server reports none."""
    completion_tokens: int = 0
    cut_off: bool = False
    """The model ran out of tokens before it finished."""
    cost_msat: int | None = None
    """What the provider says that it took from prepaid credit. Only Routstr's is read."""
    lacks_tools: bool = False
    """Tools were offered, and this model cannot call any."""
    attached: str = field(default="", repr=False, compare=False)
    """Whatever else the provider put on its message, such as the reasoning, to be sent back with it. Opaque."""
    reasons: bool = field(default=False, compare=False)
    """This model spends tokens on reasoning, so it needs more than its answer takes."""


class ModelError(DormouseError):
    """The model is unavailable (down, wrong key, no quota, rate limit): any prompt would fail."""

    def __init__(self, message: str, retry_after: float | None = None, *, may_be_prompt: bool = False) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        """The seconds that the server asked us to wait, if it said."""
        self.may_be_prompt = may_be_prompt
        """The server failed or timed out on this call, and may yet answer another."""


class OutOfCreditError(ModelError):
    """The prepaid credit does not cover this call, and nothing was charged."""

    def __init__(self, message: str, needed_msat: int | None = None) -> None:
        super().__init__(message)
        self.needed_msat = needed_msat
        """The whole credit that the call needs, if the provider said."""


class UnknownKeyError(ModelError):
    """The provider says that it has no such prepaid key, so only a new one can hold credit."""


class UnknownCostError(ModelError):
    """The call gave no answer but may have been charged. The credit that is left will tell."""

    def __init__(self, message: str) -> None:
        super().__init__(message, may_be_prompt=True)


class PromptRefusedError(ModelError):
    """This prompt is at fault; another may succeed."""


class ContextOverflowError(PromptRefusedError):
    """The prompt and the room for its answer exceed the model's context."""


class CannotSeeError(PromptRefusedError):
    """The model takes no pictures at all, whichever they are."""


class Model(Protocol):
    """What an agent needs of a language model. Its errors are logged, so they quote no prompt."""

    async def complete(self, messages: Sequence[Message], tools: Sequence[ToolSpec], max_tokens: int) -> Completion:
        """The model's next turn, or a `ModelError`."""

    async def check(self) -> None:
        """Raise `ModelError` if the model cannot be reached or refuses the key. Costs nothing."""


def may_see(model: Model) -> bool:
    """A model has to say so, since one that knows nothing of pictures would answer as if there were none."""
    return getattr(model, "sees", False) is True
