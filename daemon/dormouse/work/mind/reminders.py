"""The reminders that are set, and the latest that were sent, which can still be snoozed.

A change is first `drafted` or `moved`, which only reads, so that its confirmation can be worded before it is `put`.
"""

from dataclasses import asdict, dataclass, fields, replace

from dormouse.base.clock import HOUR
from dormouse.base.errors import NotFoundError, UsageError
from dormouse.config.schedules import Once, Schedule, next_turn, parse_schedule, timing
from dormouse.nostr.events import clean_text
from dormouse.store import agents
from dormouse.store.connection import Tx
from dormouse.tools.base import ToolError
from dormouse.work.mind.due_dates import DueDateSet

MAX_REMINDERS = 200  # that are still to come
MAX_REMINDER_CHARS = 1000
SENT_KEPT = 20
# For what is done after reading outside text, so that a page can neither fill the list nor ring every minute.
MAX_UNTRUSTED = 50
LEAST_UNTRUSTED_GAP_SECONDS = HOUR

_TURNS_COMPARED = 60  # cron repeats its minutes within so many
_LAST_ID = "last_reminder_id"


@dataclass(frozen=True, slots=True, repr=False)
class Reminder:
    id: int
    text: str
    created_at: int
    schedule: str
    due_at: int | None  # None once it has been sent for the last time
    untrusted: bool = False  # of the text
    sent_at: int | None = None


_SELECT = f"SELECT {', '.join(field.name for field in fields(Reminder))} FROM reminders WHERE agent = :agent"


def _select(tx: Tx, condition: str, **values: int) -> list[Reminder]:
    found = (Reminder(*row) for row in tx.rows(f"{_SELECT} AND {condition}", **values))
    return [replace(each, untrusted=bool(each.untrusted)) for each in found]


def every(tx: Tx) -> list[Reminder]:
    """Those that are still to come, the soonest first."""
    return _select(tx, "due_at NOT NULL ORDER BY due_at, id")


def first(tx: Tx) -> Reminder | None:
    return next(iter(_select(tx, "due_at NOT NULL ORDER BY due_at, id LIMIT 1")), None)


def get(tx: Tx, reminder_id: int) -> Reminder:
    if 0 < reminder_id <= _last_id(tx) and (found := _select(tx, "id = :id", id=reminder_id)):
        return found[0]
    raise NotFoundError(f"There is no reminder {reminder_id}. List the reminders to see their numbers.")


def last_sent(tx: Tx) -> Reminder:
    if found := _select(tx, "sent_at NOT NULL ORDER BY sent_at DESC, id DESC LIMIT 1"):
        return found[0]
    raise NotFoundError("No reminder has been sent lately. Give the number of the one that you mean.")


def when_due(reminder: Reminder, zone: str) -> str:
    return timing(reminder.schedule, reminder.due_at, zone)


def drafted(tx: Tx, text: str, when: str, zone: str, now: int, *, tainted: bool = False) -> Reminder:
    """A new one, or the same one if it is set already. Raises UsageError."""
    text = "\n".join(clean_text(text).strip().splitlines())
    if not 0 < len(text) <= MAX_REMINDER_CHARS:
        raise UsageError(f"A reminder needs between 1 and {MAX_REMINDER_CHARS} characters.")
    return _new(tx, text, _read(when, zone, now, tainted=tainted), now, untrusted=tainted, tainted=tainted)


def moved(tx: Tx, reminder_id: int, when: str, zone: str, now: int, *, tainted: bool = False) -> Reminder:
    """To snooze one that repeats gives a new one for that time, and leaves its schedule alone."""
    old, schedule = get(tx, reminder_id), _read(when, zone, now, tainted=tainted)
    if isinstance(schedule, Once) and not isinstance(parse_schedule(old.schedule), Once):
        return _new(tx, old.text, schedule, now, untrusted=old.untrusted, tainted=tainted)
    if old.due_at is None:
        _check_room(every(tx), tainted=tainted)
    return replace(old, schedule=str(schedule), due_at=schedule.next_after(now))


def word_of_move(reminder_id: int, new: Reminder, zone: str) -> str:
    if new.id == reminder_id:
        return f"Reminder {new.id} is moved: {when_due(new, zone)}."
    return f"Reminder {reminder_id} keeps its schedule, and also comes as reminder {new.id}: {when_due(new, zone)}."


def put(tx: Tx, reminder: Reminder) -> Reminder:
    if reminder.id > _last_id(tx):  # never reused, so that repeating a removal cannot hit another reminder
        agents.set_value(tx, _LAST_ID, reminder.id)
    elif get(tx, reminder.id).text != reminder.text:
        raise UsageError("Another reminder was set at the same moment. Try again.")
    _save(tx, reminder)
    tx.emit(DueDateSet())
    tx.save(at_once=True)  # a revived agent that sees its own confirmation does not set the reminder again
    return reminder


def add_written(tx: Tx, text: str, when: str, zone: str, now: int) -> Reminder:
    return put(tx, drafted(tx, text, when, zone, now))


def remove(tx: Tx, reminder_id: int) -> None:
    tx.execute("DELETE FROM reminders WHERE agent = :agent AND id = :id", id=get(tx, reminder_id).id)
    tx.save(at_once=True)


def mark_sent(tx: Tx, reminder: Reminder, next_at: int | None, now: int) -> None:
    _save(tx, replace(reminder, due_at=next_at, sent_at=now))
    forget_sent(tx, keep=SENT_KEPT)
    tx.save()


def pull_in(tx: Tx, now: int) -> None:
    """A clock that was ahead has left their next turns far off."""
    for each in _select(tx, "due_at > :now AND sent_at > :now", now=now):
        if (due_at := next_turn(parse_schedule(each.schedule), each.due_at or 0, now)) != each.due_at:
            _save(tx, replace(each, due_at=due_at))


def forget_sent(tx: Tx, *, keep: int = 0) -> int:
    """Erases those that will not come again. Returns how many there were."""
    return tx.execute(
        "DELETE FROM reminders WHERE agent = :agent AND id IN (SELECT id FROM reminders WHERE agent = :agent "
        "AND due_at IS NULL ORDER BY sent_at DESC, id DESC LIMIT -1 OFFSET :keep)",
        keep=keep,
    ).rowcount


def _save(tx: Tx, reminder: Reminder) -> None:
    tx.insert("reminders", asdict(reminder), on_conflict="REPLACE")


def _last_id(tx: Tx) -> int:
    return int(agents.get_value(tx, _LAST_ID) or 0)


def _read(when: str, zone: str, now: int, *, tainted: bool) -> Schedule:
    schedule = parse_schedule(when, zone, now, for_reminder=True)
    turn = schedule.next_after(now)
    for _ in range(_TURNS_COMPARED * tainted):
        if not (turn and (following := schedule.next_after(turn))):
            break
        if following - turn < LEAST_UNTRUSTED_GAP_SECONDS:
            raise ToolError.fixed("After outside text a reminder can repeat at most hourly. The owner can use /remind.")
        turn = following
    return schedule


def _new(tx: Tx, text: str, schedule: Schedule, now: int, *, untrusted: bool, tainted: bool) -> Reminder:
    waiting = every(tx)
    for each in waiting:
        if (each.text, each.schedule) == (text, str(schedule)):
            return replace(each, untrusted=each.untrusted and untrusted)
    _check_room(waiting, tainted=tainted)
    return Reminder(_last_id(tx) + 1, text, now, str(schedule), schedule.next_after(now), untrusted)


def _check_room(waiting: list[Reminder], *, tainted: bool) -> None:
    if len(waiting) >= MAX_REMINDERS:
        raise UsageError(f"An agent has at most {MAX_REMINDERS} reminders. Remove one first.")
    if tainted and sum(each.untrusted for each in waiting) >= MAX_UNTRUSTED:
        raise ToolError.fixed(f"{MAX_UNTRUSTED} reminders from outside text wait already. The owner can use /remind.")
