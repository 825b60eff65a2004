"""Whom a payment is for, and the invoice to pay them with."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from dormouse.base.errors import UsageError
from dormouse.books.payer import Payer
from dormouse.books.payments import Intent
from dormouse.books.purchases import PaymentRefusedError, Purchase
from dormouse.config.identity import Identity
from dormouse.lightning.invoices import Invoice
from dormouse.lightning.lnurl_links import PayLink, link_in_profile, parse_target
from dormouse.lightning.zaps import make_request
from dormouse.nostr.events import Event
from dormouse.nostr.keys import npub_of, parse_event_id, parse_pubkey, tidy_key_text
from dormouse.relays.lookups import Lookups
from dormouse.store.agents import MSAT_PER_SAT
from dormouse.wallets.lnurl import LnurlClient

if TYPE_CHECKING:
    from dormouse.work.nutzapping import Nutzapper


@dataclass(frozen=True, slots=True)
class ZapTarget:
    pubkey: str | None = None
    event_id: str | None = None

    @property
    def name(self) -> str:
        return npub_of(self.pubkey) if self.pubkey else f"the author of note {self.event_id}"


Target = Invoice | PayLink | ZapTarget


def read_target(text: str) -> Target:
    """An invoice, a Lightning address or an LNURL; or, for a zap, an npub or a note."""
    tidy = tidy_key_text(text).removeprefix("@")
    if "@" not in tidy and tidy.startswith(("npub1", "nprofile1")):
        return ZapTarget(pubkey=parse_pubkey(tidy))
    if "@" not in tidy and tidy.startswith(("note1", "nevent1")):
        return ZapTarget(event_id=parse_event_id(tidy))
    return parse_target(text)


def name_of(target: Target) -> str:
    return f"invoice {target.payment_hash[:12]}" if isinstance(target, Invoice) else target.name


def amount_of(target: Target, stated_sats: int | None) -> int:
    """In msat. An invoice's own amount counts, and a stated one may only agree with it."""
    if not isinstance(target, Invoice):
        if not stated_sats:
            raise UsageError("Say how many sats to pay.")
        return stated_sats * MSAT_PER_SAT
    if not target.amount_msat:
        raise PaymentRefusedError("The invoice has no amount. Ask for one that has.")
    if stated_sats and abs(stated_sats * MSAT_PER_SAT - target.amount_msat) >= MSAT_PER_SAT:
        raise PaymentRefusedError(
            f"The invoice is for {target.amount_msat / MSAT_PER_SAT:,.0f} sats, not {stated_sats:,}.",
            reason="wrong arguments: the amount is not the invoice's",
        )
    return target.amount_msat


class _NoZapsError(PaymentRefusedError):
    """They take none over Lightning."""

    def __init__(self, message: str, pubkey: str, note: Event | None) -> None:
        super().__init__(message)
        self.pubkey, self.note = pubkey, note


class Payees:
    def __init__(
        self, identity: Identity, clock: Callable[[], int], *, payer: Payer, lookups: Lookups, lnurl: LnurlClient
    ) -> None:
        self._identity = identity
        self._now = clock
        self._payer = payer
        self._lookups = lookups
        self._lnurl = lnurl
        self.nutzapper: Nutzapper | None = None
        """Of an agent on a Cashu wallet."""

    async def pay(self, purchase: Purchase, target: Target, sats: int | None, comment: str = "") -> Intent:
        amount_msat = amount_of(target, sats)
        get_invoice = partial(self._invoice_for, target, amount_msat, comment)
        purchase = replace(purchase, payee=name_of(target))
        try:
            return await self._payer.pay(purchase, amount_msat, get_invoice)
        except _NoZapsError as error:
            nutzapper, sats = self.nutzapper, amount_msat // MSAT_PER_SAT
            if nutzapper and (intent := await nutzapper.send(purchase, error.pubkey, sats, comment, error.note)):
                return intent
            raise PaymentRefusedError(str(error)) from None

    async def _invoice_for(self, target: Target, amount_msat: int, comment: str) -> Invoice:
        """Whoever named the address, it may not lead to a private network unless the settings allow that."""
        if isinstance(target, Invoice):
            return target
        lnurl = self._lnurl
        if isinstance(target, PayLink):
            service = await lnurl.resolve(target, guarded=True)
            return await lnurl.invoice(service, amount_msat, guarded=True, comment=comment[: service.comment_chars])
        note = None if target.pubkey else await self._note(target.event_id or "")
        pubkey = note.pubkey if note else target.pubkey or ""
        if (link := link_in_profile(await self._lookups.profile(pubkey))) is None:
            raise _NoZapsError("No profile of theirs with a Lightning address is on the agent's relays.", pubkey, note)
        service = await lnurl.resolve(link, guarded=True)
        if not service.nostr_pubkey:
            raise _NoZapsError("Their Lightning address takes no zaps. Pay the address itself instead.", pubkey, note)
        request = make_request(
            self._identity.keys,
            pubkey,
            amount_msat,
            self._identity.settings.nostr.relays,
            self._now(),
            comment=comment,
            event_id=target.event_id,
        )
        return await lnurl.invoice(service, amount_msat, guarded=True, zap_request=request)

    async def _note(self, event_id: str) -> Event:
        for event in await self._lookups.posts([event_id]):
            return event
        raise PaymentRefusedError("That note is not on the agent's relays. Zap its author's npub instead.")
