"""Runs a skill within a job, whoever has called it."""

from collections.abc import Callable, Mapping

from dormouse.books import reservations
from dormouse.config.settings import Settings
from dormouse.jobs.job import PROGRAM_CHANNELS, Channel, Job
from dormouse.jobs.journal import Journal
from dormouse.jobs.rights import rights_of
from dormouse.jobs.seams import ANSWERED, Outcome
from dormouse.models.base import ModelError
from dormouse.skills.graph import Library, Skill
from dormouse.skills.runner import run_skill
from dormouse.skills.runs import Run, RunState
from dormouse.store.agents import MSAT_PER_SAT
from dormouse.store.connection import Effect
from dormouse.store.database import AgentStore
from dormouse.work.mind.conversations import person_of
from dormouse.work.mind.memory import situation_for
from dormouse.work.mind.meter import Meter
from dormouse.work.mind.toolbox import Toolbox
from dormouse.work.mind.toolkit import Tick
from dormouse.work.search.searcher import Searcher
from dormouse.work.skills.outside import OutsideTools
from dormouse.work.skills.powers import Powers


class SkillRunner:
    def __init__(
        self,
        settings: Settings,
        store: AgentStore,
        meter: Meter,
        toolbox: Toolbox,
        outside: OutsideTools,
        searcher: Searcher,
    ) -> None:
        self._settings = settings
        self._store = store
        self._meter = meter
        self._toolbox = toolbox
        self._searcher = searcher
        self.outside = outside

    def tick_for(self, job: Job, journal: Journal, inputs: Mapping[str, str]) -> Tick:
        situation = situation_for(rights_of(job.channel, job.sender, self._settings), self._settings)
        return Tick(job, journal, person_of(job.sender, self._settings), situation, list(inputs.values()))

    async def run(
        self,
        tick: Tick,
        run: Run,
        skill: Skill,
        library: Library,
        *,
        prefix: str = "",
        on_change: Callable[[], None] = lambda: None,
    ) -> bool:
        """Returns whether anything in the run is untrusted. `prefix` tells apart the runs of one job."""
        powers = Powers(
            self._settings, self._store, self._meter, self._toolbox, self.outside, tick, library, prefix, self._searcher
        )
        untrusted = await run_skill(run, skill, library, powers, untrusted=tick.situation.tainted, on_change=on_change)
        await self._meter.book_cut_short(tick.job)
        if powers.obstacle and tick.job.channel is Channel.WATCH:  # nobody would send its items again, so it waits
            raise powers.obstacle
        if isinstance(powers.obstacle, ModelError) and tick.job.channel in PROGRAM_CHANNELS and tick.job.price_msat:
            raise powers.obstacle  # an outage must not use up the buyer's tries
        return untrusted

    async def close(self, job: Job, run: Run, text: str, effect: Effect) -> Outcome:
        """For a job that is this one run. It notes the cost in the run."""
        await self._meter.book_cut_short(job)
        held = await self._store.read(reservations.get, job.id)
        run.cost_msat, run.ended_at = held.cost_msat if held else 0, self._store.now()
        is_sold = job.price_msat and run.state is RunState.COMPLETED
        sold = f", sold for {job.price_msat // MSAT_PER_SAT}" if is_sold else ""
        detail = f"skill {run.skill}{sold}" + (f": {run.error}" if run.error else "")
        result = {RunState.COMPLETED: ANSWERED, RunState.CANCELLED: "cancelled"}.get(run.state, "failed")
        return Outcome(result, detail, text, effect, held.calls if held else 0)
