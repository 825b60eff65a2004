"""Keeps the books in step with the wallet, and the lifecycle in step with the books."""

import logging
from collections.abc import Callable

import anyio

from dormouse.agent import funding, intake, wording
from dormouse.agent.context import Context
from dormouse.agent.funding import Reading, Standing
from dormouse.agent.rates import PerMinute, retry_seconds
from dormouse.clock import HOUR
from dormouse.errors import WalletError
from dormouse.lifecycle import LifecycleState
from dormouse.store import agents
from dormouse.store.agents import MSAT_PER_SAT, AgentRow
from dormouse.store.connection import Tx
from dormouse.waiting import Signal
from dormouse.wallet.base import Wallet

READINGS_PER_MINUTE = 30  # anyone can cause a hint, and LNbits allows 200 requests a minute
LISTING_OVERLAP_SECONDS = HOUR  # the wallet's clock is not ours


async def read_wallet(wallet: Wallet, wallet_id: str, agent: AgentRow, now: int) -> tuple[Reading, bool]:
    """The reading, and whether the balance held still while it was taken."""
    balance_msat = await wallet.balance_msat()
    if (wallet_id, balance_msat) == (agent.wallet_id, agent.wallet_msat):
        return Reading(wallet_id, balance_msat, None, now), True
    since = max(agent.wallet_horizon, min(agent.wallet_listed_at, now) - LISTING_OVERLAP_SECONDS)
    payments = await wallet.settled_since(since)
    # If money moved in between, the list and the balance tell different stories.
    return Reading(wallet_id, balance_msat, payments, now), balance_msat == await wallet.balance_msat()


def announce(context: Context, standing: Standing) -> None:
    """Acts on a change of state, once it is committed."""
    if not standing.changed:
        return
    state = standing.agent.state
    level = logging.INFO if state is LifecycleState.ACTIVE else logging.WARNING
    context.log.log(level, "%s -> %s: %s", standing.previous.label, state.label, what_is_left(context, standing.agent))
    context.save_soon()
    if state.is_awake and not standing.previous.is_awake:
        context.opportunity.set()


def what_is_left(context: Context, agent: AgentRow) -> str:
    days = context.settings.lifecycle.analyze_runway(agent.balance_sats).days_remaining
    return f"{wording.sats(agent.balance_sats, context.settings)} and {wording.runway(days)} left"


class Treasury:
    def __init__(self, context: Context, on_trigger: Callable[[str], None]) -> None:
        self._context = context
        self._on_trigger = on_trigger
        self._hinted = Signal()
        self._rate = PerMinute(READINGS_PER_MINUTE)
        self._reading = anyio.Lock()
        self._failures = 0

    def hint(self) -> None:
        """Money may have moved."""
        self._hinted.set()

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._context.wallet.watch, self.hint)
            while True:
                await anyio.sleep(self._rate.wait_seconds(anyio.current_time()))
                if await self._hinted.wait(await self.refresh()):
                    self._rate.take(anyio.current_time())

    async def refresh(self) -> float:
        """Reads the wallet once. Returns the time until the next poll."""
        context = self._context
        poll_seconds = context.settings.wallet.poll_seconds
        try:
            async with self._reading:
                agent = await self._read_and_book()
        except WalletError as error:
            self._failures += 1
            if context.wallet_problem != str(error):
                context.log.warning("Paid work waits, because the wallet cannot be read: %s", error)
            self._set_problem(str(error))
            return retry_seconds(self._failures, first=min(2, poll_seconds), longest=poll_seconds)
        if self._failures:
            context.log.info("The wallet can be read again")
        self._failures = 0
        self._set_problem(None)
        if agent.state is LifecycleState.SPAWNING:
            grace_left = agent.born_at + context.settings.runway.spawn_grace_seconds - context.now()
            return min(poll_seconds, max(1, grace_left))
        return poll_seconds

    async def _read_and_book(self) -> AgentRow:
        context = self._context
        wallet_id = funding.wallet_id(context.settings, context.secrets)
        before = await context.store.run(agents.load)
        for _ in range(3):
            reading, steady = await read_wallet(context.wallet, wallet_id, before, context.now())
            if steady:
                break
        else:
            self.hint()

        def book(tx: Tx) -> tuple[Standing, int, list[str]]:
            return *funding.book_reading(tx, reading, context.settings), intake.confirm_zaps(tx, reading.at)

        standing, income_msat, zappers = await context.store.run(book)
        if income_msat:
            context.log.info("Received %s", wording.sats(income_msat // MSAT_PER_SAT, context.settings))
        announce(context, standing)
        if reading.payments is not None:
            context.save_soon()
            context.opportunity.set()
        self._set_problem(None)  # before the zaps are looked at, which need to know the balance
        for sender in zappers:
            self._on_trigger(sender)
        return standing.agent

    def _set_problem(self, problem: str | None) -> None:
        context = self._context
        if problem != context.wallet_problem:
            context.wallet_problem = problem
            context.watch.notify()
            if problem is None:
                context.opportunity.set()
