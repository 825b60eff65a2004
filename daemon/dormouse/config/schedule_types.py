"""The kinds of schedule. `str` of each is what is stored, and reads back the same at any later time. Pure.

A time that summer time skips falls later that day, and one that it repeats falls once.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from dormouse.base.clock import DAY, HOUR, MINUTE
from dormouse.config.zones import WEEKDAYS

UNITS = {"week": 7 * DAY, "day": DAY, "hour": HOUR, "minute": MINUTE}
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


@dataclass(frozen=True, slots=True)
class Every:
    seconds: int

    def next_after(self, moment: int) -> int:
        return moment + self.seconds

    def __str__(self) -> str:
        unit = next(name for name, seconds in UNITS.items() if self.seconds % seconds == 0)
        count = self.seconds // UNITS[unit]
        return f"every {unit}" if count == 1 else f"every {count} {unit}s"


@dataclass(frozen=True, slots=True)
class At:
    weekdays: frozenset[int]
    clock_time: time
    zone: str

    def next_after(self, moment: int) -> int:
        today = day_of(moment, self.zone)
        days = (today + timedelta(days=ahead) for ahead in range(9))
        return _first_after(moment, (day for day in days if day.weekday() in self.weekdays), self.clock_time, self.zone)

    def __str__(self) -> str:
        days = "daily" if len(self.weekdays) == 7 else ", ".join(WEEKDAYS[day][:3] for day in sorted(self.weekdays))
        return f"{days} at {self.clock_time:%H:%M} {self.zone}"


@dataclass(frozen=True, slots=True)
class OnDay:
    """A day of each month, or of one month in each year. A month that is too short has it on its last day."""

    day: int
    clock_time: time
    zone: str
    month: int | None = None

    def next_after(self, moment: int) -> int:
        year = day_of(moment, self.zone).year
        months = [self.month] if self.month else range(1, 13)
        days = (self._day_in(each, month) for each in (year, year + 1) for month in months)
        return _first_after(moment, days, self.clock_time, self.zone)

    def _day_in(self, year: int, month: int) -> date:
        last = date(year + month // 12, month % 12 + 1, 1) - timedelta(days=1)
        return last.replace(day=min(self.day, last.day))

    def __str__(self) -> str:
        suffix = {1: "st", 21: "st", 31: "st", 2: "nd", 22: "nd", 3: "rd", 23: "rd"}.get(self.day, "th")
        days = f"yearly on {self.day} {MONTHS[self.month - 1]}" if self.month else f"monthly on the {self.day}{suffix}"
        return f"{days} at {self.clock_time:%H:%M} {self.zone}"


@dataclass(frozen=True, slots=True)
class Cron:
    fields: str
    zone: str

    def next_after(self, moment: int) -> int | None:
        """Raises CronSimError for fields that are no cron."""
        from cronsim import CronSim

        start = datetime.fromtimestamp(moment, ZoneInfo(self.zone))
        # In the hour that is repeated, the library may begin with a time from the first pass.
        return next((int(at.timestamp()) for at in CronSim(self.fields, start) if at.timestamp() > moment), None)

    def __str__(self) -> str:
        return f"cron {self.fields} {self.zone}"


@dataclass(frozen=True, slots=True)
class Once:
    at: int
    zone: str

    def next_after(self, moment: int) -> int | None:
        return self.at if self.at > moment else None

    def __str__(self) -> str:
        local = datetime.fromtimestamp(self.at, ZoneInfo(self.zone))
        local = local if local.fold else local.replace(tzinfo=None)  # only the offset tells a repeated hour apart
        return f"once at {local.isoformat(' ', 'seconds' if local.second else 'minutes')} {self.zone}"


Schedule = Every | At | OnDay | Cron | Once


def day_of(moment: int, zone: str) -> date:
    return datetime.fromtimestamp(moment, ZoneInfo(zone)).date()


def moment_of(day: date, clock_time: time, zone: str) -> int:
    return int(datetime.combine(day, clock_time, ZoneInfo(zone)).timestamp())


def _first_after(moment: int, days: Iterable[date], clock_time: time, zone: str) -> int:
    return next(found for day in days if (found := moment_of(day, clock_time, zone)) > moment)
