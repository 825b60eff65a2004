"""Keeps one agent running: starts it, restarts it after a failure or an edit, and stops it.

It has a task only while it does one of these. It also holds the agent's connections to its wallet and its MCP servers.
"""

import json
import logging
from collections.abc import Callable
from typing import Any, Protocol

import anyio
from anyio.abc import TaskGroup
from anyio.lowlevel import checkpoint_if_cancelled

from dormouse.agent import Agent
from dormouse.base.clock import MINUTE
from dormouse.base.errors import DormouseError, NotFoundError, StorageError, UsageError, describe, first_error
from dormouse.base.retry import retry_seconds
from dormouse.base.scheduler import Routine, Tasks
from dormouse.base.waiting import Changes, loop_time
from dormouse.config.identity import Identity
from dormouse.config.secrets import Secrets
from dormouse.host import handover
from dormouse.host.file_marks import FileMarks
from dormouse.host.identity import load_identity
from dormouse.host.services import Services
from dormouse.host.wallet_line import WalletLine, is_local
from dormouse.state.guard import StoodDownError
from dormouse.store import agents
from dormouse.store.connection import HealthChanged, Tx
from dormouse.wiring.resting import Resumed

RETURN_SECONDS = 10  # by then the followers of an agent that was loaded have their seats
STABLE_SECONDS = 5 * MINUTE  # a life this long makes the next failure a first one


class Return(Protocol):
    """Of an agent that was put away. It serves the first start alone."""

    pubkey: str

    def report(self) -> dict[str, Any]: ...

    def take_row(self, tx: Tx, files: int, now: int) -> int | None: ...

    def identity(self, agent: agents.AgentRow) -> Identity: ...

    def last_good(self, agent: agents.AgentRow) -> Identity | None: ...

    def resumed(self, agent: agents.AgentRow) -> Resumed: ...

    def hand_seats(self, agent: Agent) -> None: ...

    def hand_line(self, agent: Agent) -> WalletLine | None: ...

    def hold_places(self, files: int) -> bool: ...

    def end(self) -> None: ...


class Supervisor:
    def __init__(
        self,
        services: Services,
        agent_id: int,
        name: str,
        supplied: Secrets,
        shutdown_seconds: float,
        on_news: Callable[[], None],
        files: FileMarks,
        returning: Return | None = None,
    ) -> None:
        """`on_news` is called when its report may have changed."""
        self.returning = returning
        self._on_news = on_news
        self._services = services
        self.store = services.store_of(agent_id)
        self.name = name
        self._supplied = supplied
        self._shutdown_seconds = shutdown_seconds
        self.log = logging.getLogger(f"dormouse.agents.{name}")
        self.identity: Identity | None = None  # the last good one
        self._refused_edit: str | None = None
        self._revision: int | None = None
        self._files = files
        self.taken_up = 0, 0
        """The revision, and the mark of the files, that the agent runs on."""
        self.line: WalletLine | None = None
        self._marks: object = None
        self._group: TaskGroup | None = None
        self._tasks = Tasks(services.scheduler, self.note_failure)
        self._connections = Tasks(services.scheduler, self.note_failure)
        self._routine = Routine(self._step, self._tasks)
        self._round: anyio.CancelScope | None = None  # of a run that is to be the only one
        self._changes = Changes()
        self._once = self._leaving = self._stopping = self._was_tried = self._is_over = False
        self._started_at = 0.0
        self._failures = 0
        self._last_failure: str | None = None
        self.agent: Agent | None = None
        self.failure: Exception | None = None

    @property
    def was_handed_over(self) -> bool:
        return isinstance(self.failure, StoodDownError) and handover.was_the_reason(str(self.failure))

    @property
    def steady_agent(self) -> Agent | None:
        """Unless it is starting, stopping or taking up a change."""
        return None if self._routine.is_running or self._stopping or self.failure else self.agent

    @property
    def must_stay(self) -> bool:
        """It has failed, or it holds something that only a loaded agent can."""
        if (agent := self.agent) is None:
            return self.failure is not None
        is_apart = agent.identity.settings.network.apart
        return bool(is_apart or agent.relays.needs_agent or agent.mind.mcp or self._refused_edit)

    @property
    def local_tasks(self) -> tuple[Tasks, ...]:
        """Those of a wallet that is a part of the agent."""
        return (self.line.tasks,) if self.line and is_local(self.line.wallet) else ()

    def note_revision(self, revision: int) -> None:
        """Every command that changes the agent raises it."""
        if revision != self._revision:
            self._revision = revision
            self._on_news()
            self.look()

    def look(self) -> None:
        """Notices a command's change, or an edit to the agent's files."""
        marks = self._revision, self._files.of(self.name)
        if self._marks not in (None, marks):
            self._routine.wake()
        self._marks = marks

    def start(self, group: TaskGroup, *, once: bool) -> None:
        if not self._is_over:
            self._group, self._once = group, once
            self._tasks.open(group)
            self._routine.wake()

    def stop(self, seconds: float) -> None:
        self._stopping, self._shutdown_seconds = True, seconds
        self._interrupt()

    def cut_off(self) -> None:
        """It finishes nothing, and sends nothing more."""
        self._stopping = self._was_tried = self._is_over = True
        self._tasks.close()
        self._disconnect()
        if self.agent:
            self.agent.cut_off()
        self._forget_agent()

    async def wait_tried(self) -> None:
        await self._changes.until(lambda: self._was_tried)

    async def wait_stopped(self) -> None:
        await self._changes.until(lambda: self.agent is None)

    async def wait_over(self) -> None:
        """Until it has stopped for good."""
        await self._changes.until(lambda: self._is_over)

    def report(self) -> dict[str, Any]:
        if self.agent:
            return {"running": True, "refused_edit": self._refused_edit, **self.agent.report()}
        if self.returning and self.failure is None:
            return self.returning.report()
        if self.failure is None or isinstance(self.failure, StoodDownError):  # which is stored with the agent
            return {}
        return {"failure": f"Not running: {describe(self.failure)}"}

    async def _step(self) -> None:
        if self.agent:
            await self._look_after(self.agent)
        elif not self._stopping:
            await self._start()
        if self.agent and self._once:
            await self._look_after(self.agent)
        if self._once or (self._stopping and not self.agent):
            self.cut_off()

    def _start_again(self) -> None:
        if self.failure is None:
            self._routine.wake()
        elif not isinstance(self.failure, UsageError | StoodDownError | NotFoundError):  # only the operator mends these
            self._failures = 1 if loop_time() - self._started_at > STABLE_SECONDS else self._failures + 1
            longest = 15 if isinstance(self.failure, StorageError) else 5 * MINUTE
            self._routine.wake_in(retry_seconds(self._failures, longest=longest))

    async def _start(self) -> None:
        assert self._group
        self.failure, self._leaving, self._started_at = None, False, loop_time()
        agent, files = None, self._files.of(self.name)
        try:
            row, taken_up = await self.store.write_unsynced(self._begin, files)
            if row.stood_down:
                raise StoodDownError(row.stood_down)
            returning = self.returning if taken_up is not None else None
            identity = await self._prepare(row, files, is_resumed=returning is not None)
            resumed = returning.resumed(row) if returning else None
            agent = self._services.agent(row.id, identity, self._group, once=self._once, resumed=resumed)
            if returning:
                returning.hand_seats(agent)
            await agent.startup()
            await checkpoint_if_cancelled()  # `cut_off` does not know of this agent yet
            self._connect(agent, returning.hand_line(agent) if returning else None)
        except BaseException as error:
            if agent:
                agent.cut_off()
            if not isinstance(error, Exception):
                raise
            self.failure = error  # whatever it is, the other agents go on
            await self._clear_up(agent)
            return
        self.agent, self._was_tried, self.taken_up = agent, True, (row.revision, files)
        self._changes.notify()
        agent.store.subscribe(HealthChanged, lambda _: self._note_news())
        self._note_news()
        if self.returning:
            self._tasks.call_later(RETURN_SECONDS, self._end_return)
        if taken_up is None:
            money = ", on play money" if identity.settings.play_money else ""
            self.log.info("Started as %s (%s%s)", identity.keys.npub, row.state.label, money)
        elif taken_up != row.revision:
            self._routine.wake()

    def _begin(self, tx: Tx, files: int) -> tuple[agents.AgentRow, int | None]:
        """Also gives the revision from which it goes on, if it was put away and can."""
        taken_up = self.returning.take_row(tx, files, self.store.now()) if self.returning else None
        if taken_up is None:
            tx.execute("DELETE FROM away WHERE agent = :agent")
        if (row := agents.load(tx)).leaving and handover.is_moving(tx):
            handover.conclude(tx, saved=False)
        elif row.leaving and taken_up is None:
            agents.update(tx, leaving=False)
        return agents.load(tx) if row.leaving else row, taken_up

    async def _prepare(self, row: agents.AgentRow, files: int, *, is_resumed: bool) -> Identity:
        if self.returning and is_resumed:
            self.identity = self.returning.identity(row)
            return self.identity
        if self.returning:
            self.identity = self.returning.last_good(row)
            if not self.returning.hold_places(files):
                self._end_return()
        identity = self._load(row)
        await self.store.write(agents.update, settings=json.dumps(identity.written))
        return identity

    def _connect(self, agent: Agent, line: WalletLine | None) -> None:
        assert self._group
        if line:
            self.line, line.treasury, line.on_failure = line, agent.treasury, self.note_failure
        else:
            self.line = WalletLine(agent.wallet, agent.treasury, self.note_failure, self._services.scheduler)
            self.line.open(self._group)
        if agent.mind.mcp:
            self._connections.open(self._group)
            agent.mind.mcp.start(self._connections)

    def _disconnect(self) -> None:
        self._connections.close()
        if self.line:
            self.line.tasks.close()
        self._end_return()

    def _end_return(self) -> None:
        if self.returning:
            self.returning.end()
            self.returning = None

    def _note_news(self) -> None:
        self._on_news()
        if self.agent and self.agent.failure:
            self.note_failure(self.agent.failure)

    def note_failure(self, error: Exception) -> None:
        if self.failure is None:  # a later one must not cut short the wait before the next start
            self.failure = error
            self._interrupt()

    def _interrupt(self) -> None:
        if self._round:
            self._round.cancel()
        self._routine.wake()

    async def _look_after(self, agent: Agent) -> None:
        """Ends its life if it must stop: for good, after a failure, to move, or to start on new settings."""
        try:
            if await self._carry_on(agent):
                return
            await agent.shutdown(self._shutdown_seconds)
            self.failure = agent.failure or self.failure
            if self._leaving:
                await self.store.write(handover.conclude, saved=agent.saved_at_shutdown)
        except Exception as error:  # whatever it is, the other agents go on
            self.failure = first_error(error)
        await self._clear_up(agent)

    async def _carry_on(self, agent: Agent) -> bool:
        """Has it take up what has changed, and returns whether it may go on running."""
        if self._stopping or self.failure:
            return False
        try:
            if self._once:
                with anyio.CancelScope() as self._round:
                    await agent.run_once()
                return False
            row = await self.store.read(agents.load)
            self.taken_up = row.revision, self._files.of(self.name)
            if row.leaving:
                self._leaving = True
            elif self._load(row) != agent.identity:
                self.log.info("The settings have changed; starting again with them")
            else:
                await agent.refresh()
                return True
        except DormouseError as error:
            self.failure = error
        return False

    async def _clear_up(self, agent: Agent | None) -> None:
        """The next life must not meet a task or an MCP server of this one."""
        self._disconnect()
        if agent:
            agent.cut_off()
            await agent.wait_ended()
        await self._connections.wait_ended()
        if line := self.line:
            self.line = None
            await line.tasks.wait_ended()
        self._was_tried = True
        self._forget_agent()
        words = describe(self.failure) if self.failure else None
        if words and words != self._last_failure and not isinstance(self.failure, NotFoundError):
            self.log.log(logging.INFO if handover.was_the_reason(words) else logging.ERROR, "%s", words)
        self._last_failure = words
        self._start_again()

    def _forget_agent(self) -> None:
        self.agent = None
        self._changes.notify()
        self._on_news()

    def _load(self, row: agents.AgentRow) -> Identity:
        try:
            identity = load_identity(self._services.home, row, self._supplied)
            self._services.check(row.id, identity)
        except UsageError as error:
            if self.identity is None:
                raise
            if self._refused_edit != str(error):
                self.log.error("Keeping the last good settings. %s", error)
            self._refused_edit = str(error)
            return self.identity
        self.identity, self._refused_edit = identity, None
        return identity
