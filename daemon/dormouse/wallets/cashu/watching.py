"""Asks the mint after open invoices, and swaps queued tokens, at a pace that strangers cannot raise."""

from collections.abc import Callable
from contextlib import suppress

from dormouse.base.errors import WalletError
from dormouse.base.rates import PerMinute
from dormouse.base.scheduler import Routine, Tasks
from dormouse.base.waiting import loop_time
from dormouse.store.connection import Changed
from dormouse.wallets.base import TokenRefusal
from dormouse.wallets.cashu import tokens
from dormouse.wallets.cashu.purse import Purse
from dormouse.wallets.cashu.receiving import Receiving

QUOTE_GAP_SECONDS = 4  # for all agents at one mint; Nutshell allows an address 20 such requests a minute
QUOTES_AT_ONCE = 5
BAD_TOKENS_PER_MINUTE = 15  # Nutshell allows an address 20 swaps a minute
SAVE_GAP_SECONDS = 10  # between snapshots that are made only for strangers' invoices


class Watcher:
    def __init__(self, purse: Purse, receiving: Receiving, tasks: Tasks, on_change: Callable[[], None]) -> None:
        self._purse = purse
        self._receiving = receiving
        self.hint = on_change
        self._pacer = tasks.scheduler.pacer(("quotes", purse.url), QUOTE_GAP_SECONDS, burst=QUOTES_AT_ONCE)
        self._asking = Routine(self._ask_after_quotes, tasks)
        self._taking = Routine(self._take_tokens, tasks)
        self._saving = Routine(self._save, tasks)
        self._bad_tokens = PerMinute(BAD_TOKENS_PER_MINUTE)
        self._save_at = 0.0

    def look(self) -> None:
        self._asking.wake()
        self._taking.wake()

    def save_soon(self) -> None:
        self._saving.wake_within(self._save_at - loop_time())

    async def _save(self) -> None:
        self._save_at = loop_time() + SAVE_GAP_SECONDS
        self._purse.store.emit(Changed(is_urgent=True))

    async def _ask_after_quotes(self) -> None:
        while waiting := await self._receiving.open_quotes():
            quote, seconds = waiting[0]
            if seconds:
                self._asking.wake_in(min(seconds for _, seconds in waiting))
                return
            if not self._asking.has_turn(self._pacer):
                return
            with suppress(WalletError):  # the next reading reports a mint that is down
                if await self._receiving.ask_after(quote):
                    self.hint()

    async def _take_tokens(self) -> None:
        store = self._purse.store
        while due := await store.read(tokens.next_due, self._purse.url, store.now()):
            reference, due_seconds = due
            if seconds := due_seconds or self._bad_tokens.wait_seconds(loop_time()):
                self._taking.wake_in(seconds)
                return
            with suppress(WalletError):
                await self._receiving.take(reference)
            taking = await store.read(tokens.taking, reference)
            if taking and taking.amount_msat:
                self.hint()
            else:
                self._bad_tokens.take(loop_time())
            if taking and taking.refusal is TokenRefusal.SPENT:
                with suppress(WalletError):
                    await self._receiving.refuse_spent()
