"""After a revival: learns from the agent's own published replies what the snapshot does not know was answered.

It also moves `revived_at` past every message of the owner's that the relays already hold, whatever clock dated
it, because a payment that such a message orders or approves may have been made. A handler may have paid for
anyone's message, so each of those that is dated after the revival is noted.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress

import anyio

from dormouse.base.clock import DAY, HOUR, MINUTE
from dormouse.base.errors import RelayError
from dormouse.base.retry import retry_seconds
from dormouse.base.waiting import Changes, Observable
from dormouse.books import reservations, totals
from dormouse.books.reservations import Reservation
from dormouse.channels import ignoring, intake
from dormouse.channels.replies import MAX_LEAD_SECONDS, Answered, answered, send
from dormouse.config.identity import Identity
from dormouse.config.settings import Settings
from dormouse.jobs import cursors, earlier_life, inbox, stages
from dormouse.jobs.job import Job, SkillCall
from dormouse.jobs.outbox import Letter
from dormouse.nostr import kinds
from dormouse.nostr.dm import WRAP_BACKDATING_SECONDS, DirectMessage, open_dm
from dormouse.nostr.events import Event, InvalidEventError
from dormouse.nostr.filters import Filter
from dormouse.nostr.marks import UNASKED
from dormouse.plugins.base import Event as Handled
from dormouse.relays.client import DeniedError, RelayClient
from dormouse.state import snapshots
from dormouse.state.snapshot import REPLIES_MARGIN_SECONDS
from dormouse.store import agents
from dormouse.store.agents import AgentRow
from dormouse.store.connection import HealthChanged, Tx
from dormouse.store.database import AgentStore
from dormouse.work.handlers import records
from dormouse.work.mind.publishing import caps, deeds, recalling
from dormouse.work.mind.publishing.caps import Cap
from dormouse.work.mind.publishing.deeds import Deed

# The listener's streams. A relay may deny one, as those do that serve no DMs, and is still read for the others.
STREAMS = {"public": [kinds.NOTE, kinds.COMMENT], "legacy": [kinds.LEGACY_DM], "wraps": [kinds.GIFT_WRAP]}
# A relay that is down may have the replies that another denies, so it is worth a wait, but not one without end.
WHOLE_RELAY_PATIENCE_SECONDS = 10 * MINUTE
TAKEOVER_LOOK_SECONDS = 0.1
TAKEOVER_PATIENCE_SECONDS = 10  # relays that refuse the state must not keep the agent from answering


class OwnReplies:
    def __init__(
        self,
        identity: Identity,
        store: AgentStore,
        relays: RelayClient,
        sole_writer: Observable[bool],
        are_known: Observable[bool],
        since: int | None,
        read_until: Mapping[tuple[str, str], int],
    ) -> None:
        """It sets `are_known` once the replies `since` then are, as far as relays can tell."""
        self._identity = identity
        self._store = store
        self._relays = relays
        self._sole_writer = sole_writer
        self._are_known = are_known
        self._progress = Changes()
        self._news: dict[str, set[str]] = {}  # answered since the snapshot: the job, and its events queued again
        self._since = since
        self._untried = {
            url
            for url in self._identity.settings.nostr.relays
            if since is not None and (url, cursors.OWN_REPLIES) not in read_until
        }
        self._unread = {
            url: [stream for stream in STREAMS if (url, f"{cursors.OWN_REPLIES} {stream}") not in read_until]
            for url in self._untried
        }
        # Relays that denied a stream, and when they first did.
        self._read_in_part = {
            url: at
            for (url, name), at in read_until.items()
            if url in self._untried and name.startswith(cursors.OWN_REPLIES)
        }
        self._any_read = len(self._untried) < len(self._identity.settings.nostr.relays)
        self._update()

    def is_read(self, url: str, stream: str) -> bool:
        """Until then that stream's messages must not be taken from this relay."""
        return stream not in self._unread.get(url, ())

    async def wait_read(self, url: str, stream: str) -> None:
        await self._progress.until(lambda: self.is_read(url, stream))

    async def read(self, url: str, on_tried: Callable[[], None]) -> None:
        """Reads the relay to the end. `on_tried` is called once all is read that the relay does not deny."""
        if url not in self._unread:
            on_tried()
            return
        await self._wait_for_takeover()
        failures, is_tried = 0, False
        while True:
            with suppress(RelayError):
                if not await self._read_streams(url):
                    break
                if not is_tried:
                    is_tried = True
                    on_tried()
                denied_at = self._read_in_part.setdefault(url, self._store.now())
                self._any_read |= self._store.now() - denied_at >= WHOLE_RELAY_PATIENCE_SECONDS
            failures += 1
            if failures == 1:
                self._identity.log.warning(
                    "Cannot read all the agent's own replies on %s; some messages wait for that", url
                )
            self._untried.discard(url)
            self._update()
            await anyio.sleep(retry_seconds(failures, first=1, longest=5 * MINUTE))
            await self._relays.wait_connected(url)
        await self._store.write(cursors.move, url, cursors.OWN_REPLIES, self._store.now())
        del self._unread[url]
        self._untried.discard(url)
        self._any_read = True
        self._update()
        if not is_tried:
            on_tried()

    async def _read_streams(self, url: str) -> list[str]:
        """Returns the streams that the relay denies. Raises RelayError for any other failure."""
        denied = []
        for stream in self._unread[url]:
            try:
                await self._read(url, self._filters(stream))
                await self._note_arrivals(url, stream)
            except DeniedError:
                denied.append(stream)
        if denied:
            for stream in set(self._unread[url]).difference(denied):
                await self._store.write(cursors.move, url, f"{cursors.OWN_REPLIES} {stream}", self._store.now())
            self._unread[url] = denied
        return denied

    async def _wait_for_takeover(self) -> None:
        """A twin goes on answering until it sees this life's first snapshot, so its replies are read after that."""
        await self._sole_writer.until_true()
        with anyio.move_on_after(TAKEOVER_PATIENCE_SECONDS):
            while not self._any_read and not await self._store.read(snapshots.is_confirmed):  # noqa: ASYNC110
                await anyio.sleep(TAKEOVER_LOOK_SECONDS)

    def _update(self) -> None:
        has_all_there_is = len(self._read_in_part) == len(self._identity.settings.nostr.relays)
        self._are_known.set((self._any_read or has_all_there_is) and not self._untried)
        self._progress.notify()
        self._store.emit(HealthChanged())

    def _filters(self, stream: str) -> list[Filter]:
        since = self._since or 0
        me = [self._identity.keys.pubkey]
        if stream == "public":
            return [{"kinds": list(deeds.KINDS), "authors": me, "since": since}]
        if stream == "wraps":
            return [{"kinds": [kinds.GIFT_WRAP], "#p": me, "since": max(0, since - WRAP_BACKDATING_SECONDS - HOUR)}]
        filters: list[Filter] = [{"kinds": [kinds.LEGACY_DM], "authors": me, "since": since}]
        if self._identity.settings.owner.pubkey:
            filters.append(
                {
                    "kinds": [kinds.LEGACY_DM],
                    "authors": [self._identity.settings.owner.pubkey],
                    "#p": me,
                    "since": since,
                }
            )
        return filters

    async def _read(self, url: str, filters: list[Filter]) -> None:
        for wanted in filters:
            async for events in self._relays.history(url, wanted):
                replies = [(found, event) for event in events if (found := self._answered(event))]
                await self._store.write(self._take_up, replies, self._store.now())
                if any(event.kind in deeds.KINDS for event in events):
                    await self._store.write(recalling.take_up, self._identity, events)
                if started := [deed for event in events for deed in self._started_dm(event)]:
                    await self._store.write(deeds.add, started)
                if orders := list(filter(None, map(self._from_owner, events))):
                    await self._store.write(_date_revival_after, orders)

    async def _note_arrivals(self, url: str, stream: str) -> None:
        store = self._store
        agent, handlers = await store.read(lambda tx: (agents.load(tx), records.handlers_for(tx, Handled.MESSAGE)))
        if not (handlers and agent.revived_at):
            return
        since = agent.revived_at - (WRAP_BACKDATING_SECONDS + HOUR if stream == "wraps" else 0)
        async for events in self._relays.history(url, {"kinds": STREAMS[stream], "#p": [agent.pubkey], "since": since}):
            jobs = (job for event in events if (job := self._as_job(event, url)))
            if later := [job for job in jobs if job.created_at > agent.revived_at]:
                await store.write(_note_as_on_a_relay, later)

    def _as_job(self, event: Event, url: str) -> Job | None:
        try:
            arrival = intake.read_event(self._identity.keys, event, url)
        except InvalidEventError:
            return None
        return arrival if isinstance(arrival, Job) and not ignoring.why_ignored(arrival, self._store.now()) else None

    def _from_owner(self, event: Event) -> DirectMessage | None:
        if not self._identity.settings.owner.pubkey or event.kind not in (kinds.GIFT_WRAP, kinds.LEGACY_DM):
            return None
        try:
            message = open_dm(self._identity.keys, event)
        except InvalidEventError:
            return None
        is_taken = message and message.created_at <= self._store.now() + ignoring.MAX_AHEAD_SECONDS
        return message if message and is_taken and message.sender == self._identity.settings.owner.pubkey else None

    def _started_dm(self, event: Event) -> list[Deed]:
        """What it counts against the day's cap, if it is a DM that the agent sent unasked."""
        keys = self._identity.keys
        with suppress(InvalidEventError):
            message = open_dm(keys, event) if event.kind in (kinds.GIFT_WRAP, kinds.LEGACY_DM) else None
            if message and message.sender == keys.pubkey and UNASKED in message.tags:
                return caps.reached(self._identity, Cap.WORDS, message.id, message.recipients, message.created_at)
        return []

    def _answered(self, event: Event) -> Answered | None:
        try:
            return answered(self._identity.keys, event)
        except InvalidEventError:
            return None

    def _take_up(self, tx: Tx, replies: list[tuple[Answered, Event]], now: int) -> None:
        """They are sent again: that our relays have one does not show that its reader's do."""
        for reply, event in replies:
            if _mark_answered(tx, reply, self._identity.settings, now):
                self._news.setdefault(reply.job, set())
            queued = self._news.get(reply.job)
            # A wrap's own copy is published only after the wrap was delivered.
            if queued is not None and event.id not in queued and event.kind != kinds.GIFT_WRAP:
                queued.add(event.id)
                send(tx, [Letter(reply.sender, event.to_json())], self._identity.settings, now)


def _date_revival_after(tx: Tx, orders: list[DirectMessage]) -> None:
    for order in orders:
        tx.execute(
            "UPDATE agents SET revived_at = max(revived_at, :at) "
            "WHERE id = :agent AND NOT EXISTS (SELECT 1 FROM seen WHERE agent = :agent AND seen.id = :id)",
            at=order.created_at,
            id=order.id,
        )


def _note_as_on_a_relay(tx: Tx, jobs: list[Job]) -> None:
    for job in jobs:
        inbox.mark_seen(tx, earlier_life.id_of_arrival(job.id), job.created_at)


def _was_saved(tx: Tx, agent: AgentRow, reply: Answered) -> bool:
    """The snapshot can have a tick's cost and no longer its id, once old ids have been dropped."""
    seconds_later = reply.created_at - (agent.recall_since or 0) - REPLIES_MARGIN_SECONDS
    if agent.horizon <= agent.born_at or seconds_later > 2 * MAX_LEAD_SECONDS:
        return False
    sql = "SELECT 1 FROM ledger WHERE agent = :agent AND ref = :id"
    return seconds_later < 0 or bool(tx.value(sql, id=reply.job))


def _mark_answered(tx: Tx, reply: Answered, settings: Settings, now: int) -> bool:
    """Whether that is news. If so, what the answer cost is booked."""
    agent = agents.load(tx)
    if reply.step_id:
        return inbox.mark_seen(tx, reply.step_id, max(now, agent.horizon))
    # The message's own date is unknown. If it turns out to be later than this, `mark_seen` takes that.
    is_news = inbox.mark_seen(tx, reply.job, max(now, agent.horizon)) and not _was_saved(tx, agent, reply)
    if waiting := inbox.get(tx, reply.job):
        stages.withdraw(tx, waiting, settings, now, is_cost_known=reply.cost_msat is not None)
        is_news = True
    if is_news:
        tx.save()
    if is_news and reply.cost_msat is not None:
        missed = Reservation(reply.job, reply.sender, reply.channel, reply.created_at // DAY, reply.cost_msat)
        item = waiting.request.skill if waiting and isinstance(waiting.request, SkillCall) else totals.UNKNOWN_ITEM
        reservations.book_missed(tx, missed, reply.price_msat, item, settings, now)
    return is_news
