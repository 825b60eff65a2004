"""Sends nutzaps. Each is a purchase paid with a token, and its event is owed from before that token exists."""

from dataclasses import asdict, dataclass, fields, replace

import anyio

from dormouse.base.clock import DAY
from dormouse.base.errors import DormouseError
from dormouse.base.scheduler import Routine, Tasks
from dormouse.books import payments
from dormouse.books.payer import Payer
from dormouse.books.payments import FAILED, SETTLED, Intent
from dormouse.books.purchases import PaymentRefusedError, Purchase
from dormouse.books.standing import FundsFreed
from dormouse.cashu.urls import normal_mint_url
from dormouse.config.identity import Identity
from dormouse.jobs import outbox
from dormouse.jobs.job import Rank
from dormouse.jobs.outbox import Letter
from dormouse.lightning.nutzaps import make_nutzap, read_terms
from dormouse.nostr import kinds
from dormouse.nostr.events import Event, clean_text
from dormouse.relays.client import RelayClient
from dormouse.relays.lookups import Lookups
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.wallets.base import EcashWallet

PUBLISH_SECONDS = 10


@dataclass(frozen=True, slots=True, repr=False)
class _Unsent:
    """All of its event but the proofs, so that a revived agent makes the same event."""

    purchase: str
    recipient: str
    mint: str
    relays: str
    comment: str
    note_id: str | None
    note_kind: int | None
    created_at: int


class Nutzapper:
    def __init__(
        self,
        identity: Identity,
        store: AgentStore,
        tasks: Tasks,
        *,
        wallet: EcashWallet,
        payer: Payer,
        lookups: Lookups,
        relays: RelayClient,
    ) -> None:
        self._identity = identity
        self._store = store
        self._tasks = tasks
        self._wallet = wallet
        self._payer = payer
        self._lookups = lookups
        self._relays = relays
        self._routine = Routine(self.post_the_paid, tasks)
        self._is_any_unsent = False
        store.subscribe(FundsFreed, lambda _: self.note_payments())

    def look_again(self) -> None:
        self._routine.wake()

    def note_payments(self) -> None:
        """One that was in doubt may have ended."""
        if self._is_any_unsent:
            self._routine.wake()

    async def send(
        self, purchase: Purchase, recipient: str, sats: int, comment: str, note: Event | None
    ) -> Intent | None:
        """None if they take no nutzaps. Raises a DormouseError only if nothing was sent."""
        store, mint = self._store, self._wallet.mint_url
        announcement = await self._lookups.latest(recipient, kinds.NUTZAP_TERMS)
        if announcement is None or (terms := read_terms(announcement)) is None:
            return None
        if (spelling := terms.mints.get(normal_mint_url(mint))) is None:
            raise PaymentRefusedError(f"They take only nutzaps, and not from this agent's mint, {mint}.")
        note_id, note_kind = (note.id, note.kind) if note else (None, None)
        relays = " ".join(terms.relays)
        unsent = _Unsent(purchase.id, recipient, spelling, relays, clean_text(comment), note_id, note_kind, store.now())
        await store.write(_keep, unsent)
        self._is_any_unsent = True
        purchase = replace(purchase, needs_snapshot=True)  # nobody else can spend the token, or knows of it
        try:
            intent = await self._payer.pay_token(purchase, sats, terms.lock_key)
        except DormouseError:
            await store.write(_drop_unless_begun, purchase.id)
            raise
        await self.post_the_paid()
        return intent

    async def post_the_paid(self) -> None:
        store = self._store
        owed = await store.read(_unsent)
        self._is_any_unsent |= bool(owed)
        for unsent, intent in owed:
            if intent and intent.state == SETTLED:
                await self._post(unsent, intent)
            elif (intent is None or intent.state == FAILED) and unsent.created_at < store.now() - 30 * DAY:
                await store.write(_drop, unsent.purchase)  # not sooner: a payment that has failed may yet settle

    async def _post(self, unsent: _Unsent, intent: Intent) -> None:
        if (token := await self._wallet.token_made(intent.payment_hash)) is None:
            return
        event = make_nutzap(
            self._identity.keys,
            token.proofs,
            mint=unsent.mint,
            recipient=unsent.recipient,
            comment=unsent.comment,
            note=(unsent.note_id, unsent.note_kind or kinds.NOTE) if unsent.note_id else None,
            created_at=unsent.created_at,
        )
        relays = tuple(unsent.relays.split())
        # A queue of its own, behind no DM to them. Where they name no relays, the courier finds theirs.
        letter = Letter(f"nutzap {intent.payment_hash}" if relays else unsent.recipient, event.to_json(), relays=relays)
        is_new = await self._store.write(_queue, unsent.purchase, letter, self._store.now())
        if is_new and not self._tasks.is_open:  # a command, whose outbox waits for a daemon
            with anyio.move_on_after(PUBLISH_SECONDS):
                async with anyio.create_task_group() as tasks:
                    for url in relays or self._identity.settings.nostr.relays:
                        tasks.start_soon(self._relays.publish, url, event)


def _keep(tx: Tx, unsent: _Unsent) -> None:
    if payments.get(tx, unsent.purchase) is None:
        tx.insert("unsent_nutzaps", asdict(unsent), on_conflict="REPLACE")
        tx.save()


def _unsent(tx: Tx) -> list[tuple[_Unsent, Intent | None]]:
    columns = ", ".join(field.name for field in fields(_Unsent))
    rows = tx.rows(f"SELECT {columns} FROM unsent_nutzaps WHERE agent = :agent ORDER BY created_at")
    return [(_Unsent(*row), payments.get(tx, row["purchase"])) for row in rows]


def _drop(tx: Tx, purchase_id: str) -> bool:
    tx.save()
    return tx.execute("DELETE FROM unsent_nutzaps WHERE agent = :agent AND purchase = :id", id=purchase_id).rowcount > 0


def _drop_unless_begun(tx: Tx, purchase_id: str) -> None:
    if payments.get(tx, purchase_id) is None:
        _drop(tx, purchase_id)


def _queue(tx: Tx, purchase_id: str, letter: Letter, now: int) -> bool:
    if is_new := _drop(tx, purchase_id):
        outbox.add(tx, [letter], Rank.OWN, now)
    return is_new
