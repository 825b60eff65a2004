"""What the operator does with customers' credit. No tool of the model's leads here."""

import secrets
from typing import TYPE_CHECKING, Any

from dormouse.base.clock import DAY
from dormouse.base.errors import NotFoundError, UsageError
from dormouse.books import credit, ledger, readings, totals, wording
from dormouse.books.credit import Credit
from dormouse.books.payments import Intent, Purpose
from dormouse.books.periods import date_of
from dormouse.books.purchases import PaymentRefusedError, Purchase
from dormouse.books.totals import Line
from dormouse.config.settings import Settings
from dormouse.host.reporting import amounts
from dormouse.jobs import orders
from dormouse.lightning.invoices import Invoice
from dormouse.lightning.lnurl_links import PayLink, link_in_profile
from dormouse.nostr.keys import npub_of
from dormouse.relays.lookups import Lookups
from dormouse.store import agents
from dormouse.store.agents import MSAT_PER_SAT
from dormouse.store.connection import Tx

if TYPE_CHECKING:
    from dormouse.host.operations import Operations


def shown(held: Credit) -> dict[str, Any]:
    return {
        "npub": npub_of(held.customer),
        **amounts(held.msat),
        **amounts(held.bought_msat, "bought"),
        **amounts(held.msat - held.bought_msat, "courtesy"),
    }


def grant(tx: Tx, customer: str, sats: int, settings: Settings, now: int) -> Credit:
    """A gift. An order of theirs that it covers runs."""
    if customer in (settings.owner.pubkey, agents.load(tx).pubkey):
        raise UsageError("The owner and the agent itself are never charged, so credit is of no use to them.")
    credit.grant(tx, customer, sats * MSAT_PER_SAT)
    orders.take_paid(tx, [], settings, now)
    return credit.get(tx, customer)


def refundable_sats(tx: Tx, customer: str, wanted_sats: int | None, settings: Settings) -> int:
    """All that can be refunded, or the part that is wanted. Raises if there is not so much."""
    held = credit.get(tx, customer)
    if held.msat <= 0:
        raise NotFoundError(f"They have no credit. `dormouse credit list {agents.load(tx).name}` shows who has.")
    if not (most_sats := held.bought_msat // MSAT_PER_SAT):
        raise PaymentRefusedError("They have no whole sat of bought credit. A zap or a grant is never refunded.")
    if wanted_sats and wanted_sats > most_sats:
        raise PaymentRefusedError(
            f"Only {wording.sats(most_sats, settings)} of their credit was bought and is unspent."
        )
    return wanted_sats or most_sats


def note_refund(tx: Tx, customer: str, wanted_sats: int | None, settings: Settings, now: int) -> int:
    """For one that the operator has paid some other way. Returns its sats."""
    msat = refundable_sats(tx, customer, wanted_sats, settings) * MSAT_PER_SAT
    credit.shift(tx, customer, -msat, -msat, now)
    totals.move(tx, now, msat, Line.REFUNDS, Line.PAID_BY_HAND)
    return msat // MSAT_PER_SAT


async def refund(
    operations: "Operations", customer: str, sats: int | None, to: Invoice | PayLink | None, *, force: bool = False
) -> Intent:
    """The books check the credit again, and take it, in the transaction that records the payment."""
    agent, settings = operations.agent, operations.agent.identity.settings
    await operations.read_wallet()
    most_sats = await agent.store.read(refundable_sats, customer, sats, settings)
    if not isinstance(to, Invoice):
        sats = most_sats
    if not force:
        await agent.store.read(_check_not_refunded, customer, settings)
    target = to or await _address_of(customer, Lookups(agent.relays, settings.nostr.every_relay))
    purchase = Purchase(f"refund-{secrets.token_hex(8)}", Purpose.REFUND, customer)
    return await operations.send(purchase, target, sats, f"Refund from {agent.identity.name}")


async def _address_of(customer: str, lookups: Lookups) -> PayLink:
    if link := link_in_profile(await lookups.profile(customer)):
        return link
    raise PaymentRefusedError(
        "No profile of theirs with a Lightning address is on the agent's relays. "
        "Ask them for an address or an invoice, and give it with --to."
    )


def _check_not_refunded(tx: Tx, customer: str, settings: Settings) -> None:
    """A command's payment reaches a snapshot only afterwards, so a revival can bring back credit that was refunded.

    The wallet's history does not say whom a payment was for, so all credit from before it is in doubt.
    """
    unsaved = readings.unsaved_outflows(tx)
    if unsaved and credit.get(tx, customer).bought_msat > ledger.credit_bought_after(tx, customer, unsaved.last_at):
        raise PaymentRefusedError(
            f"Before the agent was restored, {wording.sats(unsaved.msat / MSAT_PER_SAT, settings)} left its wallet "
            f"that it had not saved: see `dormouse ledger {agents.load(tx).name} --from "
            f"{date_of(unsaved.first_at // DAY)}`. If some of that was a refund to them, book that amount with "
            "--already-paid. If not, or once you have, add --force."
        )
