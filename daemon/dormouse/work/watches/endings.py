"""The ways in which a batch ends, and what each does to its watch's items and counts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dormouse.base.clock import DAY, MINUTE
from dormouse.base.text import one_line
from dormouse.books import ledger
from dormouse.books.limits import Refusal, today
from dormouse.config.identity import Identity
from dormouse.jobs import inbox, notices
from dormouse.jobs.job import Job
from dormouse.jobs.seams import Outcome
from dormouse.store import agents
from dormouse.store.connection import Effect, Tx
from dormouse.work.watches import items, watches
from dormouse.work.watches.showing import line_of
from dormouse.work.watches.watch import Item, Kind, Watch

QUOTED_CHARS = 300  # of a POST that was skipped, for the owner
MAX_REASON_CHARS = 300
ALLOWANCE_REST_SECONDS = 5 * MINUTE  # unlike a watch's own budget, the allowance of all grows with a payment


@dataclass(frozen=True, slots=True, repr=False)
class Batch:
    job: Job
    watch: Watch
    items: Sequence[Item]
    clock: Callable[[], int]


def handled(batch: Batch) -> Effect:
    def mark(tx: Tx, watch: Watch) -> None:
        items.mark_handled(tx, watch, batch.job.id, len(batch.items))

    return _ending(batch, mark, is_booked=batch.job.thinks)


def skipped(batch: Batch, reason: str) -> Outcome:
    """Whoever sent a POST was told that it is accepted, so the owner is given its start."""
    label, reason, text = batch.watch.label, one_line(reason, MAX_REASON_CHARS).rstrip("."), ""
    if batch.watch.kind is Kind.HOOK:
        lines = "\n".join(line_of(item, QUOTED_CHARS) for item in batch.items)
        text = f"I skipped what was sent to {label}, because {reason}. In its sender's words:\n{lines}"
    effect = _ending(batch, lambda tx, watch: items.skip(tx, watch, reason, "job = :job", job=batch.job.id))
    return Outcome("skipped", f"{label}: {reason}", text, effect)


def out_of_budget(batch: Batch, refusal: Refusal) -> Outcome:
    """All the notes that wait are skipped too. Were they kept, one flood would cost the next days' budgets as well."""

    def skip_all(tx: Tx, watch: Watch) -> None:
        until = (today(agents.load(tx), batch.clock()) + 1) * DAY
        if refusal is Refusal.WATCHES_LIMIT:
            until = min(until, batch.clock() + ALLOWANCE_REST_SECONDS)
        watches.update(tx, watch, spent_until=until)
        items.skip(tx, watch, refusal, "1")
        for other in inbox.of_sender(tx, watch.sender):
            if other.id != batch.job.id and not other.is_begun:
                inbox.remove(tx, other)

    return Outcome("skipped", f"{batch.watch.label}: {refusal}", effect=_ending(batch, skip_all))


def failed(tx: Tx, job: Job, watch: Watch, identity: Identity, now: int) -> None:
    """A POST stays parked for `dormouse retry`. Anyone can write a note that fails, so those must not pile up."""
    if watch.kind is Kind.HOOK:
        text = f"A POST to {watch.label} failed, and is kept. `dormouse retry {identity.name}` tries again."
        notices.tell_owner_once(tx, identity, "hook failed", str(now // DAY), text, now)
    else:
        items.skip(tx, watch, "their batch failed, as `dormouse history` shows", "job = :job", job=job.id)
        inbox.remove(tx, job)
    tx.emit(items.ItemsChanged())


def tell_of_wait(tx: Tx, watch: Watch, refusal: Refusal, identity: Identity, now: int) -> None:
    cure = "its --daily-sats" if refusal is Refusal.WATCH_BUDGET else "my balance or limits.daily_sats"
    text = f"POSTs to {watch.label} wait, because {refusal}. I try again at 00:00 UTC, or when you raise {cure}."
    notices.tell_owner_once(tx, identity, "hook budget", str(now // DAY), text, now)


def _ending(batch: Batch, change: Callable[[Tx, Watch], None], *, is_booked: bool = False) -> Effect:
    """A job that `is_booked` as a tick counts towards the day's number by that."""

    def end(tx: Tx) -> None:
        if watch := watches.get(tx, batch.watch.id):
            change(tx, watch)
            if not watch.schedule:  # from its end, since it may have waited
                watches.update(tx, watch, next_at=watches.next_batch_at(watch, batch.clock()))
        if not is_booked:
            ledger.tally(tx, today(agents.load(tx), batch.clock()), batch.job.sender, ticks=1, msat=0)
        tx.emit(items.ItemsChanged())
        tx.save(at_once=True)  # or a revived agent would pay for the batch again

    return end
