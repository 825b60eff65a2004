"""Keeps the books in step with the wallet."""

from collections.abc import Callable

from dormouse.base.clock import HOUR, MINUTE
from dormouse.base.errors import WalletError
from dormouse.base.pacing import Pacer
from dormouse.base.rates import PerMinute
from dormouse.base.retry import retry_seconds
from dormouse.base.scheduler import Routine, Scheduler, Tasks
from dormouse.base.waiting import Lock, Observable, loop_time
from dormouse.books import invoices, readings, wording
from dormouse.books.listings import Listings
from dormouse.books.readings import Reading
from dormouse.books.standing import FundsFreed, update_state
from dormouse.config.identity import Identity
from dormouse.config.settings import WalletSection
from dormouse.lifecycle import LifecycleState
from dormouse.store import agents
from dormouse.store.agents import MSAT_PER_SAT, AgentRow
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.wallets.base import Payment, Wallet, WalletInfo

READINGS_PER_MINUTE = 30  # anyone can cause a hint, and LNbits allows 200 requests a minute
FIRST_READING_REQUESTS = 4  # three to LNbits after a restart, six for a new wallet
LIMITATIONS_SECONDS = HOUR  # how soon it is noticed that one has been mended
ATTEMPTS = 3  # at a reading during which no money moves
INVOICES_ASKED_AFTER = 20  # of a wallet that cannot list its payments
POLL_SHARE = 0.5  # of wallet.requests_per_minute
POLLS_AT_ONCE = 20
UNREAD = "not read yet"


class WalletHint:
    """Money may have moved."""


def polls_of(wallet: WalletSection, scheduler: Scheduler) -> Pacer:
    """For readings that nothing has asked for. Wallets that have no server take turns with their own kind."""
    server, limit = wallet.url if wallet.kind == "lnbits" else wallet.kind, wallet.requests_per_minute
    return scheduler.pacer(("polls", server, limit), MINUTE / (limit * POLL_SHARE), burst=POLLS_AT_ONCE)


class Treasury:
    _takes_unbooked = _is_durable = True

    def __init__(
        self,
        identity: Identity,
        store: AgentStore,
        wallet: Wallet,
        tasks: Tasks,
        on_booked: Callable[[Tx, list[str], int], None],
    ) -> None:
        """`on_booked` acts on what has come in, within the transaction that books each reading."""
        self._identity = identity
        self._store = store
        self._write = store.write if self._is_durable else store.write_unsynced
        self._wallet = wallet
        self._on_booked = on_booked
        self._polls = polls_of(identity.settings.wallet, tasks.scheduler)
        self._routine = Routine(self._poll, tasks, is_upkeep=True)
        self._tasks = tasks
        self._poll_at = 0.0
        self._turns = 1  # booked for `_turn_at`
        self._rate = PerMinute(READINGS_PER_MINUTE)
        self._reading = Lock()
        self._listings = Listings(store, wallet)
        self._asked = self._served = 0  # calls of `read`, and those of them that came before the last reading began
        self._is_hinted = False
        self._turn_at: float | None = None
        self._failures = 0
        self._info_at = 0.0
        self._last_msat: int | None = None
        self._unbooked: Reading | None = None  # taken while the agent was put away
        self.info: WalletInfo | None = None
        self.problem: Observable[str | None] = Observable(UNREAD)
        """Why the balance is not known."""
        store.subscribe(WalletHint, lambda _: self.hint())

    @property
    def has_news(self) -> bool:
        """A reading is under way, or called for."""
        return self._is_hinted or self._routine.is_running or self._unbooked is not None

    def report(self) -> dict[str, object]:
        """For `status`. Until the wallet has been read, nothing is held against it."""
        info, problem = self.info, self.problem.value
        return {
            "wallet_problem": None if problem == UNREAD else problem,
            "can_pay": info is None or info.can_pay,
            "can_list": info is None or info.can_list,
            "wallet_limitations": [str(each) for each in info.limitations] if info else [],
        }

    def start(self) -> None:
        self._turns = FIRST_READING_REQUESTS
        self._turn_at = self._polls.book(self._turns)
        self._tasks.on_close(self._give_back_turn)
        self._routine.wake()

    def resume(self, wallet_msat: int | None, before: "Treasury | None") -> None:
        """In place of `start`: goes on from the one that read this wallet until now, whose tasks are about to close."""
        self._last_msat = wallet_msat
        self._tasks.on_close(self._give_back_turn)
        if before is None:
            self._routine.wake()
            return
        self.info, self._info_at, self._failures = before.info, before._info_at, before._failures
        self._rate, self._poll_at, self._turns = before._rate, before._poll_at, before._turns
        self._turn_at, before._turn_at = before._turn_at, None
        self.problem.set(before.problem.value)
        self._unbooked, before._unbooked = before._unbooked, None
        if before.has_news:
            self.hint()
        elif self._unbooked:
            self._routine.wake()
        else:
            self._routine.wake_in(self._poll_at - loop_time())

    def _give_back_turn(self) -> None:
        if self._turn_at and self._turn_at > loop_time():
            self._polls.give_back(self._turns)

    def hint(self) -> None:
        self._is_hinted = True
        self._routine.wake()

    async def wait_for_first_reading(self, *, hurry: bool) -> None:
        """In a fleet its turn may be far off, which is too long for a person who waits."""
        if hurry and self.problem.value == UNREAD:
            self.hint()
        await self.problem.until(lambda: self.problem.value != UNREAD)

    async def _poll(self) -> None:
        """A hint goes ahead of the agent's turn, which is then kept for the next poll."""
        if self._takes_unbooked and self._unbooked:
            seconds = await self.refresh()
            if not self._is_hinted:
                self._routine.wake_in(seconds)
                return
        now = loop_time()
        if self._turn_at is None and not self._is_hinted:
            self._turn_at, self._turns = self._polls.book(), 1
        seconds = self._rate.wait_seconds(now) if self._is_hinted else (self._turn_at or now) - loop_time()
        if seconds <= 0:
            if self._is_hinted:
                self._rate.take(now)
            else:
                self._turn_at = None
            self._is_hinted = False
            seconds = await self.refresh()
        self._poll_at = loop_time() + seconds
        self._routine.wake_in(seconds)

    async def refresh(self) -> float:
        """Reads the wallet once. Returns the time until the next poll."""
        log, settings = self._identity.log, self._identity.settings
        poll_seconds = settings.wallet.poll_seconds
        try:
            agent = await self.read()
        except WalletError as error:
            self._failures += 1
            if self.problem.value != str(error):
                log.warning("Paid work waits, because the wallet cannot be read: %s", error)
            self.problem.set(str(error))
            return retry_seconds(self._failures, first=min(2, poll_seconds), longest=poll_seconds)
        if self._failures:
            log.info("The wallet can be read again")
        self._failures = 0
        if agent.state is LifecycleState.SPAWNING:
            return min(poll_seconds, max(1, agent.born_at + settings.runway.spawn_grace_seconds - self._store.now()))
        return poll_seconds

    async def read(self) -> AgentRow:
        """Those who wait together share one reading. Raises WalletError."""
        store, settings = self._store, self._identity.settings
        wallet_id = self._identity.secrets.wallet_id(settings)
        self._asked = number = self._asked + 1
        async with self._reading:
            if number <= self._served:
                return await store.read(agents.load)
            info = await self._get_acquainted()
            for attempts_left in reversed(range(ATTEMPTS)):
                asked, before = self._asked, await store.read(agents.load)
                if not info.can_list:
                    await self._ask_after_invoices(before)
                handed, self._unbooked = self._unbooked if self._takes_unbooked else None, None
                reading = handed or await self._listings.read(wallet_id, before, is_capped=info.caps_balance)
                if (reading.steady or not attempts_left) and (booked := await self._write(self._book, reading)):
                    agent, new = booked
                    self._listings.note_booked(reading)
                    self._served = self._served if handed else asked
                    self._last_msat = agent.wallet_msat
                    if income_msat := sum(payment.amount_msat for payment in new if payment.amount_msat > 0):
                        self._identity.log.info("Received %s", wording.sats(income_msat // MSAT_PER_SAT, settings))
                    self.problem.set(None)
                    if reading.steady:
                        return agent
        self.hint()
        return before

    async def _get_acquainted(self) -> WalletInfo:
        if self.info is None or (self.info.limitations and loop_time() > self._info_at + LIMITATIONS_SECONDS):
            info = await self._wallet.info()
            identity = None if self._identity.settings.play_money else info.id
            if twins := await self._write(agents.set_wallet_identity, identity):
                self._identity.log.warning("%s", wording.shared_wallet(twins))
            self.info, self._info_at = info, loop_time()
        return self.info

    async def _ask_after_invoices(self, agent: AgentRow) -> None:
        """A wallet that cannot list knows only of what it is asked about, and only unexplained money gives cause."""
        if await self._wallet.balance_msat() != agent.booked_msat:
            for payment_hash in await self._store.read(invoices.unpaid_hashes, INVOICES_ASKED_AFTER):
                await self._wallet.received_preimage(payment_hash)

    def _book(self, tx: Tx, reading: Reading) -> tuple[AgentRow, list[Payment]] | None:
        if (new := readings.book_reading(tx, reading, self._identity.settings)) is None:
            return None
        agent = update_state(tx, self._identity.settings, reading.at)
        self._on_booked(tx, [each.payment_hash for each in new if each.amount_msat > 0], reading.at)
        if new or agent.wallet_msat != self._last_msat:
            tx.save(at_once=bool(new))
            tx.emit(FundsFreed())
        return agent, new
