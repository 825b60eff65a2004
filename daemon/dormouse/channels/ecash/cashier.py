"""Passes tenders to the wallet, and gives each sender the credit once the ledger shows the money."""

from dataclasses import replace
from functools import partial

from dormouse.base.scheduler import Routine, Tasks
from dormouse.base.waiting import Signal
from dormouse.books import credit, ledger, wording
from dormouse.books.ledger import EntryKind
from dormouse.books.treasury import WalletHint
from dormouse.cashu.locks import Lock, lock_of
from dormouse.cashu.tokens import Token, decode, encode
from dormouse.channels import zap_claims, zaps
from dormouse.channels.ecash import tenders
from dormouse.channels.ecash.tenders import Tender, Tendered, TenderEnded
from dormouse.channels.zap_claims import Claim
from dormouse.config.identity import Identity
from dormouse.config.senders import is_stranger
from dormouse.jobs import earlier_life, inbox
from dormouse.jobs.dispatcher import Dispatcher
from dormouse.jobs.job import Rank
from dormouse.store import agents
from dormouse.store.agents import MSAT_PER_SAT
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.wallets.base import EcashWallet, Taking, TakingEnded, TokenRefusal

PATIENCE_SECONDS = 20  # of a sender's messages, for the credit that their token brings


class Cashier:
    def __init__(
        self, identity: Identity, store: AgentStore, tasks: Tasks, wallet: EcashWallet, dispatcher: Dispatcher
    ) -> None:
        self._identity = identity
        self._store = store
        self._tasks = tasks
        self._wallet = wallet
        self._dispatcher = dispatcher
        self._routine = Routine(self._look, tasks)
        self._awaited: dict[str, str | None] = {}  # tokens from messages, each with its sender while they are held
        self._ended = Signal()
        store.subscribe(Tendered, lambda event: self._await(event.tender))
        store.subscribe(TenderEnded, lambda event: self._forget(event.reference))
        store.subscribe(TakingEnded, lambda _: self._routine.wake())

    async def load(self) -> None:
        """Before any job can run. Takes up what an earlier run, or a command, left or ended."""
        gone = set(self._awaited)
        for tender in await self._store.read(tenders.waiting):
            gone.discard(tender.reference)
            if not tender.is_nutzap:
                self._await(tender)
        for reference in gone:
            self._forget(reference)
        self._routine.wake()

    async def wait_idle(self) -> None:
        """Until no tender waits."""
        while await self._store.read(tenders.waiting):
            await self._ended.wait()

    def take_nutzap(self, tx: Tx, tender: Tender, token: Token, now: int) -> bool:
        """False if the wallet has no room for it now."""
        taking = self._offer(tx, tender, token)
        if taking.refusal is TokenRefusal.BUSY:
            return False
        if self._follow(tx, tender, taking, now):
            tenders.add(tx, replace(tender, token=encode(token, 3)))
        return True

    def settle(self, tx: Tx, now: int) -> None:
        """Ends the tenders that the wallet has dealt with. It is also part of booking each reading of the wallet."""
        for tender in tenders.waiting(tx):
            taking = self._wallet.taking(tx, tender.reference) or self._offer(tx, tender, tenders.token_of(tx, tender))
            if not (tender.is_nutzap and taking.refusal is TokenRefusal.BUSY):  # its sender cannot take it back
                self._follow(tx, tender, taking, now)

    async def _look(self) -> None:
        await self._store.write(self.settle, self._store.now())

    def _offer(self, tx: Tx, tender: Tender, token: Token | str) -> Taking:
        if income := ledger.payment(tx, EntryKind.INCOME, tender.reference):  # the wallet forgets sooner
            return Taking(income.wallet_msat)
        goes_first = inbox.rank_of(tx, tender.sender, self._identity.settings) is not Rank.FREE
        return self._wallet.queue_token(tx, tender.reference, token, tender.noun, goes_first=goes_first)

    def _follow(self, tx: Tx, tender: Tender, taking: Taking, now: int) -> bool:
        """Returns whether it still waits."""
        if income := ledger.payment(tx, EntryKind.INCOME, tender.reference):
            self._give_credit(tx, tender, income.wallet_msat, income.at, now)
        elif taking.refusal:
            self._refuse(tx, tender, taking.refusal, now)
        elif taking.amount_msat:
            tx.emit(WalletHint())
        return not (income or taking.refusal)

    def _give_credit(self, tx: Tx, tender: Tender, amount_msat: int, paid_at: int, now: int) -> None:
        """For what it brought after the mint's fee, which its sender could make large."""
        settings, reference, sender = self._identity.settings, tender.reference, tender.sender
        receipt = f"Thank you! Your token brought {wording.sats(amount_msat // MSAT_PER_SAT, settings)}."
        if tender.is_nutzap:
            me, comment_id = self._identity.keys.pubkey, earlier_life.id_of(reference, "comment")
            zap_claims.add(
                tx, Claim(reference, me, reference, amount_msat, sender, tender.comment, now, comment_id, now)
            )
            zaps.confirm(tx, settings, now)
            receipt = ""
        elif not is_stranger(sender, settings):
            ledger.attribute(tx, reference, "", ledger.FUNDS)
        elif ledger.attribute(tx, reference, sender, "zap" if (is_zap := self._is_locked(tx, tender)) else "credit"):
            if is_zap:
                credit.grant(tx, sender, amount_msat)
            else:
                credit.buy(tx, sender, amount_msat, paid_at)
            receipt += f" Your credit is {wording.sats(max(0, credit.of(tx, sender)) // MSAT_PER_SAT, settings)}."
        tenders.end(tx, tender, receipt, now)

    def _is_locked(self, tx: Tx, tender: Tender) -> bool:
        """Then it may be someone else's nutzap, whose proofs are public, and must not become refundable."""
        proofs = decode(tenders.token_of(tx, tender)).proofs
        return any(lock_of(proof, self._wallet.lock_pubkey, self._store.now()) is not Lock.NONE for proof in proofs)

    def _refuse(self, tx: Tx, tender: Tender, refusal: TokenRefusal, now: int) -> None:
        advice = {
            TokenRefusal.OTHER_MINT: f"I take ecash of {self._wallet.mint_url} only.",
            TokenRefusal.BUSY: "Please send it again later.",
        }.get(refusal, "")
        if refusal is TokenRefusal.SPENT and tender.created_at <= (agents.load(tx).revived_at or -1):
            if tx.value("SELECT 1 FROM seen WHERE agent = :agent AND id = :id", id=tender.reference):
                tenders.end(tx, tender, "", now)  # an earlier life has thanked for it
                return
            advice = "I may have taken it myself, just before I was restored from a backup."
        tenders.refuse(tx, tender, refusal, self._identity.settings, now, advice=advice)

    def _await(self, tender: Tender) -> None:
        if tender.reference not in self._awaited:
            self._awaited[tender.reference] = tender.sender
            self._dispatcher.hold(tender.sender)
            self._tasks.call_later(PATIENCE_SECONDS, partial(self._lose_patience, replace(tender, token="")))
            self._routine.wake()

    def _lose_patience(self, tender: Tender) -> None:
        async def tell_and_go_on() -> None:
            await self._store.write(tenders.tell_it_waits, tender, self._identity.settings, self._store.now())
            self._release(tender.reference)

        if tender.reference in self._awaited:
            self._tasks.start(tell_and_go_on)

    def _release(self, reference: str) -> None:
        if sender := self._awaited.get(reference):
            self._awaited[reference] = None
            self._dispatcher.release(sender)

    def _forget(self, reference: str) -> None:
        self._release(reference)
        self._awaited.pop(reference, None)
        self._ended.set()
