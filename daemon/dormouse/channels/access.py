"""Who may talk to the agent."""

import math

from dormouse.base.clock import MINUTE
from dormouse.base.errors import RelayError
from dormouse.base.waiting import Lock, loop_time
from dormouse.config.identity import Identity
from dormouse.config.senders import is_stranger, is_watch
from dormouse.config.settings import Settings
from dormouse.jobs import inbox, senders, stages
from dormouse.nostr import kinds
from dormouse.relays.lookups import Lookups
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.work.forgetting import asks_to_forget_all, forget

FOLLOWS_FRESH_SECONDS = 15 * MINUTE
FOLLOWS_DOUBTED_SECONDS = 10  # someone not on the list may have been followed a moment ago


def may_talk(sender: str, settings: Settings) -> bool | None:
    """None if it depends on whom the agent and its owner follow."""
    access = settings.access
    if not is_stranger(sender, settings) or is_watch(sender):
        return True
    if sender in access.blocked:
        return False
    if sender in access.allowed or access.who == "anyone":
        return True
    return None if access.who == "follows" else False


def is_open_to_all(settings: Settings) -> bool:
    return settings.access.who == "anyone" and not settings.access.blocked


def turn_away(tx: Tx, sender: str, settings: Settings, now: int) -> None:
    """Drops all that they have waiting. A /forget among it is carried out, and not answered.

    What was never let in leaves nothing in snapshots, or those who may not write could still fill them.
    """
    cause = (
        "access.block names the sender" if sender in settings.access.blocked else f"access.who is {settings.access.who}"
    )
    while job := inbox.next_from(tx, sender):
        if asks_to_forget_all(job):
            forget(tx, job, settings, now)
        if inbox.progress_of(tx, job.id) == "waiting":
            inbox.leave_unsaved(tx, job)
        stages.drop(tx, job, settings, now, ("refused", f"the access settings: {cause}"))
    senders.forget_unless_customer(tx, sender)


class Access:
    def __init__(self, identity: Identity, store: AgentStore, lookups: Lookups) -> None:
        self._identity = identity
        self._store = store
        self._lookups = lookups
        self._lists: dict[str, tuple[int, frozenset[str]]] = {}  # by author: its date, and whom it follows
        self._failure: str | None = None
        self._read_at = -math.inf
        self._reading = Lock()

    async def screen(self, sender: str) -> bool:
        """Whether they may talk. Raises RelayError if that depends on a follow list that cannot be read."""
        if not (is_admitted := await self._admits(sender)):
            await self._store.write(turn_away, sender, self._identity.settings, self._store.now())
        return is_admitted

    async def _admits(self, sender: str) -> bool:
        if (settled := may_talk(sender, self._identity.settings)) is not None:
            return settled
        async with self._reading:
            fresh_seconds = FOLLOWS_FRESH_SECONDS if self._is_followed(sender) else FOLLOWS_DOUBTED_SECONDS
            if loop_time() - self._read_at > fresh_seconds:
                await self._read_follows()
        if self._failure and not self._is_followed(sender):
            raise RelayError(self._failure)
        return self._is_followed(sender)

    def _is_followed(self, sender: str) -> bool:
        return any(sender in followed for _, followed in self._lists.values())

    async def _read_follows(self) -> None:
        failure = None
        for author in filter(None, [self._identity.keys.pubkey, self._identity.settings.owner.pubkey]):
            try:
                found = await self._lookups.latest(author, kinds.FOLLOWS)
            except RelayError as error:
                failure = str(error)
                continue
            # While the relay with the latest list is away, an older copy must not undo an unfollow.
            if found and found.created_at >= self._lists.get(author, (0,))[0]:
                self._lists[author] = found.created_at, frozenset(found.tag_values("p"))
        self._failure, self._read_at = failure, loop_time()
