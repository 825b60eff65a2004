"""A wallet that keeps ecash of one Cashu mint, and derives its secrets from the agent's key."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from dormouse.base.clock import DAY
from dormouse.base.errors import WalletError
from dormouse.base.precedence import goes_first
from dormouse.base.scheduler import Tasks
from dormouse.base.waiting import loop_time
from dormouse.cashu.tokens import Token
from dormouse.lightning.invoices import Invoice, network_of
from dormouse.nostr.keys import Keys
from dormouse.store import agents
from dormouse.store.agents import MSAT_PER_SAT
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.wallets.base import (
    PROBE_MSAT,
    BeforeSending,
    Outcome,
    Payment,
    PayState,
    Taking,
    TokenRefusal,
    WalletInfo,
)
from dormouse.wallets.cashu import audit, choosing, holdings, operations, quotes, tokens
from dormouse.wallets.cashu.audit import Auditor
from dormouse.wallets.cashu.mint import Mint
from dormouse.wallets.cashu.mint_errors import MintRefusedError
from dormouse.wallets.cashu.operations import Kind, Operation
from dormouse.wallets.cashu.paying import Paying, outcome_of
from dormouse.wallets.cashu.purse import Purse
from dormouse.wallets.cashu.quotes import Quote
from dormouse.wallets.cashu.receiving import Receiving
from dormouse.wallets.cashu.swaps import Swaps
from dormouse.wallets.cashu.tokens import Queued
from dormouse.wallets.cashu.watching import Watcher
from dormouse.wallets.checks import (
    NoDescriptionHashError,
    check_invoice_request,
    check_made_invoice,
    cut_memo,
    opaque_id,
)
from dormouse.wallets.limitations import NO_LOCKS

FRESH_SECONDS = 2  # one reading of the books makes three calls, and the mint is asked once for them all
UNPAID_PER_READING = 10  # quotes asked after in vain, where no watcher does it
TOKENS_PER_READING = 10
PROVEN_AT_ONCE = 16  # a larger token's DLEQ proofs are checked in its turn, and not in the caller's transaction
NEEDED_NUTS = {7: "state checks", 8: "change for fees", 9: "restore"}


@dataclass(frozen=True, slots=True)
class _TokenQueued:
    """The watcher has work."""


class CashuWallet:
    def __init__(self, mint: Mint, keys: Keys, store: AgentStore) -> None:
        self._purse = purse = Purse(mint, keys, store)
        self._store, self.mint_url = store, purse.url
        self._id = opaque_id("cashu", f"{purse.url} {keys.pubkey}")
        self._auditor = Auditor(purse, lambda: self._receiving.explain())
        self._swaps = Swaps(purse, self._auditor)
        self._receiving: Receiving = Receiving(purse, self._swaps)
        self._paying = Paying(purse, self._auditor, self._swaps)
        self._watcher: Watcher | None = None
        self._fresh_until = self._tidy_at = 0.0
        self._has_collected = False

    @property
    def lock_pubkey(self) -> str:
        return self._purse.seed.lock_key.public

    async def balance_msat(self) -> int:
        await self._catch_up()
        return await self._store.read(holdings.balance_msat, self.mint_url)

    async def settled_since(self, since: int) -> list[Payment]:
        await self._catch_up()
        return list(await self._store.read(holdings.settled_since, self.mint_url, since))

    async def info(self) -> WalletInfo:
        """Only an invoice tells a mint's network, so one is asked for if none has been seen."""
        known = await self.known_info()
        if known.network is None:
            purse = self._purse
            with suppress(MintRefusedError):  # one that takes no more deposits may still pay out
                probe = await purse.mint.mint_quote((await purse.info()).min_mint_sats or PROBE_MSAT // MSAT_PER_SAT)
                known = replace(known, network=network_of(probe.invoice))
                await self._store.write(holdings.set_mint, self.mint_url, network=known.network)
        return known

    async def known_info(self) -> WalletInfo:
        offered = await self._purse.info()
        if lacking := [f"{what} (NUT-{nut:02})" for nut, what in NEEDED_NUTS.items() if nut not in offered.nuts]:
            raise WalletError(
                f"The mint {self.mint_url} lacks {' and '.join(lacking)}, so money could be lost there. "
                "Choose another, with wallet.url."
            )
        network = (await self._store.read(holdings.mint_row, self.mint_url)).get("network")
        return WalletInfo(
            self._id, can_pay=True, network=network, limitations=() if 11 in offered.nuts else (NO_LOCKS,)
        )

    async def create_invoice(
        self, amount_msat: int, memo: str, *, expiry_seconds: int = 3600, hashed_description: str | None = None
    ) -> Invoice:
        """The mint decides how long it lasts."""
        purse, store, url = self._purse, self._store, self.mint_url
        check_invoice_request(amount_msat, expiry_seconds)
        if amount_msat % MSAT_PER_SAT:
            raise WalletError("Ecash comes in whole sats. Ask for whole sats.")
        if hashed_description is not None:
            raise NoDescriptionHashError("A Cashu mint")
        sats, memo = amount_msat // MSAT_PER_SAT, cut_memo(memo)
        is_owners = quotes.is_owners(memo)
        is_first = is_owners or goes_first.get()
        if not (is_owners or await store.read(quotes.has_room, url, store.now(), goes_first=is_first)):
            raise WalletError("Too many invoices are unpaid. Ask again when some have expired.")
        await self.known_info()  # refuses a mint at which money could be lost
        offered = await purse.info()
        description = memo if memo and offered.description_in_invoices else None
        made = await purse.mint.mint_quote(
            sats, description, purse.seed.quote_key.public if 20 in offered.nuts else None
        )
        invoice = check_made_invoice("The mint", made.invoice, amount_msat)
        # By our own clock, which is the one that the asking goes by.
        lifetime_seconds = min(invoice.expires_at, made.expiry or invoice.expires_at) - invoice.created_at
        quote = Quote(
            invoice.payment_hash, url, made.id, sats, memo, store.now(), store.now() + lifetime_seconds, is_first
        )
        await store.write(self._keep_quote, quote, invoice)
        self._receiving.asked_at[quote.payment_hash] = store.clock()
        if self._watcher:
            self._watcher.look()
            self._watcher.save_soon()
        return invoice

    def _keep_quote(self, tx: Tx, quote: Quote, invoice: Invoice) -> None:
        quotes.save(tx, quote)
        holdings.set_mint(tx, quote.mint, network=invoice.network)
        tx.save(at_once=quote.goes_first)
        if not self._watcher:
            agents.raise_revision(tx)  # a running daemon must watch it, and save it

    async def received_preimage(self, payment_hash: str) -> str | None:
        """A mint does not tell the preimage."""
        if quote := await self._store.read(quotes.get, self.mint_url, payment_hash):
            if self._watcher is None:  # else it is asked after already, at a pace that the caller cannot raise
                await self._receiving.ask_after(quote)
        else:
            await self._catch_up()
        return "" if await self._store.read(holdings.payment, payment_hash, is_income=True) else None

    async def pay(self, invoice: Invoice, before_sending: BeforeSending | None = None) -> Outcome:
        return await self._paying.pay(invoice, before_sending)

    async def lookup_payment(self, payment_hash: str) -> Outcome:
        if (await self._store.read(outcome_of, payment_hash)).state is PayState.PENDING:
            self._fresh_until = 0
        await self._catch_up()
        return await self._store.read(outcome_of, payment_hash)

    def watch(self, tasks: Tasks, on_change: Callable[[], None]) -> None:
        self._watcher = watcher = Watcher(self._purse, self._receiving, tasks, on_change)
        self._paying.will_ask_again = True
        self._store.subscribe(_TokenQueued, lambda _: watcher.look())
        tasks.on_close(lambda: setattr(self, "_watcher", None))
        watcher.look()
        on_change()

    def queue_token(self, tx: Tx, reference: str, token: Token | str, memo: str, *, goes_first: bool = False) -> Taking:
        purse, now = self._purse, self._store.now()
        if known := tokens.taking(tx, reference):
            return known
        proofs = tokens.read(token, purse.url, self.lock_pubkey, now)
        if isinstance(proofs, TokenRefusal):
            return Taking(refusal=proofs)
        is_proven = False
        if named := tokens.with_full_ids(proofs, purse.keysets):
            keys = purse.known_keys if len(named) <= PROVEN_AT_ONCE else {}
            if refusal := tokens.fault_of(named, purse.keysets, keys):
                return Taking(refusal=refusal)
            is_proven = all(proof.dleq and proof.dleq.r and proof.keyset_id in keys for proof in named)
        tx.emit(_TokenQueued())
        return tokens.queue(
            tx, purse.url, Queued(reference, proofs, cut_memo(memo), now), 2 if goes_first else +is_proven
        )

    def taking(self, tx: Tx, reference: str) -> Taking | None:
        return tokens.taking(tx, reference)

    async def take_token(self, reference: str, token: Token | str, memo: str) -> Taking:
        taking = await self._store.write(self.queue_token, reference, token, memo, goes_first=True)
        if not taking.is_waiting:
            return taking
        with suppress(WalletError):
            await self._receiving.take(reference)
        if self._watcher:
            self._watcher.hint()
        return await self._store.read(tokens.taking, reference) or taking

    async def make_token(
        self, reference: str, amount_sats: int, locked_to: str | None, before_sending: BeforeSending | None = None
    ) -> Outcome:
        draft = Operation(Kind.GIVE, reference, self.mint_url, "", (), 0, amount_sats * MSAT_PER_SAT)
        return await self._paying.give(replace(draft, locked_to=locked_to), before_sending)

    async def token_made(self, reference: str) -> Token | None:
        return await self._store.read(tokens.made, reference)

    async def take_back(self, reference: str, memo: str) -> Taking:
        if token := await self.token_made(reference):
            return await self.take_token(f"back-{reference}", token, memo)
        return await self._store.read(tokens.taking, f"back-{reference}") or Taking(refusal=TokenRefusal.SPENT)

    async def _catch_up(self) -> None:
        """Raises WalletError unless the tables now agree with the mint."""
        purse, store = self._purse, self._store
        if self._watcher:
            self._watcher.look()  # a command may have left it work
        is_fresh = loop_time() < self._fresh_until
        if is_fresh and not await store.read(audit.is_due, purse.url, store.now()):
            return
        async with purse.turn():
            for operation in await store.read(operations.still_open, purse.url):
                await (self._paying.ask_after if operation.kind == Kind.MELT else self._swaps.resolve)(operation)
            if not await self._auditor.run_if_due():
                await self._auditor.check_proofs()
        with suppress(WalletError):  # what waits at the mint is no part of the balance yet
            if not is_fresh and not (self._watcher and self._has_collected):
                await self._collect()
        async with purse.turn():
            await self._auditor.run_if_due()
            with suppress(WalletError):
                await self._tidy()
        self._fresh_until = loop_time() + FRESH_SECONDS

    async def _collect(self) -> None:
        """What a watcher does in its own time, for a command or a daemon's first reading."""
        store, unpaid, self._has_collected = self._store, 0, True
        waiting = [quote for quote, _ in await self._receiving.open_quotes()]
        # A command drops none for a week, so those long expired must not use up its requests.
        for quote in sorted(waiting, key=lambda each: store.now() > each.expires_at + quotes.GRACE_SECONDS):
            if (unpaid := unpaid + (not await self._receiving.ask_after(quote))) >= UNPAID_PER_READING:
                break
        for _ in range(TOKENS_PER_READING):
            due = await store.read(tokens.next_due, self.mint_url, store.now())
            if due is None or due[1]:
                break
            await self._receiving.take(due[0])

    async def _tidy(self) -> None:
        purse, store = self._purse, self._store
        if loop_time() >= self._tidy_at:
            self._tidy_at = loop_time() + DAY
            if old := await store.write(tokens.old_made, purse.url, store.now()):
                states = await purse.mint.states([proof.y for proofs in old.values() for proof in proofs])
                claimed = [name for name, proofs in old.items() if all(states[each.y] == "SPENT" for each in proofs)]
                await store.write(tokens.forget_made, claimed)
        if free := await purse.spendable():
            active = await purse.active_keys()
            lasting_ids = {active.id, *choosing.lasting_ids(purse.keysets.values(), store.now())}
            if inputs := choosing.to_renew(free, lasting_ids, max(active.keys), purse.fee_of):
                await self._swaps.renew(inputs)
