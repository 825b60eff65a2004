"""Makes jobs of the items that wait. A watch's next batch begins only when its last has ended."""

from collections.abc import Callable, Sequence

from dormouse.jobs import inbox
from dormouse.jobs.job import Channel, Job, WatchBatch
from dormouse.skills.nesting import is_paid
from dormouse.store.connection import Tx
from dormouse.work.skills import skills
from dormouse.work.watches import items, skill_inputs, watches
from dormouse.work.watches.watch import Watch

MAX_ITEMS = 30
MAX_CHARS = 16_000
PAST_A_TURN = "more came than one scheduled batch holds"
DROPPED = "their batch was dropped from the inbox"


def fitting(waiting: Sequence[tuple[int, int]]) -> list[int]:
    """From numbers and sizes, the first numbers that fit in a batch. That is at least one."""
    numbers: list[int] = []
    room = MAX_CHARS
    for number, size in waiting[:MAX_ITEMS]:
        if (room := room - size) < 0 and numbers:
            break
        numbers.append(number)
    return numbers


def begin_due(tx: Tx, now: int, is_read: Callable[[Watch], bool]) -> list[int]:
    """Returns the times at which there will be more to do. A scheduled batch waits until its source `is_read`."""
    dates = []
    for watch in watches.every(tx):
        items.skip(tx, watch, DROPPED, "job NOT NULL AND job NOT IN (SELECT id FROM inbox WHERE agent = :agent)")
        if inbox.next_from(tx, watch.sender):
            continue
        following, waiting = watches.next_batch_at(watch, now), items.unbatched(tx, watch)
        next_at = min(watch.next_at, following)  # a clock that was ahead may have left it far off
        if next_at <= now and (is_read(watch) if watch.schedule else waiting):
            _begin(tx, watch, waiting, now)
            next_at = following
        watches.update(tx, watch, next_at=next_at)
        if next_at > now and (watch.schedule or waiting):
            dates.append(next_at)
    return dates


def _begin(tx: Tx, watch: Watch, waiting: Sequence[tuple[int, int]], now: int) -> None:
    """At a set time it takes the newest, since what is left over would be stale by the next."""
    numbers = fitting(waiting[::-1])[::-1] if watch.schedule else fitting(waiting)
    library = skills.library(tx)
    skill = library.called(watch.skill) if watch.skill else None
    thinks = is_paid(skill, library) if skill else not watch.skill
    is_whole = not watch.skill or (skill and skill_inputs.takes_batches(skill))
    for part in filter(None, [numbers] if is_whole else [[number] for number in numbers]):
        job = Job(f"watch-{watch.id}-{part[0]}", Channel.WATCH, watch.sender, now, WatchBatch(watch.id), thinks)
        inbox.add(tx, job, now)
        items.give_to(tx, watch, job.id, part)
    if watch.schedule:
        items.skip(tx, watch, PAST_A_TURN, "job IS NULL")
