"""Turns paid invoices, and tokens that others have sent, into proofs of the wallet's own."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from dormouse.base.clock import MINUTE
from dormouse.base.waiting import loop_time
from dormouse.cashu.proofs import total
from dormouse.store.agents import MSAT_PER_SAT
from dormouse.store.connection import Tx
from dormouse.wallets.base import Payment, TokenRefusal
from dormouse.wallets.cashu import choosing, holdings, operations, quotes, tokens
from dormouse.wallets.cashu.mint_errors import Code, MintRefusedError
from dormouse.wallets.cashu.mint_wire import MintQuote
from dormouse.wallets.cashu.operations import Kind, Operation
from dormouse.wallets.cashu.purse import Purse
from dormouse.wallets.cashu.quotes import Quote
from dormouse.wallets.cashu.swaps import Swaps
from dormouse.wallets.cashu.tokens import Queued

EXPLAINING_QUOTES = 20  # asked after when an audit finds a difference
CHECKED_AT_ONCE = 100  # proofs of waiting tokens
NEW_KEYSET_SECONDS = 5  # a token that names an unknown keyset has the list fetched again, at most this often

_NOT_THE_TOKENS_FAULT = (Code.NOT_ALLOWED, Code.UNBALANCED, Code.KEYSET_INACTIVE)


class Receiving:
    def __init__(self, purse: Purse, swaps: Swaps) -> None:
        self._purse = purse
        self._swaps = swaps
        self.asked_at: dict[str, float] = {}
        self._watched_since: dict[str, float] = {}  # in the loop's time, which never jumps

    async def open_quotes(self) -> list[tuple[Quote, float]]:
        """The most urgent first, each with the seconds until it is due."""
        store = self._purse.store
        every = await store.read(quotes.every, self._purse.url)
        known = {quote.payment_hash for quote in every}
        self.asked_at = {key: at for key, at in self.asked_at.items() if key in known}
        self._watched_since = {key: self._watched_since.get(key, loop_time()) for key in known}
        now = store.clock()
        payable = {each.payment_hash for each in every if quotes.may_be_payable(each, self._watched_seconds(each), now)}
        return quotes.by_urgency(every, self.asked_at, now, payable)

    def _watched_seconds(self, quote: Quote) -> float:
        """It is at least this old."""
        now = loop_time()
        return now - self._watched_since.get(quote.payment_hash, now)

    async def ask_after(self, quote: Quote) -> bool:
        """Collects it if it is paid, and returns whether it was."""
        purse, store = self._purse, self._purse.store
        asked_before = self.asked_at.get(quote.payment_hash)
        answer = await self._ask(quote)
        if answer is None or answer.state == "UNPAID":
            is_unpaid = answer is not None or quotes.is_forgotten(quote, asked_before, store.now())
            if is_unpaid and quotes.is_over(quote, self._watched_seconds(quote), store.now()) and not quote.refusal:
                await store.write(quotes.remove, quote.payment_hash)
            return False
        async with purse.turn():
            if begun := await store.read(_begun, purse.url, Kind.MINT, quote.payment_hash):
                await self._swaps.resolve(begun)
            elif answer.state == "ISSUED":
                await store.write(_note_issued, quote, store.now())
            else:
                try:
                    await self._swaps.make(partial(self._begin_mint, quote, answer.pubkey))
                except MintRefusedError as error:
                    if error.code == Code.QUOTE_ISSUED:
                        await store.write(_note_issued, quote, store.now())
                    elif store.now() > quote.expires_at - MINUTE:
                        await store.write(quotes.save, replace(quote, refusal=str(error)))
        return await store.read(quotes.get, purse.url, quote.payment_hash) is None

    async def explain(self) -> None:
        """Within the turn. An invoice that an earlier life collected must be booked as itself: it may buy credit."""
        purse, store = self._purse, self._purse.store
        for quote, _ in (await self.open_quotes())[:EXPLAINING_QUOTES]:
            if not await store.read(_begun, purse.url, Kind.MINT, quote.payment_hash):
                answer = await self._ask(quote)
                if answer and answer.state == "ISSUED":
                    await store.write(_note_issued, quote, store.now())
                elif answer and answer.state == "PAID":
                    self.asked_at.pop(quote.payment_hash, None)

    async def _ask(self, quote: Quote) -> MintQuote | None:
        self.asked_at[quote.payment_hash] = self._purse.store.clock()
        with suppress(MintRefusedError):  # it has forgotten the quote, as mints do with unpaid ones
            return await self._purse.mint.mint_quote_state(quote.quote_id)
        return None

    async def _begin_mint(self, quote: Quote, locked_to: str | None) -> Operation | None:
        purse, store = self._purse, self._purse.store
        if await store.read(quotes.get, purse.url, quote.payment_hash) is None:
            return None
        keyset = await purse.active_keys()
        amounts = choosing.amounts_for(quote.sats, await purse.spendable(), keyset.keys)
        draft = Operation(Kind.MINT, quote.payment_hash, purse.url, keyset.id, amounts, store.now(), memo=quote.memo)
        return await store.write(operations.begin, replace(draft, quote_id=quote.quote_id, locked_to=locked_to), ())

    async def take(self, reference: str) -> None:
        """After an error it still waits, for longer each time."""
        purse, store = self._purse, self._purse.store
        async with purse.turn():
            if (token := await store.read(tokens.queued, purse.url, reference)) is None:
                return
            await store.write(
                tokens.put_off, reference, store.now() + min(MINUTE, max(5, store.now() - token.queued_at))
            )
            # One at a time: those that got no answer must not hold more and more counters.
            if begun := await store.read(_begun, purse.url, Kind.TAKE):
                await self._swaps.resolve(begun)
                is_open = await store.read(_begun, purse.url, Kind.TAKE) is not None
                if is_open or begun.reference == reference:
                    return
            if refusal := await self._swap_in(token):
                await store.write(tokens.refuse, reference, refusal, store.now())

    async def refuse_spent(self) -> None:
        """Many with one request: old nutzaps are public, so spent tokens cost a flooder nothing."""
        purse, store = self._purse, self._purse.store
        async with purse.turn():
            is_open = await store.read(_begun, purse.url, Kind.TAKE) is not None
            if not is_open and (waiting := await store.read(tokens.first_waiting, purse.url, CHECKED_AT_ONCE)):
                states = await purse.mint.states([proof.y for token in waiting for proof in token.proofs])
                spent = [each for each in waiting if all(states[proof.y] == "SPENT" for proof in each.proofs)]
                await store.write(_refuse_as_spent, spent, store.now())

    async def _swap_in(self, token: Queued) -> TokenRefusal | None:
        purse, store = self._purse, self._purse.store
        try:
            await self._swaps.make(partial(self._begin_take, token))
        except MintRefusedError as error:
            if await store.read(_begun, purse.url, Kind.TAKE) is not None:
                raise
            if error.code in _NOT_THE_TOKENS_FAULT:
                await store.write(tokens.refuse_if_old, purse.url, token.reference, store.now())
                raise
            if error.code not in (Code.SPENT, Code.PROOFS_PENDING):
                return TokenRefusal.FORGED
            # Anyone can send one proof of a nutzap ahead of it, and the rest is locked to this wallet.
            states = await purse.mint.states([proof.y for proof in token.proofs]) if len(token.proofs) > 1 else {}
            left = [proof for proof in token.proofs if states.get(proof.y) == "UNSPENT"]
            if len(left) in (0, len(token.proofs)):
                return TokenRefusal.SPENT
            await store.write(tokens.keep_only, token.reference, left)
            return await self._swap_in(replace(token, proofs=left))
        return None

    async def _begin_take(self, token: Queued) -> Operation | None:
        purse, store = self._purse, self._purse.store
        keyset = await purse.active_keys()
        if tokens.with_full_ids(token.proofs, purse.keysets) is None:
            await purse.load_keysets(max_age_seconds=min(NEW_KEYSET_SECONDS, store.now() - token.queued_at))
        proofs = tokens.with_full_ids(token.proofs, purse.keysets) or []
        refusal = tokens.fault_of(proofs, purse.keysets, {}) if proofs else TokenRefusal.FORGED
        if not refusal:
            keys = {each: await purse.keys(each) for each in {proof.keyset_id for proof in proofs}}
            refusal = tokens.fault_of(proofs, purse.keysets, keys)
        if refusal:
            await store.write(tokens.refuse, token.reference, refusal, store.now())
            return None
        amounts = choosing.amounts_for(total(proofs) - purse.fee_of(proofs), await purse.spendable(), keyset.keys)
        draft = Operation(Kind.TAKE, token.reference, purse.url, keyset.id, amounts, store.now(), memo=token.memo)
        return await store.write(operations.begin, draft, ())


def _begun(tx: Tx, mint: str, kind: Kind, reference: str | None = None) -> Operation | None:
    every = operations.still_open(tx, mint)
    return next((each for each in every if each.kind == kind and reference in (None, each.reference)), None)


def _refuse_as_spent(tx: Tx, spent: list[Queued], now: int) -> None:
    for token in spent:
        tokens.refuse(tx, token.reference, TokenRefusal.SPENT, now)


def _note_issued(tx: Tx, quote: Quote, now: int) -> None:
    """Another life has collected it. The audit that this makes due finds the proofs, or that they are spent."""
    if quotes.get(tx, quote.mint, quote.payment_hash):
        quotes.remove(tx, quote.payment_hash)
        holdings.record(tx, quote.mint, Payment(quote.payment_hash, quote.sats * MSAT_PER_SAT, 0, now, quote.memo))
        holdings.set_mint(tx, quote.mint, audit_at=0)
