"""A wallet behind Nostr Wallet Connect (NIP-47). A connection may lack any method; this does what it can without."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

import anyio

from dormouse.base.clock import HOUR, MINUTE, Clock
from dormouse.base.errors import WalletError
from dormouse.base.network import NetworkPolicy
from dormouse.base.scheduler import Routine, Tasks
from dormouse.base.waiting import loop_time
from dormouse.lightning.invoices import Invoice
from dormouse.lightning.nwc_uri import NwcUri
from dormouse.relays.pool import RelayPool
from dormouse.wallets import limitations
from dormouse.wallets.base import Outcome, Payment, PayState, WalletInfo
from dormouse.wallets.checks import check_invoice_request, check_made_invoice, cut_memo, opaque_id, proven_preimage
from dormouse.wallets.nwc_channel import NwcChannel, RefusedRequestError, forbidden, strange_answer
from dormouse.wallets.nwc_habits import Habits, habits_of
from dormouse.wallets.nwc_history import NwcHistory
from dormouse.wallets.nwc_invoicing import WALLET_NAME, HashedInvoices
from dormouse.wallets.nwc_wire import Fields, Transaction, read_amount, read_paid_fee, read_transaction

PROFILE_SECONDS = 5 * MINUTE  # how soon a permission that is granted in the wallet is noticed
REQUEST_LIFETIME_SECONDS = 7 * HOUR  # a request waits on the relay, and Alby Hub acts on one up to six hours old
OLDER_ROWS = 60  # read past the asked time, for an old invoice that was paid late
SEARCHED_ROWS = 200  # for one payment, where it cannot be looked up
REMEMBERED = 500  # payments, and again open invoices: hours of a busy agent's, in under a megabyte
SECOND_HINT_SECONDS = 2  # Electrum notifies a moment before its balance and its list show the payment
LOOKUPS_PER_LISTING = 20  # of open invoices, where transactions cannot be listed

# Said before any attempt. PAYMENT_FAILED, INTERNAL and OTHER may all stand for a time-out.
_NOT_ALLOWED = frozenset({"RESTRICTED", "NOT_IMPLEMENTED"})
_NOT_ATTEMPTED = _NOT_ALLOWED | {
    "UNAUTHORIZED",
    "EXPIRED",
    "BAD_REQUEST",
    "RATE_LIMITED",
    "QUOTA_EXCEEDED",
    "INSUFFICIENT_BALANCE",
    "UNSUPPORTED_ENCRYPTION",
}
_NETWORKS = {"bitcoin": "mainnet", **{name: name for name in ("mainnet", "testnet", "signet", "regtest")}}
_NO_PROOF = "The NWC wallet gave no proof of payment."
_WITHOUT = {
    "make_invoice": limitations.forbidden(
        "make_invoice", "make invoices, so the agent cannot sell replies or take zaps"
    ),
    "lookup_invoice": limitations.forbidden("lookup_invoice", "look payments up, so one that fails may stay reserved"),
    "list_transactions": limitations.NO_LIST,
}

K = TypeVar("K")
V = TypeVar("V")


@dataclass(frozen=True, slots=True)
class _Profile:
    methods: frozenset[str] | None
    network: str | None
    lud16: str | None
    alias: object

    def allows(self, method: str) -> bool:
        return self.methods is None or method in self.methods


class NwcWallet:
    def __init__(self, uri: NwcUri, pool: RelayPool, policy: NetworkPolicy, clock: Clock) -> None:
        self._uri = uri
        self._channel = NwcChannel(uri, pool, policy, clock)
        self._history = NwcHistory(lambda params: self._call_if_allowed("list_transactions", params))
        self._hashed = HashedInvoices(lambda params, text: self._channel.call("make_invoice", params, text))
        self._profile: _Profile | None = None
        self._profile_due = -math.inf
        self._profile_trouble = ""
        self._profiling = anyio.Lock()
        self._settled: dict[tuple[str, bool], Transaction] = {}
        self._open_invoices: dict[str, int] = {}  # when each expires

    @property
    def _habits(self) -> Habits:
        """Only sure once the profile has been read."""
        return habits_of(self._uri, self._profile and self._profile.alias)

    async def info(self) -> WalletInfo:
        """A wallet may have a key for each connection, and a node many wallets, so its address names it best."""
        profile = await self._read_profile()
        wallet_id = opaque_id("nwc", self._uri.lud16 or profile.lud16 or self._uri.wallet_pubkey)
        return WalletInfo(
            wallet_id,
            can_pay=profile.allows("pay_invoice"),
            network=profile.network,
            can_list=profile.allows("list_transactions"),
            can_invoice=profile.allows("make_invoice"),
            caps_balance=self._habits.caps_balance,
            limitations=(
                *(loss for method, loss in _WITHOUT.items() if not profile.allows(method)),
                *self._habits.limitations,
            ),
        )

    async def balance_msat(self) -> int:
        balance_msat = read_amount((await self._channel.call("get_balance", {})).get("balance"), self._habits)
        if balance_msat is None:
            raise strange_answer("get_balance")
        return balance_msat

    async def create_invoice(
        self, amount_msat: int, memo: str, *, expiry_seconds: int = 3600, hashed_description: str | None = None
    ) -> Invoice:
        check_invoice_request(amount_msat, expiry_seconds)
        if hashed_description is None:
            params: Fields = {"amount": amount_msat, "description": cut_memo(memo), "expiry": expiry_seconds}
            made = await self._channel.call("make_invoice", params, params["description"])
            invoice = check_made_invoice(WALLET_NAME, str(made.get("invoice")), amount_msat)
        else:
            invoice = await self._hashed.make(amount_msat, expiry_seconds, hashed_description)
        _keep(self._open_invoices, invoice.payment_hash, invoice.expires_at)
        return invoice

    async def received_preimage(self, payment_hash: str) -> str | None:
        found = await self._find(payment_hash, outgoing=False)
        return found.preimage if found and found.state is PayState.SETTLED else None

    async def pay(self, invoice: Invoice) -> Outcome:
        """Only the preimage or the wallet's own record settles a payment, unless the wallet may have neither."""
        try:
            result = await self._call_if_allowed("pay_invoice", {"invoice": invoice.bolt11}, invoice.description or "")
        except RefusedRequestError as refusal:
            is_final = refusal.code in _NOT_ATTEMPTED or self._habits.list_is_the_record
            return await self._confirm(invoice, str(refusal), may_be_unrecorded=not is_final)
        except WalletError as error:
            return Outcome(PayState.PENDING, words=str(error))
        preimage = proven_preimage(result.get("preimage"), invoice.payment_hash)
        if not preimage and not self._habits.transfers_without_hash:
            return await self._confirm(invoice, _NO_PROOF, may_be_unrecorded=True)
        fee_msat = read_paid_fee(result, self._habits)
        if fee_msat is None or not preimage:
            known = Outcome(PayState.PENDING, words=_NO_PROOF)
            with suppress(WalletError):
                known = await self.lookup_payment(invoice.payment_hash)
            if known.state is PayState.SETTLED or not (preimage or known.state is PayState.NOT_FOUND):
                return replace(known, preimage=preimage or known.preimage)
        now = self._channel.wallet_now()
        amount_msat, memo = invoice.amount_msat or 0, invoice.description or ""
        payment = Payment(invoice.payment_hash, -amount_msat, fee_msat or 0, now, memo, memo)
        self._remember(Transaction(payment, True, PayState.SETTLED, now, preimage))
        return Outcome(PayState.SETTLED, payment.fee_msat, preimage=preimage)

    async def lookup_payment(self, payment_hash: str) -> Outcome:
        found = await self._find(payment_hash, outgoing=True)
        return (
            found.outcome if found else Outcome(PayState.NOT_FOUND, request_lifetime_seconds=REQUEST_LIFETIME_SECONDS)
        )

    async def settled_since(self, since: int) -> list[Payment]:
        """What the wallet lists, and what it has told this process in other ways."""

        def is_enough(rows: list[Transaction]) -> bool:
            return len(rows) >= OLDER_ROWS and all(row.payment.settled_at < since for row in rows[-OLDER_ROWS:])

        listed = await self._list({}, is_enough)
        if listed is None:
            await self._look_up_open_invoices()
        settled = {row.key: row for row in reversed(listed or ()) if row.state is PayState.SETTLED}
        rows = [*settled.values(), *(row for key, row in self._settled.items() if key not in settled)]
        return sorted((row.payment for row in rows if row.payment.settled_at >= since), key=lambda p: p.settled_at)

    def watch(self, tasks: Tasks, on_change: Callable[[], None]) -> None:
        async def hint_again() -> None:
            await anyio.sleep(SECOND_HINT_SECONDS)
            on_change()

        second_hint = Routine(hint_again, tasks)

        def on_notification(message: Fields) -> None:
            # The wallet signed it, so it is worth as much as an answer.
            told = read_transaction(message.get("notification"), self._habits)
            if not self._habits.list_is_the_record:
                self._remember(told)
            on_change()
            if not (told and told.state is PayState.SETTLED):
                second_hint.wake()

        self._channel.watch(tasks, on_change, on_notification)

    async def _confirm(self, invoice: Invoice, words: str, *, may_be_unrecorded: bool) -> Outcome:
        """A refusal may be of an invoice that this wallet has paid already, or is paying."""
        unless_recorded = PayState.PENDING if may_be_unrecorded else PayState.FAILED
        try:
            known = await self.lookup_payment(invoice.payment_hash)
        except RefusedRequestError as refusal:
            will_never_say = refusal.code in _NOT_ALLOWED | {"UNAUTHORIZED", "EXPIRED"}
            return Outcome(unless_recorded if will_never_say else PayState.PENDING, words=words)
        except WalletError:
            return Outcome(PayState.PENDING, words=words)
        if known.state is PayState.SETTLED:
            return known
        return Outcome(unless_recorded if known.state is PayState.NOT_FOUND else known.state, words=words)

    async def _find(self, payment_hash: str, *, outgoing: bool) -> Transaction | None:
        key = (payment_hash, outgoing)
        if key in self._settled:
            return self._settled[key]
        if outgoing and self._habits.list_is_the_record:
            found, is_whole = await self._search(key)
            if found or is_whole:
                return found
        try:
            found = await self._look_up(payment_hash)
        except RefusedRequestError as refusal:
            if refusal.code not in _NOT_ALLOWED:
                raise
            found, _ = await self._search(key)
            if found is None and outgoing:  # lists may leave out a payment in flight
                raise
            return found
        # Of a payment within one wallet or one node, a lookup shows either side, which may be another user's.
        may_be_anothers = not outgoing and self._habits.list_is_the_record
        if found and (found.key != key or (may_be_anothers and found.state is PayState.SETTLED)):
            found, _ = await self._search(key)
        elif found and outgoing and found.is_bare:
            listed, is_whole = await self._search(key)
            found = listed if listed or is_whole else found
        self._remember(found)
        return found

    async def _look_up(self, payment_hash: str) -> Transaction | None:
        try:
            result = await self._call_if_allowed("lookup_invoice", {"payment_hash": payment_hash})
        except RefusedRequestError as refusal:
            if refusal.code == "NOT_FOUND":
                return None
            raise
        found = read_transaction(result, self._habits)
        if found is None or found.payment.payment_hash != payment_hash:
            raise strange_answer("lookup_invoice")
        return found

    async def _search(self, key: tuple[str, bool]) -> tuple[Transaction | None, bool]:
        """The payment, and whether the whole list was searched."""
        params = {"type": "outgoing", "unpaid": True} if key[1] else {"type": "incoming"}
        rows = await self._list(params, lambda rows: len(rows) >= SEARCHED_ROWS or any(row.key == key for row in rows))
        # Each attempt at a payment may have a row of its own.
        ranks = (PayState.SETTLED, PayState.PENDING, PayState.FAILED)
        found = min((row for row in rows or () if row.key == key), key=lambda row: ranks.index(row.state), default=None)
        self._remember(found)
        return found, rows is not None and len(rows) < SEARCHED_ROWS

    async def _list(self, params: Fields, is_enough: Callable[[list[Transaction]], bool]) -> list[Transaction] | None:
        try:
            await self._read_profile()
            rows = await self._history.read(params, self._habits, is_enough)
        except RefusedRequestError as refusal:
            if refusal.code in _NOT_ALLOWED:
                return None
            raise
        return [row.less_its_fee() for row in rows] if await self._has_fees_in_amounts(rows) else rows

    async def _has_fees_in_amounts(self, listed: list[Transaction]) -> bool:
        """Electrum's list does and its lookup does not, so one payment that had a fee tells."""
        row = next((row for row in listed if row.state is PayState.SETTLED and row.payment.fee_msat), None)
        if row is None or self._habits.list_is_the_record:
            return False
        try:
            known = self._settled.get(row.key) or await self._look_up(row.payment.payment_hash)
        except RefusedRequestError as refusal:
            if refusal.code in _NOT_ALLOWED:
                return False
            raise
        if known and known.key == row.key:
            self._remember(known)
        return known is not None and known.payment.amount_msat == row.less_its_fee().payment.amount_msat

    async def _look_up_open_invoices(self) -> None:
        """The newest first, as most invoices are paid at once; one that is still open goes to the back."""
        for payment_hash in list(reversed(self._open_invoices))[:LOOKUPS_PER_LISTING]:
            asked_at = self._channel.wallet_now()
            try:
                self._remember(await self._look_up(payment_hash))
            except RefusedRequestError as refusal:
                if refusal.code in _NOT_ALLOWED:
                    return
                raise
            if (expires_at := self._open_invoices.pop(payment_hash, 0)) > asked_at:
                self._open_invoices = {payment_hash: expires_at, **self._open_invoices}

    def _remember(self, transaction: Transaction | None) -> None:
        if transaction and transaction.state is PayState.SETTLED:
            _keep(self._settled, transaction.key, transaction)
            if not transaction.is_outgoing:
                self._open_invoices.pop(transaction.payment.payment_hash, None)

    async def _call_if_allowed(self, method: str, params: Fields, *private: str) -> Fields:
        """Some wallets meet a method that they lack with silence, which would leave a payment unknown."""
        if not (await self._read_profile()).allows(method):
            raise forbidden(method)
        return await self._channel.call(method, params, *private)

    async def _read_profile(self) -> _Profile:
        """Callers who come at once share one request, and its failure."""
        waited = self._profiling.locked()
        async with self._profiling:
            if not self._profile or loop_time() >= self._profile_due:
                if waited and self._profile_trouble:
                    raise WalletError(self._profile_trouble)
                self._profile_trouble = ""
                try:
                    self._profile = await self._ask_for_profile()
                except WalletError as error:
                    self._profile_trouble = str(error)
                    raise
                self._profile_due = loop_time() + PROFILE_SECONDS
            return self._profile

    async def _ask_for_profile(self) -> _Profile:
        """This also shows the wallet's clock, which a payment's expiry needs."""
        methods = await self._channel.announced_methods()
        try:
            result = await self._channel.call(
                "get_balance" if methods and "get_info" not in methods else "get_info", {}
            )
        except RefusedRequestError as refusal:
            if refusal.code not in _NOT_ALLOWED:
                raise
            result = {}
        if isinstance(granted := result.get("methods"), list) and granted:
            methods = frozenset(map(str, granted))
        lud16 = address.strip().lower() if isinstance(address := result.get("lud16"), str) else None
        return _Profile(methods, _NETWORKS.get(str(result.get("network")).lower()), lud16, result.get("alias"))


def _keep(recent: dict[K, V], key: K, value: V) -> None:
    recent[key] = value
    if len(recent) > REMEMBERED:
        del recent[next(iter(recent))]
