"""A plug-in's wallet, held to what the books need: a deadline for each call, and no guess in place of an answer."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, TypeVar

import anyio

from dormouse.base.clock import MINUTE
from dormouse.base.errors import WalletError
from dormouse.base.scheduler import Tasks, keep_connected, open_tasks
from dormouse.base.text import encodable
from dormouse.base.waiting import loop_time
from dormouse.lightning.invoices import MAX_AMOUNT_MSAT, Invoice
from dormouse.plugins.kinds.guard import Guard
from dormouse.wallets.base import Outcome, Payment, PayState, Wallet, WalletInfo, is_watched
from dormouse.wallets.checks import check_invoice_request, check_made_invoice, cut_memo, opaque_id, proven_preimage

ANSWER_SECONDS = MINUTE
PAY_SECONDS = 2 * MINUTE  # nodes look for a route for about one
LATEST_DATE = 10**11  # a date in milliseconds is later

T = TypeVar("T")


class GuardedWallet(Wallet):
    def __init__(self, wallet: Wallet, guard: Guard) -> None:
        self._wallet = wallet
        self._guard = guard

    async def balance_msat(self) -> int:
        return await self._ask("balance_msat", int, lambda msat: abs(msat) <= MAX_AMOUNT_MSAT)

    async def info(self) -> WalletInfo:
        info: WalletInfo = await self._ask("info", WalletInfo, lambda _: True)
        return replace(info, id=opaque_id(self._guard.kind.name, info.id))

    async def create_invoice(
        self, amount_msat: int, memo: str, *, expiry_seconds: int = 3600, hashed_description: str | None = None
    ) -> Invoice:
        check_invoice_request(amount_msat, expiry_seconds)
        asked = {"expiry_seconds": expiry_seconds, "hashed_description": hashed_description}
        made: Invoice = await self._ask("create_invoice", Invoice, lambda _: True, amount_msat, cut_memo(memo), **asked)
        return check_made_invoice(self._guard.subject, made.bolt11, amount_msat, hashed_description)

    async def received_preimage(self, payment_hash: str) -> str | None:
        preimage: str | None = await self._ask("received_preimage", str | None, lambda _: True, payment_hash)
        return preimage and proven_preimage(preimage, payment_hash)

    async def pay(self, invoice: Invoice) -> Outcome:
        try:
            outcome = await self._ask("pay", Outcome, _is_possible_outcome, invoice)
        except WalletError as error:
            return Outcome(PayState.PENDING, words=str(error))
        return replace(outcome, words=self._guard.safe(outcome.words))

    async def lookup_payment(self, payment_hash: str) -> Outcome:
        outcome = await self._ask("lookup_payment", Outcome, _is_possible_outcome, payment_hash)
        return replace(outcome, words=self._guard.safe(outcome.words))

    async def settled_since(self, since: int) -> list[Payment]:
        listed = await self._ask("settled_since", list[Payment], _are_possible_payments, since)
        return [replace(each, memo=encodable(each.memo), description=encodable(each.description)) for each in listed]

    def watch(self, tasks: Tasks, on_change: Callable[[], None]) -> None:
        """A failure among its tasks does not stop the agent, which is still polled. It is tried again later."""

        async def watch_until_it_fails() -> bool:
            began = loop_time()
            try:
                async with open_tasks() as own:
                    self._wallet.watch(own, on_change)
                    await anyio.sleep_forever()
            except Exception as error:
                self._guard.words_of(error)
            return loop_time() - began > MINUTE

        if is_watched(self._wallet):
            keep_connected(tasks, watch_until_it_fails)

    async def _ask(self, method: str, shape: Any, is_possible: Callable[[T], bool], *args: Any, **named: Any) -> T:
        async def ask() -> T:
            call: Awaitable[object] = getattr(self._wallet, method)(*args, **named)
            answer: T = self._guard.typed(await call, shape, method)
            if not is_possible(answer):
                raise self._guard.wrong(method, "an impossible amount, fee or date")
            return answer

        seconds = PAY_SECONDS if method == "pay" else ANSWER_SECONDS
        return await self._guard.call(ask, seconds, WalletError, WalletError)


def _is_possible_outcome(outcome: Outcome) -> bool:
    return 0 <= outcome.fee_msat <= MAX_AMOUNT_MSAT


def _are_possible_payments(payments: list[Payment]) -> bool:
    return all(
        abs(each.amount_msat) <= MAX_AMOUNT_MSAT
        and 0 <= each.fee_msat <= MAX_AMOUNT_MSAT
        and 0 <= each.settled_at < LATEST_DATE
        for each in payments
    )
