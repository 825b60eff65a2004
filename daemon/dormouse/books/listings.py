"""Spares a busy wallet from listing its whole last hour for each new payment."""

from collections.abc import Sequence

from dormouse.base.clock import MINUTE
from dormouse.books import ledger
from dormouse.books.ledger import EntryKind
from dormouse.books.readings import Reading, read_wallet
from dormouse.store.agents import AgentRow
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.wallets.base import Payment, Wallet

BUSY_PAYMENTS = 10  # in a whole listing; fewer cost no more than a short one
WHOLE_SECONDS = 5 * MINUTE  # so that a payment that is listed late is found even if the balance never holds still


class Listings:
    """A short listing begins at the latest payment booked. It does not move the point from which a whole one begins."""

    def __init__(self, store: AgentStore, wallet: Wallet) -> None:
        self._store = store
        self._wallet = wallet
        self._busy_at: int | None = None  # when the last whole listing was made, if it was long
        self._latest = 0

    async def read(self, wallet_id: str, agent: AgentRow, *, is_capped: bool) -> Reading:
        now = self._store.now()
        is_busy = self._busy_at is not None and 0 <= now - self._busy_at < WHOLE_SECONDS
        if is_busy and wallet_id == agent.wallet_id and not (is_capped or agent.drift_msat or agent.paying_msat):
            reading = await read_wallet(self._wallet, wallet_id, agent, now, only_since=min(self._latest, now))
            if reading.payments is None or not reading.steady:
                return reading
            if agent.booked_msat + await self._store.read(_unbooked_msat, reading.payments) == reading.balance_msat:
                return reading
        return await read_wallet(self._wallet, wallet_id, agent, now, is_capped=is_capped)

    def note_booked(self, reading: Reading) -> None:
        if reading.payments is not None and not reading.is_short:
            self._busy_at = reading.at if len(reading.payments) > BUSY_PAYMENTS else None
        self._latest = max((each.settled_at for each in reading.payments or ()), default=self._latest)


def _unbooked_msat(tx: Tx, payments: Sequence[Payment]) -> int:
    return sum(
        each.amount_msat - each.fee_msat
        for each in payments
        if not ledger.payment(tx, EntryKind.INCOME if each.amount_msat > 0 else EntryKind.OUTFLOW, each.payment_hash)
    )
