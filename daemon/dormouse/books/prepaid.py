"""Credit at a model provider that is paid in sats: bought in small steps, and used call by call.

One purchase is awaited at a node at a time. If it was paid and does not show, nothing more is bought there, however
often the agent restarts, until it shows or the operator gives it up. Nor is anything bought at a node that has taken
two top-ups' worth more for nothing than it has earned since.
"""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import anyio

from dormouse.base.errors import WalletError
from dormouse.base.waiting import Changes
from dormouse.books import ledger, node_credit, payments, purchases, wording
from dormouse.books.ledger import Entry, EntryKind
from dormouse.books.limits import today
from dormouse.books.payer import Payer
from dormouse.books.payments import FAILED, SETTLED, Intent, Purpose
from dormouse.books.purchases import PaymentRefusedError, Purchase
from dormouse.config.identity import Identity
from dormouse.models.base import ModelError, UnknownKeyError
from dormouse.store import agents, history
from dormouse.store.agents import MSAT_PER_SAT, sats_rounded_up
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.store.history import HistoryEntry
from dormouse.wallets.base import INPUT_FEES_MSAT, EcashWallet

if TYPE_CHECKING:
    from dormouse.books.token_top_ups import TokenTopUps
    from dormouse.models.routstr import RoutstrNode

SHOW_PATIENCE_SECONDS = 30  # within a tick
LOST_AFTER_SECONDS = 300  # then the owner is told, and credit may be bought at the next node
MOST_LOST_TOP_UPS = 2


class NoCreditError(ModelError):
    """The credit for this call cannot be had just now. That is no fault of the prompt's, though cheaper calls go on."""


class AwaitingCreditError(NoCreditError):
    """Credit that was paid for does not show. If the owner should hear of that, `news` is its topic and occasion."""

    def __init__(self, message: str, news: tuple[str, str] | None = None) -> None:
        super().__init__(message)
        self.news = news


class Prepaid:
    """At the node that is the identity's `model.url`."""

    def __init__(
        self, identity: Identity, store: AgentStore, node: "RoutstrNode", payer: Payer, ecash: EcashWallet | None = None
    ) -> None:
        self._identity = identity
        self._store = store
        self.node = node
        self.url = identity.settings.model.url or ""
        self._payer = payer
        self._tokens: TokenTopUps | None = None
        if ecash:
            from dormouse.books import token_top_ups

            self._tokens = token_top_ups.TokenTopUps(store, ecash, node)
        self.key: str | None = None
        """The provider makes it with the first top-up."""
        self._turn = anyio.Lock()
        self._in_use_msat = 0
        self._calls = Changes()
        self._is_reconciled = False
        self._spare: tuple[str, str] | None = None  # a purchase that made another key, and that key

    @asynccontextmanager
    async def covering(self, need_msat: int) -> AsyncIterator[None]:
        """Holds this much credit for one call, buying more first if need be. Raises ModelError."""
        need_msat = max(1, need_msat)
        async with self._turn:
            if not self._is_reconciled or await self._usable_msat() - self._in_use_msat < need_msat:
                await self._calls.until(lambda: not self._in_use_msat)  # only then can books and node agree
                await self._provide(need_msat)
            self._in_use_msat += need_msat
        try:
            yield
        except BaseException:
            self._is_reconciled = False  # the call may have been charged, or the credit is not what we thought
            raise
        finally:
            self._in_use_msat -= need_msat
            self._calls.notify()

    async def book_call(self, job: str, who: str, why: str, stated_msat: int | None, most_msat: int) -> int:
        """Within `covering`. Returns the cost, which is no more than was reserved.

        If the provider states more, its own balance will show what really left, and that is booked in full.
        """
        cost_msat = most_msat if stated_msat is None else min(stated_msat, most_msat)
        self._is_reconciled &= cost_msat == stated_msat
        now = self._store.now()

        def book(tx: Tx) -> None:
            node_credit.book(
                tx, self.url, Entry(now, EntryKind.THINKING, job, credit_msat=-cost_msat, who=who, why=why)
            )
            node_credit.add_loss(tx, self.url, -cost_msat)
            if stated_msat and stated_msat > most_msat:
                excess = wording.sats((stated_msat - most_msat) / MSAT_PER_SAT, self._identity.settings)
                detail = f"the provider charged {excess} more than its own prices allow for one call"
                history.add(tx, HistoryEntry(now, why, who, "overcharged", detail))
                self._identity.log.warning("Overcharged: %s", detail)

        await self._store.write(book)
        return cost_msat

    async def settle_doubt(self) -> None:
        """Outside `covering`. If the provider does not answer now, it is asked before the next call."""
        async with self._turn:
            if not self._is_reconciled and not self._in_use_msat:
                with suppress(ModelError):
                    if await self._collect() is None:
                        await self._reconcile()

    async def collect(self) -> None:
        """Follows up purchases, without a call. Raises ModelError."""
        async with self._turn:
            await self._calls.until(lambda: not self._in_use_msat)
            await self._collect()

    async def wind_up(self) -> bool:
        """Of a node that the agent has left. Returns whether no purchase is still on its way there."""
        missing = await self._collect(is_wanted=False)
        if missing and not node_credit.is_token(missing) and self._is_overdue(missing):
            await self._store.write(node_credit.drop_purchase, missing.id, "never showed", self._store.now())
        return missing is None

    async def _usable_msat(self) -> int:
        return await self._store.read(node_credit.usable_msat, self.url)

    async def _provide(self, need_msat: int) -> None:
        awaited = await self._collect()
        if awaited is None:
            await self._reconcile()
            if self._spare and await self._usable_msat() < need_msat:
                await self._take_in(*self._spare)
                await self._reconcile()
        else:
            await self._reconcile(may_have_more=True)
        if await self._usable_msat() >= need_msat:
            return
        if awaited is None:
            await self._store.read(self._check_may_buy, need_msat)
            awaited = await self._buy(need_msat - await self._usable_msat())
            with anyio.move_on_after(SHOW_PATIENCE_SECONDS):
                while awaited := await self._collect():  # noqa: ASYNC110 - the node can only be polled
                    await anyio.sleep(1)
        if awaited:
            raise self._missing(awaited)
        await self._reconcile()
        if await self._usable_msat() < need_msat:
            raise NoCreditError("The provider holds too little credit for this call, even after a top-up.")

    async def _collect(self, *, is_wanted: bool = True) -> Intent | None:
        """Takes in purchases that have shown. Returns one that has not, and may yet.

        A first purchase that failed and then settled may have made a second key, which waits until the first is spent.
        """
        store = self._store
        self.key = await store.read(node_credit.key_at, self.url)
        missing = self._spare = None
        for intent in await store.read(node_credit.awaited_at, self.url):
            if node_credit.is_token(intent):
                missing = await self._collect_token(intent, is_wanted) or missing
                continue
            status = await self.node.top_up_status(intent.awaited or "")
            key = status.api_key or self.key
            if status.state == "paid" and key:
                if self.key in (None, key):
                    await self._take_in(intent.id, key)
                else:
                    self._spare = intent.id, key
            elif intent.state != FAILED:
                missing = intent
            elif status.state == "expired":
                await store.write(payments.save, replace(intent, awaited=None))
        return missing

    async def _collect_token(self, intent: Intent, is_wanted: bool) -> Intent | None:
        try:
            key = await self._tokens.hand_over(intent, self.key, is_wanted=is_wanted) if self._tokens else None
        except UnknownKeyError as error:
            raise await self._disowned(error) from None
        if key:
            await self._take_in(intent.id, key)
        latest = await self._store.read(payments.get, intent.id)
        return latest if latest and latest.awaited else None

    async def _take_in(self, intent_id: str, key: str) -> None:

        def arrived(tx: Tx, now: int) -> None:
            if self.key not in (None, key):
                node_credit.write_off(tx, self.url, "left on another key", now)
            agents.set_value(tx, node_credit.KEY_AT + self.url, key)
            tx.save(at_once=True)
            node_credit.note_arrival(tx, intent_id)

        self._is_reconciled = False  # the mint's fee comes off a token
        await self._store.write(arrived, self._store.now())
        self.key = key

    async def _reconcile(self, *, may_have_more: bool = False) -> None:
        """With `may_have_more`, a purchase can show at any moment, so only a shortfall is believed."""
        key, url = self.key, self.url
        try:
            actual_msat = await self.node.credit_msat(key) if key else 0
        except UnknownKeyError as error:
            raise await self._disowned(error) from None

        def book(tx: Tx, now: int) -> None:
            node_credit.note_disowned(tx, url, False)
            change_msat = actual_msat - node_credit.usable_msat(tx, url)
            if may_have_more:
                change_msat = min(0, change_msat)
            if change_msat > 0:
                node_credit.book(
                    tx, url, Entry(now, EntryKind.CREDIT, credit_msat=change_msat, why="found at the provider")
                )
            elif change_msat < 0:  # a call that a crash or a time-out cut off was charged all the same
                node_credit.book(
                    tx, url, Entry(now, EntryKind.THINKING, credit_msat=change_msat, why="charged by the provider")
                )
                ledger.tally(tx, today(agents.load(tx), now), ledger.TOTAL, ticks=0, msat=-change_msat)
            node_credit.add_loss(tx, url, -change_msat)

        await self._store.write(book, self._store.now())
        self._is_reconciled = not may_have_more

    def _check_may_buy(self, tx: Tx, need_msat: int) -> None:
        for intent in payments.awaited(tx):
            if intent.state != FAILED and abs(self._store.now() - intent.created_at) < LOST_AFTER_SECONDS:
                raise AwaitingCreditError(f"Waiting for a top-up to show at {intent.payee}.")
        lost_msat = node_credit.loss_msat(tx, self.url)
        if lost_msat >= MOST_LOST_TOP_UPS * max(self._identity.settings.model.top_up_sats * MSAT_PER_SAT, need_msat):
            problem = (
                f"{self.url} has taken {lost_msat // MSAT_PER_SAT:,} sats for which it gave no answer, so no more is "
                f"bought there. Choose another node, or trust it again with `dormouse retry {self._identity.name}`."
            )
            raise AwaitingCreditError(problem, ("missing credit", self._last_purchase(tx)))

    async def _buy(self, short_msat: int) -> Intent:
        settings, store = self._identity.settings, self._store
        by_token = self._tokens is not None and await self._tokens.are_taken()
        spendable_msat = purchases.spendable_msat(await store.read(agents.load))
        affordable_sats = purchases.payable_sats(spendable_msat, settings.wallet.kind)
        step_sats = min(
            settings.model.top_up_sats, settings.limits.tick_sats, settings.limits.daily_sats, affordable_sats
        )
        sats = max(step_sats, sats_rounded_up(short_msat + INPUT_FEES_MSAT * by_token))
        name = f"credit-{secrets.token_hex(8)}"
        purchase = Purchase(name, Purpose.CREDIT, payee=self.url, needs_snapshot=self.key is None)
        try:
            await store.read(purchases.check_limits, purchase, sats * MSAT_PER_SAT, settings, store.now())
            if by_token:
                intent = await self._payer.pay_token(replace(purchase, awaited=node_credit.TOKEN_MADE), sats)
            else:
                top_up = await self.node.request_top_up(sats, self.key)
                intent = await self._payer.pay_invoice(replace(purchase, awaited=top_up.invoice_id), top_up.invoice)
        except (PaymentRefusedError, WalletError) as error:
            raise NoCreditError(f"Cannot buy credit at the provider: {error}") from None
        if intent.state == FAILED:
            raise NoCreditError(f"The payment for credit at the provider failed: {intent.words}")
        return intent

    def _is_overdue(self, intent: Intent) -> bool:
        return intent.state == SETTLED and self._store.now() - intent.created_at >= LOST_AFTER_SECONDS

    def _missing(self, intent: Intent) -> AwaitingCreditError:
        sats = intent.amount_msat // MSAT_PER_SAT
        if not self._is_overdue(intent) or node_credit.is_token(intent):  # a token waits only for the mint
            return AwaitingCreditError(f"Waiting for a top-up of {sats:,} sats to show at the provider.")
        problem = (
            f"A top-up of {sats:,} sats was paid (hash {intent.payment_hash}) but has not shown at the provider, so no "
            f"more is bought at {self.url}. Ask there, or give it up with `dormouse retry {self._identity.name}`."
        )
        return AwaitingCreditError(problem, ("missing credit", intent.id))

    async def _disowned(self, error: UnknownKeyError) -> AwaitingCreditError:
        """A node that forgets every key would empty the wallet, were a new one bought unasked."""
        await self._store.write(node_credit.note_disowned, self.url, True)
        problem = (
            f"{error} Ask the provider, or give up its credit and start anew: `dormouse retry {self._identity.name}`."
        )
        return AwaitingCreditError(problem, ("lost key", await self._store.read(self._last_purchase)))

    def _last_purchase(self, tx: Tx) -> str:
        """Names an occasion, so that the owner hears once of each."""
        sql = "SELECT id FROM payments WHERE agent = :agent AND payee = :url ORDER BY rowid DESC LIMIT 1"
        return tx.value(sql, url=self.url) or "long ago"
