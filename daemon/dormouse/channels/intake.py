"""From verified events to jobs: which ones call for an answer, and how many may wait."""

from collections.abc import Iterable, Iterator

from dormouse.base.ecash_text import without_tokens
from dormouse.books.treasury import WalletHint
from dormouse.channels import access, ignoring, zaps
from dormouse.channels.ecash import written
from dormouse.channels.ecash.written import Parted
from dormouse.channels.replies import AUTOMATIC_TAG, NOTICE, ZAP_TAG
from dormouse.config.senders import NOBODY, is_stranger
from dormouse.config.settings import Settings
from dormouse.jobs import inbox, senders, stages
from dormouse.jobs.job import IS_ANSWER, Channel, Job, Message
from dormouse.lightning.zaps import Zap, read_receipt
from dormouse.nostr import kinds
from dormouse.nostr.attachments import described_by, label_of, read_file_message
from dormouse.nostr.dm import open_dm
from dormouse.nostr.events import Event, Tags, clean_text
from dormouse.nostr.keys import Keys
from dormouse.nostr.references import quotes_of
from dormouse.nostr.relay_lists import MAX_URL_CHARS
from dormouse.nostr.threads import parent_author, parent_id, reply_to, root_id
from dormouse.plugins.base import Event as Handled
from dormouse.skills.graph import Library
from dormouse.store import agents, history
from dormouse.store.connection import Tx
from dormouse.store.history import HistoryEntry
from dormouse.work import requests
from dormouse.work.handlers import records
from dormouse.work.pictures import files
from dormouse.work.requests import MAX_MESSAGE_CHARS
from dormouse.work.skills import skills

MAX_WAITING_CHARS = 4_000_000  # of all strangers together
SPARE_FOR_COMMANDS = 100  # they leave at once, and a full inbox must not keep out /fund or /forget
BATCH_CHARS = 64_000
MAX_QUOTES = 2  # of one mention, shown to the model


def read_event(keys: Keys, event: Event, relay: str) -> Job | Zap | None:
    """None if it calls for nothing. Raises InvalidEventError if it is forged or broken."""
    if event.kind == kinds.ZAP_RECEIPT:
        zap = read_receipt(event, keys.pubkey)
        return zap if zap.sender not in (None, keys.pubkey) else None
    is_dm = event.kind in (kinds.GIFT_WRAP, kinds.LEGACY_DM)
    job = _from_dm(keys, event) if is_dm else _from_mention(event, relay)
    return job if job and job.sender != keys.pubkey else None


def _from_dm(keys: Keys, event: Event) -> Job | None:
    if (message := open_dm(keys, event)) is None:
        return None
    text, described, dm_kind = clean_text(message.text).strip(), described_by(message.tags), message.kind
    if is_file_message := message.kind == kinds.FILE_MESSAGE:
        file, text = read_file_message(text, message.tags)
        described, dm_kind = [file], kinds.CHAT
    address = files.in_address(described, is_file_message=is_file_message) | _marks(message.tags, is_dm=True)
    return Job(
        message.id,
        Channel.DM,
        message.sender,
        message.created_at,
        Message(text or label_of(described)),
        address={"dm_kind": dm_kind, **address},
        automatic=bool(_automatic(message.tags)),
        expires_at=message.expires_at,
    )


def _from_mention(event: Event, relay: str) -> Job:
    text = without_tokens(clean_text(event.content[:MAX_MESSAGE_CHARS])).strip()
    described = described_by(event.tags)
    address = files.in_address(described) | _marks(event.tags, is_dm=False)
    kind, tags = reply_to(event, relay)
    place = {"root": root_id(event), "parent": parent_id(event), "parent_author": parent_author(event)}
    quotes = [[quote.target, quote.relay[:MAX_URL_CHARS]] for quote in quotes_of(event)[:MAX_QUOTES]]
    return Job(
        event.id,
        Channel.MENTION,
        event.pubkey,
        event.created_at,
        Message(text or label_of(described)),
        thinks=True,
        address={"kind": kind, "tags": tags, **place, "quotes": quotes, **address},
        automatic=bool(_automatic(event.tags)),
        expires_at=event.expires_at,
    )


def _marks(tags: Tags, *, is_dm: bool) -> dict[str, bool]:
    """An answer has a receipt, or names what it answers. A note names that too when it is written unasked."""
    if _automatic(tags) == NOTICE:
        return {ignoring.IS_NOTICE: True}
    has_receipt = any(len(tag) > 2 and tag[0] == AUTOMATIC_TAG for tag in tags)
    is_threaded = is_dm and _automatic(tags) and any(tag[:1] in (("e",), (ZAP_TAG,)) for tag in tags)
    return {IS_ANSWER: True} if has_receipt or is_threaded else {}


def _automatic(tags: Tags) -> str | None:
    """How another agent marks what it wrote."""
    return next((tag[1] for tag in tags if len(tag) > 1 and tag[0] == AUTOMATIC_TAG), None)


def in_batches(arrivals: Iterable[Job | Zap]) -> Iterator[list[Job | Zap]]:
    """A transaction each. Searching a page of long messages for tokens would hold up everything else for seconds."""
    batch: list[Job | Zap] = []
    chars = 0
    for arrival in arrivals:
        batch.append(arrival)
        chars += len(_text_of(arrival)) if isinstance(arrival, Job) else 0
        if chars >= BATCH_CHARS:
            yield batch
            batch, chars = [], 0
    if batch:
        yield batch


def _text_of(job: Job) -> str:
    return job.request.text if isinstance(job.request, Message) else ""


def take(tx: Tx, arrivals: Iterable[Job | Zap], settings: Settings, now: int) -> list[str]:
    """Stores what is new, and returns its senders."""
    new: list[tuple[Job, Parted]] = []
    has_claims = False
    for arrival in arrivals:
        if isinstance(arrival, Zap):
            zaps.claim(tx, arrival, now)
            has_claims = True
        elif not ignoring.ignores(tx, arrival, now) and (parted := _receive(tx, arrival, settings, now)):
            new.append((arrival, parted))
    library = skills.library(tx) if new else Library()
    handlers = records.handlers_for(tx, Handled.MESSAGE) if new else []
    only_commands = True
    for job, parted in new:
        if job.channel is Channel.DM:
            senders.note_dm(tx, job.sender, job.address["dm_kind"], min(job.created_at, now))
            job = parted.read_as(job, library, is_stranger=is_stranger(job.sender, settings))
        job = requests.through_handlers(job, parted.rest, handlers)
        if not parted.is_only_tokens:
            if is_stranger(job.sender, settings):
                inbox.leave_with_channel(tx, job, now)
            inbox.add(tx, job, now)
        if access.may_talk(job.sender, settings) is False:
            access.turn_away(tx, job.sender, settings, now)
        only_commands &= job.kind == "command"
    if new:
        _keep_within_bounds(tx, settings, now, spare=SPARE_FOR_COMMANDS if only_commands else 0)
    if has_claims:
        zaps.confirm(tx, settings, now)
        tx.emit(WalletHint())
    return [job.sender for job, _ in new]


def _receive(tx: Tx, job: Job, settings: Settings, now: int) -> Parted | None:
    """None unless it is new. An earlier life may have answered it while its token waited, so that counts apart."""
    is_new = inbox.mark_seen(tx, job.id, job.created_at)
    text = _text_of(job)
    parted = written.part(text, written.takes_tokens(settings)) if job.channel is Channel.DM else Parted(text, text)
    if parted.tokens and (is_new or job.created_at >= agents.load(tx).horizon):
        written.tender(tx, job, parted.tokens, settings, now)
    return parted if is_new else None


def _keep_within_bounds(tx: Tx, settings: Settings, now: int, *, spare: int) -> None:
    """A flood pushes out its own messages first. The owner's are never dropped."""
    owner = settings.owner.pubkey or NOBODY
    max_count = settings.limits.waiting_messages + spare
    max_size = MAX_WAITING_CHARS + spare * 1000
    count, size = inbox.load_of_strangers(tx, owner)
    if count <= max_count and size <= max_size:
        return
    dropped = 0
    for row in inbox.most_expendable(tx, owner):
        # A little room is made, so that a flood does not cost this sorting for each message.
        if count - dropped <= max_count - max_count // 100 and size <= max_size * 0.99:
            break
        if job := inbox.get(tx, row["id"]):
            stages.drop(tx, job, settings, now)
        dropped += 1
        size -= row["size"]
    if dropped:
        reason = "past limits.waiting_messages, or the size of all that waits"
        history.add_refusal(tx, HistoryEntry(now, "inbox", NOBODY, "dropped", reason, times=dropped))
