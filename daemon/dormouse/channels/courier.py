"""Sends the outbox: each reader's events in order, the same signed event again until a relay that counts has it.

The relays that count are the reader's, or the agent's own if the reader names none that may be dialled.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from dormouse.base.clock import DAY, MINUTE
from dormouse.base.errors import RelayError
from dormouse.base.precedence import goes_first
from dormouse.base.retry import retry_seconds
from dormouse.base.scheduler import Tasks
from dormouse.base.waiting import Observable, Signal, loop_time
from dormouse.config.identity import Identity
from dormouse.jobs import outbox
from dormouse.jobs.job import Rank
from dormouse.jobs.outbox import EVERYONE, Letter, Queued
from dormouse.jobs.queue import WorkQueue
from dormouse.nostr import kinds
from dormouse.nostr.events import Event
from dormouse.nostr.relay_lists import in_rounds
from dormouse.relays.client import RelayClient
from dormouse.relays.directory import Directory
from dormouse.relays.relay_types import Delivery, Verdict
from dormouse.store import history
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.store.history import HistoryEntry

READERS_AT_ONCE = 64
BATCH = 50
PATIENCE_SECONDS = 7 * DAY
FAILURES_BEFORE_GIVING_UP = 4
CROWDED = 2000  # past this many waiting events, a stranger's dead relay is given up early
KEPT_FOR_A_PAYER = 40  # even then; not all, or the price of one reply would buy the whole outbox
FULL = 4000  # past this, strangers' messages wait in the inbox instead

_BEST_FIRST = (
    Verdict.ACCEPTED,
    Verdict.RATE_LIMITED,
    Verdict.UNREACHABLE,
    Verdict.REFUSED,
    Verdict.FORBIDDEN,
)


@dataclass(frozen=True, slots=True)
class OwnEvent:
    """It is about to go to the agent's own relays, from which it will come back."""

    id: str


@dataclass(slots=True)
class _Trouble:
    rank: Rank
    failures: int = 0
    retry_at: float = 0
    refused_through: int = 0  # later events go ahead of refused ones, which wait for the retry


class Courier:
    def __init__(
        self,
        identity: Identity,
        store: AgentStore,
        tasks: Tasks,
        relays: RelayClient,
        directory: Directory,
        sole_writer: Observable[bool],
    ) -> None:
        self._identity = identity
        self._store = store
        self._tasks = tasks
        self._relays = relays
        self._directory = directory
        self._sole_writer = sole_writer
        self._troubles: dict[str, _Trouble] = {}
        sole_writer.observe(self._retry_if_reconnected)
        self._readers = WorkQueue(
            tasks, self._deliver, READERS_AT_ONCE, kept_for_paid=READERS_AT_ONCE, gate=sole_writer
        )
        self._backlog = 0
        self.has_room = Observable(True)
        store.subscribe(Queued, self._take)

    async def load(self) -> None:
        """Takes up what an earlier run, or a command, left."""
        backlog, readers = await self._store.read(lambda tx: (outbox.weight(tx), outbox.readers(tx)))
        self._count(backlog - self._backlog)
        for reader, rank in readers.items():
            self._readers.call(reader, rank)

    async def wait_idle(self) -> None:
        """Every event has been tried."""
        await self._readers.wait_idle()

    def _take(self, queued: Queued) -> None:
        self._count(queued.letter.weight)
        self._readers.call(queued.letter.reader, queued.rank)

    def _count(self, weight: int) -> None:
        self._backlog += weight
        self.has_room.set(self._backlog < FULL)

    def _retry_if_reconnected(self) -> None:
        for reader, trouble in self._troubles.items() if self._sole_writer.value else ():
            trouble.retry_at = 0
            self._readers.call(reader, trouble.rank)

    async def _deliver(self, reader: str) -> None:
        trouble = self._troubles.get(reader, _Trouble(Rank.FREE))
        retrying = loop_time() >= trouble.retry_at
        if retrying:
            trouble.refused_through = 0
        batch = await self._store.read(outbox.queued_for, reader, after=trouble.refused_through, limit=BATCH)
        trouble.rank = min((queued.rank for queued in batch), default=trouble.rank)
        goes_first.set(trouble.rank is not Rank.FREE and reader != EVERYONE)  # most of those are copies of replies
        has_few = sum(queued.letter.weight for queued in batch) <= KEPT_FOR_A_PAYER
        sent: list[Queued] = []
        abandoned: list[Queued] = []
        problems: list[tuple[Queued, str]] = []
        halted = is_limited = False
        given_up = 0
        for queued in batch:
            holders: set[str] = set()
            event = Event.from_stored(queued.letter.body)
            if reader == EVERYONE:
                self._store.emit(OwnEvent(event.id))
            delivery = await self._send(queued.letter, event, holders)
            if delivery.verdict is Verdict.ACCEPTED:
                is_recorded = event.kind == kinds.GIFT_WRAP or not holders.isdisjoint(
                    self._identity.settings.nostr.relays
                )
                sent.append(queued if is_recorded else _with_record(queued))
            elif event.has_expired(self._store.now()) or self._is_hopeless(
                queued, delivery, trouble, self._backlog - given_up, keeps_paid=has_few
            ):
                await self._publish(event, holders, self._identity.settings.nostr.relays)  # where they once wrote
                abandoned.append(queued)
                given_up += queued.letter.weight
            else:
                problems.append((queued, delivery.words or delivery.verdict))
                is_limited = delivery.verdict is Verdict.RATE_LIMITED
                if halted := delivery.verdict is not Verdict.REFUSED:
                    break
                trouble.refused_through = queued.seq
        if batch:  # if a power cut undoes this, the same events go again
            await self._store.write_unsynced(_record, sent, abandoned, problems, self._store.now())
        self._count(-sum(queued.letter.weight for queued in sent + abandoned))
        if len(batch) == BATCH and not halted:
            self._readers.call(reader, trouble.rank)
        if problems or trouble.refused_through:
            # One who goes first waits for the relay's next turn, which a growing pause would leave to others.
            soon = bool(sent) or (is_limited and goes_first.get())
            self._retry_later(reader, trouble, problems, soon=soon, retrying=retrying)
        else:
            self._troubles.pop(reader, None)

    def _retry_later(
        self, reader: str, trouble: _Trouble, problems: list[tuple[Queued, str]], *, soon: bool, retrying: bool
    ) -> None:
        if problems and reader not in self._troubles:
            self._identity.log.warning("An event waits in the outbox: %s", problems[0][1])
        self._troubles[reader] = trouble
        if retrying:
            trouble.failures = 1 if soon else trouble.failures + 1
            trouble.retry_at = loop_time() + retry_seconds(trouble.failures, first=2, longest=15 * MINUTE)
            self._directory.doubt(reader)
        self._readers.call_later(reader, trouble.rank, trouble.retry_at - loop_time())

    def _is_hopeless(
        self, queued: Queued, delivery: Delivery, trouble: _Trouble, backlog: int, *, keeps_paid: bool
    ) -> bool:
        if trouble.failures < FAILURES_BEFORE_GIVING_UP or delivery.verdict is Verdict.RATE_LIMITED:
            return False
        if self._store.now() - queued.queued_at > PATIENCE_SECONDS:
            return True
        is_kept = queued.rank is Rank.OWN or (queued.rank is Rank.PAID and keeps_paid)
        return backlog > CROWDED and not is_kept and self._sole_writer.value

    async def _send(self, letter: Letter, event: Event, holders: set[str]) -> Delivery:
        """Each relay that accepts it is added to `holders`."""
        own = self._identity.settings.nostr.relays
        try:
            theirs = letter.relays or (
                await self._directory.relays_of(letter.reader, event.kind) if letter.reader else ()
            )
        except RelayError as error:
            return Delivery(Verdict.UNREACHABLE, f"cannot look up the reader's relays: {error}")
        if not theirs:
            return await self._publish(event, holders, own)
        # A gift wrap goes to the inbox alone. Other kinds go to our relays too, as the record of the answer.
        first, *later = [theirs] if letter.relays else in_rounds(theirs)
        beside = () if event.kind == kinds.GIFT_WRAP or letter.relays else [url for url in own if url not in first]
        delivery = await self._publish(event, holders, first, beside)
        for urls in later:
            if delivery.verdict is not Verdict.ACCEPTED:
                delivery = _best([delivery, await self._publish(event, holders, urls)])
        if delivery.verdict is Verdict.RATE_LIMITED and not set(theirs) & set(own):
            # Only our own relays are waited for without end: a stranger's could say this until the outbox is full.
            return Delivery(Verdict.UNREACHABLE, delivery.words)
        return await self._publish(event, holders, own) if delivery.verdict is Verdict.FORBIDDEN else delivery

    async def _publish(
        self, event: Event, holders: set[str], urls: Sequence[str], beside: Sequence[str] = ()
    ) -> Delivery:
        """Returns at the first acceptance among `urls`; slower relays get the event in the background."""
        is_first = goes_first.get()

        async def publish(url: str) -> Delivery:
            goes_first.set(is_first)
            delivery = await self._relays.publish(url, event)
            if delivery.verdict is Verdict.ACCEPTED:
                holders.add(url)
            return delivery

        for url in beside:
            self._tasks.start(publish, url)
        deliveries: list[Delivery] = []
        settled = Signal()

        async def to(url: str) -> None:
            delivery = await publish(url)
            deliveries.append(Delivery(delivery.verdict, f"{url}: {delivery.words or delivery.verdict}"))
            if delivery.verdict is Verdict.ACCEPTED or len(deliveries) == len(urls):
                settled.set()

        if len(urls) == 1:
            await to(urls[0])
        else:
            for url in urls:
                self._tasks.start(to, url)
            await settled.wait()
        return _best(deliveries)


def _best(deliveries: Iterable[Delivery]) -> Delivery:
    return min(deliveries, key=lambda delivery: _BEST_FIRST.index(delivery.verdict))


def _with_record(queued: Queued) -> Queued:
    """A revived agent learns of an answer only from its own relays, so the event stays until one of them has it."""
    return replace(queued, letter=replace(queued.letter, own_copy=queued.letter.body))


def _record(tx: Tx, sent: list[Queued], abandoned: list[Queued], problems: list[tuple[Queued, str]], now: int) -> None:
    for queued in sent + abandoned:
        outbox.mark_sent(tx, queued, now)
    for queued in abandoned:
        history.add(tx, HistoryEntry(now, "outbox", queued.letter.reader, "undelivered", queued.problem or ""))
    for queued, problem in problems:
        if queued.problem is None:
            outbox.mark_stuck(tx, queued, problem)
