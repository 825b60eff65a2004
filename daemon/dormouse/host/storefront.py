"""The running agents, as the public routes see them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from dormouse.agent import Agent
from dormouse.base.clock import MINUTE
from dormouse.base.errors import NotFoundError, WalletError
from dormouse.base.rates import PerMinute, Throttle
from dormouse.base.waiting import loop_time
from dormouse.books import invoices
from dormouse.books.invoices import Issued
from dormouse.host.host import Host
from dormouse.host.money_status import NO_HASH_KEY
from dormouse.host.storefront_types import BusyError, Payee, Settlement
from dormouse.lightning.invoices import Invoice
from dormouse.lightning.zaps import ZapRequest
from dormouse.store import agents
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.wallets.checks import NoDescriptionHashError, hash_of

INVOICE_SECONDS = 15 * MINUTE
# Each is a request to a wallet, and LNbits allows 200 a minute for everything.
INVOICES_PER_MINUTE_EACH = 60  # for one agent; twice what one client may ask for
INVOICES_PER_MINUTE = 100
LOOKUPS_PER_MINUTE = 30


class HostStorefront:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._invoices = Throttle(each=INVOICES_PER_MINUTE_EACH, in_all=INVOICES_PER_MINUTE)
        self._lookups = PerMinute(LOOKUPS_PER_MINUTE)

    def is_healthy(self) -> bool:
        return self._host.is_healthy

    def payee(self, name: str) -> Payee | None:
        if (found := self._host.settings_of(name)) is None:
            return None
        pubkey, settings = found
        return Payee(name, pubkey, settings.nostr.relays, settings.profile.about, payable=not settings.play_money)

    async def invoice(
        self, name: str, amount_msat: int, hashed_description: str, zap: ZapRequest | None, *, comment: str = ""
    ) -> Invoice:
        self._store_of(name)
        if self._invoices.take_or_wait_seconds(name, loop_time()):
            raise BusyError
        async with self._agent_named(name) as agent:
            return await self._invoice(agent, amount_msat, hashed_description, zap, comment)

    async def _invoice(
        self, agent: Agent, amount_msat: int, hashed_description: str, zap: ZapRequest | None, comment: str
    ) -> Invoice:
        if not await agent.store.write(invoices.make_room, len(hashed_description) if zap else 0):
            raise BusyError
        # The payer's words never lead the memo, where they could pass for one of ours.
        memo = f"{'Zap' if zap else 'Payment'} to {agent.identity.name}" + (f": {comment}" if comment else "")
        try:
            invoice = await _best_invoice(agent, amount_msat, memo, hashed_description)
        except WalletError as error:
            agent.zap_signers.problem = f"its wallet did not make the last invoice that a payer asked for. {error}"
            raise
        agent.zap_signers.problem = None
        issued = Issued(
            invoice.payment_hash,
            invoice.bolt11,
            amount_msat,
            agent.store.now() + INVOICE_SECONDS,
            relays=" ".join(zap.relays) if zap else "",
            request=hashed_description if zap else None,
            comment=comment,
        )
        await agent.store.write(_keep, issued, invoice.description_hash == hash_of(hashed_description))
        return invoice

    async def settlement(self, name: str, payment_hash: str) -> Settlement | None:
        issued = await self._store_of(name).read(invoices.get, payment_hash)
        if issued is None:
            return None
        if not self._lookups.take(loop_time()):  # the books are at most one poll behind
            return Settlement(issued.bolt11, bool(issued.paid), None)
        async with self._agent_named(name) as agent:
            preimage = await agent.wallet.received_preimage(payment_hash)
            if preimage is not None and not issued.paid:
                agent.treasury.hint()
        return Settlement(issued.bolt11, preimage is not None, preimage or None)

    def _store_of(self, name: str) -> AgentStore:
        if (agent_id := self._host.id_of(name)) is None:
            raise NotFoundError
        return self._host.services.store_of(agent_id)

    @asynccontextmanager
    async def _agent_named(self, name: str) -> AsyncIterator[Agent]:
        async with self._host.loaded(name) as agent:
            if agent is None:
                raise WalletError(f"{name} is not running.")
            yield agent


async def _best_invoice(agent: Agent, amount_msat: int, memo: str, hashed_description: str) -> Invoice:
    """A plain one is better than none: LUD-06 no longer asks for the hash, and large services leave it out."""
    create = partial(agent.wallet.create_invoice, amount_msat, memo, expiry_seconds=INVOICE_SECONDS)
    try:
        return await create(hashed_description=hashed_description)
    except NoDescriptionHashError:
        return await create()


def _keep(tx: Tx, issued: Issued, has_hash: bool) -> None:
    invoices.add(tx, issued)
    lacking = None if has_hash else agents.load(tx).wallet_id
    if lacking != agents.get_value(tx, NO_HASH_KEY):
        agents.set_value(tx, NO_HASH_KEY, lacking)
