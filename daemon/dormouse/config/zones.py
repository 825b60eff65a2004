"""Time zones by name, and the one way in which a time is shown to people. Pure."""

from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from dormouse.base.errors import UsageError

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

# People say EST all year and mean the clock on their wall, but the database's EST keeps winter time.
_ZONE_NAMES = {
    "America/New_York": "EST EDT ET",
    "America/Chicago": "CDT CT",
    "America/Denver": "MST MDT MT",
    "America/Los_Angeles": "PST PDT PT",
    "Europe/Berlin": "CEST",
    "Europe/Athens": "EEST",
}
_AMBIGUOUS_ZONES = {
    "CST": "America/Chicago or Asia/Shanghai",
    "BST": "Europe/London or Asia/Dhaka",
    "IST": "Asia/Kolkata, Europe/Dublin or Asia/Jerusalem",
}


def find_zone(text: str) -> str:
    name = text.strip().replace(" ", "_")
    if name.upper() == "UTC":
        return "UTC"
    if places := _AMBIGUOUS_ZONES.get(name.upper()):
        raise UsageError(f"{name.upper()} names several time zones. Write {places}.")
    if place := next((zone for zone, names in _ZONE_NAMES.items() if name.upper() in names.split()), None):
        return place
    try:
        # Read back through the database's own spelling only when need be, since listing it is slow.
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        if spelt := _spellings().get(name.lower()):
            return spelt
    raise UsageError("A time zone is written like Europe/Berlin, America/New_York or UTC.")


@cache
def _spellings() -> dict[str, str]:
    return {zone.lower(): zone for zone in available_timezones()}


def local_time(moment: int, zone: str) -> str:
    """As in "Fri 2027-03-26 09:00 Europe/Berlin", whatever the machine's own zone and language."""
    local = datetime.fromtimestamp(moment, ZoneInfo(zone))
    return f"{WEEKDAYS[local.weekday()][:3].title()} {local:%Y-%m-%d %H:%M} {zone}"
