"""Messages that call for no answer. They become no job, and the history says why."""

from dormouse.base.clock import DAY, is_past
from dormouse.jobs.job import Job, Message
from dormouse.store import agents, history
from dormouse.store.connection import Tx
from dormouse.store.history import HistoryEntry

MAX_AHEAD_SECONDS = DAY
IS_NOTICE = "is_notice"
"""In a message's address. Another agent's canned notice is never answered, or two could trade them for ever."""


def why_ignored(job: Job, now: int) -> str | None:
    if job.address.get(IS_NOTICE):
        return "another agent's automatic notice"
    if is_past(job.expires_at, now):
        return "it had expired when it arrived"
    if job.created_at > now + MAX_AHEAD_SECONDS:
        return "it is dated more than a day ahead"
    return "it has no text" if job.request == Message("") and not job.address.get("files") else None


def ignores(tx: Tx, job: Job, now: int) -> bool:
    """It does not count as seen: snapshots would fill with such, and one dated ahead may yet be answered."""
    if not (reason := why_ignored(job, now)):
        return False
    is_taken = tx.value("SELECT 1 FROM seen WHERE agent = :agent AND id = :id", id=job.id)  # before it expired
    if not is_taken and job.created_at >= agents.load(tx).horizon:
        history.add_once(tx, HistoryEntry(now, job.kind, job.sender, "ignored", reason, job_id=job.id))
    return True
