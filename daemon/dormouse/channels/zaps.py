"""Zaps that come in. A receipt never adds money: it says who sent a payment that the ledger already has."""

from collections.abc import Collection

from dormouse.base.clock import HOUR, MINUTE
from dormouse.base.ecash_text import without_tokens
from dormouse.base.errors import DormouseError
from dormouse.base.retry import retry_seconds
from dormouse.base.scheduler import Routine, Tasks
from dormouse.base.text import quoted
from dormouse.books import credit, invoices, ledger
from dormouse.books.ledger import EntryKind
from dormouse.books.limits import today
from dormouse.books.treasury import WalletHint
from dormouse.channels import zap_claims
from dormouse.channels.zap_claims import Claim
from dormouse.config.identity import Identity
from dormouse.config.settings import Settings
from dormouse.jobs import inbox, outbox
from dormouse.jobs.job import Channel, HandlerCall, Job, Rank
from dormouse.jobs.outbox import EVERYONE, Letter
from dormouse.lightning.lnurl_links import PayLink, parse_target
from dormouse.lightning.zaps import Zap, make_receipt, read_receipt
from dormouse.nostr.events import clean_text
from dormouse.nostr.keys import Keys
from dormouse.plugins.base import Event
from dormouse.store import agents, history
from dormouse.store.agents import MSAT_PER_SAT
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.store.history import HistoryEntry
from dormouse.wallets.lnurl import LnurlClient
from dormouse.work import requests
from dormouse.work.handlers import records

MAX_COMMENT_CHARS = 1000  # wallets allow a few hundred
THANKS_PER_SENDER = 10  # a day
THANKS_IN_ALL = 500
SIGNER_FRESH_SECONDS = HOUR
SIGNERS_KEY = "zap_signers"


def tidy_comment(text: str) -> str:
    return without_tokens(clean_text(text[:MAX_COMMENT_CHARS])).strip()


def claim(tx: Tx, zap: Zap, now: int) -> None:
    if zap.sender:
        comment = tidy_comment(zap.comment)
        payment, request = (zap.payment_hash, zap.amount_msat), (zap.request_id, min(zap.requested_at, now))
        zap_claims.add(tx, Claim(zap.receipt_id, zap.signer, *payment, zap.sender, comment, now, *request))


def issue_receipts(tx: Tx, keys: Keys, own_relays: Collection[str], now: int) -> None:
    """One for each zap invoice that the ledger newly shows paid. Its id depends on the payment alone."""
    letters = []
    for issued in invoices.take_paid(tx, now):
        income = ledger.payment(tx, EntryKind.INCOME, issued.payment_hash)
        if issued.request is None or income is None:
            said = f": {quoted(issued.comment)}" if issued.comment else ""
            ledger.attribute(tx, issued.payment_hash, "", f"Lightning address{said}")
            continue
        ledger.attribute(tx, issued.payment_hash, "", "anonymous zap")  # unless its claim names a sender
        receipt = make_receipt(keys, issued.request, issued.bolt11, income.at)
        claim(tx, read_receipt(receipt, keys.pubkey), now)
        letters.append(Letter(EVERYONE, receipt.to_json()))
        asked = tuple(issued.relays.split())
        # One acceptance ends a letter, and the first may be by a relay of ours that the sender does not watch.
        theirs = tuple(url for url in asked if url not in own_relays) or asked
        if theirs and set(theirs) != set(own_relays):
            letters.append(Letter(f"zap {issued.payment_hash}", receipt.to_json(), relays=theirs))  # a queue of its own
    outbox.add(tx, letters, Rank.PAID, now)


def confirm(tx: Tx, settings: Settings, now: int) -> None:
    """Gives each paid zap to its sender as credit, once, and makes the job for its handlers or its thanks."""
    agent = agents.load(tx)
    known = agents.get_value(tx, SIGNERS_KEY) or {}
    for zap in zap_claims.take_paid(tx, {agent.pubkey, *known.get(settings.profile.lud16, ())}):
        income = ledger.payment(tx, EntryKind.INCOME, zap.payment_hash)
        if (
            income is None
            or zap.sender == agent.pubkey
            or not ledger.attribute(tx, zap.payment_hash, zap.sender, "zap")
        ):
            continue
        amount_msat = min(zap.amount_msat, income.wallet_msat + income.fee_msat)
        credit.grant(tx, zap.sender, amount_msat)
        tx.save(at_once=True)
        paid_at = max(min(income.at, now), agent.horizon)  # whatever the wallet's clock says
        # Receipts make requests public. Whoever pays one again must not spend its signer's ticks or credit.
        comment = zap.comment if zap.comment and inbox.mark_seen(tx, zap.request_id, zap.requested_at) else ""
        why_not = _count_thanks(tx, zap.sender, amount_msat, settings, today(agent, now))
        handlers = records.handlers_for(tx, Event.ZAP)
        if why_not and not handlers:
            line = "ignored", f"credited without thanks: {why_not}"
            history.add_refusal(tx, HistoryEntry(now, Channel.ZAP, zap.sender, *line, job_id=zap.payment_hash))
        elif inbox.mark_seen(tx, zap.payment_hash, paid_at):
            call = HandlerCall(handlers, comment, amount_msat, not why_not)
            job = Job(zap.payment_hash, Channel.ZAP, zap.sender, paid_at, call)
            inbox.add(tx, job if handlers else requests.thanks(job, comment, amount_msat), now)


def _count_thanks(tx: Tx, sender: str, amount_msat: int, settings: Settings, day: int) -> str | None:
    """Or else says why the zap gets none."""
    if "zap" not in settings.schedule.triggers:
        return "schedule.triggers leaves out zaps"
    if amount_msat < settings.pricing.thanks_from_sats * MSAT_PER_SAT:
        return "it is less than pricing.thanks_from_sats"
    limits = {ledger.THANKS: THANKS_IN_ALL, f"{ledger.THANKS} {sender}": THANKS_PER_SENDER}
    if any(ledger.spent(tx, day, who).ticks >= limit for who, limit in limits.items()):
        return "the day's thanks are used up"
    for who in limits:
        ledger.tally(tx, day, who, ticks=1, msat=0)
    return None


class Signers:
    """Learns whose receipts count for the outside Lightning address, and looks again now and then."""

    def __init__(
        self, identity: Identity, store: AgentStore, tasks: Tasks, lnurl: LnurlClient, *, is_in_profile: bool
    ) -> None:
        """If the profile names another address, this one only has zaps from before, and its faults do not matter."""
        self._identity = identity
        self._store = store
        self._lnurl = lnurl
        self._is_in_profile = is_in_profile
        self._routine = Routine(self._look, tasks, is_upkeep=True)
        self._retrying = Routine(self._look, tasks)  # no upkeep, since nothing would do it for an agent that is away
        self._failures = 0
        self.known: frozenset[str] | None = None
        """None until the address has answered."""
        self.problem: str | None = None
        """Why the agent cannot be zapped."""

    def start(self) -> None:
        self._routine.wake()

    async def _look(self) -> None:
        me, address = self._identity.keys.pubkey, self._identity.settings.outside_address
        if not isinstance(link := parse_target(address) if address else None, PayLink):
            self.known = frozenset({me})
            return
        try:
            signer = (await self._lnurl.resolve(link, guarded=False)).nostr_pubkey
        except DormouseError as error:
            self._failures += 1
            self._report(f"{address} does not answer: {error}")
            routine = self._retrying if self._is_in_profile else self._routine
            routine.wake_in(retry_seconds(self._failures, first=2, longest=15 * MINUTE))
            return
        self._failures = 0
        self._report(None if signer else f"{address} takes payments, but its server makes no zap receipts.")
        self.known = frozenset({me, *await self._store.write(_remember_signer, str(address), signer)})
        if await self._store.read(zap_claims.has_any):  # they may have been waiting for this
            self._store.emit(WalletHint())
        self._routine.wake_in(SIGNER_FRESH_SECONDS)

    def _report(self, problem: str | None) -> None:
        if self._is_in_profile:
            self.problem = problem


def _remember_signer(tx: Tx, address: str, signer: str | None) -> list[str]:
    """The one before stays valid, for receipts that were on their way when the server changed its key."""
    signers: list[str] = (agents.get_value(tx, SIGNERS_KEY) or {}).get(address, [])
    if signer and signer not in signers:
        signers = [signer, *signers[:1]]
        agents.set_value(tx, SIGNERS_KEY, {address: signers})
    return signers
