"""Makes sure that this is the agent's only life, before anything is sent or spent and for as long as it runs."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime

import anyio

from dormouse.agent.context import Context
from dormouse.agent.state import format as state_format
from dormouse.agent.state.format import Position
from dormouse.agent.state.mirror import Mirror
from dormouse.errors import DormouseError, RelayError
from dormouse.nostr import kinds
from dormouse.nostr.events import Event
from dormouse.nostr.filters import Filter
from dormouse.store import agents

LOOKUP_RETRY_SECONDS = 5


class StoodDownError(DormouseError):
    """A later life of this agent exists. This one saves, sends and pays nothing more."""


class Guard:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._stood_down = False
        self._heads: Filter = {
            "kinds": [kinds.AGENT_STATE],
            "authors": [context.keys.pubkey],
            "#d": [state_format.HEAD],
        }

    async def run(self, mirrors: Sequence[Mirror]) -> None:
        context = self._context

        def connected() -> bool:
            return any(mirror.is_checked for mirror in mirrors)

        def on_lost() -> None:
            # Cut off, the agent may be revived elsewhere, so it must look again before it acts.
            context.sole_writer = context.sole_writer and connected()

        async with anyio.create_task_group() as tasks:
            for mirror in mirrors:
                tasks.start_soon(
                    context.relays.follow,
                    mirror.url,
                    self._heads,
                    _HeadReader(self, context, mirror, on_lost),
                )
            while True:
                await context.watch.until(lambda: connected() and not context.sole_writer)
                try:
                    for event in await context.relays.lookup(context.own_relays, self._heads):
                        await self.judge(event)
                except RelayError:
                    await anyio.sleep(LOOKUP_RETRY_SECONDS)
                    continue
                context.sole_writer = connected() and not self._stood_down
                context.watch.notify()

    async def judge(self, event: Event) -> bool:
        """Returns whether this life wrote the head. Raises StoodDownError if the head outranks it."""
        context = self._context
        head = state_format.open_head(context.keys, event)
        if head is None:
            return False
        agent = await context.store.run(agents.load)
        if head.position <= Position(agent.epoch, agent.writer, agent.number):
            return head.position[:2] == (agent.epoch, agent.writer)
        self._stood_down, context.sole_writer = True, False
        reason = (
            f"Stood down: the relays hold a later state of this agent (epoch {head.position.epoch}, saved "
            f"{datetime.fromtimestamp(event.created_at, UTC):%Y-%m-%d %H:%M} UTC), so it has been run from another "
            f"home. To bring it back here, stop it there and run `dormouse revive {context.name} --force`."
        )
        await context.store.run(agents.update, stood_down=reason)
        raise StoodDownError(reason)


class _HeadReader:
    def __init__(self, guard: Guard, context: Context, mirror: Mirror, on_lost: Callable[[], None]) -> None:
        self._guard = guard
        self._context = context
        self._mirror = mirror
        self._on_lost = on_lost

    def since(self) -> None:
        return None

    async def take(self, events: list[Event], *, stored: bool) -> None:
        for event in events:
            if not await self._guard.judge(event) and not stored:
                self._mirror.doubt()  # an earlier life has just replaced our snapshot

    async def caught_up(self, as_of: int) -> None:
        if not self._mirror.is_checked:
            self._mirror.is_checked = True
            self._mirror.doubt()
            self._context.watch.notify()

    def interrupted(self) -> None:
        self._mirror.is_checked = False
        self._on_lost()
        self._context.watch.notify()
