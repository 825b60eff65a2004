"""Finds the time of day in lower-case words such as "tomorrow evening at 7" or "9am every day". Pure."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import time

_PARTS_OF_DAY = {"morning": 9, "afternoon": 15, "evening": 18, "night": 20}
_PART_OF_DAY = rf"(?:^| )(?:in the |at )?({'|'.join(_PARTS_OF_DAY)})(s?)\b"
_CLOCK = (
    r"(?:at |@ ?)?(?:(?:12 )?(?P<name>noon|midday|midnight)"
    r"|(?P<hour>[0-9]{1,2})(?:[:.](?P<minute>[0-9]{2})(?::00)?)? ?(?:(?P<half>[ap])\.?m\.?|o['\u2019]?clock)?)"
)
_LAST_SMALL_HOUR = 4
_LAST_UNLIKELY_HOUR = 6


@dataclass(frozen=True, slots=True)
class Clock:
    time: time
    days_later: int = 0  # "friday night at 1" is on Saturday
    may_be_afternoon: bool = False  # a bare "at 5"


def splits(words: str) -> Iterator[tuple[str, Clock | None]]:
    """Each way to read the words as days and a time. "march 5" has no time, while "friday 5" has."""
    words = re.sub(r"\bthis (?=morning|afternoon|evening)", "today ", words.replace("tonight", "today night"))
    part = ""
    if found := re.search(_PART_OF_DAY, words):
        part, words = found[1], f"{'every ' * bool(found[2])}{words[: found.start()]}{words[found.end() :]}".strip()
        words = re.sub(r"\bevery(?=$| at| [0-9])", "every day", words)
    yield words, Clock(time(_PARTS_OF_DAY[part])) if part else None
    for pattern in (rf"(?:(?P<days>.+?) )??{_CLOCK}", rf"{_CLOCK} (?P<days>.+)"):
        if (found := re.fullmatch(pattern, words)) and (clock := _clock(found, part)):
            yield found["days"] or "", clock


def _clock(found: re.Match[str], part: str) -> Clock | None:
    if found["name"] == "midnight":
        return Clock(time(0), days_later=part == "night" or found["days"] == "today")
    if found["name"]:
        return Clock(time(12))
    hour, minute, half = int(found["hour"]), int(found["minute"] or 0), found["half"]
    if minute > 59 or not (1 <= hour <= 12 if half else hour < 24):
        return None
    if half:
        hour = hour % 12 + 12 * (half == "p")
    elif part and hour <= 12:
        is_early = part == "morning" or (part == "night" and hour % 12 <= _LAST_SMALL_HOUR)
        hour = hour % 12 + 12 * (not is_early)
    is_bare = not (half or part or found["hour"].startswith("0"))
    return Clock(time(hour, minute), part == "night" and hour < 12, is_bare and hour <= _LAST_UNLIKELY_HOUR)
