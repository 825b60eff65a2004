"""Pays an invoice, or makes a token. Neither may cost more than the books have reserved.

A melt is sent once. If no answer comes, the mint is asked, and its proofs stay held until the mint has said.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

from dormouse.base.clock import MINUTE
from dormouse.base.errors import WalletError
from dormouse.base.waiting import Lock, loop_time
from dormouse.cashu.amounts import blank_count
from dormouse.cashu.proofs import Proof, Signature, total
from dormouse.lightning.invoices import Invoice
from dormouse.store.agents import MSAT_PER_SAT
from dormouse.store.connection import Tx
from dormouse.wallets.base import BeforeSending, Outcome, Payment, PayState, fee_reserve_msat
from dormouse.wallets.cashu import choosing, holdings, operations
from dormouse.wallets.cashu.audit import Auditor
from dormouse.wallets.cashu.mint import MELT_SECONDS
from dormouse.wallets.cashu.mint_errors import MintRefusedError, MintUnknownError
from dormouse.wallets.cashu.mint_wire import MeltQuote
from dormouse.wallets.cashu.operations import Kind, Operation
from dormouse.wallets.cashu.purse import Purse
from dormouse.wallets.cashu.swaps import ATTEMPTS, Swaps, give_up

REQUEST_LIFETIME_SECONDS = 5 * MINUTE  # for how long a melt that the mint has not seen may still reach it
SMALL_CHANGE_SATS = 64  # may be tied up by any payment; more only by one that is as large


def outcome_of(tx: Tx, reference: str) -> Outcome:
    if paid := holdings.payment(tx, reference, is_income=False):
        return Outcome(PayState.SETTLED, paid.fee_msat, preimage=holdings.preimage(tx, reference))
    if (operation := operations.payment(tx, reference)) is None:
        return Outcome(PayState.NOT_FOUND, request_lifetime_seconds=REQUEST_LIFETIME_SECONDS)
    if operation.failure is None:
        return Outcome(PayState.PENDING, words="The mint has not said yet what became of it.")
    return Outcome(PayState.FAILED, words=operation.failure, request_lifetime_seconds=REQUEST_LIFETIME_SECONDS)


class Paying:
    def __init__(self, purse: Purse, auditor: Auditor, swaps: Swaps) -> None:
        self._purse = purse
        self._auditor = auditor
        self._swaps = swaps
        self._paying = Lock()  # the next payment may need this one's change
        self._first_asked: dict[str, float] = {}  # after each melt that the mint had not seen
        self.will_ask_again = False

    async def pay(self, invoice: Invoice, before_sending: BeforeSending | None) -> Outcome:
        async def melt() -> None:
            with self._purse.melting():
                await self._melt(invoice, before_sending)

        async with self._paying:
            return await self._once(invoice.payment_hash, melt)

    async def give(self, draft: Operation, before_sending: BeforeSending | None) -> Outcome:
        async def swap() -> None:
            async with self._purse.turn():
                await self._swaps.make(partial(self._begin_token, draft, before_sending))

        async with self._paying:
            return await self._once(draft.reference, swap)

    async def _once(self, reference: str, attempt: Callable[[], Awaitable[None]]) -> Outcome:
        """The tables tell the outcome: with no open operation in them, nothing is on its way."""
        store = self._purse.store
        if (outcome := await store.read(outcome_of, reference)).state in (PayState.SETTLED, PayState.PENDING):
            return outcome
        try:
            await attempt()
        except WalletError as error:
            outcome = await store.read(outcome_of, reference)
            if outcome.state is PayState.SETTLED:
                return outcome
            return Outcome(PayState.PENDING if outcome.state is PayState.PENDING else PayState.FAILED, words=str(error))
        return await store.read(outcome_of, reference)

    async def _melt(self, invoice: Invoice, before_sending: BeforeSending | None) -> None:
        purse, store = self._purse, self._purse.store
        if not invoice.amount_msat:
            raise WalletError("The invoice has no amount. Ask for one that has.")
        quote = await purse.mint.melt_quote(invoice.bolt11)
        if quote.state != "UNPAID":
            raise WalletError("The mint has paid this invoice already, or is paying it.")
        for attempts_left in reversed(range(ATTEMPTS)):
            async with purse.turn():
                if (operation := await self._begin_melt(invoice, quote)) is None:
                    return
            if before_sending and (refusal := await before_sending()):
                await self._drop(operation, refusal)
                return
            inputs = await store.read(operations.inputs, operation)
            try:  # out of turn, since a payment can take minutes
                answer = await purse.mint.melt(quote.id, list(inputs.values()), purse.outputs(operation))
            except MintUnknownError as error:
                if not error.sent:
                    await self._drop(operation, str(error))
                    return
                async with purse.turn():
                    await self.resolve(operation, refusal=str(error) if error.answered else None)
                    return
            except MintRefusedError as error:
                async with purse.turn():
                    await self.resolve(operation, refusal=str(error))
                    has_failed = (await store.read(outcome_of, operation.reference)).state is PayState.FAILED
                    if not (has_failed and await self._swaps.mend(operation, error) and attempts_left):
                        return
            else:
                async with purse.turn():
                    await self.resolve(operation, answer)
                    return

    async def _begin_melt(self, invoice: Invoice, quote: MeltQuote) -> Operation | None:
        """None if another process has begun it meanwhile."""
        purse, amount_msat = self._purse, invoice.amount_msat or 0
        if (await purse.store.read(outcome_of, invoice.payment_hash)).state in (PayState.SETTLED, PayState.PENDING):
            return None
        await self._auditor.run_if_due()
        needed_sats, most_sats = quote.amount + quote.fee_reserve, _most_sats(amount_msat)
        inputs = await self._inputs_for(needed_sats, most_sats, amount_msat)
        fee = purse.fee_of(inputs)
        # A payee can keep a payment in flight for days, and all its proofs with it.
        if total(inputs) - needed_sats - 3 * fee > max(SMALL_CHANGE_SATS, needed_sats) and (
            needed_sats + 3 * fee <= most_sats
        ):
            await self._swaps.renew(inputs, needed_sats + fee)
            inputs = await self._inputs_for(needed_sats, most_sats - fee, amount_msat)
        blanks = [1] * blank_count(total(inputs) - purse.fee_of(inputs) - quote.amount)
        keyset, now = await purse.active_keys(), purse.store.now()
        draft = Operation(Kind.MELT, invoice.payment_hash, purse.url, keyset.id, blanks, now, amount_msat)
        return await purse.store.write(operations.begin, replace(draft, quote_id=quote.id), inputs)

    async def _begin_token(self, draft: Operation, before_sending: BeforeSending | None) -> Operation | None:
        purse, store, sats = self._purse, self._purse.store, draft.amount_msat // MSAT_PER_SAT
        if (await store.read(outcome_of, draft.reference)).state in (PayState.SETTLED, PayState.PENDING):
            return None
        keyset = await purse.active_keys()
        if draft.locked_to and 11 not in (await purse.info()).nuts:
            raise WalletError(f"The mint {purse.url} cannot lock ecash to a key, so anyone could take the token.")
        draft = replace(draft, keyset_id=keyset.id, started_at=store.now())
        await self._swaps.given_outputs(draft)  # an operation that could never be sent must not be committed
        inputs = await self._inputs_for(sats, _most_sats(draft.amount_msat), draft.amount_msat)
        kept = [proof for proof in await purse.spendable() if proof not in inputs]
        change = choosing.amounts_for(total(inputs) - purse.fee_of(inputs) - sats, kept, keyset.keys)
        operation = await store.write(operations.begin, replace(draft, amounts=change), inputs)
        if before_sending and (refusal := await before_sending()):
            await store.write(operations.drop, operation, refusal)
            return None
        return operation

    async def _inputs_for(self, sats: int, most_sats: int, amount_msat: int) -> list[Proof]:
        purse, amount_sats = self._purse, amount_msat // MSAT_PER_SAT
        free = await purse.spendable()
        if (inputs := choosing.inputs_for(sats, free, purse.fee_of)) is None:
            fee_sats = sats + purse.fee_of(free) - amount_sats
            raise WalletError(
                f"The wallet has {total(free):,} sats free, and the mint wants {fee_sats:,} set aside for its fees. "
                f"At most {max(0, total(free) - fee_sats):,} can be paid."
            )
        if (cost_sats := sats + purse.fee_of(inputs)) > most_sats:
            raise WalletError(
                f"The mint wants up to {cost_sats - amount_sats:,} sats in fees, and the agent allows "
                f"{most_sats - amount_sats:,}. Try a smaller amount, or take the money out with `dormouse words`."
            )
        return inputs

    async def _drop(self, operation: Operation, words: str) -> None:
        async with self._purse.turn():
            if await self._purse.store.read(_if_open, operation):
                await self._purse.store.write(operations.drop, operation, words)

    async def ask_after(self, melt: Operation) -> None:
        """Within the turn. Not while its request waits: a mint that is asked then may end the payment twice."""
        if abs(self._purse.store.now() - melt.started_at) > 2 * MELT_SECONDS or not self._purse.is_melting():
            await self.resolve(melt)

    async def resolve(self, melt: Operation, answer: MeltQuote | None = None, refusal: str | None = None) -> None:
        """Within the turn. `answer` or `refusal` is what the mint said to the request itself."""
        purse, store = self._purse, self._purse.store
        if (operation := await store.read(_if_open, melt)) is None:
            return
        if answer and answer.state == "PAID":
            await self._finish(operation, answer.change, answer.preimage)
            return
        if (answer or refusal) and not operation.has_arrived:
            await store.write(operations.save, operation := replace(operation, has_arrived=True))
        # The proofs first: asked second, they could have been spent by this very payment in between.
        states = set((await purse.mint.states(list(await store.read(operations.inputs, operation)))).values())
        try:
            quote = await purse.mint.melt_quote_state(operation.quote_id)
        except MintRefusedError:  # it has forgotten the quote
            quote = None
        if quote.state == "PAID" if quote else states == {"SPENT"}:
            # Some mints list the change of an old quote in any order.
            await self._finish(operation, (), quote.preimage if quote else None)
            return
        if quote.state == "PENDING" if quote else "PENDING" in states:
            if not operation.has_arrived:
                await store.write(operations.save, replace(operation, has_arrived=True))
        elif refusal:  # the request is over, so proofs that are not free are held by something else
            await store.write(operations.drop, operation, refusal)
        elif "SPENT" in states or (states == {"UNSPENT"} and not self._may_yet_arrive(operation)):
            words = "The mint could not pay it." if operation.has_arrived else "It never reached the mint."
            await store.write(give_up, operation, words)

    def _may_yet_arrive(self, melt: Operation) -> bool:
        """A daemon also counts the time for which it has asked, since the clock may have leapt."""
        if melt.has_arrived:
            return False
        asked_seconds = loop_time() - self._first_asked.setdefault(melt.quote_id, loop_time())
        age_seconds = abs(self._purse.store.now() - melt.started_at)
        return min(age_seconds, asked_seconds if self.will_ask_again else age_seconds) <= REQUEST_LIFETIME_SECONDS

    async def _finish(self, operation: Operation, change: Sequence[Signature], preimage: str | None) -> None:
        purse, blanks = self._purse, self._purse.outputs(operation)
        signed = zip(blanks, change, strict=False) if change else await purse.mint.restore(blanks)
        proofs = await purse.unblind(signed)

        def finish(tx: Tx) -> None:
            _finish_melt(tx, operation, proofs, purse.store.now())
            holdings.note_preimage(tx, operation.reference, preimage or "")

        await purse.store.write(finish)


def _most_sats(amount_msat: int) -> int:
    return (amount_msat + fee_reserve_msat(amount_msat, "cashu")) // MSAT_PER_SAT


def _if_open(tx: Tx, melt: Operation) -> Operation | None:
    """As it is now, unless another process has ended it."""
    found = operations.payment(tx, melt.reference)
    return found if found and found.failure is None and found.quote_id == melt.quote_id else None


def _finish_melt(tx: Tx, melt: Operation, signed: Sequence[Proof], now: int) -> None:
    fee_msat, change = total(operations.inputs(tx, melt).values()) * MSAT_PER_SAT - melt.amount_msat, []
    for proof in signed:
        if proof.amount * MSAT_PER_SAT > fee_msat:  # no change of this payment: an earlier life used the spare blanks
            break
        change.append(proof)
        fee_msat -= proof.amount * MSAT_PER_SAT
    operations.finish(tx, melt, change)
    holdings.record(tx, melt.mint, Payment(melt.reference, -melt.amount_msat, fee_msat, now, ""))
    if holdings.counters(tx, melt.mint, melt.keyset_id)[1] > melt.first_counter or len(change) < len(signed):
        holdings.scan_again(tx, melt.mint, melt.first_counter)
