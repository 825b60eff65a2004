"""The agents of a large home, each of which is either absent or has a stay."""

import gc
import logging
import sqlite3
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import anyio
from anyio.abc import TaskGroup

from dormouse.agent import Agent
from dormouse.base.errors import UsageError
from dormouse.base.scheduler import Tasks
from dormouse.base.waiting import Changes
from dormouse.config.settings import Settings
from dormouse.host.away import leaving, rounds, rows
from dormouse.host.away.absent import Absent, Reason
from dormouse.host.away.dates import Dates
from dormouse.host.away.door import Door
from dormouse.host.away.marks import setup_of
from dormouse.host.away.returning import Returning, stored_identity
from dormouse.host.away.stand_ins import StandIns
from dormouse.host.away.stay import Stay
from dormouse.host.away.unstarted import Unstarted
from dormouse.host.away.wallet_watch import WalletWatch
from dormouse.host.crew import Crew
from dormouse.host.room import Room
from dormouse.host.supervisor import Supervisor
from dormouse.state.guard import TwinError
from dormouse.store import agents

log = logging.getLogger(__name__)

RESTORED_AT_ONCE = 1024
# An agent's parts refer to each other, and left to itself the collector lets a thousand pile up.
LEAST_UNCOLLECTED = 256
UNCOLLECTED_PART = 40  # of the fleet, since each collection walks all of it
LOAD_PATIENCE_SECONDS = 10
LEAVE_PATIENCE_SECONDS = 2.5


class Fleet:
    def __init__(self, crew: Crew, group: TaskGroup, room: Room) -> None:
        self._crew, self._services, self._group, self._room = crew, crew.services, group, room
        self._tasks = Tasks(crew.services.scheduler, self._fail)
        self._tasks.open(group)
        self._setup = setup_of(crew.services, crew.supplied)
        self.absent: dict[int, Absent] = {}
        self._stays: dict[int, Stay] = {}
        self._stand_ins = StandIns(crew.services, self._tasks)
        self._door = Door(room, self._tasks, self._load, self._stand_ins.are_catching_up)
        self._dates = Dates(crew.services, self._tasks, self.absent)
        self._changes = Changes()
        self._writes = self._uncollected = 0
        self._has_met_twin = False
        crew.on_news = self._note_supervisor
        for supervisor in crew.supervisors.values():
            self._begin_stay(supervisor, is_visit=False)

    async def add(self, new: Sequence[sqlite3.Row], *, is_first: bool) -> None:
        """Agents that the roster has shown for the first time, in the order of their ids."""
        for row in new:
            self.absent[row["id"]] = Absent(self, row["id"], row["name"], row["pubkey"], row["revision"])
        everyone = [self.absent[row["id"]] for row in new]
        if not is_first:
            for absent in everyone:
                self.want(absent, Reason.DUE if len(new) <= self._room.visiting else Reason.UPKEEP)
            return
        herald = None
        for first in range(0, len(everyone), RESTORED_AT_ONCE):
            await self._restore(some := everyone[first : first + RESTORED_AT_ONCE])
            # A copy of the whole disk looks the same as this home. One agent saves, so that such a twin is met.
            if herald is None and (herald := next((each for each in some if not each.is_stale), None)):
                herald.is_stale = True
                self.want(herald, Reason.DUE)

    def remove(self, agent_id: int) -> None:
        if absent := self.absent.pop(agent_id, None):
            absent.log(logging.INFO, "No longer in this home; stopped")
            self._door.forget(absent)
            absent.release()
        elif stay := self._stays.get(agent_id):
            self._end_stay(stay)
        self._changes.notify()

    def pubkey_of(self, agent_id: int) -> str | None:
        """Of one that is put away, or is being loaded."""
        if absent := self.absent.get(agent_id):
            return absent.pubkey
        stay = self._stays.get(agent_id)
        return stay.supervisor.returning.pubkey if stay and stay.supervisor.returning else None

    def reports(self) -> dict[int, dict[str, Any]]:
        alike: dict[object, dict[str, Any]] = {}
        reports = {}
        for agent_id, absent in self.absent.items():
            key = absent.stored_report, absent.listening, absent.wallet and absent.wallet.treasury.problem.value
            reports[agent_id] = alike.get(key) or alike.setdefault(key, absent.report())
        return reports

    def note_revision(self, agent_id: int, revision: int) -> None:
        if revision > (absent := self.absent[agent_id]).revision:
            absent.revision = revision
            self.want(absent, Reason.CALLED)

    def look(self, agent_id: int) -> None:
        """Notices an edit to its files."""
        if (absent := self.absent[agent_id]).files not in (None, self._crew.files.of(absent.name)):
            self.want(absent, Reason.DUE)

    def note_news(self, agent_id: int) -> None:
        self._crew.lookout.note_news(agent_id)

    def want(self, absent: Absent, reason: Reason) -> None:
        if self.absent.get(absent.id) is absent:
            self._door.want(absent, reason)
        elif reason is Reason.CALLED and (stay := self._stays.get(absent.id)):  # it is being loaded
            stay.note_use()

    def _note_supervisor(self, supervisor: Supervisor) -> None:
        if stay := self._stays.get(supervisor.store.agent_id):
            stay.note_news()
        # Another copy of this home runs. Each agent must save, so that one of its two lives stands down.
        if isinstance(supervisor.failure, TwinError) and not self._has_met_twin:
            self._has_met_twin = True
            for absent in self.absent.values():
                absent.is_stale = True
                self.want(absent, Reason.UPKEEP)

    @asynccontextmanager
    async def keeping(self, agent_id: int) -> AsyncIterator[None]:
        """Within, the agent is not put away. It has been loaded, unless there was no room in time."""
        with anyio.move_on_after(LOAD_PATIENCE_SECONDS):
            while self._door.is_open and (absent := self.absent.get(agent_id)):
                self.want(absent, Reason.CALLED)
                await self._changes.wait()
        if (stay := self._stays.get(agent_id)) is None:
            yield
            return
        stay.users += 1
        try:
            with anyio.move_on_after(LOAD_PATIENCE_SECONDS):
                await stay.supervisor.wait_tried()
            yield
        finally:
            stay.users -= 1
            stay.note_use()

    async def all_are_refused(self) -> bool:
        """Waits for the first wave to start, and for later ones only while none has."""
        while True:
            await anyio.lowlevel.checkpoint()
            for stay in list(self._stays.values()):
                await stay.supervisor.wait_tried()
            is_refused = [isinstance(each.supervisor.failure, UsageError) for each in self._stays.values()]
            if not all(is_refused) or not all(absent.is_stale for absent in self.absent.values()):
                return False
            if not self.absent:
                return bool(is_refused)
            if not await self._changes.wait(LOAD_PATIENCE_SECONDS):
                return False

    async def stop(self, seconds: float) -> None:
        """Loads no more, and puts away those that can be, so that the next start need not load them."""
        self._door.is_open = False
        self._changes.notify()
        for stay in self._door.counted:
            stay.is_stopping = True
            stay.hurry()
        await self._changes.wait_until(lambda: not self._door.counted, min(seconds / 4, LEAVE_PATIENCE_SECONDS))
        for stay in self._stays.values():
            stay.end()
        await self._changes.until(lambda: not self._writes)
        if self.absent:
            log.info("Stopped %d agents that were put away", len(self.absent))

    def close(self) -> None:
        self._tasks.close()
        for stay in self._stays.values():
            stay.end()
        for absent in self.absent.values():
            if absent.wallet:
                absent.wallet.close()
        self._stand_ins.close()

    def _fail(self, error: Exception) -> None:
        """It is no one agent's, so the daemon ends."""

        async def fail() -> None:
            raise error

        self._group.start_soon(fail)

    async def _restore(self, some: Sequence[Absent]) -> None:
        read = partial(rows.between, first=some[0].id, last=some[-1].id)
        found, cursors, horizons = await self._services.database.run(read, sync=False)
        unstarted, with_wallets = Unstarted(self._services, self._stand_ins, cursors), []
        for absent in some:
            if self.absent.get(absent.id) is not absent:  # a request has had it loaded meanwhile
                continue
            row = found.get(absent.id)
            absent.files = self._crew.files.of(absent.name)
            self.note_news(absent.id)
            if row is None or absent.id not in horizons or (row.files, row.setup) != (absent.files, self._setup):
                if absent.id in horizons:
                    unstarted.listen_for(absent, horizons[absent.id])
                self.want(absent, Reason.UPKEEP)
                continue
            leaving.remember(absent, row)
            absent.seats = self._stand_ins.restore(absent, row, cursors)
            if row.revision != absent.revision:
                absent.is_stale = True
                self.want(absent, Reason.DUE)
                continue
            self._dates.add(absent)
            if row.has_wallet:
                with_wallets.append(absent)
        if with_wallets:
            self._tasks.start(self._watch_wallets, with_wallets)

    async def _watch_wallets(self, some: Sequence[Absent]) -> None:
        crew = self._crew
        for absent in some:
            try:
                row = await crew.services.store_of(absent.id).read(agents.load)
                if self.absent.get(absent.id) is absent:
                    identity = stored_identity(crew.services.home, row, crew.supplied)
                    had_problem = bool(absent.report().get("wallet_problem"))
                    absent.wallet = WalletWatch(absent, identity, crew.services, self._group, had_problem=had_problem)
            except Exception as error:  # whatever it is, the other agents go on
                absent.note_failure(error)

    def _load(self, absent: Absent, reason: Reason) -> None:
        del self.absent[absent.id]
        supervisor = self._crew.add(absent.id, absent.name, Returning(absent, self._services.home, self._crew.supplied))
        supervisor.note_revision(absent.revision)
        supervisor.start(self._group, once=False)
        stay = self._begin_stay(supervisor, is_visit=reason is not Reason.CALLED)
        stay.round_at = 0 if absent.is_stale or absent.must_prune else absent.round_at
        self._changes.notify()

    def _begin_stay(self, supervisor: Supervisor, *, is_visit: bool) -> Stay:
        tasks = Tasks(self._services.scheduler, supervisor.note_failure)
        tasks.open(self._group)
        stay = Stay(
            supervisor, tasks, self._room.idle_seconds, is_visit=is_visit, put_away=self._put_away, door=self._door
        )
        self._stays[supervisor.store.agent_id] = stay
        self._door.count(stay)
        return stay

    def _end_stay(self, stay: Stay) -> None:
        del self._stays[stay.supervisor.store.agent_id]
        self._door.uncount(stay)
        stay.end()

    def _put_away(self, stay: Stay, agent: Agent) -> None:
        if (left := leaving.follows_of(agent)) is None:
            return
        supervisor, identity, agent_id = stay.supervisor, agent.identity, agent.store.agent_id
        stay.round_at = stay.round_at or rounds.first_round_at(agent_id, agent.store.now())
        row, may_retry = leaving.row_of(stay, agent, left, self._setup)
        absent = Absent(self, agent_id, identity.name, identity.keys.pubkey, row.revision)
        leaving.remember(absent, row)
        leaving.remember_moment(absent, stay, agent)
        absent.seats = self._stand_ins.take_over(absent, row.follows, left)
        if row.has_wallet:
            line = supervisor.line
            absent.wallet = WalletWatch(absent, leaving.slimmed(identity), self._services, self._group, line)
            supervisor.line = None if absent.wallet.line else line
        self._end_stay(stay)
        self._crew.remove(agent_id)
        self.absent[agent_id] = absent
        self._writes += 1
        self._tasks.start(self._write_row, absent, row, identity.settings, may_retry)

    async def _write_row(self, absent: Absent, row: rows.Row, settings: Settings, may_retry: bool) -> None:
        """It is in line for the database before any load can be. If a power cut undoes it, the agent starts anew."""
        try:
            store = self._services.store_of(absent.id)
            absent.due_at = (await store.write_unsynced(rows.add, row, settings, may_retry=may_retry)).due_at
            self._dates.add(absent)
        except Exception as error:  # whatever it is, the other agents go on
            absent.note_failure(error)
        finally:
            self._writes -= 1
            self._changes.notify()
        self._uncollected += 1
        if self._door.is_open and self._uncollected >= max(LEAST_UNCOLLECTED, len(self.absent) // UNCOLLECTED_PART):
            self._uncollected = 0
            gc.collect()
