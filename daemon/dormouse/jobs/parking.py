"""A job that keeps failing is set aside until `dormouse retry`, and its sender and the owner hear of it."""

import json
from collections.abc import Mapping, Sequence

from dormouse.base.clock import DAY
from dormouse.config.identity import Identity
from dormouse.config.senders import NOBODY, OPERATOR, is_stranger, is_watch
from dormouse.jobs import inbox, notices, stages
from dormouse.jobs.job import PROGRAM_CHANNELS, Job, Notice, Stage
from dormouse.plugins.base import MissingPluginError
from dormouse.store import history
from dormouse.store.connection import Tx
from dormouse.store.history import HistoryEntry

MAX_ERRORS = 3
PARKED = (
    "I could not deal with your message, because of a fault on my side. It is kept, and my operator can try it again."
)


def count_error(
    tx: Tx,
    job_id: str,
    description: str,
    trace_id: str,
    identity: Identity,
    now: int,
    *,
    is_final: bool,
    calls: Sequence[Mapping[str, str]] = (),
) -> bool:
    """Returns whether the job will be tried again."""
    if (job := inbox.get(tx, job_id)) is None:
        return False
    tx.save()
    if job.errors + 1 < MAX_ERRORS and not is_final:
        inbox.move(tx, job, Stage.WAITING if job.is_begun else job.stage, errors=job.errors + 1)
        return True
    cost_msat = stages.close_books(tx, job, identity.settings, now, delivered=False)
    if job.sender == NOBODY:  # its next turn is its retry
        inbox.remove(tx, job)
    else:  # its journal stays, so that a retry repeats nothing
        inbox.move(tx, job, Stage.PARKED, error=description)
    what = "parked", description, cost_msat or 0, trace_id
    history.add(tx, HistoryEntry(now, job.kind, job.sender, *what, tools=json.dumps(calls), job_id=job.id))
    if not isinstance(job.request, Notice) and job.sender not in (NOBODY, OPERATOR) and not is_watch(job.sender):
        _tell(tx, job, description, identity, now)
    return False


def hold(tx: Tx, job_id: str, plugin: str, identity: Identity, now: int) -> None:
    """It is parked until the plug-in is there, so that it holds up none of its sender's other jobs."""
    if job := inbox.get(tx, job_id):
        reason = str(MissingPluginError(plugin))
        cost_msat = stages.close_books(tx, job, identity.settings, now, delivered=False)
        inbox.move(tx, job, Stage.PARKED, error=reason)
        history.add(tx, HistoryEntry(now, job.kind, job.sender, "held", reason, cost_msat or 0, job_id=job.id))
        tx.save()


def held_for(tx: Tx, plugin: str) -> list[Job]:
    return inbox.select(tx, "stage = 'parked' AND error = :reason", reason=str(MissingPluginError(plugin)))


def release(tx: Tx, plugin: str) -> int:
    jobs = held_for(tx, plugin)
    for job in jobs:
        inbox.move(tx, job, Stage.RECEIVED, error=None, skipped=None)
    return len(jobs)


def _tell(tx: Tx, job: Job, description: str, identity: Identity, now: int) -> None:
    how = f"{description.rstrip('.')}. `dormouse retry {identity.name}` tries again."
    if not is_stranger(job.sender, identity.settings):
        notices.tell_owner(tx, identity, f"Your message failed, and is parked: {how}", {"event": "parked"}, now)
        return
    if not job.automatic and job.channel not in PROGRAM_CHANNELS:
        notices.tell(tx, job.sender, PARKED, now)
    # Once a day, since any stranger may be able to cause it.
    text = f"Someone's {job.kind} failed, and is parked: {how}"
    notices.tell_owner_once(tx, identity, "parked", str(now // DAY), text, now)
