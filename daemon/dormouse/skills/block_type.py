"""How a type of block is declared: a class whose fields are its input ports and its settings."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum
from typing import Any, ClassVar, Literal, Protocol, dataclass_transform, get_args, get_origin

from dormouse.skills.graph import Library
from dormouse.skills.values import PortType

Values = Mapping[str, str]


class Power(StrEnum):
    """What a block asks of the agent. Each is a method of `Job`, and passes the trust policy."""

    GENERATE = "generate"  # costs a tick
    READ = "read"
    RECALL = "recall"
    SEARCH = "search"  # documents
    REMEMBER = "remember"
    POST = "post"
    BUY = "buy"
    CALL = "call"  # an outside tool


class Job(Protocol):
    """One block's turn in a run. Each method raises BlockError."""

    @property
    def values(self) -> Values:
        """What is at each of its input ports. For an Input block, `value` is what the caller gave."""

    async def use(self, power: Power, text: str, instructions: str = "") -> str: ...

    async def run_skill(self, name: str, inputs: Values) -> Values: ...


@dataclass(frozen=True, slots=True)
class Port:
    name: str
    type: PortType
    label: str = ""
    required: bool = True
    help: str = ""
    default: str = ""  # of a tool's argument
    choices: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Setting:
    name: str
    label: str
    kind: Literal["line", "lines", "choice", "skill"]
    default: str
    required: bool
    help: str
    choices: tuple[str, ...]


def port(label: str, *, required: bool = True) -> Any:
    """An input port. A `Decimal` field takes numbers, and a `str` field anything."""
    return dataclasses.field(default="", metadata={"port": True, "label": label, "required": required})


def setting(label: str, default: str = "", *, kind: str = "line", required: bool = False, help: str = "") -> Any:
    """A field of the block's form. A `Literal` one is a choice."""
    return dataclasses.field(
        default=default, metadata={"port": False, "label": label, "kind": kind, "required": required, "help": help}
    )


@dataclass_transform(frozen_default=True)
class BlockType(ABC):
    """An instance is one block about to run. The docstring of a subclass is what the palette says of it."""

    name: ClassVar[str]
    title: ClassVar[str]
    group: ClassVar[str]
    gives: ClassVar[Mapping[str, PortType]] = {}
    power: ClassVar[Power | None] = None
    takes: ClassVar[tuple[Port, ...]]
    settings: ClassVar[tuple[Setting, ...]]

    def __init_subclass__(cls) -> None:
        fields = dataclasses.fields(dataclass(frozen=True, repr=False)(cls))  # type: ignore[arg-type]
        cls.takes = tuple(_port(field) for field in fields if field.metadata["port"])
        cls.settings = tuple(_setting(field) for field in fields if not field.metadata["port"])

    @classmethod
    def ports(cls, config: Values, library: Library) -> tuple[tuple[Port, ...], tuple[Port, ...]]:
        """Inputs and outputs. Override it if they depend on the settings."""
        return cls.takes, tuple(Port(name, kind, name) for name, kind in cls.gives.items())

    @classmethod
    def faults(cls, config: Values) -> Iterator[tuple[str, str]]:
        """Each setting that is filled in wrongly, with the rest of a sentence that begins with the block's name."""
        return iter(())

    @abstractmethod
    async def run(self, job: Job) -> Values:
        """A value for each output port. Blocks that need a port which is left out are skipped."""


def _port(field: dataclasses.Field[Any]) -> Port:
    kind = PortType.NUMBER if field.type is Decimal else PortType.ANY
    return Port(field.name, kind, field.metadata["label"], field.metadata["required"])


def _setting(field: dataclasses.Field[Any]) -> Setting:
    told = field.metadata
    choices = get_args(field.type) if get_origin(field.type) is Literal else ()
    kind: Any = "choice" if choices else told["kind"]
    return Setting(field.name, told["label"], kind, str(field.default), told["required"], told["help"], choices)
