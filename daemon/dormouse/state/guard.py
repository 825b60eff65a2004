"""Makes sure that this is the agent's only life, before anything is sent or spent and for as long as it runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from dormouse.base.errors import DormouseError, RelayError
from dormouse.base.scheduler import Routine, Tasks
from dormouse.base.waiting import Observable
from dormouse.config.identity import Identity
from dormouse.nostr import kinds
from dormouse.nostr.events import Event
from dormouse.nostr.filters import Filter
from dormouse.relays.client import RelayClient
from dormouse.relays.relay_types import Keeping
from dormouse.state import format as state_format
from dormouse.state import snapshots
from dormouse.state.format import Position
from dormouse.state.mirror import Mirror
from dormouse.store import agents
from dormouse.store.connection import HealthChanged
from dormouse.store.database import AgentStore

LOOKUP_RETRY_SECONDS = 5


class StoodDownError(DormouseError):
    """A later life of this agent exists. This one saves, sends and pays nothing more."""


class TwinError(StoodDownError):
    """That life is this one's twin: it runs from a copy of this home."""


class Guard:
    def __init__(
        self, identity: Identity, store: AgentStore, tasks: Tasks, relays: RelayClient, sole_writer: Observable[bool]
    ) -> None:
        """It sets `sole_writer` while a connected relay has shown no later life of this agent."""
        self._identity = identity
        self._store = store
        self._tasks = tasks
        self._relays = relays
        self._sole_writer = sole_writer
        self._stood_down = False
        self._mirrors: Sequence[Mirror] = ()
        self._connected = Routine(self._look, tasks)
        self._heads: Filter = {
            "kinds": [kinds.AGENT_STATE],
            "authors": [self._identity.keys.pubkey],
            "#d": [state_format.HEAD],
        }

    def start(self, mirrors: Sequence[Mirror]) -> None:
        self._mirrors = mirrors
        for mirror in mirrors:
            self._relays.follow(self._tasks, mirror.url, self._heads, _HeadReader(self, mirror))
        if self._is_connected():  # a stand-in has watched the heads all along
            if all(mirror.is_checked or self._relays.health(mirror.url).state == "down" for mirror in mirrors):
                self._sole_writer.set(True)
            else:
                self._connected.wake()

    def note_connected(self, mirror: Mirror) -> None:
        if not mirror.is_checked:
            mirror.is_checked = True
            mirror.doubt()
            self._connected.wake()
            self._store.emit(HealthChanged())

    def note_doubt(self) -> None:
        self._store.emit(HealthChanged())

    def note_lost(self, mirror: Mirror) -> None:
        """Cut off, the agent may be revived elsewhere, so it must look again before it acts."""
        mirror.is_checked = False
        self._sole_writer.set(self._sole_writer.value and self._is_connected())
        self._store.emit(HealthChanged())

    def _is_connected(self) -> bool:
        return any(mirror.is_checked for mirror in self._mirrors)

    async def _look(self) -> None:
        if self._is_connected() and not (self._sole_writer.value or self._stood_down):
            try:
                for event in await self._relays.lookup(self._identity.settings.nostr.relays, self._heads):
                    await self.judge(event)
            except RelayError:
                self._connected.wake_in(LOOKUP_RETRY_SECONDS)
                return
            self._sole_writer.set(self._is_connected() and not self._stood_down)

    async def judge(self, event: Event) -> bool:
        """Returns whether this life wrote the head. Raises StoodDownError if the head outranks it."""
        if not state_format.is_head(event):
            return False
        head = state_format.open_head(self._identity.keys, event)
        agent, stored = await self._store.read(lambda tx: (agents.load(tx), snapshots.head(tx)))
        is_blank = agent.saved_at is None  # neither revived nor ever on a relay
        revive = f"`dormouse revive {self._identity.name} --force`"
        if head is None:
            if state_format.is_newer(event):
                raise await self._stand_down(f"a newer Dormouse has run this agent. Upgrade, then run {revive}.")
            if is_blank:
                raise await self._stand_down("another program has state on the relays under this key. Use a new key.")
            return False
        # The content breaks the tie between two copies of one home that saved at the same moment.
        theirs = head.position, event.content
        ours = Position(agent.epoch, agent.writer, agent.number), stored.content if stored else ""
        is_this_life = head.position[:2] == (agent.epoch, agent.writer)
        if theirs <= ours and (is_this_life or not is_blank):
            return theirs == ours or (is_this_life and head.position.number < agent.number)
        raise await self._stand_down(
            f"the relays hold a later state of this agent (epoch {head.position.epoch}, saved "
            f"{datetime.fromtimestamp(event.created_at, UTC):%Y-%m-%d %H:%M} UTC), so it has been run from another "
            f"home. To bring it back here, stop it there and run {revive}.",
            TwinError if is_this_life else StoodDownError,
        )

    async def _stand_down(self, why: str, kind: type[StoodDownError] = StoodDownError) -> StoodDownError:
        self._stood_down = True
        self._sole_writer.set(False)
        reason = f"Stood down: {why}"
        await self._store.write(agents.update, stood_down=reason)
        return kind(reason)


@dataclass(frozen=True, slots=True)
class _HeadReader:
    guard: Guard
    mirror: Mirror

    def since(self) -> None:
        return None

    async def take(self, events: list[Event], *, stored: bool) -> None:
        for event in events:
            if not await self.guard.judge(event) and not stored:
                self.mirror.doubt()  # an earlier life has just replaced our snapshot
                self.guard.note_doubt()

    async def caught_up(self, as_of: int) -> None:
        self.guard.note_connected(self.mirror)

    def interrupted(self) -> None:
        self.guard.note_lost(self.mirror)

    def keeping(self, before: Keeping | None) -> Keeping:
        return self.mirror.keeping(before)

    def resumed(self, terms: Keeping) -> None:
        self.mirror.is_checked = True
