"""Watches as `[[watches]]` tables in a file to spawn from. Their keys are the options of `watch add`. Pure."""

from typing import Any

from dormouse.base.errors import UsageError
from dormouse.work.watches.written import NewWatch, checked

_SHAPE = (
    'Write each watch as [[watches]] on a line, and below it do = "..." and one of hashtag, author and feed, with '
    "every or schedule, allow and daily_sats if wanted."
)
_SOME_MOMENT = 1_000_000_000
_LISTS = {"hashtag": "hashtags", "hashtags": "hashtags", "author": "authors", "authors": "authors", "allow": "allow"}
_PLAIN = {"feed": str, "do": str, "schedule": str, "every": int, "daily_sats": int}


def read_tables(tables: object) -> tuple[NewWatch, ...]:
    if not (isinstance(tables, list) and all(isinstance(table, dict) for table in tables)):
        raise UsageError(_SHAPE)
    return tuple(map(_watch, tables))


def _watch(table: dict[str, Any]) -> NewWatch:
    if "skill" in table:
        raise UsageError("A new agent has no skill for a watch to run. Add the skill, and then use `watch add`.")
    fields: dict[str, Any] = {}
    for key, value in table.items():
        words = value if isinstance(value, list) else [value]
        if key in _LISTS and all(isinstance(word, str) for word in words):
            fields[_LISTS[key]] = [*fields.get(_LISTS[key], ()), *words]
        elif type(value) is _PLAIN.get(key):
            fields[key] = value
        else:
            raise UsageError(_SHAPE)
    if fields.get("allow") == []:
        fields["allow"] = ["none"]
    checked(new := NewWatch(**fields), "UTC", _SOME_MOMENT)  # and again at spawning, when the time zone is settled
    return new
