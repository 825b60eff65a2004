"""Reads a schedule from words such as "mon-fri at 9", "every 6 hours", "tomorrow at noon" or cron. Pure."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from dormouse.base.errors import UsageError
from dormouse.config import clock_words, date_words
from dormouse.config.clock_words import Clock
from dormouse.config.date_words import NeedsTodayError, WrongTimeError, known, weekday_of
from dormouse.config.schedule_types import UNITS, Cron, OnDay, day_of, moment_of
from dormouse.config.schedule_types import At as At
from dormouse.config.schedule_types import Every as Every
from dormouse.config.schedule_types import Once as Once
from dormouse.config.schedule_types import Schedule as Schedule
from dormouse.config.zones import find_zone, local_time

MAX_SCHEDULE_CHARS = 200
YEARS = range(1971, 2200)
EXAMPLES = '"tomorrow at 9", "in 90 minutes", "3 march", "daily at 08:00", "mon-fri at 9", "every 6 hours" or cron'

_SOME_MOMENT = 1_000_000_000
_USUAL_CLOCK = Clock(time(9))
_WEEK = frozenset(range(7))
_GROUPS = {"daily": _WEEK, "day": _WEEK, "everyday": _WEEK, "weekday": range(5), "workday": range(5), "weekend": (5, 6)}
_ALIASES = {"hourly": "every hour", "daily": "every day", "weekly": "every week", "every half hour": "every 30 minutes"}
_CRON_NAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_PLACES = {"first": "#1", "second": "#2", "third": "#3", "fourth": "#4", "last": "l"}
_INTERVAL = r"every (?:([1-9][0-9]{0,3}|other) ?)?(?:(minute|min|hour|hr|day|week)s?|([mhdw]))"
_CRON = r"(?:cron:? )?((?:[0-9*][0-9*,/-]* ){2}[0-9*l][0-9*,/lw-]*(?: [0-9a-z*,/#-]+){2}(?: [0-9*][0-9*,/-]*)?)"
_ISO = r"(?:at |on )?([0-9]{4}-[0-9]{2}-[0-9]{2}[t ][0-9]{2}:[0-9]{2}(?::[0-9.]{2,9})?(?:z|[+-][0-9:]{2,5})?)"
_MONTHLY = r"(?:monthly|(?:of )?every month)"
_DAY_OF_MONTH = r"(?:on )?(?:the )?(?:(?:day )?([0-9]{1,2})(?:st|nd|rd|th)?|(first|last|end))(?: (\w+))??"


class NoScheduleError(UsageError):
    """The words are no schedule at all, as against one with a fault."""


def parse_schedule(
    text: str, default_zone: str = "UTC", now: int | None = None, *, for_reminder: bool = False
) -> Schedule:
    """Given `now`, it refuses a time that has passed. Without, it reads only what means the same at any time.

    `for_reminder` reads "friday" and "20 minutes" as a person means them there: as one time.
    """
    if len(written := " ".join(text.split()).strip("\ufeff\"'`\u201c\u201d !")) > MAX_SCHEDULE_CHARS:
        raise NoScheduleError(f"A schedule has at most {MAX_SCHEDULE_CHARS} characters. Write one like {EXAMPLES}.")
    if not re.search(r"[0-9]\.[0-9]+\.$", written):  # the last dot makes "5.10." a date
        written = written.rstrip(". ")
    schedule = _read_with_zone(written, _Reader(default_zone, now, for_reminder))
    if schedule is None:
        raise NoScheduleError(f"Write a schedule like {EXAMPLES}.")
    if isinstance(schedule, Once) and now is not None and schedule.at <= now:
        asked, present = local_time(schedule.at, schedule.zone), local_time(now, schedule.zone)
        raise WrongTimeError(f"{asked} has passed: it is now {present}. Give a later time.")
    return schedule


def check_schedule(text: str) -> None:
    """For words that are read again when they are used, in a zone and at a time that are not known yet."""
    with suppress(WrongTimeError):
        parse_schedule(text, now=_SOME_MOMENT)


def next_turn(schedule: Schedule, due_at: int, now: int) -> int | None:
    """When it is due from now on, given the turn that it waited for. None once it has ended."""
    following = schedule.next_after(now)
    if due_at <= now:  # an interval keeps its grid, so that lateness never adds up
        return now + schedule.seconds - (now - due_at) % schedule.seconds if isinstance(schedule, Every) else following
    return min(due_at, following or due_at)  # it may have been left far off by a clock that was ahead


def timing(stored: str | None, due_at: int | None, zone: str) -> str:
    """A stored schedule and its next time, as every list and confirmation words them. `zone` is the owner's."""
    if not due_at:
        return f"{stored}, ended"
    repeats = stored and not stored.startswith("once ")
    return f"{stored}, next {local_time(due_at, zone)}" if repeats else f"once, {local_time(due_at, zone)}"


def _read_with_zone(written: str, reader: "_Reader") -> Schedule | None:
    if schedule := reader.read(written):
        return schedule
    rest, _, last = written.rpartition(" ")
    rest = re.sub(r" in$", "", rest, flags=re.IGNORECASE)
    try:
        reader = replace(reader, zone=find_zone(last.strip("()")))
    except UsageError as error:
        if re.search(r"[0-9]", rest) and last[:1].isalpha() and not isinstance(reader.read(rest), Every | None):
            raise NoScheduleError(f"The last word is not understood. {error}") from None
        return None
    return reader.read(rest)


@dataclass(frozen=True, slots=True)
class _Reader:
    """Each method returns None for words that are not of its kind."""

    zone: str
    now: int | None
    for_reminder: bool

    @property
    def today(self) -> date | None:
        return None if self.now is None else day_of(self.now, self.zone)

    def read(self, written: str) -> Schedule | None:
        if cron := self._cron(written.lower()):
            return cron
        words = " ".join(re.sub(r"\beach\b", "every", written.lower()).replace(",", " ").split())
        if found := re.fullmatch(_INTERVAL, _ALIASES.get(words, words)):
            unit = next(seconds for name, seconds in UNITS.items() if name[0] == (found[2] or found[3])[0])
            return Every((2 if found[1] == "other" else int(found[1] or 1)) * unit)
        if words.startswith("once ") and not words.startswith("once a "):
            return replace(self, for_reminder=True).read(words.removeprefix("once "))
        if found := re.fullmatch(_ISO, words):
            return self._iso(found[1])
        for days, clock in () if words.isdigit() else clock_words.splits(words):
            if schedule := self._once(days, clock) or self._repeating(days, clock):
                return schedule
        return None

    def _cron(self, words: str) -> Cron | None:
        if not (found := re.fullmatch(_CRON, _CRON_NAMES.get(words, words))) or re.search(r"\b[ap]m\b|\bat\b", words):
            return None
        from cronsim import CronSimError

        if len(found[1].split()) != 5:
            raise UsageError('Cron has five fields, like "0 9 * * 1-5", and none for seconds.')
        try:
            if (cron := Cron(found[1], self.zone)).next_after(_SOME_MOMENT):
                return cron
        except CronSimError as error:
            raise UsageError(f'{error} in that cron schedule. Write one like "0 9 * * 1-5".') from None
        raise UsageError("That cron schedule names no day that exists.")

    def _iso(self, words: str) -> Once:
        try:
            moment = datetime.fromisoformat(words.upper())
        except ValueError:
            raise UsageError("The calendar has no such date and time.") from None
        _check_year(moment)
        return Once(int(moment.replace(tzinfo=moment.tzinfo or ZoneInfo(self.zone)).timestamp()), self.zone)

    def _once(self, days: str, clock: Clock | None) -> Once | None:
        days = days.removeprefix("on ")
        if clock and clock.may_be_afternoon and not re.fullmatch(date_words.YEAR_FIRST, days):
            clock = Clock(clock.time.replace(hour=clock.time.hour + 12))
        if day := date_words.read_day(days, self.today):
            return self._on(day, clock or _USUAL_CLOCK)
        if days == "next month":
            days, clock = "in 1 month", clock or _USUAL_CLOCK
        amount = re.sub(r"^(?:in|after) | (?:from now|later)$", "", days)
        if (amount != days or self.for_reminder) and (delay := date_words.read_delay(amount, self.today)) is not None:
            return self._after(delay, clock)
        return self._coming(days, clock)

    def _on(self, day: date, clock: Clock) -> Once:
        _check_year(day)
        return Once(moment_of(day + timedelta(days=clock.days_later), clock.time, self.zone), self.zone)

    def _after(self, delay: timedelta | date, clock: Clock | None) -> Once | None:
        now = self._known_now()
        if isinstance(delay, date):
            return self._on(delay, clock or Clock(datetime.fromtimestamp(now, ZoneInfo(self.zone)).time()))
        _check_year(known(self.today) + delay)
        return None if clock else Once(now + int(delay.total_seconds()), self.zone)

    def _coming(self, days: str, clock: Clock | None) -> Once | None:
        """The next of something that repeats: "at 9", "next friday" and, for a reminder, "friday" and "the 1st"."""
        which, _, name = days.rpartition(" ")
        is_weekday = weekday_of(name) is not None and not name.endswith("days")
        if not days and clock:
            schedule = self._repeating("daily", clock)
        elif is_weekday and (which in ("this", "next", "this coming") or (self.for_reminder and not which)):
            schedule = self._repeating(name, clock)
        elif self.for_reminder and not re.search("monthly|every", days):
            schedule = self._monthly(days, clock or _USUAL_CLOCK)
        else:
            return None
        if schedule is None:
            return None
        start = self._known_now()
        if which == "next":  # never today
            start = moment_of(known(self.today) + timedelta(days=1), time(), self.zone) - 1
        return Once(at, self.zone) if (at := schedule.next_after(start)) else None

    def _repeating(self, days: str, given: Clock | None) -> Schedule | None:
        clock = given or _USUAL_CLOCK
        named = re.sub(r"^(?:(?:every week|weekly) )?(?:every |on )*", "", days)
        if weekdays := _weekdays(named):
            return At(frozenset((day + clock.days_later) % 7 for day in weekdays), clock.time, self.zone)
        yearly = re.sub(r"^(?:yearly|annually|every year|every)(?: on)? |^on | (?:yearly|every year)$", "", days)
        if re.search("yearly|annually|every", days) and (found := date_words.read_day_of_year(yearly)):
            return OnDay(found[0], clock.time, self.zone, month=found[1])
        return self._monthly(days, clock)

    def _monthly(self, days: str, clock: Clock) -> OnDay | Cron | None:
        if re.fullmatch(_MONTHLY, days):
            return OnDay(1, clock.time, self.zone)
        day = re.sub(rf"^{_MONTHLY} | {_MONTHLY}$|^every (?=.* of )| of (?:the )?month$", "", days)
        found = re.fullmatch(_DAY_OF_MONTH, day)
        if found and found[3] in (None, "day") and (day != days or re.search(r"[0-9](?:st|nd|rd|th)$", day)):
            number = int(found[1]) if found[1] else 1 if found[2] == "first" else 31
            return OnDay(number, clock.time, self.zone) if 1 <= number <= 31 else None
        place, _, name = day.removeprefix("on ").removeprefix("the ").partition(" ")
        if day != days and place in _PLACES and (weekday := weekday_of(name)) is not None:
            return Cron(f"{clock.time.minute} {clock.time.hour} * * {(weekday + 1) % 7}{_PLACES[place]}", self.zone)
        return None

    def _known_now(self) -> int:
        if self.now is None:
            raise NeedsTodayError
        return self.now


def _check_year(day: date) -> None:
    if day.year not in YEARS:
        raise UsageError(f"A date must lie between {YEARS[0]} and {YEARS[-1]}.")


def _weekdays(text: str) -> frozenset[int]:
    days: set[int] = set()
    for word in re.sub(r" ?[-\u2013] ?| (?:to|through|thru) ", "-", re.sub(r" and |[&/]", " ", text)).split():
        start, is_range, end = word.partition("-")
        first, last = weekday_of(start), weekday_of(end if is_range else start)
        if first is not None and last is not None:
            days.update((first + ahead) % 7 for ahead in range((last - first) % 7 + 1))
        elif group := _GROUPS.get(word.removesuffix("s")):
            days.update(group)
        else:
            return frozenset()
    return frozenset(days)
