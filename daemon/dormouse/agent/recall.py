"""After a revival: learns from the agent's own published replies what the snapshot does not know was answered."""

import anyio

from dormouse.agent import funding
from dormouse.agent.context import Context
from dormouse.agent.rates import retry_seconds
from dormouse.agent.replies import answered_id
from dormouse.clock import DAY, HOUR, MINUTE
from dormouse.errors import RelayError
from dormouse.nostr import kinds
from dormouse.nostr.events import Event, InvalidEventError
from dormouse.nostr.filters import Filter
from dormouse.store import inbox
from dormouse.store.connection import Tx

STREAM = "recall"


class Recall:
    def __init__(self, context: Context, since: int | None, cursors: dict[tuple[str, str], int]) -> None:
        self._context = context
        self._since = since
        self._untried = {url for url in context.own_relays if since is not None and (url, STREAM) not in cursors}
        self._any_read = len(self._untried) < len(context.own_relays)
        self._update()

    async def run(self, url: str) -> None:
        """Returns when this relay has been read. Until then its messages must not be taken."""
        if self._since is None or url not in self._untried:
            return
        failures = 0
        while not await self._read(url, self._since):
            failures += 1
            self._untried.discard(url)
            self._update()
            await anyio.sleep(retry_seconds(failures, first=1, longest=5 * MINUTE))
            await self._context.relays.wait_connected(url)
        await self._context.store.run(inbox.set_cursor, url, STREAM, self._context.now())
        self._untried.discard(url)
        self._any_read = True
        self._update()

    def _update(self) -> None:
        self._context.recalled = self._any_read and not self._untried
        self._context.watch.notify()

    async def _read(self, url: str, since: int) -> bool:
        context = self._context
        me = [context.keys.pubkey]
        filters: list[Filter] = [
            {"kinds": [kinds.NOTE, kinds.COMMENT], "authors": me, "since": since},
            {"kinds": [kinds.LEGACY_DM], "authors": me, "since": since},
            {"kinds": [kinds.GIFT_WRAP], "#p": me, "since": max(0, since - 2 * DAY - HOUR)},
        ]
        try:
            for wanted in filters:
                async for events in context.relays.history(url, wanted):
                    answered = [found for event in events if (found := self._answered(event))]
                    await context.store.change(_mark_answered, answered, context.now())
        except RelayError:
            return False
        return True

    def _answered(self, event: Event) -> str | None:
        try:
            return answered_id(self._context.keys, event)
        except InvalidEventError:
            return None


def _mark_answered(tx: Tx, trigger_ids: list[str], now: int) -> None:
    for trigger_id in trigger_ids:
        # The message's own date is unknown. It cannot be later than this, so the id is kept long enough.
        inbox.mark_seen(tx, trigger_id, now)
        if trigger := inbox.get(tx, trigger_id):
            funding.settle(tx, trigger, now)
            inbox.remove(tx, trigger_id)
