"""What the pipeline asks of each kind of work, and of each channel."""

from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from dormouse.jobs.job import Job
from dormouse.jobs.journal import Journal
from dormouse.store.connection import Effect, Tx

ANSWERED = "answered"

R_contra = TypeVar("R_contra", contravariant=True)


@dataclass(frozen=True, slots=True, repr=False)
class Outcome:
    """How a job ends. Only one that is ANSWERED has earned its price."""

    result: str | None  # for the history; None leaves no line there
    detail: str = ""
    text: str = ""  # the answer
    effect: Effect | None = None
    steps: int = 0  # of the model
    tools: list[dict[str, str]] = field(default_factory=list)  # each call's name, and what came of it
    successor: Job | None = None  # takes its id and its place in line, if the work has passed the request on


@dataclass(frozen=True, slots=True)
class Receipt:
    """What a job cost and earned. It travels with the answer, for a revival that knows of it from nothing else."""

    cost_msat: int
    price_msat: int
    delivered: bool


class Work(Protocol[R_contra]):
    """It sends nothing itself, and does what must happen only once through the journal."""

    async def prepare(self, job: Job, request: R_contra, journal: Journal) -> Outcome | None:
        """Before any invoice or cost. An outcome ends the job there."""
        return None

    async def run(self, job: Job, request: R_contra, journal: Journal) -> Outcome:
        """Raises ModelError or UnaffordableError to make the job wait."""

    def give_up(self, tx: Tx, job: Job, journal: Journal) -> None:
        """Within the transaction that parks the job."""
        return


class Delivery(Protocol):
    """A channel's way out. Each method returns the change that sends the text, and may raise RelayError."""

    async def answer(self, job: Job, text: str, receipt: Receipt | None) -> Effect: ...

    async def notify(self, reader: str, text: str) -> Effect:
        """A bill, or other word that answers nothing."""


class Messenger(Delivery, Protocol):
    """The same for what work sends of its own accord."""

    async def find(self, reader: str) -> None:
        """Learns how to reach them, so that it is known before any cost."""

    async def answer_in_part(self, job: Job, text: str, step: str) -> Effect:
        """The job goes on. A revived agent that finds this learns only that the step is taken."""

    async def post(self, text: str) -> Effect: ...

    def report_tick(self, job: Job, outcome: Outcome, cost_msat: int, seconds: float) -> Effect: ...


AnyWork = Work[Any]
