"""What a kind 0 says of who someone is. Pure."""

from dataclasses import dataclass

from dormouse.base.text import json_object, one_line
from dormouse.nostr.events import Event, clean_text

MAX_NAME_CHARS = 50


@dataclass(frozen=True, slots=True)
class Profile:
    name: str = ""
    is_bot: bool = False


UNKNOWN = Profile()


def read_profile(event: Event | None) -> Profile:
    if event is None or not (fields := json_object(event.content)):
        return UNKNOWN
    names = (fields.get(key) for key in ("display_name", "name"))
    name = next((each for each in names if isinstance(each, str) and each.strip()), "")
    return Profile(one_line(clean_text(name), MAX_NAME_CHARS), fields.get("bot") in (True, "true"))
