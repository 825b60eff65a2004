"""All that an agent on a Cashu wallet has for nutzaps and tokens. An agent on another wallet never imports it."""

import anyio

from dormouse.base.scheduler import Tasks
from dormouse.base.waiting import Observable
from dormouse.books.payer import Payer
from dormouse.channels.ecash.cashier import PATIENCE_SECONDS, Cashier
from dormouse.channels.ecash.nutzap_reader import NutzapReader
from dormouse.config.identity import Identity
from dormouse.jobs.dispatcher import Dispatcher
from dormouse.relays.client import RelayClient
from dormouse.relays.lookups import Lookups
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.wallets.base import EcashWallet
from dormouse.work.nutzapping import Nutzapper
from dormouse.work.payees import Payees


class EcashDesk:
    def __init__(
        self,
        identity: Identity,
        store: AgentStore,
        tasks: Tasks,
        *,
        wallet: EcashWallet,
        relays: RelayClient,
        lookups: Lookups,
        payer: Payer,
        payees: Payees,
        dispatcher: Dispatcher,
        cleared: Observable[bool],
    ) -> None:
        self._cashier = Cashier(identity, store, tasks, wallet, dispatcher)
        self._reader = NutzapReader(identity, store, tasks, relays, self._cashier, cleared)
        self._nutzapper = Nutzapper(identity, store, tasks, wallet=wallet, payer=payer, lookups=lookups, relays=relays)
        payees.nutzapper = self._nutzapper

    async def start(self) -> None:
        await self.look_again()
        await self._reader.start()

    async def look_again(self) -> None:
        await self._cashier.load()
        self._nutzapper.look_again()

    async def look_once(self) -> None:
        """Takes what has come, unless a relay or the mint is too slow."""
        with anyio.move_on_after(PATIENCE_SECONDS):
            await self._reader.wait_caught_up()
            await self._cashier.wait_idle()
        await self._nutzapper.post_the_paid()

    def take_payments(self, tx: Tx, now: int) -> None:
        """Within the transaction that books a reading of the wallet."""
        self._cashier.settle(tx, now)
        self._nutzapper.note_payments()
