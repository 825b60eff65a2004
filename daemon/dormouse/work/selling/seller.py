"""The one sale to a program, whatever the channel.

A payment is its buyer's credit until a run has earned it, so a result that is lost or erased never buys a second run.
A channel that can answer later has the agent keep the order (`ask`). On one that cannot, the buyer carries it as a
ticket (`quote` and `redeem`). Every method that takes a request raises NotSoldError.
"""

import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any
from weakref import WeakValueDictionary

import anyio

from dormouse.base.clock import DAY
from dormouse.base.errors import WalletError
from dormouse.base.rates import Throttle
from dormouse.base.waiting import Changes, Lock, loop_time
from dormouse.books import credit, ledger
from dormouse.books.credit import CreditAdded
from dormouse.books.limits import Refusal, expected_msat, strangers_allowance_msat, today
from dormouse.config.identity import Identity
from dormouse.config.senders import is_stranger
from dormouse.jobs.job import Channel
from dormouse.skills.graph import plain_name
from dormouse.store import agents
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.work.selling import calls, offers, tickets
from dormouse.work.selling.calls import Call, CallChanged, State
from dormouse.work.selling.checking import Checked, Checks, tidied
from dormouse.work.selling.offers import Offer
from dormouse.work.selling.refusing import NotSoldError, Reason, too_many, unavailable
from dormouse.work.selling.running import Listener, ProgramCalls
from dormouse.work.selling.tickets import Ticket
from dormouse.work.selling.till import Till, proves
from dormouse.work.skills import skills

PAYMENT_PATIENCE_SECONDS = 4  # a payer's wallet may know of a payment before ours does
PROVEN_PATIENCE_SECONDS = 8  # many clients give up at 10
LOOK_SECONDS = 2
UNSAVED_SECONDS = 30  # by then a result is in a snapshot anyway
LEAST_INVOICE_SECONDS = 60  # one with less time left is not handed out again


class Seller:
    def __init__(
        self,
        identity: Identity,
        store: AgentStore,
        *,
        work: ProgramCalls,
        checks: Checks,
        till: Till,
        save_first: Callable[[], Awaitable[object]],
    ) -> None:
        self._identity, self._settings = identity, identity.settings
        self._store = store
        self._work = work
        self._checks = checks
        self._till = till
        self._save_first = save_first
        limits = identity.settings.limits
        self._free_starts = Throttle(each=limits.sender_messages_per_minute, in_all=limits.replies_per_minute)
        self._retries = Throttle(each=2 * calls.MAX_FAILURES, in_all=limits.replies_per_minute)
        self._locks: WeakValueDictionary[str, Lock] = WeakValueDictionary()
        self._changes = Changes()
        for event in (CallChanged, CreditAdded):
            store.subscribe(event, lambda _: self._changes.notify())

    def listen(self, channel: Channel, listener: Listener) -> None:
        """It is called within the transaction in which a payment starts one of that channel's calls, or one ends."""
        self._work.listeners[channel] = listener

    async def catalogue(self) -> list[Offer]:
        return offers.catalogue(await self._store.read(skills.library))

    async def ask(
        self,
        channel: Channel,
        pubkey: str,
        skill: str,
        inputs: object,
        *,
        key: str = "",
        address: Mapping[str, Any] | None = None,
    ) -> Call:
        """The same buyer, skill, inputs and key are the same call, for as long as it is kept.

        A free one with no key runs anew once it has ended. It is INVOICED unless their credit covers it, and then runs
        once paid. `address` is kept with a call that is INVOICED or RUNNING, for the channel's listener.
        """
        await self._checks.access(pubkey)
        # Under their own key, the owner would find their own memory and limits.
        buyer = pubkey if is_stranger(pubkey, self._settings) else tickets.stand_in(self._identity.keys, pubkey)
        name, values, addresses = plain_name(skill), tidied(inputs), [address] if address else []
        call_id = tickets.digest(channel, buyer, name, values, key)
        async with self._alone(call_id):
            call = await self._store.read(calls.get, call_id)
            if call and call.state is State.INVOICED:
                with suppress(WalletError):
                    await self._till.look_up(call.reference)
            call = await self._store.write(self._rejoin, call_id, addresses, key) if call else None
            if call and (call.is_final or not call.has_failed):
                return call
            checked = await self._checks.request(name, values)
            await self._checks.readiness(needs_wallet=bool(checked.price_msat))
            call = call or Call(call_id, channel, buyer, name, checked.price_msat)
            call = replace(call, inputs=checked.inputs, addresses=addresses)
            if not call.price_msat:
                return await self._start_free(call, buyer, checked)
            if not call.job:
                await self._checks.obstacles(buyer, checked)
            return await self._start_paid(call) or await self._order(call, checked)

    async def quote(self, channel: Channel, client: str, skill: str, inputs: object, *, key: str = "") -> Ticket | Call:
        """For one who has no key, and is known only as `client`. A free skill starts at once: `key` finds it again."""
        await self._checks.access(None)
        name, values = plain_name(skill), tidied(inputs)
        checked = await self._checks.request(name, values)
        await self._checks.readiness(needs_wallet=bool(checked.price_msat))
        # Each is a new buyer, since many people can share an address, and none may read another's memory.
        seed = tickets.digest(client, name, values, key) if key and not checked.price_msat else secrets.token_hex(16)
        buyer = tickets.stand_in(self._identity.keys, seed)
        if not checked.price_msat:
            async with self._alone(seed):
                if (call := await self._store.read(calls.get, seed)) and not call.has_failed:
                    return call
                return await self._start_free(
                    Call(seed, channel, buyer, name, 0, inputs=checked.inputs), client, checked
                )
        await self._checks.obstacles(buyer, checked)
        terms = tickets.digest(name, values)
        invoice = await self._till.invoice(channel, client, buyer, checked.price_msat, terms)
        return Ticket(invoice.payment_hash, buyer, terms, checked.price_msat, invoice.expires_at, invoice.bolt11)

    async def redeem(
        self, channel: Channel, ticket: Ticket, skill: str, inputs: object, preimage: str = ""
    ) -> Ticket | Call | None:
        """The call that it bought, at the price that it names. The ticket itself while it is still to be paid.

        None if it is for another request, or has expired unpaid.
        """
        name, values = plain_name(skill), tidied(inputs)
        if ticket.terms != tickets.digest(name, values):
            return None
        async with self._alone(ticket.payment_hash):
            call = await self._store.read(calls.get, ticket.payment_hash)
            if call and (call.is_final or not call.has_failed):
                return call
        await self._checks.access(None)
        checked = await self._checks.request(name, values)
        await self._checks.readiness(needs_wallet=True)
        if call is None and not await self._is_paid(ticket, preimage):
            await self._checks.obstacles(ticket.buyer, checked)
            return ticket if self._can_be_paid(ticket) else None
        if call:
            await self._checks.obstacles(ticket.buyer, checked)
        async with self._alone(ticket.payment_hash):
            if (latest := await self._store.read(calls.get, ticket.payment_hash)) and latest != call:
                return latest  # a repeat has started it meanwhile
            call = call or Call(ticket.payment_hash, channel, ticket.buyer, name, ticket.price_msat)
            if started := await self._start_paid(replace(call, inputs=checked.inputs, reference=ticket.payment_hash)):
                return started
        raise NotSoldError(Reason.USED_UP, "That payment has been used, and its result is no longer kept.")

    async def has_paid(self, ticket: Ticket, preimage: str) -> bool:
        """As far as it seems without asking the wallet. It decides only who goes first."""
        if proves(preimage, ticket.payment_hash):
            return True
        return await self._store.read(
            lambda tx: bool(credit.of(tx, ticket.buyer) or calls.get(tx, ticket.payment_hash))
        )

    async def result(self, call: Call, seconds: float) -> Call:
        """Once it has ended. Raises NotSoldError if it is held up, or takes longer; it goes on all the same."""
        store, began = self._store, loop_time()
        while call.state is State.RUNNING:
            obstacle = await store.read(calls.why_it_waits, call)
            latest = await store.read(calls.get, call.id)
            call = latest or replace(call, state=State.REFUSED, error=calls.DROPPED)
            waited = loop_time() - began
            if call.state is not State.RUNNING:
                break
            if waited >= seconds or (obstacle and waited >= LOOK_SECONDS):
                words = f"The run waits: {obstacle}." if obstacle else "The run has not ended yet."
                raise NotSoldError(Reason.UNAVAILABLE, f"{words} Send the same request again.", 60 if obstacle else 5)
            await self._changes.wait(LOOK_SECONDS)
        if call.price_msat and call.state is State.DONE and store.now() - call.at < UNSAVED_SECONDS:
            await self._save_first()  # or a revived agent would run it again, perhaps to another result
        return call

    def take_payments(self, tx: Tx, references: Sequence[str], now: int) -> None:
        """Within the transaction that books them."""
        self._till.note_paid(references)
        for call in calls.newly_paid(tx, references):
            if calls.attribute(tx, call.reference, call.buyer) and calls.can_pay(tx, call):
                self._work.tell(tx, calls.start(tx, call, self._settings, now))

    @asynccontextmanager
    async def _alone(self, call_id: str) -> AsyncIterator[None]:
        async with self._locks.setdefault(call_id, Lock()):
            yield

    def _rejoin(self, tx: Tx, call_id: str, addresses: list[Mapping[str, Any]], key: str) -> Call | None:
        """None if it is too old to be the call that is meant."""
        if (call := calls.get(tx, call_id)) is None:
            return None
        now = self._store.now()
        if call.state is State.INVOICED and now + LEAST_INVOICE_SECONDS > call.invoice_expires_at:
            return None
        if call.state in (State.INVOICED, State.RUNNING):
            joined = calls.with_address(call, *addresses)
            return calls.put(tx, joined) if joined != call else call
        return call if call.price_msat or (key and call.state is State.DONE) else None

    async def _order(self, call: Call, checked: Checked) -> Call:
        if call.job:  # the credit from its failed run has been used for something else
            await self._checks.obstacles(call.buyer, checked)
        price_msat = checked.price_msat or call.price_msat
        invoice = await self._till.invoice(call.channel, call.buyer, call.buyer, price_msat, call.id)
        now, erased_at = self._store.now(), invoice.expires_at + calls.LATE_SECONDS
        call = replace(call, state=State.INVOICED, at=now, expires_at=erased_at, price_msat=price_msat, failures=0)
        call = replace(call, reference=invoice.payment_hash, invoice=invoice.bolt11, error="")
        return await self._store.write(calls.order, call, now)

    async def _start_paid(self, call: Call) -> Call | None:
        """None if the credit does not cover it."""

        def start(tx: Tx) -> Call | None:
            return calls.start(tx, call, self._settings, self._store.now()) if calls.can_pay(tx, call) else None

        if not await self._store.read(calls.can_pay, call):
            return None
        if call.job and (seconds := self._retries.take_or_wait_seconds(call.id, loop_time())):
            raise too_many("tries", seconds)
        return await self._store.write(start)

    async def _start_free(self, call: Call, client: str, checked: Checked) -> Call:
        store, settings = self._store, self._settings
        await self._checks.obstacles(call.buyer, checked)
        if seconds := self._free_starts.take_or_wait_seconds(client, loop_time()):
            raise too_many("calls", seconds)

        def start(tx: Tx, now: int) -> Call | NotSoldError:
            if not calls.has_room_for_free(tx):
                return too_many("calls wait", 30)
            if checked.thinks and client != call.buyer and (refusal := self._count_free_tick(tx, client, now)):
                return NotSoldError(Reason.BUSY, f"It cannot be done today: {refusal}.", DAY - now % DAY)
            return calls.start(tx, call, settings, now)

        if isinstance(started := await store.write(start, store.now()), NotSoldError):
            raise started
        return started

    def _count_free_tick(self, tx: Tx, client: str, now: int) -> Refusal | None:
        """For a client with no key, each of whose calls admission takes for a new sender's first."""
        agent, settings = agents.load(tx), self._settings
        day, who = today(agent, now), f"calls of {tickets.stand_in(self._identity.keys, client)[:16]}"
        left_msat = strangers_allowance_msat(settings, agent.high_msat) - ledger.spent(tx, day, ledger.STRANGERS).msat
        if left_msat < expected_msat(agent, settings, stranger=True):
            return Refusal.STRANGERS_LIMIT
        if ledger.spent(tx, day, who).ticks >= settings.limits.sender_ticks_per_day:
            return Refusal.SENDER_LIMIT
        ledger.tally(tx, day, who, ticks=1, msat=0)
        return None

    def _can_be_paid(self, ticket: Ticket) -> bool:
        return ticket.invoice_expires_at > self._store.now() + LEAST_INVOICE_SECONDS

    async def _is_paid(self, ticket: Ticket, preimage: str) -> bool:
        """As the agent's own books show it."""
        store, reference = self._store, ticket.payment_hash

        async def is_booked() -> bool:
            if income := await store.read(ledger.payment, ledger.EntryKind.INCOME, reference):
                return bool(income.who) or await store.write(calls.attribute, reference, ticket.buyer)
            return await store.read(credit.of, ticket.buyer) >= ticket.price_msat  # a snapshot sums up older rows

        is_proven = proves(preimage, reference)
        deadline = loop_time() + (PROVEN_PATIENCE_SECONDS if is_proven else PAYMENT_PATIENCE_SECONDS)
        # It may never be their turn to ask the wallet. The same invoice is then a safe answer, and a new one is not.
        says_paid, was_asked = None if is_proven else False, False
        while not await is_booked():
            if loop_time() >= deadline:
                if says_paid and store.now() > ticket.invoice_expires_at + DAY:
                    return True  # and used, so long ago that the ledger has no row of it
                if says_paid is False and (was_asked or self._can_be_paid(ticket)):
                    return False
                raise unavailable("the wallet has not confirmed the payment yet", 5)
            async with self._alone(f"asking {reference}"):
                try:
                    if not await is_booked() and (answer := await self._till.look_up(reference, preimage)) is not None:
                        says_paid, was_asked = answer, True
                except WalletError:
                    says_paid = None
            with anyio.move_on_after(LOOK_SECONDS):
                while not await is_booked():
                    await self._changes.wait()
        return True
