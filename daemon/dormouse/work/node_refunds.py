"""Brings money back from Routstr nodes: the credit at those that the agent has left, and tokens that none took.

A refund is asked for only once a relay has the snapshot that names it. The node gives the same token to each request,
so a lost answer or a lost disk costs nothing, and the mint lets that token count once.
"""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from dormouse.base.clock import HOUR
from dormouse.base.errors import WalletError
from dormouse.base.retry import retry_seconds
from dormouse.base.scheduler import Routine, Tasks
from dormouse.base.waiting import Lock
from dormouse.books import node_credit, payments
from dormouse.books.node_credit import Refund
from dormouse.books.prepaid import Prepaid
from dormouse.config.identity import Identity
from dormouse.jobs import notices
from dormouse.lightning import memos
from dormouse.models.base import ModelError, UnknownKeyError
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.wallets.base import EcashWallet, TokenRefusal

FIRST_SECONDS = 10
TOPIC = "refund kept"


class Refunds:
    def __init__(
        self,
        identity: Identity,
        store: AgentStore,
        tasks: Tasks,
        *,
        wallet: EcashWallet,
        chosen: Sequence[Prepaid],
        open_prepaid: Callable[[str], Prepaid | None],
        may_act: Callable[[], bool],
        save_first: Callable[[], Awaitable[str | None]],
    ) -> None:
        """`look_soon` must be called when `may_act` turns true. `save_first` returns why nothing may be sent."""
        self._identity = identity
        self._store = store
        self._wallet = wallet
        self._chosen = chosen
        self._open_prepaid = open_prepaid
        self._may_act = may_act
        self._save_first = save_first
        self._routine = Routine(self.look, tasks)
        self._looking = Lock()
        self._rounds = 0
        self._staying: set[str] = set()  # nodes that would refund at another mint

    def look_soon(self) -> None:
        self._routine.wake_within(1)

    async def look(self) -> None:
        async with self._looking:
            if not self._may_act():
                return
            await self._try_each()
            self._rounds = self._rounds + 1 if await self._store.read(self._has_work) else 0
            if self._rounds:
                self._routine.wake_within(retry_seconds(self._rounds, first=FIRST_SECONDS, longest=HOUR))

    def _left_nodes(self, tx: Tx) -> list[str]:
        return node_credit.left_nodes(tx, [*(each.url for each in self._chosen), *self._staying])

    def _has_work(self, tx: Tx) -> bool:
        is_refunding = any(not refund.problem for refund in node_credit.refunds(tx))
        return is_refunding or bool(self._left_nodes(tx)) or any(map(node_credit.is_token, payments.awaited(tx)))

    async def _try_each(self) -> None:
        store = self._store
        for prepaid in self._chosen:
            if any(map(node_credit.is_token, await store.read(node_credit.awaited_at, prepaid.url))):
                with suppress(ModelError):
                    await prepaid.collect()
        for url in await store.read(self._left_nodes):
            with suppress(ModelError):
                await self._leave(url)
        for refund in await store.read(node_credit.refunds):
            with suppress(ModelError, WalletError):
                if not refund.problem:
                    await self._bring_back(refund)

    async def _leave(self, url: str) -> None:
        store, prepaid = self._store, self._open_prepaid(url)
        if prepaid is None or not await prepaid.wind_up():
            return
        await store.write(node_credit.leave, url, store.now())
        if not await store.read(node_credit.key_at, url):
            return
        if await prepaid.node.takes_mint(self._wallet.mint_url):
            await store.write(node_credit.begin_refund, url)
        else:
            self._staying.add(url)
            self._identity.log.info("The credit at %s stays there, since that node does not use the agent's mint", url)

    async def _bring_back(self, refund: Refund) -> None:
        store, token = self._store, refund.token
        if token is None:
            if not (prepaid := self._open_prepaid(refund.url)) or await self._save_first():
                return
            try:
                token = await prepaid.node.refund(refund.key)
            except UnknownKeyError:
                await store.write(self._keep, refund, "the node does not know the key", store.now())
                return
            refund = replace(refund, token=token)
            await store.write(node_credit.save_refund, refund, is_done=token is None)
            if token is None:
                return
        taking = await self._wallet.take_token(refund.id, token, memos.BACK_FROM_NODE)
        # One that is spent was most likely taken by an earlier life, and is in the wallet already.
        if taking.amount_msat or taking.refusal in (TokenRefusal.SPENT, TokenRefusal.DUST):
            await store.write(node_credit.save_refund, refund, is_done=True)
            outcome = f"its token {taking.refusal}" if taking.refusal else f"{taking.amount_msat // 1000:,} sats"
            self._identity.log.info("Refund from %s: %s", refund.url, outcome)
        elif taking.refusal not in (None, TokenRefusal.BUSY):
            await store.write(self._keep, refund, f"the token {taking.refusal}", store.now())

    def _keep(self, tx: Tx, refund: Refund, problem: str, now: int) -> None:
        node_credit.save_refund(tx, replace(refund, problem=problem))
        text = (
            f"My credit at {refund.url} did not come back: {problem}. `dormouse nodes {self._identity.name} --reveal` "
            "shows what holds it. Redeem a token soon, since the node may take it back."
        )
        notices.tell_owner(tx, self._identity, text, {"event": TOPIC}, now)
