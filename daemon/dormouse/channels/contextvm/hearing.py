"""Hears the ContextVM messages that are sent to the agent, in any envelope and on any of its relays."""

from collections import OrderedDict
from collections.abc import Awaitable, Callable

import anyio

from dormouse.base.clock import DAY, MINUTE
from dormouse.base.scheduler import Routine, Tasks
from dormouse.config.identity import Identity
from dormouse.nostr import kinds
from dormouse.nostr.contextvm import envelopes
from dormouse.nostr.dm import WrappedCall
from dormouse.nostr.events import Event
from dormouse.relays.client import RelayClient
from dormouse.relays.relay_types import Keeping
from dormouse.store.database import AgentStore
from dormouse.work.selling.calls import KEPT_SECONDS

FRESH_SECONDS = 10 * MINUTE  # relays serve stored wraps again at each start, when nobody waits for them
OLDEST_SECONDS = KEPT_SECONDS - DAY  # of a message in a new envelope, so that a replay finds its call and buys no other
RECENT_EVENTS = 1024
MAX_WAITING = 1000


class Hearing:
    def __init__(
        self, identity: Identity, store: AgentStore, tasks: Tasks, take: Callable[[Event, int], Awaitable[None]]
    ) -> None:
        """`take` is given each message, and the kind of its envelope."""
        self._identity = identity
        self._store = store
        self._tasks = tasks
        self._take = take
        self._first_relays: OrderedDict[str, str] = OrderedDict()
        self._among_dms: list[WrappedCall] = []
        self._routine = Routine(self._take_those_among_dms, tasks)

    def start(self, relays: RelayClient) -> None:
        """Some relays refuse a filter that could match a DM, so stored wraps have their own, or come with the DMs."""
        settings, streams = self._identity.settings, [[kinds.EPHEMERAL_WRAP, kinds.MCP_MESSAGE]]
        if "dm" in settings.schedule.triggers:
            self._store.subscribe(WrappedCall, self._note_among_dms)
        else:
            streams.append([kinds.GIFT_WRAP])
        for url in settings.nostr.relays:
            for stream in streams:
                relays.follow(self._tasks, url, {"kinds": stream, "#p": [self._identity.keys.pubkey]}, _Ear(self, url))

    def since(self) -> int:
        return self._store.now() - FRESH_SECONDS

    async def take(self, event: Event, url: str) -> None:
        """Another relay's copy is passed over. The same relay's means that the buyer has sent it again."""
        if self._first_relays.setdefault(event.id, url) != url:
            return
        if len(self._first_relays) > RECENT_EVENTS:
            self._first_relays.popitem(last=False)
        if message := envelopes.open_envelope(self._identity.keys, event):
            await self._hand_over(message, event.kind, event.created_at)

    def _note_among_dms(self, wrapped: WrappedCall) -> None:
        if len(self._among_dms) < MAX_WAITING and self._is_fresh(wrapped.message, wrapped.sent_at):
            self._among_dms.append(wrapped)
            self._routine.wake()

    async def _take_those_among_dms(self) -> None:
        waiting, self._among_dms = self._among_dms, []
        for wrapped in waiting:
            if envelopes.is_for(self._identity.keys.pubkey, wrapped.message):
                await self._hand_over(wrapped.message, kinds.GIFT_WRAP, wrapped.sent_at)

    async def _hand_over(self, message: Event, envelope: int, sent_at: int) -> None:
        if self._is_fresh(message, sent_at):
            await self._take(message, envelope)
        await anyio.lowlevel.checkpoint()

    def _is_fresh(self, message: Event, sent_at: int) -> bool:
        """A client may backdate its wrap, as NIP-59 has it, or send an old message in a new one."""
        signed_at = message.created_at
        return max(sent_at, signed_at) >= self.since() and signed_at >= self._store.now() - OLDEST_SECONDS


class _Ear:
    """Follows one relay. It keeps no cursor, since a request that is not fresh is not answered."""

    __slots__ = ("_hearing", "_url")

    def __init__(self, hearing: Hearing, url: str) -> None:
        self._hearing = hearing
        self._url = url

    def since(self) -> int:
        return self._hearing.since()

    async def take(self, events: list[Event], *, stored: bool) -> None:
        for event in events:
            await self._hearing.take(event, self._url)

    async def caught_up(self, as_of: int) -> None:
        return

    def interrupted(self) -> None:
        return

    def keeping(self, before: Keeping | None) -> Keeping:
        return Keeping(self.since())

    def resumed(self, terms: Keeping) -> None:
        return
