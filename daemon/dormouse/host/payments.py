"""Money that the operator moves, whether or not a daemon runs."""

from dormouse.agent import funding
from dormouse.agent.treasury import read_wallet
from dormouse.host.identity import Identity
from dormouse.store import agents
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.wallet.base import Wallet


async def book_wallet(store: AgentStore, wallet: Wallet, identity: Identity, now: int) -> None:
    """Brings the books up to date, and tells a running daemon to look."""
    wallet_id = funding.wallet_id(identity.settings, identity.secrets)
    reading, _ = await read_wallet(wallet, wallet_id, await store.run(agents.load), now)

    def book(tx: Tx) -> None:
        funding.book_reading(tx, reading, identity.settings)
        agents.raise_revision(tx)

    await store.run(book)
