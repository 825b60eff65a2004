"""The days that a report or a part of the ledger covers. They are UTC days, as those of the limits are."""

import calendar
import re
from dataclasses import dataclass
from datetime import date, timedelta

from dormouse.base.clock import DAY
from dormouse.base.errors import UsageError

_EPOCH = date(1970, 1, 1)
_DATE = re.compile(r"([0-9]{4})[-/.]([0-9]{1,2})(?:[-/.]([0-9]{1,2}))?")


@dataclass(frozen=True, slots=True)
class Period:
    first_day: int
    last_day: int  # included

    @property
    def seconds(self) -> range:
        return range(self.first_day * DAY, (self.last_day + 1) * DAY)


def date_of(day: int) -> str:
    return (_EPOCH + timedelta(day)).isoformat()


def month_of(now: int) -> Period:
    return _parse(date_of(now // DAY)[:7])


def chosen(month: str | None, first: str | None, last: str | None, *, born_at: int, now: int) -> Period | None:
    """None if nothing was given. An end that is left out is the agent's first day, or today."""
    if month is not None:
        if first is not None or last is not None:
            raise UsageError("Give a month, or a first and a last day, but not both.")
        return _parse(month, may_be_day=False)
    if first is None and last is None:
        return None
    if first is None:
        last_day = _parse(last or "").last_day
        return Period(min(born_at // DAY, last_day), last_day)
    first_day = _parse(first).first_day
    last_day = max(now // DAY, first_day) if last is None else _parse(last).last_day
    if last_day < first_day:
        raise UsageError(f"The first day, {date_of(first_day)}, is after the last, {date_of(last_day)}. Swap them.")
    return Period(first_day, last_day)


def _parse(text: str, *, may_be_day: bool = True) -> Period:
    """One day, or a whole month."""
    found = _DATE.fullmatch(text.strip())
    try:
        if not found or (found[3] and not may_be_day):
            raise ValueError
        start = date(int(found[1]), int(found[2]), int(found[3] or 1))
    except ValueError:
        wanted = "date. Write it as 2026-03-31, or a month as 2026-03" if may_be_day else "month. Write it as 2026-03"
        raise UsageError(f"{text[:40]!r} is not a {wanted}.") from None
    day = (start - _EPOCH).days
    return Period(day, day if found[3] else day + calendar.monthrange(start.year, start.month)[1] - 1)
