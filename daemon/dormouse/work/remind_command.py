"""`/remind`: the owner sets, lists, moves and cancels reminders by DM, with no model."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date

from dormouse.base.errors import UsageError
from dormouse.base.text import quoted, shortened
from dormouse.config.date_words import read_delay
from dormouse.config.schedules import NoScheduleError, parse_schedule
from dormouse.store.connection import Effect, Tx
from dormouse.work.mind import reminders

SNOOZE = "10 minutes"
MAX_TIME_WORDS = 10
LISTED_CHARS = 150  # so that all of them fit in one answer

USAGE = """\
Nothing has changed. Write one of:
/remind - lists the reminders and their numbers
/remind TEXT | tomorrow at 9
/remind me in 20 minutes to TEXT
/remind snooze 1 hour - for the latest
/remind move 2 friday at 5pm
/remind cancel 2"""

_LISTING = re.compile(r"(?:list|ls|show)?(?: ?(?:all|reminders))?[.!?]*", re.IGNORECASE)
_REMOVAL = re.compile(r"(?:remove|rm|delete|del|done|cancel):? *(?:reminder *)?#?([0-9]{1,9})[.!]?", re.IGNORECASE)
_MOVE = re.compile(r"snooze\b:? *(?:that\b *)?(.*)|move:? +(#?[0-9]{1,9} .*)", re.IGNORECASE)
_NUMBERED = re.compile(r"#?([0-9]{1,9})(?: +(?![ap]m\b)(.*)|\.?)", re.IGNORECASE)
_OF_A_TIME = re.compile(r"at|on|in|every|each|next|this|last|other|until|[0-9][0-9:./]*", re.IGNORECASE)


def obey(tx: Tx, argument: str, zone: str, now: int) -> tuple[str, Effect | None]:
    """The answer, and the change that makes it true. It only reads."""
    argument = argument.strip()
    if _LISTING.fullmatch(argument):
        lines = [
            f"{each.id}. {quoted(shortened(each.text, LISTED_CHARS))} ({reminders.when_due(each, zone)})"
            + ", written after reading outside text" * each.untrusted
            for each in reminders.every(tx)
        ]
        return "\n".join(lines) or "There are no reminders. Set one with: /remind TEXT | tomorrow at 9", None
    if found := _REMOVAL.fullmatch(argument):
        old = reminders.get(tx, int(found[1]))
        return f"Reminder {old.id} is cancelled: {quoted(old.text)}", lambda tx: reminders.remove(tx, old.id)
    if "|" not in argument and (found := _MOVE.fullmatch(argument)):
        number, when = _read_move(tx, found[1] or found[2] or "")
        new = reminders.moved(tx, number, when, zone, now)
        text = reminders.word_of_move(number, new, zone)
    else:
        new = reminders.drafted(tx, *_read_new(argument, zone, now), zone, now)
        text = f"Reminder {new.id} is set: {quoted(new.text)} ({reminders.when_due(new, zone)})."
    return text, lambda tx: reminders.put(tx, new)


def _read_move(tx: Tx, words: str) -> tuple[int, str]:
    is_delay = read_delay(words.lower().rstrip(".!"), date(2000, 1, 1)) is not None  # "10 minutes" has no number
    found = None if is_delay else _NUMBERED.fullmatch(words)
    number, when = (int(found[1]), found[2]) if found else (reminders.last_sent(tx).id, words)
    return number, re.sub(r"^(?:for|to|until|till) ", "", when or SNOOZE, flags=re.IGNORECASE)


def _read_new(argument: str, zone: str, now: int) -> tuple[str, str]:
    """Its text and its time. Without a bar, the time must be clearly at one end."""
    argument = re.sub(r"^(?:add:?|me)\s+", "", argument, flags=re.IGNORECASE)
    if "|" in argument:
        text, _, when = argument.rpartition("|")
        if not _first_time([when], zone, now) and _first_time([text], zone, now):
            text, when = when, text
    else:
        words = argument.split()
        counts = range(min(len(words), MAX_TIME_WORDS), 0, -1)
        start = _first_time((" ".join(words[:count]) for count in counts), zone, now)
        end = _first_time((" ".join(words[-count:]) for count in counts), zone, now)
        rest = words[len(start.split()) : len(words) - len(end.split())]
        if bool(start) == bool(end) or not rest or _OF_A_TIME.fullmatch(rest[0 if start else -1]):
            raise UsageError(USAGE)
        text, when = " ".join(rest), start or end
    return re.sub(r"^\s*to\s+", "", text), when.rstrip(":")


def _first_time(phrases: Iterable[str], zone: str, now: int) -> str:
    """Raises UsageError for one that is plainly meant as a time, and cannot be one."""
    for phrase in phrases:
        with suppress(NoScheduleError):
            parse_schedule(phrase.rstrip(":"), zone, now, for_reminder=True)
            return phrase
    return ""
