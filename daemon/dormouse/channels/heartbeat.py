"""Adds a job at fixed deadlines."""

from collections.abc import Awaitable, Callable

from dormouse.base.scheduler import Routine, Tasks
from dormouse.config.senders import NOBODY
from dormouse.config.settings import Settings
from dormouse.jobs import inbox
from dormouse.jobs.job import Channel, DueGoals, Job
from dormouse.lifecycle import LifecycleState
from dormouse.store import agents
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore

BEATS_AT_ONCE = 20
LONGEST_GAP_SECONDS = 0.25


def next_deadline(due: int, period: int, now: int) -> int:
    """The first deadline after now on the same grid, so that lateness never adds up and missed beats collapse."""
    return due + period * ((now - due) // period + 1) if due else now + period


def beat(tx: Tx, settings: Settings, now: int, *, regardless: bool = False) -> int:
    """Adds a beat if one is due and none waits. Returns the next deadline."""
    agent, period = agents.load(tx), settings.schedule.heartbeat_seconds
    due = agent.next_beat_at
    every = settings.low_balance.heartbeat_factor if agent.state is LifecycleState.LOW_BALANCE else 1
    is_due = regardless or (due <= now and due // period % every == 0)
    if is_due and not any(isinstance(job.request, DueGoals) for job in inbox.of_sender(tx, NOBODY)):
        job = Job(f"heartbeat-{now}", Channel.HEARTBEAT, NOBODY, min(due or now, now), DueGoals(), thinks=True)
        inbox.add(tx, job, now)
    # This also pulls in a deadline left far off by a longer period, or by a clock that was ahead.
    deadline = next_deadline(due, period, now)
    if deadline != due:
        agents.update(tx, next_beat_at=deadline)
    return deadline


def beat_for(date: int, deadline: int, period: int) -> int:
    """The first deadline at which something of this date is due."""
    return deadline if date <= deadline else next_deadline(deadline, period, date - 1)


class Heartbeat:
    """The agents that have one period take turns, and all pass through within half of it."""

    def __init__(
        self, settings: Settings, store: AgentStore, tasks: Tasks, can_wait: Callable[[], Awaitable[bool]]
    ) -> None:
        """A beat that `can_wait` is put off until `look_again`."""
        self._can_wait = can_wait
        self._settings = settings
        self._store = store
        self._period = settings.schedule.heartbeat_seconds
        self._pacer = tasks.scheduler.pacer(("beats", self._period), 0, burst=BEATS_AT_ONCE)
        self._routine = Routine(self._beat_if_due, tasks, is_upkeep=True)
        self._tasks = tasks
        self._has_had_turn = self._is_put_off = False
        self._deadline = 0

    def start(self, deadline: int, *, has_had_turn: bool = False) -> None:
        """An agent that was put away has waited for its turn to be loaded."""
        self._deadline, self._has_had_turn = deadline, has_had_turn
        self._pacer.members += 1
        self._tasks.on_close(self._stop)
        self._pacer.gap_seconds = min(LONGEST_GAP_SECONDS, self._period / 2 / self._pacer.members)
        self._routine.wake()

    def look_again(self) -> None:
        if self._is_put_off:
            self._routine.wake()

    def _stop(self) -> None:
        self._pacer.members -= 1

    async def _beat_if_due(self) -> None:
        store = self._store
        if not 0 < self._deadline - store.now() <= self._period:
            self._is_put_off = await self._can_wait()
            if self._is_put_off:
                self._routine.wake_in(self._period)  # a goal may be due by then
                return
            if not (self._has_had_turn or self._routine.has_turn(self._pacer)):
                return
            self._deadline = await store.write(beat, self._settings, store.now())
        self._has_had_turn = False
        self._routine.wake_at(self._deadline)
