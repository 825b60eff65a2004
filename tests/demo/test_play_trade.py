"""Play money moves between the agents of one home."""

import time

import pytest

from dormouse.host.play_wallet import PlayWallet
from dormouse.lightning import memos
from dormouse.nostr.keys import Keys
from dormouse.store import agents
from dormouse.store.database import AgentStore, open_database
from dormouse.wallets.base import PayState


@pytest.mark.anyio
async def test_a_bill_is_paid_once_to_the_agent_that_made_it_whoever_else_its_memo_names(tmp_path):
    async with open_database(tmp_path / "play.db") as database:

        async def funded(name):
            tx = await database.run(lambda db: agents.create(db, name, Keys.generate().pubkey, "", now=0, horizon=0))
            wallet = PlayWallet(AgentStore(database, tx.agent), time.time)
            await wallet.receive(await wallet.create_invoice(100_000, memos.FUNDS))
            return wallet

        wallets = buyer, late_buyer, seller = [await funded(name) for name in ("fern", "oak", "pip")]
        bill = await seller.create_invoice(30_000, "Credit with pip, not oak")
        states = [(await payer.pay(bill)).state for payer in (buyer, buyer, late_buyer)]
        assert states == [PayState.SETTLED, PayState.SETTLED, PayState.FAILED]
        assert [await wallet.balance_msat() for wallet in wallets] == [70_000, 100_000, 130_000]
        assert (await seller.settled_since(0))[-1].memo == bill.description
