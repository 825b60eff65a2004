"""The work of a program's call, and its way out: whatever comes of it is kept with the call."""

from collections.abc import Callable, Mapping
from functools import partial

from dormouse.config.identity import Identity
from dormouse.jobs.job import Channel, Job, SkillCall
from dormouse.jobs.journal import Journal
from dormouse.jobs.seams import Outcome, Receipt
from dormouse.plugins.base import MissingPluginError
from dormouse.relays.client import RelayClient
from dormouse.skills.graph import Skill
from dormouse.skills.runs import Run, RunState
from dormouse.store.connection import Effect, Tx, together
from dormouse.store.database import AgentStore
from dormouse.work.selling import calls
from dormouse.work.selling.calls import Call, State
from dormouse.work.skills import offering
from dormouse.work.skills.calls import SkillCalls
from dormouse.work.skills.running import SkillRunner

MAX_RESULT_CHARS = 256_000  # four outputs of the greatest length
MAX_ERROR_CHARS = 2000
OUT_OF_ORDER = "That skill is out of order just now."

Listener = Callable[[Tx, Call], object]


class ProgramCalls(SkillCalls):
    """Both the `Work` of such a job, and the `Delivery` of its channel."""

    def __init__(self, identity: Identity, store: AgentStore, runner: SkillRunner, relays: RelayClient) -> None:
        super().__init__(identity, store, runner, relays)
        self.listeners: dict[Channel, Listener] = {}

    async def prepare(self, job: Job, request: SkillCall, journal: Journal) -> Outcome | None:
        try:
            return await super().prepare(job, request, journal)
        except MissingPluginError:  # a program is rather told than held
            return Outcome("refused", "a skill that could not start: a tool that it needs is absent", OUT_OF_ORDER)

    async def _conclude(self, job: Job, journal: Journal, run: Run, skill: Skill, *, untrusted: bool) -> Outcome:
        if sum(map(len, run.outputs.values())) > MAX_RESULT_CHARS:
            run.end(RunState.ERROR, f"Its outputs have more than {MAX_RESULT_CHARS:,} characters.")
        if run.state is RunState.COMPLETED:
            keep = partial(self._end, job, State.DONE, run.outputs, "")
        else:
            keep = partial(self._end, job, State.FAILED, {}, offering.error_text(run, skill, for_owner=False))
        return await self._runner.close(job, run, "", keep)

    def give_up(self, tx: Tx, job: Job, journal: Journal) -> None:
        self._end(job, State.FAILED, {}, "The run failed, because of a fault on the seller's side.", tx)

    async def answer(self, job: Job, text: str, receipt: Receipt | None) -> Effect:
        """Only a job that did not run ends in words."""
        return partial(self._end, job, State.REFUSED, {}, text)

    async def notify(self, reader: str, text: str) -> Effect:
        """A program hears only what it asks for."""
        return together()

    def tell(self, tx: Tx, call: Call) -> None:
        if listener := self.listeners.get(call.channel):
            listener(tx, call)

    def _end(self, job: Job, state: State, outputs: Mapping[str, str], error: str, tx: Tx) -> None:
        if call := calls.end(tx, job, state, outputs, error[:MAX_ERROR_CHARS], self._store.now()):
            self.tell(tx, call)
