"""Reads one day, such as "tomorrow" or "3 march", or one delay, such as "in an hour", from lower-case words. Pure.

dateparser reads written dates and amounts. It makes a date of nearly anything ("may", "the 1st" as January) and takes
25 MiB, so it gets only words that have the shape of one of those, and none of the commonest.
"""

import re
from datetime import date, datetime, time, timedelta

from dormouse.base.errors import UsageError
from dormouse.config.schedule_types import MONTHS
from dormouse.config.zones import WEEKDAYS

MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    r"|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY = r"(?:the )?[0-9]{1,2}(?:st|nd|rd|th|\.)?"
_WRITTEN = rf"(?P<day_and_month>{_DAY}[ -]?(?:of )?{MONTH}|{MONTH} ?{_DAY})(?:[ -](?P<year>[0-9]{{4}}))?"
YEAR_FIRST = r"([0-9]{4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})"
_YEAR_LAST = r"([0-9]{1,2})(?:[-/]|\.(?=[0-9]+\.))([0-9]{1,2})(?:[-/.]([0-9]{4}|[0-9]{2})|\.)?"
_DAYS_AHEAD = {"yesterday": -1, "today": 0, "tomorrow": 1, "tmrw": 1, "day after tomorrow": 2, "next week": 7}
_DIGIT = "one|two|three|four|five|six|seven|eight|nine"
_AMOUNT = (
    rf"(?:[0-9]{{1,5}}(?:\.[0-9]{{1,2}})? ?|(?:an?|{_DIGIT}|ten|eleven|twelve|(?:thir|four|fif|six|seven|eigh|nine)teen"
    rf"|(?:twen|thir|for|fif|six|seven|eigh|nine)ty(?:[ -](?:{_DIGIT}))?) )"
)
_UNITS = {
    "seconds": "s|secs?|seconds?",
    "minutes": "m|mins?|minutes?",
    "hours": "h|hrs?|hours?",
    "days": "d|days?",
    "weeks": "w|wks?|weeks?",
    "months": "months?",
    "years": "years?",
}
_PART = rf"({_AMOUNT})({'|'.join(_UNITS.values())})(?![a-z])(?: and | )?"
_IDIOMS = {"half an hour": "30 minutes", "an hour and a half": "90 minutes", "a quarter of an hour": "15 minutes"}


class WrongTimeError(UsageError):
    """The words are sound, and would have done on another day."""


def weekday_of(word: str) -> int | None:
    stem = word.removesuffix(".").removesuffix("s")
    return next((index for index, name in enumerate(WEEKDAYS) if len(stem) >= 3 and name.startswith(stem)), None)


def read_day(words: str, today: date | None) -> date | None:
    """None if the words name no day. Without a year they name the next such day."""
    if (ahead := _DAYS_AHEAD.get(words.removeprefix("the "))) is not None:
        return known(today) + timedelta(days=ahead)
    first, _, rest = words.partition(" ")
    weekday = weekday_of(first)
    try:
        day = _read_date(words if weekday is None else rest, today)
    except ValueError:
        raise UsageError("The calendar has no such date.") from None
    if day and weekday not in (None, day.weekday()):
        raise WrongTimeError(f"{day} is a {WEEKDAYS[day.weekday()].title()}. Correct the date, or leave out the day.")
    return day


def read_day_of_year(words: str) -> tuple[int, int] | None:
    """The day and the month, read without the library, since a stored schedule holds them."""
    found = re.fullmatch(_WRITTEN, words)
    if not found or found["year"]:
        return None
    day, month = int(re.findall("[0-9]+", words)[0]), MONTHS.index(re.findall(MONTH, words)[0][:3]) + 1
    try:
        return date(2000, month, day).day, month
    except ValueError:
        raise UsageError("The calendar has no such date.") from None


def read_delay(words: str, today: date | None) -> timedelta | date | None:
    """Of words such as "2 hours and 15 minutes". Whole days give a date, since not every day has 24 hours."""
    words = _IDIOMS.get(words, words)
    if not re.fullmatch(f"(?:{_PART}){{1,4}}", words):
        return None
    parts = [(amount.strip(), _unit_of(unit)) for amount, unit in re.findall(_PART, words)]
    amounts = {unit: amount for amount, unit in parts}
    if len(amounts) < len(parts):
        return None
    start = datetime.combine(known(today), time())
    if amounts.keys().isdisjoint({"months", "years"}) and all(amount[0].isdigit() for amount in amounts.values()):
        end: datetime | None = start + timedelta(**{unit: float(amount) for unit, amount in amounts.items()})
    else:
        end = _ask_library("in " + " ".join(f"{amount} {unit}" for amount, unit in parts), start)
    if end is None:
        return None
    is_whole_days = end.time() == time() and amounts.keys().isdisjoint({"seconds", "minutes", "hours"})
    return end.date() if is_whole_days else end - start


def known(today: date | None) -> date:
    if today is None:
        raise NeedsTodayError
    return today


class NeedsTodayError(UsageError):
    def __init__(self) -> None:
        super().__init__(
            "That would mean another time whenever it is read. Write a schedule that repeats, "
            'or a whole date like "2031-03-26 09:00".'
        )


def _unit_of(word: str) -> str:
    return next(unit for unit, spellings in _UNITS.items() if re.fullmatch(spellings, word))


def _read_date(words: str, today: date | None) -> date | None:
    """Raises ValueError for a date that does not exist."""
    if found := re.fullmatch(YEAR_FIRST, words):
        return date(*map(int, found.groups()))
    if found := re.fullmatch(_YEAR_LAST, words):
        month, day = sorted((int(found[1]), int(found[2])))
        if 0 < month < day <= 12:
            one, other = f"{day} {MONTHS[month - 1].title()}", f"{month} {MONTHS[day - 1].title()}"
            raise UsageError(f"That date could be {one} or {other}. Write the month's name, or YYYY-MM-DD.")
        if found[3] and len(found[3]) < 4:
            raise UsageError("Write the year with four digits.")
        return _read_written(f"{day} {MONTHS[date(2000, month, day).month - 1]}", found[3], today)
    if found := re.fullmatch(_WRITTEN, words):
        return _read_written(found["day_and_month"].replace("-", " "), found["year"], today)
    return None


def _read_written(day_and_month: str, year: str | None, today: date | None) -> date:
    """The library is always given a year, or it would take the 32 of "march 32" for one."""
    first = date(int(year), 1, 1) if year else known(today)
    for each in range(first.year, first.year + (1 if year else 9)):  # as far as 29 February can be
        found = _ask_library(f"{day_and_month} {each:04}", datetime.combine(first, time()))
        if found and found.year == each and found.date() >= first:
            return found.date()
    raise ValueError


def _ask_library(words: str, start: datetime) -> datetime | None:
    import dateparser

    found: datetime | None = dateparser.parse(
        words, languages=["en"], settings={"RELATIVE_BASE": start, "TIMEZONE": "UTC", "STRICT_PARSING": True}
    )
    return found and found.replace(tzinfo=None)
