"""`/forget`. Anyone may have their own words erased, even someone who may no longer write."""

import re

from dormouse.config.senders import OPERATOR, is_stranger
from dormouse.config.settings import Settings
from dormouse.jobs import inbox, stages
from dormouse.jobs.job import Command, Job
from dormouse.store import agents, program_calls, traces
from dormouse.store.connection import Tx
from dormouse.work import chat_log
from dormouse.work.buying import claims
from dormouse.work.handlers import state
from dormouse.work.mind import approvals, conversations, reminders

_EVERYTHING = re.compile(r"(?:(?:about|all|everything|it|me|now|please|this|us)\b\W*){0,5}", re.IGNORECASE)


def asks_to_forget_all(job: Job) -> bool:
    request = job.request
    return isinstance(request, Command) and request.name == "forget" and bool(_EVERYTHING.fullmatch(request.argument))


def forget(tx: Tx, job: Job, settings: Settings, now: int) -> None:
    """Erases what its sender wrote before it."""
    earlier = inbox.words_before(tx, job)
    for each in earlier:
        stages.drop(tx, each, settings, now, ("dropped", "its sender sent /forget"))
    erased = len(earlier) + inbox.give_up_missing(tx, job.created_at, job.sender)
    traces.erase_of(tx, job.sender, with_own=not is_stranger(job.sender, settings))
    people = {job.sender}
    if not is_stranger(job.sender, settings):
        people = {OPERATOR, settings.owner.pubkey or OPERATOR}
        chat_log.clear(tx)
        # A private goal has read their notes.
        erased += tx.execute(
            "UPDATE goals SET progress = '', untrusted = 0 WHERE agent = :agent AND private AND progress != ''"
        ).rowcount
        erased += reminders.forget_sent(tx)
        erased += sum(approvals.forget(tx, person) for person in people)
    erased += claims.forget(tx, people)
    for person in people:
        erased += conversations.forget(tx, person) + state.forget(tx, person) + program_calls.forget(tx, person)
        agents.erase_from_snapshots(tx, person)  # even if nothing was left here: a pack may hold what was dropped
    tx.save(at_once=erased > 0)
