"""Which state may follow which, and the record of what happened. Nothing here waits."""

import logging
from contextlib import suppress

import anyio

from dormouse.managed.protocol import AgentState, LifecycleMetrics, StateViolationError

log = logging.getLogger(__name__)

_SUCCESSORS = {
    AgentState.UNINITIALIZED: {AgentState.INITIALIZING, AgentState.SHUTTING_DOWN},
    AgentState.INITIALIZING: {AgentState.READY, AgentState.SHUTTING_DOWN},
    AgentState.READY: {AgentState.BUSY, AgentState.PAUSED, AgentState.SHUTTING_DOWN},
    AgentState.BUSY: {AgentState.READY, AgentState.SHUTTING_DOWN},
    AgentState.PAUSED: {AgentState.READY, AgentState.SHUTTING_DOWN},
    AgentState.SHUTTING_DOWN: {AgentState.TERMINATED},
    AgentState.TERMINATED: set(),
}


class StateMachine:
    def __init__(self, name: str) -> None:
        self.name = name
        self.state = AgentState.UNINITIALIZED
        self.running_ticks = 0
        self.pause_asked: bool | None = None
        """None until someone says, or memory is read."""
        self.retries = 0
        self._transitions = 0
        self._errors = 0
        self._last_error: str | None = None
        self._first_entered: dict[AgentState, float] = {}
        self._now = 0.0

    @property
    def is_up(self) -> bool:
        return self.state in (AgentState.READY, AgentState.BUSY, AgentState.PAUSED)

    @property
    def is_ending(self) -> bool:
        return self.state in (AgentState.SHUTTING_DOWN, AgentState.TERMINATED)

    def move(self, target: AgentState) -> None:
        if target not in _SUCCESSORS[self.state]:
            raise StateViolationError(f"{self.name} cannot go from {self.state.name} to {target.name}.")
        self.state = target
        self._transitions += 1
        self._first_entered.setdefault(target, self._time())
        log.debug("%s is %s", self.name, target.name)

    def settle(self) -> None:
        """Match the state to the running ticks and the pause. BUSY and PAUSED meet only through READY."""
        target = AgentState.BUSY if self.running_ticks else AgentState.PAUSED if self.pause_asked else AgentState.READY
        while self.is_up and self.state is not target:
            self.move(target if self.state is AgentState.READY else AgentState.READY)

    def record_error(self, description: str) -> None:
        self._errors += 1
        self._last_error = description

    def metrics(self) -> LifecycleMetrics:
        now = self._time()
        up_until = self._first_entered.get(AgentState.SHUTTING_DOWN, now)
        return LifecycleMetrics(
            startup_seconds=self._between(AgentState.INITIALIZING, AgentState.READY),
            shutdown_seconds=self._between(AgentState.SHUTTING_DOWN, AgentState.TERMINATED),
            uptime_seconds=up_until - self._first_entered.get(AgentState.READY, up_until),
            transitions=self._transitions,
            retries=self.retries,
            errors=self._errors,
            last_error=self._last_error,
        )

    def _between(self, first: AgentState, second: AgentState) -> float | None:
        entered = self._first_entered
        return entered[second] - entered[first] if second in entered else None

    def _time(self) -> float:
        # Metrics are also read with no event loop running; time then stands where it was last seen.
        with suppress(RuntimeError):
            self._now = anyio.current_time()
        return self._now
