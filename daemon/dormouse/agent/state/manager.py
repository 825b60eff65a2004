"""Decides when a snapshot is made, and hands it to a mirror for each relay."""

import math
from collections.abc import Awaitable, Callable

import anyio

from dormouse.agent.context import Context
from dormouse.agent.state import format as state_format
from dormouse.agent.state.guard import Guard
from dormouse.agent.state.mirror import Mirror, Wanted
from dormouse.agent.state.packing import StateTooLargeError
from dormouse.agent.state.snapshot import seal
from dormouse.nostr.relay_types import RelayLimits
from dormouse.store import agents
from dormouse.store.connection import Tx

YIELD_SECONDS = 10  # the longest that a routine save waits for replies to go first
URGENT_GAP_SECONDS = 1  # a burst of payments is one save
LIMITS_PATIENCE_SECONDS = 2
SMALL_ROOM_BYTES = 6000  # one relay below this does not make the others take ten times the events
STRAGGLERS_SECONDS = 3


class StateManager:
    def __init__(self, context: Context, replies_sent: Callable[[], Awaitable[None]]) -> None:
        self._context = context
        self._replies_sent = replies_sent
        self._guard = Guard(context)
        self._wanted = Wanted(None, active=False)
        self.mirrors = [Mirror(context, url, lambda: self._wanted, self._guard.judge) for url in context.own_relays]
        self._saving = anyio.Lock()
        self._saved_at = -math.inf
        self.problem: str | None = None

    async def run(self) -> None:
        context = self._context
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._guard.run, self.mirrors)
            await self._save()
            for mirror in self.mirrors:
                tasks.start_soon(mirror.run)
            while True:
                await context.store.changed.wait()
                due_in = self._saved_at + context.settings.state.save_seconds - anyio.current_time()
                if not context.save_now.is_set() and not await context.save_now.wait(max(0, due_in)):
                    with anyio.move_on_after(YIELD_SECONDS):
                        await self._replies_sent()
                await self._save()
                await anyio.sleep(URGENT_GAP_SECONDS)

    async def flush(self) -> bool:
        """Saves now, and returns whether a relay has the result. The caller sets the deadline."""
        context = self._context
        if not context.sole_writer:
            return False
        await self._save()
        wanted = self._wanted
        for mirror in self.mirrors:
            mirror.update(hurry=True)

        def all_tried() -> bool:
            return all(mirror.tried is wanted for mirror in self.mirrors if mirror.is_checked)

        def is_held() -> bool:
            return any(mirror.holds is wanted.sealed for mirror in self.mirrors)

        await context.watch.until(lambda: all_tried() or is_held())
        with anyio.move_on_after(STRAGGLERS_SECONDS):
            await context.watch.until(all_tried)
        return is_held() and self.problem is None

    async def _save(self) -> None:
        context = self._context
        await context.watch.until(lambda: context.sole_writer)
        async with self._saving:
            room = await self._room()
            context.store.changed.clear()
            context.save_now.clear()

            def make(tx: Tx) -> Wanted:
                active = agents.load(tx).state.is_awake and not agents.is_paused(tx)
                return Wanted(seal(tx, context.keys, context.settings, context.secrets, room, context.now()), active)

            try:
                wanted = await context.store.run(make)
            except StateTooLargeError as error:
                self.problem = str(error)
                self._saved_at = anyio.current_time()
                context.log.error("%s", error)
                return
            self.problem = None
            if wanted != self._wanted:
                self._wanted = wanted
                self._saved_at = anyio.current_time()
                for mirror in self.mirrors:
                    mirror.update()

    async def _room(self) -> int:
        rooms = []

        async def ask(mirror: Mirror) -> None:
            rooms.append(state_format.room_within(await mirror.limits()))

        with anyio.move_on_after(LIMITS_PATIENCE_SECONDS):
            async with anyio.create_task_group() as tasks:
                for mirror in self.mirrors:
                    if mirror.is_checked:
                        tasks.start_soon(ask, mirror)
        roomy = [room for room in rooms if room >= SMALL_ROOM_BYTES]
        return min(roomy) if roomy else max(rooms, default=state_format.room_within(RelayLimits()))
