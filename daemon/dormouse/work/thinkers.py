"""What every tick begins and ends with, whether it answers a message or works on goals."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from dormouse.books import reservations
from dormouse.config.identity import Identity
from dormouse.jobs.job import DueGoals, Job, Message
from dormouse.jobs.journal import Journal
from dormouse.jobs.seams import ANSWERED, Messenger, Outcome
from dormouse.lifecycle import LifecycleState
from dormouse.skills.graph import Library
from dormouse.store.connection import together
from dormouse.store.database import AgentStore
from dormouse.work.mind.memory import Memory
from dormouse.work.mind.meter import Meter
from dormouse.work.mind.prompt import Prompt
from dormouse.work.mind.thinking import Thinker, Thought
from dormouse.work.mind.toolbox import Toolbox
from dormouse.work.mind.toolkit import Tick, Tool
from dormouse.work.skills import skills


class Thinkers:
    def __init__(
        self,
        identity: Identity,
        store: AgentStore,
        *,
        meter: Meter,
        toolbox: Toolbox,
        memory: Memory,
        messenger: Messenger,
        skill_tools: Callable[[Library], list[Tool]],
        tools_ready: Callable[[], Awaitable[None]],
    ) -> None:
        self._settings = identity.settings
        self._store = store
        self._meter = meter
        self._toolbox = toolbox
        self._memory = memory
        self._messenger = messenger
        self._skill_tools = skill_tools
        self._tools_ready = tools_ready

    def model_name(self, *, frugal: bool) -> str:
        return self._meter.model_name(frugal=frugal)

    async def wait_for_tools(self) -> None:
        await self._tools_ready()

    async def begin(self, job: Job, request: Message | DueGoals, journal: Journal) -> Thinker:
        if isinstance(request, DueGoals):
            tick, prompt, agent = await self._memory.for_goals(job, request, journal)
        else:
            has_owners_tools = self._toolbox.has_owners_tools()
            tick, prompt, agent = await self._memory.for_message(
                job, request, journal, has_owners_tools=has_owners_tools
            )
        library = await self._store.read(skills.library)
        toolbox = self._toolbox.with_skills(self._skill_tools(library)) if library else self._toolbox
        frugal = agent.state is LifecycleState.LOW_BALANCE
        return Thinker(tick, prompt, toolbox, self._meter, self._store, frugal=frugal)

    def thinker(self, tick: Tick, prompt: Prompt, *, frugal: bool) -> Thinker:
        """For a tick that has no memory, and is offered no skill."""
        return Thinker(tick, prompt, self._toolbox, self._meter, self._store, frugal=frugal)

    async def reported(self, thinker: Thinker, outcome: Outcome) -> Outcome:
        if not self._settings.state.publish_ticks:
            return outcome
        job = thinker.tick.job
        held = await self._store.read(reservations.get, job.id)
        report = self._messenger.report_tick(job, outcome, held.cost_msat if held else 0, thinker.seconds)
        return replace(outcome, effect=together(outcome.effect, report))


def outcome_of(thought: Thought, answer: str) -> Outcome:
    calls = [call["name"] + ("" if call["outcome"] == "done" else f" ({call['outcome']})") for call in thought.tools]
    detail = ", ".join([f"{thought.steps} step{'s' * (thought.steps != 1)}", *calls])
    if thought.ended_by:
        detail += f"; ended: {thought.ended_by}"
    acted = any(call["outcome"] not in ("failed", "refused") for call in thought.tools)
    result = ANSWERED if answer else "acted" if acted else "silent"
    return Outcome(result, detail, answer, steps=thought.steps, tools=thought.tools)
