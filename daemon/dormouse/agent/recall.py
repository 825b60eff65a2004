"""After a revival: learns from the agent's own published replies what the snapshot does not know was answered.

It also moves `revived_at` past every message of the owner's that the relays already hold, whatever clock dated
it, because a payment that such a message orders or approves may have been made.
"""

from collections.abc import Callable, Sequence

import anyio

from dormouse.agent import intake
from dormouse.agent.context import Context
from dormouse.agent.money import reservations
from dormouse.agent.rates import retry_seconds
from dormouse.agent.replies import MAX_LEAD_SECONDS, answered
from dormouse.agent.state.snapshot import RECALL_MARGIN_SECONDS
from dormouse.clock import HOUR, MINUTE
from dormouse.config.settings import Settings
from dormouse.errors import RelayError
from dormouse.nostr import kinds
from dormouse.nostr.dm import WRAP_BACKDATING_SECONDS, DirectMessage, open_dm
from dormouse.nostr.events import Event, InvalidEventError
from dormouse.nostr.filters import Filter
from dormouse.store import agents, inbox, outbox, snapshots
from dormouse.store.agents import AgentRow
from dormouse.store.connection import Tx
from dormouse.store.inbox import Trigger
from dormouse.store.outbox import Letter

STREAM = "recall"
TAKEOVER_LOOK_SECONDS = 0.1
TAKEOVER_PATIENCE_SECONDS = 10  # relays that refuse the state must not keep the agent from answering


class Recall:
    def __init__(
        self,
        context: Context,
        since: int | None,
        cursors: dict[tuple[str, str], int],
        on_queued: Callable[[Sequence[Letter]], None],
    ) -> None:
        self._context = context
        self._on_queued = on_queued
        self._news: dict[str, set[str]] = {}  # answered since the snapshot: the trigger, and its events queued again
        self._since = since
        self._untried = {url for url in context.own_relays if since is not None and (url, STREAM) not in cursors}
        self._any_read = len(self._untried) < len(context.own_relays)
        self._update()

    async def run(self, url: str) -> None:
        """Returns when this relay has been read. Until then its messages must not be taken."""
        if self._since is None or url not in self._untried:
            return
        await self._wait_for_takeover()
        failures = 0
        while not await self._read(url, self._since):
            failures += 1
            if failures == 1:
                self._context.log.warning("Cannot read the agent's own replies on %s; its messages wait for that", url)
            self._untried.discard(url)
            self._update()
            await anyio.sleep(retry_seconds(failures, first=1, longest=5 * MINUTE))
            await self._context.relays.wait_connected(url)
        await self._context.store.run(inbox.set_cursor, url, STREAM, self._context.now())
        self._untried.discard(url)
        self._any_read = True
        self._update()

    async def _wait_for_takeover(self) -> None:
        """A twin goes on answering until it sees this life's first snapshot, so its replies are read after that."""
        context = self._context
        await context.watch.until(lambda: context.sole_writer)
        with anyio.move_on_after(TAKEOVER_PATIENCE_SECONDS):
            while not self._any_read and not await context.store.run(snapshots.is_confirmed):  # noqa: ASYNC110
                await anyio.sleep(TAKEOVER_LOOK_SECONDS)

    def _update(self) -> None:
        self._context.recalled = self._any_read and not self._untried
        self._context.watch.notify()

    async def _read(self, url: str, since: int) -> bool:
        context = self._context
        me = [context.keys.pubkey]
        filters: list[Filter] = [
            {"kinds": [kinds.NOTE, kinds.COMMENT], "authors": me, "since": since},
            {"kinds": [kinds.LEGACY_DM], "authors": me, "since": since},
            {"kinds": [kinds.GIFT_WRAP], "#p": me, "since": max(0, since - WRAP_BACKDATING_SECONDS - HOUR)},
        ]
        if context.owner:
            filters.append({"kinds": [kinds.LEGACY_DM], "authors": [context.owner], "#p": me, "since": since})
        try:
            for wanted in filters:
                async for events in context.relays.history(url, wanted):
                    replies = [(found, event) for event in events if (found := self._answered(event))]
                    self._on_queued(await context.store.change(self._take_up, replies, context.now()))
                    if orders := list(filter(None, map(self._from_owner, events))):
                        await context.store.run(_date_revival_after, orders)
        except RelayError:
            return False
        return True

    def _from_owner(self, event: Event) -> DirectMessage | None:
        context = self._context
        if not context.owner or event.kind not in (kinds.GIFT_WRAP, kinds.LEGACY_DM):
            return None
        try:
            message = open_dm(context.keys, event)
        except InvalidEventError:
            return None
        is_taken = message and message.created_at <= context.now() + intake.MAX_AHEAD_SECONDS
        return message if message and is_taken and message.sender == context.owner else None

    def _answered(self, event: Event) -> Trigger | None:
        try:
            return answered(self._context.keys, event)
        except InvalidEventError:
            return None

    def _take_up(self, tx: Tx, replies: list[tuple[Trigger, Event]], now: int) -> list[Letter]:
        """Returns the replies that are sent again: that our relays have one does not show that its reader's do."""
        letters = []
        for trigger, event in replies:
            if _mark_answered(tx, trigger, self._context.settings, now):
                self._news[trigger.id] = set()
            queued = self._news.get(trigger.id)
            # A wrap's own copy is published only after the wrap was delivered.
            if queued is not None and event.id not in queued and event.kind != kinds.GIFT_WRAP:
                queued.add(event.id)
                letters.append(Letter(trigger.sender, event))
                outbox.add(tx, letters[-1], now)
        return letters


def _date_revival_after(tx: Tx, orders: list[DirectMessage]) -> None:
    for order in orders:
        tx.execute(
            "UPDATE agents SET revived_at = max(revived_at, :at) "
            "WHERE id = :agent AND NOT EXISTS (SELECT 1 FROM seen WHERE agent = :agent AND seen.id = :id)",
            at=order.created_at,
            id=order.id,
        )


def _was_saved(tx: Tx, agent: AgentRow, reply: Trigger) -> bool:
    """The snapshot can have a tick's cost and no longer its id, once old ids have been dropped."""
    seconds_later = reply.created_at - (agent.recall_since or 0) - RECALL_MARGIN_SECONDS
    if agent.horizon <= agent.born_at or seconds_later > 2 * MAX_LEAD_SECONDS:
        return False
    sql = "SELECT 1 FROM ledger WHERE agent = :agent AND ref = :id"
    return seconds_later < 0 or bool(tx.value(sql, id=reply.id))


def _mark_answered(tx: Tx, trigger: Trigger, settings: Settings, now: int) -> bool:
    """Whether that is news. If so, what the answer cost is booked."""
    agent = agents.load(tx)
    # The message's own date is unknown. If it turns out to be later than this, `mark_seen` takes that.
    is_news = inbox.mark_seen(tx, trigger.id, max(now, agent.horizon)) and not _was_saved(tx, agent, trigger)
    if waiting := inbox.get(tx, trigger.id):
        reservations.release(tx, waiting, settings, now)
        is_news = inbox.remove(tx, trigger.id)
    if is_news and trigger.spent_msat is not None:
        reservations.book_missed(tx, trigger, settings, now)
    return is_news
