"""Decides when a snapshot is made, and hands it to a mirror for each relay."""

import math
from collections.abc import Awaitable, Callable

import anyio

from dormouse.base.scheduler import Routine, Tasks
from dormouse.base.waiting import Changes, Lock, Observable, loop_time
from dormouse.config.identity import Identity
from dormouse.config.secrets import Secrets
from dormouse.relays.client import RelayClient
from dormouse.relays.relay_types import RelayLimits
from dormouse.state import contents, snapshots
from dormouse.state import format as state_format
from dormouse.state.announcer import Announcer
from dormouse.state.guard import Guard
from dormouse.state.mirror import Mirror, Wanted
from dormouse.state.packing import Packer, StateTooLargeError
from dormouse.state.snapshot import seal
from dormouse.store import agents
from dormouse.store.connection import Changed, HealthChanged, Tx
from dormouse.store.database import AgentStore

PAYMENT_PATIENCE_SECONDS = 5
YIELD_SECONDS = 10  # the longest that a routine save waits for replies to go first
URGENT_GAP_SECONDS = 1  # a burst of payments is one save
LIMITS_PATIENCE_SECONDS = 2
ROOM_RATIO = 6  # a relay that is smaller still does not make the others take that many times the events
STRAGGLERS_SECONDS = 3
TOO_LARGE_RETRY_SECONDS = 600  # finding a relay's limit costs some refused events
AUDITS_PATIENCE_SECONDS = 3  # a twin that runs elsewhere learns of this life only from its first save


class StateManager:
    def __init__(
        self,
        identity: Identity,
        store: AgentStore,
        tasks: Tasks,
        relays: RelayClient,
        announcer: Announcer,
        sole_writer: Observable[bool],
        replies_sent: Callable[[], Awaitable[None]],
    ) -> None:
        self._identity = identity
        self._store = store
        self._tasks = tasks
        self._announcer = announcer
        self._sole_writer = sole_writer
        self._replies_sent = replies_sent
        self._chores = tasks.scheduler.chores
        self._guard = Guard(identity, store, tasks, relays, sole_writer)
        self._wanted: Wanted | None = None
        self.mirrors = [
            Mirror(identity, store, tasks, relays, sole_writer, url, lambda: self._wanted, self._guard.judge, announcer)
            for url in identity.settings.nostr.relays
        ]
        self._health = Changes()
        self._routine = Routine(self._save_if_due, tasks, is_upkeep=True)
        store.subscribe(Changed, lambda event: self.save_soon() if event.is_urgent else self._note_change())
        store.subscribe(HealthChanged, lambda _: self._follow_health())
        sole_writer.observe(self._routine.wake)
        self._saving = Lock()
        self._is_changed, self._is_urgent = True, False
        self._routine_at = self._urgent_at = -math.inf  # no save of that sort is made before
        self._yielding: anyio.CancelScope | None = None
        self._has_waited_for_audits = self._is_resumed = False
        self._flushes = 0
        self.problem: str | None = None

    @property
    def can_save(self) -> bool:
        return self._sole_writer.value

    @property
    def is_settled(self) -> bool:
        """Nothing waits to be saved or sent, except for a relay that is down or has refused it."""
        return not self._is_changed and all(mirror.is_settled for mirror in self.mirrors)

    @property
    def is_up_to_date(self) -> bool:
        """Every relay that is connected has the latest state."""
        return not self._is_changed and all(mirror.is_up_to_date for mirror in self.mirrors if mirror.is_checked)

    def resume(self, saved_at: int | None, *, is_saved: bool) -> None:
        """Before anything else, for an agent that was put away. It saves only what its relays lack."""
        self._is_resumed, self._is_changed, self._is_urgent = True, not is_saved, not is_saved
        age_seconds = abs(self._store.now() - (saved_at or 0))
        self._routine_at = loop_time() + self._identity.settings.state.save_seconds - age_seconds

    def hurry(self) -> None:
        """What has changed is saved now, so that the agent can be put away."""
        if self._is_changed:
            self._urgent_at = -math.inf
            self.save_soon()

    def start(self) -> None:
        self._guard.start(self.mirrors)

    def save_soon(self) -> None:
        self._is_changed = self._is_urgent = True
        self._stop_yielding()
        self._routine.wake()

    def _stop_yielding(self) -> None:
        if self._yielding:
            self._yielding.cancel()

    def _note_change(self) -> None:
        if not self._is_changed:
            self._is_changed = True
            self._routine.wake()

    async def save_first(self, *, must_arrive: bool) -> str | None:
        """Before a payment. Returns why it may not be sent, if so."""
        saved = False
        with anyio.move_on_after(PAYMENT_PATIENCE_SECONDS):
            saved = await self.flush(in_full=False)
        if not self._sole_writer.value:
            return "no relay is connected, so the agent may be running elsewhere"
        if must_arrive and not saved:
            return "no relay took the snapshot, without which the new credit could be lost with this machine"
        return None

    def _follow_health(self) -> None:
        self._health.notify()
        if self._is_resumed and self._wanted is None and any(mirror.was_doubted for mirror in self.mirrors):
            self._routine_at, self._is_changed = -math.inf, True  # only a save has the mirrors read what relays hold
            self._routine.wake()
        if self._announcer.has_news():
            for mirror in self.mirrors:
                mirror.update()
        if self._wanted and self._wanted.lacks_turns and self._is_held():
            self._urgent_at = -math.inf
            self.save_soon()

    async def _save_if_due(self) -> None:
        if not (self._is_changed and self._sole_writer.value):
            return
        is_first = self._wanted is None and not self._is_resumed
        if (seconds := (self._urgent_at if self._is_urgent else self._routine_at) - loop_time()) > 0:
            self._routine.wake_in(seconds)
        elif self._is_urgent or await (self._has_first_turn() if is_first else self._has_turn()):
            await self._save(urgent=self._is_urgent or is_first)
            self._urgent_at = loop_time() + (0 if is_first else URGENT_GAP_SECONDS)

    async def _has_first_turn(self) -> bool:
        """A fleet that starts together saves by turns. A revived agent must tell any twin at once."""
        agent, is_large = await self._store.read(lambda tx: (agents.load(tx), snapshots.has_parts(tx)))
        if not is_large:  # small states are read back many to a query, and large ones in their turn
            await self._wait_for_audits()
        return (agent.revived_at is not None and not agent.number) or self._routine.has_turn(self._chores)

    async def _has_turn(self) -> bool:
        if self._yielding is None:  # once for each save
            self._yielding = anyio.move_on_after(YIELD_SECONDS)
            with self._yielding:
                await self._replies_sent()
        return self._is_changed and (self._is_urgent or self._routine.has_turn(self._chores))

    async def _wait_for_audits(self) -> None:
        if not self._has_waited_for_audits:
            for mirror in self.mirrors:
                mirror.start()
            await self._health.wait_until(self._all_audited, AUDITS_PATIENCE_SECONDS)
            self._has_waited_for_audits = True

    def _is_held(self) -> bool:
        outline = self._wanted and self._wanted.outline
        return outline is not None and any(mirror.holds == outline for mirror in self.mirrors)

    async def flush(self, *, in_full: bool = True) -> bool:
        """Saves now, and returns whether a relay has the result. The caller sets the deadline.

        `in_full` also waits for turns that the first snapshot leaves out, and briefly for the slower relays.
        """
        if not self._sole_writer.value:
            return False

        def all_tried() -> bool:
            return all(mirror.tried is self._wanted for mirror in self.mirrors if mirror.is_checked)

        self._count_flushes(1)
        try:
            while True:
                await self._save(urgent=True)
                for mirror in self.mirrors:
                    mirror.update(hurry=True)
                await self._health.until(lambda: all_tried() or self._is_held())
                if not (in_full and self._is_held() and self._wanted and self._wanted.lacks_turns):
                    break
            with anyio.move_on_after(STRAGGLERS_SECONDS if in_full else 0):
                await self._health.until(all_tried)
        finally:
            self._count_flushes(-1)
        return self._is_held() and self.problem is None

    def _count_flushes(self, more: int) -> None:
        self._flushes += more
        for mirror in self.mirrors:
            mirror.is_awaited = self._flushes > 0

    async def _save(self, *, urgent: bool) -> None:
        await self._sole_writer.until_true()
        async with self._saving:
            await self._wait_for_audits()
            spared = {slot for mirror in self.mirrors for slot in mirror.slots_needed()}
            packer = Packer(self._identity.keys, await self._room(), spared)
            self._stop_yielding()
            self._is_changed, self._is_urgent, self._yielding = False, False, None
            pause_seconds = self._identity.settings.state.save_seconds
            try:
                wanted = None
                while wanted is None:
                    async with self._tasks.scheduler.sealing:
                        wanted = await self._store.write(self._chores.computing()(self._seal), packer)
                self.problem = None
            except StateTooLargeError as error:
                wanted = Wanted(None, await self._store.read(_is_active))
                self._try_again_later(error)
            except anyio.get_cancelled_exc_class():  # a payment waits only so long, and the call to save was cleared
                self.save_soon()
                raise
            if wanted != self._wanted:
                self._wanted = wanted
                self._routine_at = max(self._routine_at, loop_time() + pause_seconds)
                for mirror in self.mirrors:
                    mirror.update(hurry=urgent)

    def _seal(self, tx: Tx, packer: Packer) -> Wanted | None:
        included = self._identity.secrets.of_wallet() if self._identity.settings.state.include_wallet else Secrets()
        # The first save always counts up, so that a copy of this home that runs elsewhere stands down.
        outline = seal(tx, packer, included, self._store.now(), anew=self._wanted is None and not self._is_resumed)
        return Wanted(outline, _is_active(tx), contents.has_unsaved(tx)) if outline else None

    def _try_again_later(self, error: StateTooLargeError) -> None:
        if not self.problem:
            self._identity.log.error("%s", error)
        self.problem = str(error)
        self._routine_at = loop_time() + TOO_LARGE_RETRY_SECONDS
        self._note_change()
        for mirror in self.mirrors:
            mirror.learned_max_chars = None  # it may have been a passing refusal

    def _all_audited(self) -> bool:
        return all(mirror.is_audited for mirror in self.mirrors if mirror.is_checked)

    async def _room(self) -> int:
        rooms = []

        async def ask(mirror: Mirror) -> None:
            rooms.append(state_format.room_within(await mirror.limits()))

        with anyio.move_on_after(LIMITS_PATIENCE_SECONDS):
            async with anyio.create_task_group() as tasks:
                for mirror in self.mirrors:
                    if mirror.is_checked:
                        tasks.start_soon(ask, mirror)
        most = max(rooms, default=state_format.room_within(RelayLimits()))
        return min((room for room in rooms if room * ROOM_RATIO >= most), default=most)


def _is_active(tx: Tx) -> bool:
    return agents.load(tx).state.is_awake and not agents.is_paused(tx)
