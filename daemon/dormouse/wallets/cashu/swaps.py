"""Gets outputs signed, for a paid invoice or for other proofs, and finds out what became of a request with no answer.

Such a request is safe to send again: the mint signs an output once, and gives the signature to whoever shows it.
Everything here needs the purse's turn.
"""

import secrets
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from dormouse.base.errors import WalletError
from dormouse.cashu.amounts import split
from dormouse.cashu.locks import Lock, lock_of, locked_output, unlock
from dormouse.cashu.proofs import Output, Proof, make_output, total
from dormouse.cashu.tokens import Token
from dormouse.store.agents import MSAT_PER_SAT
from dormouse.store.connection import Tx
from dormouse.wallets.base import MINT_FEES_MEMO, Payment
from dormouse.wallets.cashu import choosing, holdings, operations, quotes, tokens
from dormouse.wallets.cashu.audit import Auditor
from dormouse.wallets.cashu.mint_errors import Code, MintRefusedError, MintUnknownError
from dormouse.wallets.cashu.operations import Kind, Operation
from dormouse.wallets.cashu.purse import Purse

ATTEMPTS = 4  # at a request that was refused for something that the wallet can mend
MAX_TRIES = 3  # without an answer, from a mint that does answer that it has not signed

_IN_PROGRESS = (Code.PROOFS_PENDING, Code.OUTPUTS_PENDING, Code.QUOTE_PENDING)

Begin = Callable[[], Awaitable[Operation | None]]
"""Commits an operation that fits the wallet as it is now."""


class Swaps:
    def __init__(self, purse: Purse, auditor: Auditor) -> None:
        self._purse = purse
        self._auditor = auditor

    async def make(self, begin: Begin) -> None:
        """After MintRefusedError nothing has moved. Otherwise the tables tell, and it may still be open."""
        for _ in range(ATTEMPTS):
            await self._auditor.run_if_due()
            if (operation := await begin()) is None:
                return
            try:
                await self._send(operation)
            except MintUnknownError as error:
                if not error.sent:
                    await self._purse.store.write(operations.drop, operation, str(error))
                    raise
                await self.resolve(operation)
            except MintRefusedError as error:
                if operation.kind == Kind.GIVE and await self._has_been_done(operation):
                    return
                await self._purse.store.write(operations.drop, operation, str(error))
                if not await self.mend(operation, error):
                    raise
                continue
            return
        raise WalletError("Something else is using the agent's ecash at the mint. Is it running elsewhere?")

    async def mend(self, operation: Operation, error: MintRefusedError) -> bool:
        """Whether a refused operation rested on something stale, which has now been brought up to date."""
        purse = self._purse
        if operation.kind == Kind.TAKE and error.code in (Code.SPENT, Code.PROOFS_PENDING, Code.INVALID_PROOF):
            return False
        # Older mints say OUTPUTS_SIGNED of a long secret too, and a stranger's token must not burn counters.
        if error.code == Code.OUTPUTS_PENDING or await purse.mint.restore(purse.outputs(operation)):
            await purse.store.write(_pass_counters, operation)
            return True
        before = purse.keysets
        await purse.load_keysets(max_age_seconds=0)
        if purse.keysets != before:
            return True
        return operation.kind not in (Kind.TAKE, Kind.MINT) and await self._auditor.check_proofs()

    async def resolve(self, operation: Operation) -> None:
        """Raises WalletError only if the mint cannot be asked: a request that it chokes on must not stop the rest."""
        store = self._purse.store
        if await self._has_been_done(operation):
            return
        try:
            await self._send(operation)
        except (MintRefusedError, MintUnknownError) as error:
            is_refused = isinstance(error, MintRefusedError) and error.code not in _IN_PROGRESS
            if not is_refused and operation.tries + 1 < MAX_TRIES:
                await store.write(operations.save, replace(operation, tries=operation.tries + 1))
            elif not await self._has_been_done(operation):
                await store.write(give_up, operation, str(error))
                if operation.kind == Kind.TAKE and isinstance(error, MintUnknownError) and error.answered:
                    await store.write(tokens.refuse_if_old, operation.mint, operation.reference, store.now())

    async def renew(self, inputs: Sequence[Proof], wanted_sats: int = 0) -> None:
        """Swaps proofs of the wallet's own for others, among them some that make up `wanted_sats`. One attempt."""
        purse = self._purse
        keyset = await purse.active_keys()
        kept = [proof for proof in await purse.spendable() if proof not in inputs]
        rest_sats = total(inputs) - purse.fee_of(inputs) - wanted_sats
        amounts = sorted(split(wanted_sats, keyset.keys) + choosing.amounts_for(rest_sats, kept, keyset.keys))
        draft = Operation(Kind.RENEW, secrets.token_hex(32), purse.url, keyset.id, amounts, purse.store.now())
        drafts = [draft]

        async def begin_once() -> Operation | None:
            return await purse.store.write(operations.begin, drafts.pop(), inputs) if drafts else None

        with suppress(MintRefusedError):  # the proofs are still there
            await self.make(begin_once)

    async def _send(self, operation: Operation) -> None:
        purse = self._purse
        kept, given = purse.outputs(operation), await self.given_outputs(operation)
        # In order of amount, so that the mint cannot tell a token from its change.
        outputs = sorted(kept + given, key=lambda output: output.amount)
        if operation.kind == Kind.MINT:
            key = purse.seed.quote_key if operation.locked_to else None
            signatures = await purse.mint.mint(operation.quote_id, outputs, key)
        else:
            signatures = await purse.mint.swap(await self._inputs(operation), outputs)
        proofs = {proof.secret: proof for proof in await purse.unblind(zip(outputs, signatures, strict=True))}
        new, token = ([proofs[output.secret] for output in each] for each in (kept, given))
        await purse.store.write(_finish, operation, new, token, purse.store.now())

    async def _has_been_done(self, operation: Operation) -> bool:
        """If so, it is finished. Signatures alone do not show it: a twin may have used the same counters."""
        purse, store = self._purse, self._purse.store
        kept, given = purse.outputs(operation), await self.given_outputs(operation)
        proofs = {proof.secret: proof for proof in await purse.unblind(await purse.mint.restore(kept + given))}
        new, token = ([proofs[each.secret] for each in part if each.secret in proofs] for part in (kept, given))
        if given and len(token) < len(given):
            return False
        if [proof.amount for proof in new] == list(operation.amounts) and await self._is_paid_for(operation):
            await store.write(_finish, operation, new, token, store.now())
        elif given:  # an earlier life made this very token, from other proofs
            await store.write(_finish_earlier, operation, token, store.now())
        else:
            return False
        return True

    async def _is_paid_for(self, operation: Operation) -> bool:
        mint = self._purse.mint
        if operation.kind == Kind.MINT:
            try:
                return (await mint.mint_quote_state(operation.quote_id)).state == "ISSUED"
            except MintRefusedError:  # it has forgotten the quote
                return True
        states = await mint.states([proof.y for proof in await self._inputs(operation)])
        return set(states.values()) == {"SPENT"}

    async def _inputs(self, operation: Operation) -> list[Proof]:
        purse = self._purse
        if operation.kind != Kind.TAKE:
            return list((await purse.store.read(operations.inputs, operation)).values())
        await purse.load_keysets()
        token = await purse.store.read(tokens.queued, purse.url, operation.reference)
        if token is None:
            raise WalletError("A token that was being swapped is missing from the database.")
        key, now = purse.seed.lock_key, purse.store.now()
        return [
            unlock(proof, key) if lock_of(proof, key.public, now) is Lock.OURS else proof
            for proof in tokens.with_full_ids(token.proofs, purse.keysets) or token.proofs
        ]

    async def given_outputs(self, operation: Operation) -> list[Output]:
        """They follow from the reference and not from a counter, so no restore takes back what was given away."""
        if operation.kind != Kind.GIVE:
            return []
        keyset, entropy, outputs = await self._purse.keys(operation.keyset_id), self._purse.seed.entropy, []
        for place, amount in enumerate(split(operation.amount_msat // MSAT_PER_SAT, keyset.keys)):
            label = f"token {operation.reference} {place}"
            if operation.locked_to:
                tags = [("P", self._purse.agent_keys.pubkey)]  # or anyone could republish it as their own nutzap
                outputs.append(locked_output(amount, keyset.id, operation.locked_to, entropy(label), tags))
            else:
                outputs.append(make_output(amount, keyset.id, entropy(label).hex(), entropy(f"{label} blinding")))
        return outputs


def give_up(tx: Tx, operation: Operation, words: str) -> None:
    """An earlier life may have dropped it too, and used its counters, which scans have passed over."""
    operations.drop(tx, operation, words)
    holdings.scan_again(tx, operation.mint, operation.first_counter)


def _pass_counters(tx: Tx, operation: Operation) -> None:
    holdings.use_counters(tx, operation.mint, operation.keyset_id, operation.counters.stop)
    holdings.scan_again(tx, operation.mint, operation.first_counter)


def _finish(tx: Tx, operation: Operation, new: Sequence[Proof], given: Sequence[Proof], now: int) -> None:
    gain_msat = (total(new) - total(operations.inputs(tx, operation).values())) * MSAT_PER_SAT
    operations.finish(tx, operation, new)
    if operation.kind == Kind.GIVE:
        _record_token(tx, operation, given, -gain_msat - operation.amount_msat, now)
    elif gain_msat:
        memo = MINT_FEES_MEMO if operation.kind == Kind.RENEW else operation.memo
        holdings.record(tx, operation.mint, Payment(operation.reference, gain_msat, 0, now, memo))
    if operation.kind == Kind.MINT:
        quotes.remove(tx, operation.reference)
    elif operation.kind == Kind.TAKE:
        tokens.end(tx, operation.reference)


def _finish_earlier(tx: Tx, operation: Operation, given: Sequence[Proof], now: int) -> None:
    give_up(tx, operation, "it was made before")
    _record_token(tx, operation, given, 0, now)


def _record_token(tx: Tx, operation: Operation, given: Sequence[Proof], fee_msat: int, now: int) -> None:
    token = Token(operation.mint, tuple(given))
    tokens.keep_made(tx, operation.reference, token, now, is_locked=bool(operation.locked_to))
    holdings.record(tx, operation.mint, Payment(operation.reference, -operation.amount_msat, fee_msat, now, ""))
