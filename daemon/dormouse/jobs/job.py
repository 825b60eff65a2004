"""A job, what it can ask for, and the stages that it passes through."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum, StrEnum
from typing import Any


class Channel(StrEnum):
    DM = "dm"
    MENTION = "mention"
    ZAP = "zap"
    HEARTBEAT = "heartbeat"
    CHAT = "chat"
    WATCH = "watch"  # hooks too
    HTTP = "http"  # a program's call of a skill, by L402
    MCP = "mcp"  # the same over Nostr
    TRIAL = "skill run"  # the operator's, which whoever started it runs


PROGRAM_CHANNELS = (Channel.HTTP, Channel.MCP)
IS_ANSWER = "is_answer"  # in a job's address


@dataclass(frozen=True, slots=True, repr=False)  # these hold people's text
class Message:
    text: str
    zap_msat: int = 0  # if it is a zap's comment


@dataclass(frozen=True, slots=True, repr=False)
class Command:
    name: str
    argument: str = ""


@dataclass(frozen=True, slots=True, repr=False)
class SkillCall:
    skill: str
    text: str = ""
    is_plain: bool = False  # the text is a plain DM for the default skill, and not a line of inputs


@dataclass(frozen=True, slots=True, repr=False)
class ProgramCall(SkillCall):
    """Its inputs came by name, and its outputs are kept for the program to fetch."""

    inputs: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, repr=False)
class DueGoals:
    """All that can share a tick, or else the one that is named."""

    goal: int = 0
    is_private: bool = False
    done: list[str] = field(default_factory=list)  # by a tick that it shared until that wanted to read
    is_split: bool = False  # from that tick, whose notes it keeps, since its goal is not yet known to read

    @property
    def goal_apart(self) -> int:
        return 0 if self.is_split else self.goal


@dataclass(frozen=True, slots=True)
class WatchBatch:
    """Its items are stored with the watch, under the job's id."""

    watch: int


@dataclass(frozen=True, slots=True)
class Thanks:
    amount_msat: int


@dataclass(frozen=True, slots=True)
class TooLong:
    """A DM that was too long to keep."""


@dataclass(frozen=True, slots=True, repr=False)
class Notice:
    """Something that the agent has to tell the job's sender, unasked."""

    text: str


@dataclass(frozen=True, slots=True, repr=False)
class HandlerCall:
    """A message, a zap or a turn of a schedule, for a plug-in's code."""

    handlers: list[str]  # each gets it in turn, until one deals with it
    text: str = ""
    zap_msat: int = 0
    is_thanked: bool = False  # if the zap is passed on


Request = Message | Command | SkillCall | HandlerCall | DueGoals | WatchBatch | Thanks | TooLong | Notice

REQUESTS: dict[str, type[Request]] = {
    "message": Message,
    "command": Command,
    "skill call": SkillCall,
    "program call": ProgramCall,
    "handler call": HandlerCall,
    "due goals": DueGoals,
    "watch batch": WatchBatch,
    "thanks": Thanks,
    "too long": TooLong,
    "notice": Notice,
}
"""By the names that they are stored under."""


class Stage(StrEnum):
    """A job that is done is deleted, and leaves a line in the history."""

    RECEIVED = "received"
    AWAITING_PAYMENT = "awaiting payment"
    ADMITTED = "admitted"
    WAITING = "waiting"  # for the model or a retry, with its journal and its reservation
    PARKED = "parked"


MOVES: dict[Stage, tuple[Stage, ...]] = {
    Stage.RECEIVED: (Stage.AWAITING_PAYMENT, Stage.ADMITTED, Stage.PARKED),
    Stage.AWAITING_PAYMENT: (Stage.RECEIVED,),
    Stage.ADMITTED: (Stage.WAITING, Stage.RECEIVED, Stage.PARKED),
    Stage.WAITING: (Stage.ADMITTED, Stage.PARKED),
    Stage.PARKED: (Stage.RECEIVED,),
}


class Line(StrEnum):
    """A sender's jobs are taken in order, but one that has to wait holds up only those in its own line."""

    FREE = "free"
    MODEL = "model"
    ZAP = "zap"
    SALE = "sale"
    HANDLER = "handler"


class Rank(IntEnum):
    """Who goes first, at every queue."""

    OWN = 0  # the owner, the operator and the agent itself
    PAID = 1
    FREE = 2


@dataclass(frozen=True, slots=True, repr=False)
class Job:
    id: str  # the same however often, and wrapped however, the request arrives
    channel: Channel
    sender: str
    created_at: int
    request: Request
    thinks: bool = False  # it calls the model
    price_msat: int = 0
    address: Mapping[str, Any] = field(default_factory=dict)  # where the answer goes, in its channel's own terms
    automatic: bool = False  # written by another agent's model
    expires_at: int | None = None  # no prompt shows its text from then on
    stage: Stage = Stage.RECEIVED
    errors: int = 0

    @property
    def line(self) -> Line:
        if isinstance(self.request, HandlerCall):
            return Line.HANDLER
        if self.price_msat:
            return Line.SALE
        if not self.thinks:
            return Line.FREE
        return Line.ZAP if self.channel is Channel.ZAP else Line.MODEL

    @property
    def kind(self) -> str:
        """What the history, the ledger and the log call it."""
        if self.channel not in (Channel.DM, Channel.CHAT):
            return self.channel.value
        match self.request:
            case Command() | SkillCall(is_plain=False):
                return "command"
            case TooLong():
                return "oversize"
            case Notice():
                return "notice"
        return "dm"

    @property
    def may_think(self) -> bool:
        """A handler's job is admitted to think only when it asks the model."""
        return self.thinks or isinstance(self.request, HandlerCall)

    @property
    def owes_answer(self) -> bool:
        """If not, nobody reads the model's text, and it acts through tools alone."""
        return self.channel not in (Channel.HEARTBEAT, Channel.WATCH)

    @property
    def is_public(self) -> bool:
        return self.channel is Channel.MENTION

    @property
    def is_answer(self) -> bool:
        """Another agent wrote it in answer to something."""
        return bool(self.address.get(IS_ANSWER))

    @property
    def is_begun(self) -> bool:
        return self.stage in (Stage.ADMITTED, Stage.WAITING)
