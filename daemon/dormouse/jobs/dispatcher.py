"""Decides whose turn it is. Senders are served side by side and by rank, and each sender in the order written.

Finding a sender's next job takes a moment and waits for no place. The job then joins a queue for its kind, so that a
slow model, handler or skill never holds up other people's commands.
"""

from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from dormouse.base.errors import RelayError
from dormouse.base.precedence import goes_first
from dormouse.base.progress import ITEMS_APART, Progress
from dormouse.base.rates import PerMinute, PerMinuteEach
from dormouse.base.scheduler import Tasks, Timer
from dormouse.base.waiting import Observable, loop_time
from dormouse.books.credit import CreditAdded
from dormouse.books.standing import FundsFreed
from dormouse.config.identity import Identity
from dormouse.config.senders import is_stranger
from dormouse.jobs import delays, inbox, journal
from dormouse.jobs.executor import RETRY_SECONDS, Executor
from dormouse.jobs.inbox import InboxChanged
from dormouse.jobs.job import Job, Line, Rank, SkillCall, WatchBatch
from dormouse.jobs.journal import Journal
from dormouse.jobs.queue import WorkQueue
from dormouse.jobs.waitlist import Need, UnderWay, Wait, Waitlist
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore

AT_ONCE = 32
HANDLERS_AT_ONCE = 500  # so many that those which wait for their deadline leave room for the rest


@dataclass(slots=True, repr=False)
class _Turn:
    job: Job
    rank: Rank
    recorded: dict[str, Any]
    has_others: bool


def _queue_for(turn: _Turn) -> Line:
    job = turn.job
    # A call that nobody has paid for gets only its invoice, which needs no place among the thinkers.
    if job.thinks and not (job.price_msat and turn.rank is Rank.FREE):
        return Line.MODEL
    if isinstance(job.request, SkillCall | WatchBatch):  # also a free one, since a function or a page may be slow
        return Line.SALE
    return Line.HANDLER if job.line is Line.HANDLER else Line.FREE


class Dispatcher:
    def __init__(
        self,
        identity: Identity,
        store: AgentStore,
        tasks: Tasks,
        executor: Executor,
        *,
        cleared: Observable[bool],
        outbox_has_room: Observable[bool],
        screen: Callable[[str], Awaitable[bool]] | None,
    ) -> None:
        """Nothing runs unless the agent is `cleared` to act. `screen` says whether a sender may talk to it."""
        self._identity = identity
        self._store = store
        self._tasks = tasks
        self._executor = executor
        self._outbox_has_room = outbox_has_room
        self._screen = screen
        settings = identity.settings
        self._finding = WorkQueue(tasks, self._find_job, AT_ONCE, gate=cleared)
        self._queues: dict[Line, WorkQueue] = {}  # each is made when its first job comes
        self._cleared = cleared
        self._queued: dict[str, _Turn] = {}
        self._running: dict[str, bool] = {}  # whether there has been news since, which would outdate a refusal
        self._unfound: set[str] = set()  # of those that run, the ones whose next job may be there already
        self._held: Counter[str] = Counter()
        self._waitlist = Waitlist(self._look_at)
        self._each_sender = PerMinuteEach(settings.limits.sender_messages_per_minute)
        self._all_free = PerMinute(settings.limits.replies_per_minute)
        self._rate_timer: Timer | None = None
        self._model_timer: Timer | None = None
        self._progress = Progress()
        store.subscribe(InboxChanged, lambda event: self.wake(event.sender))
        store.subscribe(CreditAdded, lambda event: self.wake(event.customer))
        store.subscribe(FundsFreed, lambda _: self.open(Need.FUNDS, Need.ALLOWANCE))
        store.subscribe(UnderWay, lambda event: self._waitlist.pass_on(event.sender))
        outbox_has_room.observe(self._start_turns)

    @property
    def rates(self) -> tuple[PerMinuteEach, PerMinute]:
        """They outlast an agent that is put away and loaded again within their minute."""
        return self._each_sender, self._all_free

    @rates.setter
    def rates(self, rates: tuple[PerMinuteEach, PerMinute]) -> None:
        self._each_sender, self._all_free = rates

    @cached_property
    def _delays(self) -> delays.Delays:
        return delays.Delays(self._store, self._tasks)

    async def load(self) -> None:
        """Whatever is in the inbox is simply work, whichever run or process put it there."""
        for sender, has_news in (await self._store.read(inbox.senders)).items():
            if has_news or not self._waitlist.lines_of(sender):
                self.wake(sender)
        self.open(Need.RESUME, Need.FUNDS, Need.ALLOWANCE)

    def wake(self, sender: str) -> None:
        if sender in self._running:
            self._running[sender] = True
        self._waitlist.wake(sender)

    def open(self, *needs: Need) -> None:
        """What these wait for may be there now."""
        self._running = dict.fromkeys(self._running, True)
        for need in needs:
            self._waitlist.open(need)

    def hold(self, sender: str) -> None:
        """Earlier messages of theirs may still be on the way."""
        self._held[sender] += 1

    def release(self, sender: str) -> None:
        self._held[sender] -= 1
        if not self._held[sender]:
            del self._held[sender]
            self._look_at(sender)

    async def wait_idle(self) -> None:
        while busy := [queue for queue in (self._finding, *self._queues.values()) if not queue.is_idle]:
            for queue in busy:
                await queue.wait_idle()

    def _look_at(self, sender: str, *, after_seconds: float = 0) -> None:
        rank = Rank.FREE if is_stranger(sender, self._identity.settings) else Rank.OWN
        if after_seconds:
            self._finding.call_later(sender, rank, after_seconds)
        else:
            self._finding.call(sender, rank)

    async def _find_job(self, sender: str) -> None:
        turn = None
        if seconds := self._each_sender.wait_seconds(sender, loop_time()):
            self._look_at(sender, after_seconds=seconds)
            await self._delays.of_sender(sender, delays.SENDERS_RATE)
        elif sender not in self._running and sender not in self._held and await self._may_talk(sender):
            turn = await self._store.read(self._next_turn, sender)
        if sender in self._running:
            self._unfound.add(sender)
        if turn is None or sender in self._running or sender in self._held:
            self._waitlist.pass_on(sender)
            return
        queue = self._queue(_queue_for(turn))
        for other in self._queues.values():
            if other is not queue:
                other.discard(sender)
        self._queued[sender] = turn
        queue.call(sender, turn.rank)

    def _queue(self, line: Line) -> WorkQueue:
        if line not in self._queues:
            places = {Line.MODEL: self._identity.settings.model.max_parallel, Line.HANDLER: HANDLERS_AT_ONCE}
            self._queues[line] = WorkQueue(
                self._tasks,
                self._run_job,
                places.get(line, AT_ONCE),
                kept_for_paid=0 if line is Line.MODEL else AT_ONCE,
                may_start_free=self._may_start_free,
                gate=self._cleared,
            )
        return self._queues[line]

    def _next_turn(self, tx: Tx, sender: str) -> _Turn | None:
        if (job := inbox.next_from(tx, sender, self._waitlist.lines_of(sender))) is None:
            return None
        rank = inbox.rank_of(tx, sender, self._identity.settings, job.price_msat)
        return _Turn(job, rank, journal.load(tx, job.id), inbox.has_others(tx, job))

    async def _may_talk(self, sender: str) -> bool:
        try:
            return self._screen is None or await self._screen(sender)
        except RelayError:
            self._look_at(sender, after_seconds=RETRY_SECONDS)
            await self._delays.of_sender(sender, delays.NO_FOLLOWS)
            return False

    def _may_start_free(self) -> bool:
        now = loop_time()
        if not self._outbox_has_room.value:
            self._delays.of_strangers(delays.OUTBOX_FULL)
            return False
        if self._all_free.take(now):
            return True
        self._delays.of_strangers(delays.REPLIES_RATE)
        if self._rate_timer is None or self._rate_timer.due_at <= now:
            self._rate_timer = self._tasks.call_later(self._all_free.wait_seconds(now), self._start_turns)
        return False

    def _start_turns(self) -> None:
        if self._rate_timer:
            self._rate_timer.cancel()
            self._rate_timer = None
        for line in (Line.MODEL, Line.HANDLER, Line.SALE, Line.FREE):
            if queue := self._queues.get(line):
                queue.start_turns()

    async def _run_job(self, sender: str) -> None:
        if (turn := self._queued.pop(sender, None)) is None:
            return
        self._running[sender] = False
        if turn.has_others:
            self._unfound.add(sender)
        goes_first.set(turn.rank is not Rank.FREE)
        wait = await self._executor.attempt(turn.job, turn.rank, Journal(self._store, turn.job.id, turn.recorded))
        if wait is None and self._progress.advance():
            await self._tell_of_backlog()
        is_outdated = self._running.pop(sender)
        may_have_more = wait is not None or is_outdated or sender in self._unfound
        self._unfound.discard(sender)
        if wait is None or wait.need is Need.TIME:
            if turn.rank is not Rank.OWN:
                self._each_sender.take(sender, loop_time())
        elif turn.rank is Rank.FREE:
            self._all_free.give_back()
            self._start_turns()
        if wait := wait if wait and wait.need is not Need.TURN and (wait.seconds or not is_outdated) else None:
            self._put_off(sender, turn.job.line, wait, turn.rank)
        self._waitlist.pass_on(sender, wait)
        if may_have_more:
            self._look_at(sender)

    def _put_off(self, sender: str, line: Line, wait: Wait, rank: Rank) -> None:
        self._waitlist.add(sender, line, wait, rank)

        def retry() -> None:
            self._waitlist.remove(sender, line)
            self._look_at(sender)

        def try_model() -> None:
            self._model_timer = None
            self.open(Need.MODEL)

        if wait.need is Need.TIME:
            self._tasks.call_later(wait.seconds, retry)
        elif wait.need is Need.MODEL:
            if self._model_timer and self._model_timer.due_at > loop_time() + wait.seconds:
                self._model_timer.cancel()
                self._model_timer = None
            self._model_timer = self._model_timer or self._tasks.call_later(wait.seconds, try_model)

    async def _tell_of_backlog(self) -> None:
        if (left := await self._store.read(inbox.count_waiting)) >= ITEMS_APART:
            self._identity.log.info("Working through a backlog: %d messages wait", left)
