"""The one purchase of a service: ask the price, pay it once, and fetch the result, from wherever a crash left off."""

import hmac
import json
from contextlib import suppress
from dataclasses import replace
from functools import partial

import anyio

from dormouse.base.clock import MINUTE
from dormouse.base.errors import RelayError, WalletError
from dormouse.base.retry import retry_seconds
from dormouse.base.text import encodable, printable_line
from dormouse.base.waiting import loop_time
from dormouse.books import payments, wording
from dormouse.books.payer import Payer
from dormouse.books.payments import OPEN, SETTLED, Intent, Purpose
from dormouse.books.purchases import PaymentRefusedError, Purchase
from dormouse.config.identity import Identity
from dormouse.config.sellers import NostrService, WebService, read_service
from dormouse.jobs import notices
from dormouse.lightning.invoices import Invoice
from dormouse.store.agents import MSAT_PER_SAT
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.work.buying import asked, claims, inputs
from dormouse.work.buying.bought import Bought, bounded
from dormouse.work.buying.claims import Claim
from dormouse.work.buying.order import Order
from dormouse.work.buying.prices import check_price, checked_invoice
from dormouse.work.buying.seam import (
    OWN_SERVICE,
    WORKING_SECONDS,
    Delivery,
    NotYetError,
    OpenSeller,
    Seller,
    SellerError,
)

FAILING_SECONDS = 2 * MINUTE  # for one who fails or is silent, and for a wallet in doubt; enough for a restart
OPERATORS_FAILING_SECONDS = 20  # someone is at the terminal, and can run the command again
FEWEST_TRIES = 3  # however long each one takes
LONGEST_PAUSE_SECONDS = 20  # or half the patience, if that is more
WORDS_CHARS = 500

_NO_PROOF = " The wallet gave no preimage, which this seller may need as proof."


def _unanswered(error: SellerError, listed_msat: int = 0) -> Bought:
    return Bought(problem=str(error), words=printable_line(error.words, WORDS_CHARS), listed_msat=listed_msat)


class Buyer:
    def __init__(self, identity: Identity, store: AgentStore, payer: Payer, open_seller: OpenSeller) -> None:
        self._identity = identity
        self._store = store
        self._payer = payer
        self._open_seller = open_seller

    async def buy(self, order: Order, purchase: Purchase) -> Bought:
        """Goes on with this purchase, or with one of the same thing that was left unfinished, rather than pay again.

        Raises a DormouseError only if nothing was paid.
        """
        store, service = self._store, order.service
        if isinstance(service, NostrService) and service.pubkey == self._identity.keys.pubkey:
            raise PaymentRefusedError(OWN_SERVICE)
        fingerprint = inputs.fingerprint(service, order.inputs)
        if claim := await store.write(_take_up, purchase, fingerprint):
            return replace(await self.collect(claim, purchase.purpose), was_paid_earlier=claim.id != purchase.id)
        if intent := await store.read(payments.get, purchase.id):
            return Bought(None, intent, "Its result has been handed over, or given up.", may_come=False)
        await self._payer.wait_for_first_reading()
        try:
            async with self._open_seller(service) as seller:
                return await self._buy_from(seller, order, replace(purchase, payee=service.seller), fingerprint)
        except SellerError as error:
            return _unanswered(error)

    async def collect(self, claim: Claim, purpose: Purpose) -> Bought:
        """The result of an earlier purchase. It pays nothing."""
        intent = await self._store.read(payments.get, claim.id)
        if claim.result is not None:
            return Bought(claim.result, intent)
        if intent is None or not claim.ticket:
            return Bought(None, intent, "Its inputs have been erased, so the result cannot be fetched.", may_come=False)
        try:
            async with self._open_seller(read_service(claim.target)) as seller:
                return await self._finish(seller, claim, intent, purpose)
        except (SellerError, RelayError):
            return Bought(None, intent, "The seller cannot be reached.")

    async def _buy_from(self, seller: Seller, order: Order, purchase: Purchase, fingerprint: str) -> Bought:
        schema = await seller.input_schema() if inputs.may_be_retyped(order.inputs) else None
        sent = inputs.checked(inputs.typed(order.inputs, schema))
        check_price(listed_msat := await seller.price_on_credit_msat(), order.max_sats)
        # A seller may take the price from the agent's credit there, and then no claim shows that it has been asked.
        store = self._store
        key = await store.read(asked.key_of, purchase, fingerprint)
        step = await store.read(asked.step_of, key) or order.step or purchase.id
        asking = f"purchase {step} {fingerprint}".encode()
        try:
            offer = await seller.ask(sent, hmac.digest(self._identity.keys.secret_bytes(), asking, "sha256")[:16].hex())
        except NotYetError as error:
            if isinstance(order.service, NostrService):
                await store.write(asked.keep, key, step)
            has_refused = error.wait_seconds is not None
            return _unanswered(error, 0 if has_refused else listed_msat)
        except SellerError:
            await store.write(asked.forget, key)
            raise
        if isinstance(offer, Delivery):
            return Bought(encodable(offer.text), listed_msat=listed_msat, asked_key=key)
        invoice = checked_invoice(offer, order.max_sats)
        claim = Claim(
            id=purchase.id,
            holder=purchase.id,
            cause=purchase.cause,
            sender=await self._store.read(claims.sender_of, purchase.cause),
            seller=purchase.payee,
            target=order.target,
            fingerprint=fingerprint,
            inputs=json.dumps(sent, ensure_ascii=False),
            ticket=offer.claim,
            amount_msat=invoice.amount_msat or 0,
            created_at=self._store.now(),
        )

        def on_reserve(tx: Tx, intent: Intent) -> None:
            if purchase.on_reserve:
                purchase.on_reserve(tx, intent)
            claims.add(tx, claim)
            asked.forget(tx, key)  # from now on, it is the claim that is found again

        async def get_invoice() -> Invoice:
            return invoice

        intent = await self._payer.pay(replace(purchase, on_reserve=on_reserve), claim.amount_msat, get_invoice)
        if intent.payment_hash != invoice.payment_hash:  # another process has made this very purchase meanwhile
            return await self.buy(order, purchase)
        return await self._finish(seller, claim, intent, purchase.purpose)

    async def _finish(self, seller: Seller, claim: Claim, intent: Intent, purpose: Purpose) -> Bought:
        store = self._store
        patience_seconds = OPERATORS_FAILING_SECONDS if purpose is Purpose.OPERATOR_SERVICE else FAILING_SECONDS
        intent = await self._outcome_of(intent, patience_seconds)
        if intent.state == OPEN and claim.cause:  # or a seller who holds each payment up could take one after another
            await store.write(self._remember, claim, claims.PAID_LATE)
        if intent.state != SETTLED:
            return Bought(None, intent)
        preimage = intent.preimage
        with suppress(WalletError):
            preimage = preimage or await self._payer.preimage_of(intent)
        attempt = partial(seller.collect, json.loads(claim.inputs), claim.ticket, preimage)
        began, failures = loop_time(), 0
        failing_since = began
        while True:
            try:
                result = encodable((await attempt()).text)
            except (SellerError, RelayError) as error:
                failures, now = failures + 1, loop_time()
                passing = error if isinstance(error, NotYetError) else None
                failing_since = now if passing and passing.is_working else failing_since
                is_final = isinstance(error, SellerError) and not passing
                is_late = now - failing_since >= patience_seconds and failures >= FEWEST_TRIES
                if is_final or is_late or now - began >= WORKING_SECONDS:
                    return await self._give_up(claim, intent, error, has_proof=bool(preimage))
                asked_seconds = (passing and passing.wait_seconds) or 0
                longest_seconds = max(LONGEST_PAUSE_SECONDS, patience_seconds / 2)
                await anyio.sleep(min(max(retry_seconds(failures, longest=8), asked_seconds), longest_seconds))
            else:
                await store.write(claims.note_result, claim.id, bounded(result))
                return Bought(result, intent)

    async def _outcome_of(self, intent: Intent, patience_seconds: float) -> Intent:
        """It asks the wallet itself, since a command has no routine that would."""
        deadline, rounds = loop_time() + patience_seconds, 0
        while intent.state == OPEN and loop_time() < deadline:
            rounds += 1
            await anyio.sleep(retry_seconds(rounds, first=0.5, longest=8))
            await self._payer.ask_after_open(will_ask_again=True)
            latest = await self._store.read(payments.get, intent.id)
            intent = latest or intent
        return intent

    async def _give_up(self, claim: Claim, intent: Intent, error: Exception, *, has_proof: bool) -> Bought:
        if not isinstance(error, SellerError):
            return Bought(None, intent, "No relay answered, so the result could not be fetched.")
        problem = str(error) + _NO_PROOF * (not has_proof and isinstance(read_service(claim.target), WebService))
        await self._store.write(self._remember, claim, problem)
        self._identity.log.warning("%s was paid and did not deliver. %s", claim.seller, problem)
        return Bought(None, intent, problem, printable_line(error.words, WORDS_CHARS), is_undelivered=True)

    def _remember(self, tx: Tx, claim: Claim, problem: str) -> None:
        is_news = claim.seller not in claims.undelivered_sellers(tx)
        claims.note_problem(tx, claim.id, problem)
        if is_news and claim.cause:  # a command's user has just been told
            paid = "am paying" if problem == claims.PAID_LATE else "paid"
            amount = wording.sats(claim.amount_msat / MSAT_PER_SAT, self._identity.settings)
            text = (
                f"I {paid} {amount} to {claim.seller}, and got nothing. {problem} "
                "I will not pay them again without your approval: see /purchases."
            )
            notices.tell_owner(tx, self._identity, text, {"event": "undelivered"}, self._store.now())


def _take_up(tx: Tx, purchase: Purchase, fingerprint: str) -> Claim | None:
    if (claim := claims.held_by(tx, purchase.id)) or payments.get(tx, purchase.id):
        return claim
    if claim := claims.left_behind(tx, fingerprint, purchase.purpose, purchase.cause):
        claims.hand_to(tx, claim.id, purchase.id, purchase.cause)
    return claim
