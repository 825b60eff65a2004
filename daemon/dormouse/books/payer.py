"""Makes a purchase: record the intent, send it once, and then ask the wallet until it says what happened."""

from collections.abc import Awaitable, Callable
from functools import partial

from dormouse.base.clock import MINUTE
from dormouse.base.errors import WalletError
from dormouse.base.retry import retry_seconds
from dormouse.base.scheduler import Routine, Tasks
from dormouse.base.waiting import Lock, Observable, loop_time
from dormouse.books import payments, purchases, readings, wording
from dormouse.books.payments import FAILED, OPEN, SERVICES, SETTLED, Intent, Purpose
from dormouse.books.purchases import PaymentRefusedError, Purchase
from dormouse.books.standing import FundsFreed, update_state
from dormouse.books.treasury import UNREAD, WalletHint
from dormouse.config.identity import Identity
from dormouse.lightning.invoices import Invoice
from dormouse.store import agents
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.wallets.base import PROBE_MSAT, RECOVERED_MEMO, BeforeSending, Outcome, PayState, Wallet, as_ecash
from dormouse.wallets.checks import proven_preimage

STEADY_SECONDS = 10 * MINUTE  # of asking, before a running agent believes its clock that a request cannot still arrive
FIRST_READING_SECONDS = 30

SaveFirst = Callable[[bool], Awaitable[str | None]]
"""Puts the intent on a relay, so that even a revival cannot pay again. Told whether it must get there.

Returns why the payment may not be sent, if so.
"""


class Payer:
    def __init__(
        self,
        identity: Identity,
        store: AgentStore,
        tasks: Tasks,
        *,
        wallet: Wallet,
        master: Wallet | None,
        wallet_problem: Observable[str | None],
        save_first: SaveFirst,
    ) -> None:
        self._identity = identity
        self._store = store
        self._wallet = wallet
        self._master = master
        self._wallet_problem = wallet_problem
        self._save_first = save_first
        self._sending: set[str] = set()
        self._asking = Routine(self._ask_until_known, tasks)
        self._rounds = 0
        self._first_asked: dict[str, float] = {}  # after each open payment, in time that no leap of the clock moves
        self._network: str | None = None
        self._asking_network = Lock()

    async def pay(self, purchase: Purchase, amount_msat: int, get_invoice: Callable[[], Awaitable[Invoice]]) -> Intent:
        """A purchase that has been made before gives its first result, and fetches and sends nothing.

        Raises a DormouseError only if nothing was sent.
        """
        if earlier := await self._store.read(self._check_first, purchase, amount_msat):
            return earlier
        await self._network_to_check()
        return await self.pay_invoice(purchase, await get_invoice())

    async def pay_invoice(self, purchase: Purchase, invoice: Invoice) -> Intent:
        wallet = self._wallet_for(purchase.purpose)
        network = await self._network_to_check() or invoice.network
        amount_msat = purchases.check_invoice(invoice, network, self._store.now())

        async def send(save: BeforeSending) -> Outcome:
            if ecash := as_ecash(wallet):  # its own record of the payment must be in that snapshot too
                return await ecash.pay(invoice, save)
            refusal = await save()
            return Outcome(PayState.FAILED, words=refusal) if refusal else await wallet.pay(invoice)

        return await self._make(purchase, invoice.payment_hash, amount_msat, send)

    async def pay_token(self, purchase: Purchase, amount_sats: int, locked_to: str | None = None) -> Intent:
        """As `pay`. Once the intent is settled, the wallet's `token_made(intent.payment_hash)` gives the token."""
        if (ecash := as_ecash(self._wallet)) is None:
            raise PaymentRefusedError("Only a Cashu wallet can pay with a token.")
        amount_msat, reference = amount_sats * agents.MSAT_PER_SAT, purchases.token_reference(purchase.id)
        if earlier := await self._store.read(self._check_first, purchase, amount_msat):
            return earlier
        send = partial(ecash.make_token, reference, amount_sats, locked_to)
        return await self._make(purchase, reference, amount_msat, send)

    async def _make(
        self,
        purchase: Purchase,
        payment_hash: str,
        amount_msat: int,
        send: Callable[[BeforeSending], Awaitable[Outcome]],
    ) -> Intent:
        store, settings = self._store, self._identity.settings
        if self._wallet_problem.value:
            raise PaymentRefusedError("The wallet cannot be read, so the balance is unknown.")
        self._sending.add(purchase.id)
        try:
            intent, is_new = await store.write(
                purchases.begin_payment, purchase, payment_hash, amount_msat, settings, store.now()
            )
            if not is_new:
                return intent
            return await self._conclude(intent, await send(partial(self._save_first, purchase.needs_snapshot)))
        finally:
            self._sending.discard(purchase.id)
            self.look_again()

    async def _network_to_check(self) -> str | None:
        """None if a mint has made no invoice yet. It is asked for none: one that is closing must still pay out."""
        if ecash := as_ecash(self._wallet):
            return self._identity.settings.wallet.network or (await ecash.known_info()).network
        return await self.network()

    async def network(self) -> str:
        """The wallet's. Raises WalletError if it cannot be learnt."""
        async with self._asking_network:
            if self._network is None:
                stated = self._identity.settings.wallet.network or (await self._wallet.info()).network
                self._network = (
                    stated
                    or (await self._wallet.create_invoice(PROBE_MSAT, "Network check", expiry_seconds=60)).network
                )
            return self._network

    def look_again(self) -> None:
        """Asks after every payment whose outcome is unknown: soon, and then less and less often."""
        if self._rounds:
            self._asking.wake_within(1)
        else:
            self._asking.wake()
        self._rounds = 0

    async def _ask_until_known(self) -> None:
        if await self.ask_after_open(will_ask_again=True):
            self._rounds += 1
            self._asking.wake_within(retry_seconds(self._rounds, first=1, longest=5 * MINUTE))
        else:
            self._rounds = 0

    async def ask_after_open(self, *, will_ask_again: bool = False) -> bool:
        """Returns whether any is still unknown."""
        store = self._store
        unknown = False
        still_open, now = await store.read(payments.still_open), loop_time()
        self._first_asked = asked = {intent.id: self._first_asked.get(intent.id, now) for intent in still_open}
        for intent in still_open:
            if intent.id not in self._sending:
                try:
                    outcome = await self._wallet_for(intent.purpose).lookup_payment(intent.payment_hash)
                    if outcome.has_expired and intent.reserve_msat and await self._is_nothing_held():
                        outcome = Outcome(PayState.FAILED, words="it expired, and the money is back in the wallet")
                except (WalletError, PaymentRefusedError):
                    outcome = Outcome(PayState.PENDING)
                # It is at least as old as the asking, even if a clock that was ahead dated it.
                age_seconds = max(store.now() - intent.created_at, now - asked[intent.id])
                may_yet_arrive = age_seconds <= outcome.request_lifetime_seconds
                is_early = will_ask_again and now - asked[intent.id] < STEADY_SECONDS
                if outcome.state is PayState.NOT_FOUND and await self._may_be_unrecorded(intent):
                    outcome = Outcome(PayState.PENDING)
                elif outcome.state is PayState.NOT_FOUND and not (may_yet_arrive or is_early):
                    outcome = Outcome(PayState.FAILED, words="it never reached the wallet")
                elif (
                    outcome.state is PayState.FAILED and may_yet_arrive and await store.read(payments.is_retry, intent)
                ):
                    outcome = Outcome(PayState.PENDING)  # the wallet may still be speaking of the earlier attempt
                unknown |= (await self._conclude(intent, outcome)).state == OPEN
        return unknown

    async def _may_be_unrecorded(self, intent: Intent) -> bool:
        """A mint cannot be asked by hash, so only missing money tells of a payment whose record a disk took with it."""
        ecash, revived_at = as_ecash(self._wallet), (await self._store.read(agents.load)).revived_at
        if ecash is None or revived_at is None or intent.created_at > revived_at or not intent.reserve_msat:
            return False
        try:
            listed = await ecash.settled_since(intent.created_at)
        except WalletError:
            return True
        return any(each.memo == RECOVERED_MEMO for each in listed)

    async def _is_nothing_held(self) -> bool:
        """A payment in flight is missing from the balance, so one that is just what the books say has none."""
        balance_msat = await self._wallet.balance_msat()
        agent = await self._store.read(agents.load)
        return not readings.difference_msat(balance_msat, agent.booked_msat + agent.drift_msat)

    async def preimage_of(self, intent: Intent) -> str:
        """For a wallet that tells it only when asked again. Empty if it has none. Raises WalletError."""
        return proven_preimage((await self._wallet.lookup_payment(intent.payment_hash)).preimage, intent.payment_hash)

    async def wait_for_first_reading(self) -> None:
        """A job that does not think may run before the wallet has been read, and could pay nothing then."""
        if self._wallet_problem.value == UNREAD:
            self._store.emit(WalletHint())  # in a fleet, its turn may be far off
        await self._wallet_problem.wait_until(lambda: self._wallet_problem.value != UNREAD, FIRST_READING_SECONDS)

    async def give_up(self, intent: Intent) -> Intent:
        """On the operator's word. One that has ended stays as it is."""
        return await self._conclude(intent, Outcome(PayState.FAILED, words="released by the operator"))

    def master_wallet(self) -> Wallet:
        """Raises PaymentRefusedError, which names what is missing."""
        name = self._identity.name
        if self._master is not None:
            return self._master
        if self._identity.secrets.master_key:
            raise PaymentRefusedError(
                f"The master wallet's LNbits server is not set: `dormouse config {name} top_up.lnbits_url=URL`."
            )
        raise PaymentRefusedError(f"The master wallet's key is missing: `dormouse secret {name} master-key`.")

    def _check_first(self, tx: Tx, purchase: Purchase, amount_msat: int) -> Intent | None:
        """Before an invoice is fetched. The limits are checked again on the invoice itself."""
        if earlier := payments.get(tx, purchase.id):
            return earlier
        for intent in payments.still_open(tx):
            if intent.payee == purchase.payee and intent.id not in self._sending:
                raise PaymentRefusedError(
                    f"An earlier payment to {purchase.payee} may still arrive. Wait for its outcome.",
                    reason="an earlier payment to the same payee may still arrive",
                )
        purchases.check_limits(tx, purchase, amount_msat, self._identity.settings, self._store.now())
        return None

    def _wallet_for(self, purpose: str) -> Wallet:
        return self.master_wallet() if purpose == Purpose.TOP_UP else self._wallet

    async def _conclude(self, intent: Intent, outcome: Outcome) -> Intent:
        store, settings = self._store, self._identity.settings
        if outcome.state not in (PayState.SETTLED, PayState.FAILED):
            return await store.read(payments.get, intent.id) or intent
        state = SETTLED if outcome.state is PayState.SETTLED else FAILED
        is_proof = state == SETTLED and intent.purpose in SERVICES
        preimage = proven_preimage(outcome.preimage, intent.payment_hash) if is_proof else ""

        def conclude(tx: Tx, now: int) -> Intent:
            news = purchases.conclude(
                tx, intent.id, state, now, fee_msat=outcome.fee_msat, words=outcome.words, preimage=preimage
            )
            if news and agents.load(tx).wallet_read_at is not None and not self._wallet_problem.value:
                update_state(tx, settings, now)
            tx.save(at_once=True)
            tx.emit(WalletHint())
            tx.emit(FundsFreed())
            return payments.get(tx, intent.id) or intent

        intent = await store.write(conclude, store.now())
        self._identity.log.info("%s", wording.payment_result(intent, settings))
        return intent
