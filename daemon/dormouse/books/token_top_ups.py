"""Credit that is bought with ecash. A token ends as credit or comes back, and the mint decides which.

Whenever a node does not confirm a token, the wallet tries to take it back. Only one of the two can spend it.
"""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

from dormouse.base.clock import HOUR
from dormouse.base.errors import WalletError
from dormouse.base.waiting import loop_time
from dormouse.books import ledger, node_credit, payments
from dormouse.books.node_credit import TOKEN_MADE, TOKEN_RECALLED
from dormouse.books.payments import FAILED, SETTLED, Intent
from dormouse.cashu.tokens import Token, encode
from dormouse.lightning import memos
from dormouse.models.base import ModelError
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.wallets.base import EcashWallet, TokenRefusal

if TYPE_CHECKING:
    from dormouse.models.routstr import RoutstrNode

LIGHTNING_SECONDS = HOUR  # after a node did not take a token
CREDITING_SECONDS = 300  # for a node to credit a token that it has spent


def plain_text(token: Token) -> str:
    """A node makes its key from this text, so it must be the same for proofs that were restored from the mint."""
    proofs = sorted((replace(proof, dleq=None) for proof in token.proofs), key=lambda proof: proof.secret)
    return encode(Token(token.mint, tuple(proofs), token.unit))


class TokenTopUps:
    def __init__(self, store: AgentStore, wallet: EcashWallet, node: "RoutstrNode") -> None:
        self._store = store
        self._wallet = wallet
        self._node = node
        self._refused_at = -math.inf

    async def are_taken(self) -> bool:
        is_rested = loop_time() >= self._refused_at + LIGHTNING_SECONDS
        return is_rested and await self._node.takes_mint(self._wallet.mint_url)

    async def hand_over(self, intent: Intent, key: str | None, *, is_wanted: bool) -> str | None:
        """The key that the token went to. None if its fate is still open, or if the purchase has been dropped."""
        store = self._store
        if intent.state == FAILED:
            await store.write(node_credit.drop_purchase, intent.id, "failed", store.now())
        if intent.state != SETTLED:
            return None
        try:
            token = await self._wallet.token_made(intent.payment_hash)
            if token and is_wanted and intent.awaited == TOKEN_MADE:
                try:
                    return await self._node.deposit(plain_text(token), key)
                except ModelError:
                    self._refused_at = loop_time()
            taking = await self._wallet.take_back(intent.payment_hash, memos.BACK_FROM_NODE)
        except WalletError:
            return None
        if taking.amount_msat or taking.refusal is TokenRefusal.DUST:
            await store.write(_came_back, intent, taking.amount_msat, store.now())
        elif intent.awaited == TOKEN_MADE:
            await store.write(_note_recall, intent.id)
        if taking.refusal in (None, TokenRefusal.DUST, TokenRefusal.BUSY):
            return None
        return await self._find_spent(intent, token, key)

    async def _find_spent(self, intent: Intent, token: Token | None, key: str | None) -> str | None:
        """The node has spent it, unless an earlier life of the agent's took it back."""
        store = self._store
        is_overdue = abs(store.now() - intent.created_at) >= CREDITING_SECONDS
        if key:
            # A node does not say which token it credited, and the mint's fee comes off.
            gain_msat = await self._node.credit_msat(key) - await store.read(node_credit.usable_msat, intent.payee)
            return key if is_overdue or gain_msat > intent.amount_msat // 2 else None
        if token and (key := await self._node.key_made_by(plain_text(token))):
            return key
        if is_overdue:
            await store.write(_never_showed, intent, store.now())
        return None


def _note_recall(tx: Tx, intent_id: str) -> None:
    if (intent := payments.get(tx, intent_id)) and intent.awaited:
        payments.save(tx, replace(intent, awaited=TOKEN_RECALLED))


def _came_back(tx: Tx, intent: Intent, back_msat: int, now: int) -> None:
    if node_credit.drop_purchase(tx, intent.id, "taken back", now):
        ledger.tally(tx, intent.day, ledger.CREDIT_BOUGHT, ticks=0, msat=-back_msat)
        node_credit.add_loss(tx, intent.payee, intent.amount_msat + intent.fee_msat - back_msat)


def _never_showed(tx: Tx, intent: Intent, now: int) -> None:
    if node_credit.drop_purchase(tx, intent.id, "never showed", now):
        node_credit.add_loss(tx, intent.payee, intent.amount_msat)
