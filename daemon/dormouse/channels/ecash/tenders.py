"""A tender is ecash that someone has offered, from its arrival until its sender has the credit or knows why not.

Agents on every wallet use this, so it imports nothing of Cashu.
"""

from dataclasses import asdict, dataclass, fields, replace

from dormouse.channels import access
from dormouse.config.senders import is_stranger
from dormouse.config.settings import Settings
from dormouse.jobs import earlier_life, inbox, refusals
from dormouse.jobs.job import Channel, Job, Notice
from dormouse.store import agents, history
from dormouse.store.connection import Tx
from dormouse.store.history import HistoryEntry
from dormouse.work import chat_log

NOTICES_PER_MINUTE_EACH = 5  # so that one sender cannot take them all

_END = "ended"


@dataclass(frozen=True, slots=True, repr=False)
class Tender:
    reference: str  # its name in the wallet and the ledger
    channel: str
    sender: str
    created_at: int
    comment: str = ""
    token: str = ""

    @property
    def is_nutzap(self) -> bool:
        return self.channel == Channel.ZAP

    @property
    def noun(self) -> str:
        return "nutzap" if self.is_nutzap else "token"


@dataclass(frozen=True, slots=True)
class Tendered:
    """A message has brought a token."""

    tender: Tender


@dataclass(frozen=True, slots=True)
class TenderEnded:
    reference: str


_COLUMNS = ", ".join(field.name for field in fields(Tender) if field.name != "token")


def add(tx: Tx, tender: Tender) -> None:
    tx.insert("tenders", asdict(tender))
    if not tender.is_nutzap:
        tx.save()
        tx.emit(Tendered(tender))


def waiting(tx: Tx) -> list[Tender]:
    """Oldest first, and without their tokens."""
    sql = f"SELECT {_COLUMNS} FROM tenders WHERE agent = :agent ORDER BY created_at, rowid"
    return [Tender(*row) for row in tx.rows(sql)]


def token_of(tx: Tx, tender: Tender) -> str:
    return str(tx.value("SELECT token FROM tenders WHERE agent = :agent AND reference = :it", it=tender.reference))


def is_known(tx: Tx, reference: str) -> bool:
    is_waiting = tx.value("SELECT 1 FROM tenders WHERE agent = :agent AND reference = :it", it=reference)
    return bool(is_waiting) or earlier_life.has_taken(tx, reference, _END)


def end(tx: Tx, tender: Tender, receipt: str, now: int) -> None:
    """For one that brought money, which pays for telling its sender."""
    _remove(tx, tender)
    if _is_news(tx, notice := _notice(tender, _END, receipt), now) and receipt:
        _send(tx, notice, now)
    tx.save(at_once=True)


def refuse(tx: Tx, tender: Tender, why: str, settings: Settings, now: int, *, advice: str = "") -> None:
    """`why` ends a sentence that begins "The token"."""
    _remove(tx, tender)
    line = "refused", f"it {why}"
    history.add_refusal(tx, HistoryEntry(now, tender.noun, tender.sender, *line, job_id=tender.reference))
    _tell(tx, _notice(tender, _END, f"I did not take your {tender.noun}: it {why}. {advice}".strip()), settings, now)


def tell_it_waits(tx: Tx, tender: Tender, settings: Settings, now: int) -> None:
    text = "Your token is waiting for the mint. I will tell you what becomes of it."
    if not earlier_life.has_taken(tx, tender.reference, _END):
        _tell(tx, _notice(tender, "waits", text), settings, now)


def _remove(tx: Tx, tender: Tender) -> None:
    sql = "DELETE FROM tenders WHERE agent = :agent AND reference = :it"
    if tx.execute(sql, it=tender.reference).rowcount:
        tx.emit(TenderEnded(tender.reference))


def _notice(tender: Tender, step: str, text: str) -> Job:
    """Dated to go ahead of the answer to the rest of the message."""
    channel = Channel.CHAT if tender.channel == Channel.CHAT else Channel.DM
    return Job(earlier_life.id_of(tender.reference, step), channel, tender.sender, tender.created_at - 1, Notice(text))


def _seen_at(tx: Tx, notice: Job, now: int) -> int:
    return max(notice.created_at + 1, now, agents.load(tx).horizon)


def _is_news(tx: Tx, notice: Job, now: int) -> bool:
    return inbox.mark_seen(tx, notice.id, _seen_at(tx, notice, now))


def _tell(tx: Tx, notice: Job, settings: Settings, now: int) -> None:
    """Anyone can cause these at no cost. One that is not sent leaves nothing in snapshots."""
    if not _is_news(tx, notice, now):
        return
    if access.may_talk(notice.sender, settings) is not False and _has_turn(tx, notice.sender, settings, now):
        _send(tx, notice, now)
    else:
        inbox.leave_unsaved(tx, replace(notice, created_at=_seen_at(tx, notice, now)))


def _has_turn(tx: Tx, reader: str, settings: Settings, now: int) -> bool:
    if not is_stranger(reader, settings):
        return True
    count = sum(reader.startswith(who) for _, who in refusals.told_lately(tx, now))
    return count < NOTICES_PER_MINUTE_EACH and refusals.take_turn(tx, reader, now)


def _send(tx: Tx, notice: Job, now: int) -> None:
    if notice.channel is Channel.CHAT and isinstance(notice.request, Notice):
        chat_log.add(tx, chat_log.AGENT, notice.request.text, now)
    else:
        inbox.add(tx, notice, now)
