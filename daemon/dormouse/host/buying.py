"""The operator's purchases, whether or not a daemon runs. Like their payments, they are outside the agent's limits."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

import anyio

from dormouse.base.errors import UsageError
from dormouse.books.payments import Purpose
from dormouse.books.purchases import Purchase
from dormouse.config.sellers import MAX_PURCHASE_SATS
from dormouse.host.operations import Operations
from dormouse.jobs import inbox
from dormouse.store import agents
from dormouse.store.connection import Tx
from dormouse.work.buying import asked, claims, listing
from dormouse.work.buying.bought import Bought
from dormouse.work.buying.inputs import fingerprint
from dormouse.work.buying.order import Order
from dormouse.work.commands import parse_sats

_PURPOSE = Purpose.OPERATOR_SERVICE


def parse_max_sats(text: str) -> int:
    if (amount_sats := parse_sats(text)) is None:
        raise UsageError(f"Give --max-sats as a whole number of sats from 0 to {MAX_PURCHASE_SATS:,}, such as 100.")
    return amount_sats


async def buy(operations: Operations, order: Order) -> Bought:
    """Raises a DormouseError only if nothing was paid."""
    agent, service = operations.agent, order.service
    purchase = Purchase(f"{_PURPOSE}-{secrets.token_hex(8)}", _PURPOSE)
    async with _with_books_in_order(operations):
        same = fingerprint(service, order.inputs)
        is_rerun = await agent.store.read(claims.left_behind, same, _PURPOSE, "")
        if not is_rerun and await agent.store.read(claims.owes, service):
            operations.warn(f"{service.seller} was paid before, and did not deliver.")
        if not is_rerun:  # a job has the same step when it runs again, and a command does not
            await agent.store.write(lambda tx: asked.keep(tx, asked.key_of(tx, purchase, same), purchase.id))
        return await agent.mind.buyer(by_operator=True).buy(order, purchase)


async def collect(operations: Operations, written_id: str) -> Bought:
    agent = operations.agent
    async with _with_books_in_order(operations):
        claim = await agent.store.read(listing.find_claim, written_id)
        # The model may have chosen the address of any other.
        buyer = agent.mind.buyer(by_operator=claim.id.startswith(_PURPOSE))
        return replace(await buyer.collect(claim, _PURPOSE), was_paid_earlier=True)


def close_unless_awaited(tx: Tx, bought: Bought) -> None:
    """Once the operator has seen the result. A job that has yet to run again needs it too."""
    claim = bought.intent and claims.get(tx, bought.intent.id)
    if not (claim and inbox.has(tx, claim.cause)):
        bought.close(tx)


@asynccontextmanager
async def _with_books_in_order(operations: Operations) -> AsyncIterator[None]:
    await operations.read_wallet()
    try:
        yield
    finally:
        with anyio.CancelScope(shield=True):
            await operations.agent.store.write(agents.raise_revision)
