"""Runs by the operator, in the builder or at the command line.

Whoever starts one runs it, daemon or not. Its job is in the inbox only to carry its reservation, and it is
never run again: one that a crash cut off ends in an error.
"""

import secrets
from collections.abc import Callable, Mapping
from contextlib import ExitStack

import anyio

from dormouse.base.errors import describe
from dormouse.books import wording
from dormouse.books.limits import Refusal
from dormouse.config.identity import Identity
from dormouse.config.senders import OPERATOR
from dormouse.jobs import inbox
from dormouse.jobs.executor import Executor
from dormouse.jobs.job import Channel, Job, SkillCall
from dormouse.jobs.journal import Journal
from dormouse.skills.arguments import complete_inputs
from dormouse.skills.block_type import Power
from dormouse.skills.blocks import AiText
from dormouse.skills.catalog import label_of
from dormouse.skills.graph import Library, Skill
from dormouse.skills.nesting import is_paid, powers_of
from dormouse.skills.runs import BlockState, Run, RunState
from dormouse.store import agents
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.work.skills import presence, skill_runs
from dormouse.work.skills.outside import absence_of
from dormouse.work.skills.running import SkillRunner


class Trial:
    def __init__(
        self,
        identity: Identity,
        store: AgentStore,
        executor: Executor,
        runner: SkillRunner,
        skill: Skill,
        library: Library,
        given: Mapping[str, str],
    ) -> None:
        """Raises UsageError if the inputs do not fit."""
        self._identity = identity
        self._store = store
        self._executor = executor
        self._runner = runner
        self._skill = skill
        self._library = library
        self._scope = anyio.CancelScope()
        self._presence = ExitStack()
        self._tells_daemon = True
        self.run = Run(f"run-{secrets.token_hex(8)}", skill.name, complete_inputs(skill, given), self._store.now())
        self.run.blocks = {block.id: BlockState.WAITING for block in skill.blocks}
        call = SkillCall(skill.name)
        self._job = Job(self.run.id, Channel.TRIAL, OPERATOR, self.run.started_at, call, is_paid(skill, library))

    async def begin(self, origin: str) -> None:
        # A post is told of even within the daemon, whose agent may have started again since the run began.
        acts = {Power.POST, Power.BUY} & powers_of(self._skill, self._library)
        self._tells_daemon = origin != skill_runs.CONSOLE or bool(acts)

        def store(tx: Tx) -> None:
            inbox.add(tx, self._job, self.run.started_at)
            skill_runs.add(tx, self.run, origin)
            self._tell_daemon(tx)

        with ExitStack() as stack:
            stack.enter_context(presence.running(self._store.folder))
            await self._store.write(store)
            self._presence = stack.pop_all()

    def cancel(self) -> None:
        self._scope.cancel()

    async def finish(self, on_change: Callable[[], None] = lambda: None) -> None:
        """Returns once its end is stored."""
        run = self.run
        with self._presence:
            try:
                with self._scope:
                    journal = Journal(self._store, run.id, {})
                    await self._executor.begin_trace(self._job, journal)
                    if await self._has_tools() and await self._admit():
                        tick = self._runner.tick_for(self._job, journal, run.inputs)
                        await self._runner.run(tick, run, self._skill, self._library, on_change=on_change)
            except Exception as error:  # the daemon that serves the builder must go on
                run.end(RunState.ERROR, f"The run failed: {describe(error)}")
            await self.close()

    async def close(self) -> None:
        """Books and stores it. One that has not ended counts as cancelled."""
        if self.run.state is RunState.EXECUTING:
            self.run.end(RunState.CANCELLED)
        await self._executor.finish(self._job, await self._runner.close(self._job, self.run, "", self._store_end))

    def _store_end(self, tx: Tx) -> None:
        skill_runs.update(tx, self.run)
        self._tell_daemon(tx)

    def _tell_daemon(self, tx: Tx) -> None:
        if self._tells_daemon:
            agents.raise_revision(tx)

    async def _has_tools(self) -> bool:
        if tool := await self._runner.outside.first_absent(self._skill, self._library):
            block = next((block for block in self._skill.blocks if block.type == tool.type), None)
            what = label_of(block) if block else "The skill"
            self.run.end(RunState.ERROR, f"{what} cannot run: {absence_of(tool)}", block.id if block else None)
        return tool is None

    async def _admit(self) -> bool:
        if not isinstance(refusal := await self._executor.admit(self._job), Refusal):
            return True
        advice = ""
        if refusal is Refusal.PAUSED:
            advice = f"Resume it with `dormouse resume {self._identity.name}`."
        elif refusal is Refusal.WALLET_UNKNOWN:
            advice = self._executor.wallet_problem or ""
        elif refusal.needs_funds:
            sats = max(1, wording.sats_to_wake(await self._store.read(agents.load), self._identity.settings))
            advice = f"Add funds with `dormouse fund {self._identity.name} {sats}`."
        reason = f"the agent is {refusal}" if refusal in (Refusal.PAUSED, Refusal.ASLEEP) else refusal
        blocks = (block for block in self._skill.blocks if block.type == AiText.name)
        block = next(blocks, None)
        what = label_of(block) if block else "The skill"
        self.run.end(RunState.ERROR, f"{what} cannot run: {reason}.", block.id if block else None, advice)
        return False
