"""Decides when a loaded agent is put away."""

import math
from collections.abc import Callable
from typing import Protocol

from dormouse.agent import Agent
from dormouse.base.clock import HOUR, MINUTE
from dormouse.base.scheduler import Routine, Tasks, Timer
from dormouse.base.waiting import loop_time
from dormouse.config.senders import NOBODY
from dormouse.host.supervisor import Supervisor
from dormouse.jobs.inbox import InboxChanged

SETTLING_SECONDS = 0.25  # between looks at an agent that is finishing something
LEAST_SECONDS = 1  # after its last use, however much the room is needed
SOON_SECONDS = 2  # a timer as near as this is a part of what the agent is doing
WAITS_FOR_DATE = 5  # idle times; staying for longer would cost more than a load
WAITS_FOR_RETRY_SECONDS = HOUR  # a load would begin the pauses between tries afresh
STUCK_SECONDS = 2 * MINUTE  # of a task with no new job, after which the agent no longer takes the room of others
SAVE_PATIENCE_SECONDS = 30  # a relay that limits the rate must not keep the others waiting for room


class _Door(Protocol):
    def count(self, stay: "Stay") -> None: ...

    def extend(self, stay: "Stay") -> None: ...


class Stay:
    """A visit is a stay for something that was due, and ends as soon as that is done."""

    def __init__(
        self,
        supervisor: Supervisor,
        tasks: Tasks,
        idle_seconds: float,
        *,
        is_visit: bool,
        put_away: Callable[["Stay", Agent], None],
        door: _Door,
    ) -> None:
        self.supervisor = supervisor
        self.is_visit = is_visit
        self.is_counted = True
        """Against the limit on loaded agents, which those that must stay are not."""
        self.users = 0
        self.used_at = -math.inf if is_visit else loop_time()
        self.round_at = 0
        self.is_stopping = False
        self._hurried_at: float | None = None
        self._saving_since: float | None = None
        self._quiet_at = loop_time()
        self._idle_seconds = idle_seconds
        self._put_away = put_away
        self._door = door
        self._tasks = tasks
        self._routine = Routine(self._look, tasks)
        self._heard: Agent | None = None
        self._gap_seconds = SETTLING_SECONDS
        self._routine.wake_in(min(SETTLING_SECONDS, idle_seconds))

    @property
    def _must_stay(self) -> bool:
        idle_at = max(self._quiet_at, self.used_at + self._idle_seconds)
        return self.supervisor.must_stay or loop_time() > idle_at + STUCK_SECONDS

    @property
    def _is_hurried(self) -> bool:
        return self.is_visit or self._hurried_at is not None

    def note_use(self) -> None:
        self.used_at = loop_time()
        if not self.is_stopping:
            self._hurried_at = self._saving_since = None
        self._door.extend(self)

    def _note_job(self, change: InboxChanged) -> None:
        if change.sender != NOBODY:  # whose next job comes at a date that is known
            self.note_use()

    def note_news(self) -> None:
        if self._must_stay == self.is_counted or not (self.is_counted or self._heard is self.supervisor.agent):
            self._routine.wake()

    def hurry(self) -> bool:
        """Others need the room. Returns whether it can be expected to leave."""
        agent = self.supervisor.steady_agent
        is_free = agent and self._is_quiet(agent) and loop_time() >= self.used_at + LEAST_SECONDS
        if self.is_stopping or (self._hurried_at is None and is_free):
            self._hurried_at, self._gap_seconds = loop_time(), SETTLING_SECONDS
            self._routine.wake()
            return True
        return self._hurried_at is not None and loop_time() < self._hurried_at + SOON_SECONDS

    def end(self) -> None:
        self._tasks.close()

    def _is_quiet(self, agent: Agent) -> bool:
        return not self.users and all(tasks.is_quiet for tasks in self._tasks_of(agent))

    def _tasks_of(self, agent: Agent) -> tuple[Tasks, ...]:
        return *agent.activity.tasks, *self.supervisor.local_tasks

    def _timers_of(self, agent: Agent) -> list[Timer]:
        return [timer for tasks in self._tasks_of(agent) for timer in tasks.timers]

    def next_due_at(self, agent: Agent) -> float:
        rechecks = [mirror.recheck_at for mirror in agent.activity.state.mirrors if mirror.is_checked]
        return min([math.inf, *rechecks, *(timer.due_at for timer in self._timers_of(agent))])

    async def _look(self) -> None:
        supervisor, agent = self.supervisor, self.supervisor.steady_agent
        if supervisor.agent and supervisor.agent is not self._heard:
            self._heard = supervisor.agent
            self._heard.store.subscribe(InboxChanged, self._note_job)
        if agent and self._is_quiet(agent):
            self._quiet_at = loop_time()
        if self._must_stay == self.is_counted:
            self.is_counted, self._hurried_at = not self.is_counted, None
            self._door.count(self)
        if supervisor.failure and not (self.is_counted or supervisor.agent):  # `note_news` tells when it runs again
            return
        if not self.is_counted:
            seconds = max(self._idle_seconds, MINUTE)
        elif (seconds := self._seconds_left(agent) if agent else self._backing_off()) <= 0:
            assert agent
            seconds = self._backing_off()
            self._put_away(self, agent)
        self._routine.wake_in(seconds)

    def _backing_off(self) -> float:
        """Looks at an agent that stays busy grow rarer."""
        seconds, self._gap_seconds = self._gap_seconds, min(self._gap_seconds * 1.2, max(self._idle_seconds, MINUTE))
        return SETTLING_SECONDS / 5 if self.is_stopping else seconds

    def _seconds_left(self, agent: Agent) -> float:
        """Until the next look. Zero if it can be put away now."""
        now, state = loop_time(), agent.activity.state
        if not self._is_hurried and (seconds := self.used_at + self._idle_seconds - now) > 0:
            self._gap_seconds = SETTLING_SECONDS
            return seconds
        if not self._is_quiet(agent) or (self._awaits_timer(agent, now) and not self.is_stopping):
            return self._backing_off()
        if state.can_save and not state.is_settled:
            if not self._is_hurried:
                return self._backing_off()
            self._saving_since = self._saving_since or now
            if self.is_stopping or now < self._saving_since + SAVE_PATIENCE_SECONDS:
                state.hurry()
                return self._backing_off()
        return self._backing_off() if self.is_stopping and not state.is_up_to_date else 0

    def _awaits_timer(self, agent: Agent, now: float) -> bool:
        if self.next_due_at(agent) < now + SOON_SECONDS:
            return True
        if not any(timer.due_at < now + self._patience_for(timer) for timer in self._timers_of(agent)):
            return False
        self._door.extend(self)
        return not self._is_hurried

    def _patience_for(self, timer: Timer) -> float:
        return WAITS_FOR_DATE * self._idle_seconds if timer.is_dated else WAITS_FOR_RETRY_SECONDS
