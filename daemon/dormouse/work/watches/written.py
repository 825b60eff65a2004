"""From a watch as its owner writes it to one that can be stored. Pure; every fault is a UsageError."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from urllib.parse import urldefrag, urlsplit

from dormouse.base.clock import DAY, MINUTE
from dormouse.base.errors import UsageError
from dormouse.base.text import encodable, is_url
from dormouse.config.schedules import Once, parse_schedule
from dormouse.nostr.events import clean_text
from dormouse.nostr.keys import parse_pubkey
from dormouse.skills.graph import plain_name
from dormouse.store.agents import MSAT_PER_SAT
from dormouse.work.watches.watch import ACTS, Kind, Watch

MAX_HASHTAGS = 20
MAX_HASHTAG_CHARS = 100
MAX_AUTHORS = 200
MAX_URL_CHARS = 2000
MAX_INSTRUCTION_CHARS = 4000
MAX_EVERY_SECONDS = 31 * DAY
MAX_DAILY_SATS = 10**9
DAILY_SATS = 5000
EVERY_SECONDS = {Kind.HASHTAG: 5 * MINUTE, Kind.AUTHOR: 5 * MINUTE, Kind.FEED: 15 * MINUTE, Kind.HOOK: 0}

_ON_NOTES = ("reply", "react", "repost")
_HOOK_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")


@dataclass(frozen=True, slots=True)
class NewWatch:
    """It has one kind of source, and either `do` or `skill`. A list's entries may each hold several, with commas."""

    hashtags: Sequence[str] = ()
    authors: Sequence[str] = ()
    feed: str | None = None
    hook: str | None = None
    do: str | None = None
    skill: str | None = None
    allow: Sequence[str] | None = None
    every: int | None = None
    schedule: str | None = None
    daily_sats: int | None = None


def checked(new: NewWatch, zone: str, now: int) -> Watch:
    """It has no id and no dates yet."""
    kind, sources = _source(new)
    instruction, skill = _task(new)
    every_seconds, schedule = _timing(new, kind, zone, now)
    daily_sats = DAILY_SATS if new.daily_sats is None else new.daily_sats
    if not 0 <= daily_sats <= MAX_DAILY_SATS:
        raise UsageError(f"The daily budget is from 0 to {MAX_DAILY_SATS:,} sats.")
    allow = _allowed(new.allow, kind)
    return Watch(0, kind, sources, instruction, skill, allow, every_seconds, schedule, daily_sats * MSAT_PER_SAT)


def merged(watch: Watch, changes: NewWatch) -> NewWatch:
    """What `changes` leaves out stays as the watch has it."""
    if changes == NewWatch():
        raise UsageError("Say what to change, with any of the options that adding takes.")
    new, is_hook = changes, watch.kind is Kind.HOOK
    if not (changes.hashtags or changes.authors or changes.feed is not None):
        new = replace(
            new,
            hashtags=watch.sources if watch.kind is Kind.HASHTAG else (),
            authors=watch.sources if watch.kind is Kind.AUTHOR else (),
            feed=watch.sources[0] if watch.kind is Kind.FEED else None,
            hook=watch.sources[0] if is_hook else None,
        )
    if changes.do is None and changes.skill is None:
        new = replace(new, do=watch.instruction, skill=watch.skill)
    if changes.every is None and changes.schedule is None and not is_hook:
        new = replace(new, every=None if watch.schedule else watch.every_seconds, schedule=watch.schedule)
    if changes.allow is None:
        new = replace(new, allow=[word for word in watch.allow if not (new.feed and word in _ON_NOTES)] or ["none"])
    return replace(new, daily_sats=watch.daily_msat // MSAT_PER_SAT) if changes.daily_sats is None else new


def hook_name(text: str) -> str:
    if not _HOOK_NAME.fullmatch(name := text.strip().strip("/").lower()):
        raise UsageError(
            "A hook's name has up to 64 letters, digits, hyphens and underscores, such as ci or new-order."
        )
    return name


def _words(entries: Iterable[str]) -> list[str]:
    return [word for entry in entries for word in re.split(r"[\s,;\ufeff]+", entry) if word]


def _source(new: NewWatch) -> tuple[Kind, tuple[str, ...]]:
    if bool(new.hashtags) + bool(new.authors) + (new.feed is not None) + (new.hook is not None) != 1:
        raise UsageError("A watch has one kind of source: hashtags (--hashtag), authors (--author) or a feed (--feed).")
    if new.hook is not None:
        return Kind.HOOK, (hook_name(new.hook),)
    if new.feed is not None:
        return Kind.FEED, (_feed_address(new.feed),)
    kind, most = (Kind.HASHTAG, MAX_HASHTAGS) if new.hashtags else (Kind.AUTHOR, MAX_AUTHORS)
    if not 1 <= len(words := _words(new.hashtags or new.authors)) <= most:
        raise UsageError(f"A watch has from 1 to {most} {kind}s.")
    return kind, tuple(dict.fromkeys(map(_hashtag if new.hashtags else parse_pubkey, words)))


def _hashtag(word: str) -> str:
    tag = word.lstrip("#\N{FULLWIDTH NUMBER SIGN}").rstrip(".;:!?").lower()  # no client makes those part of a tag
    if not 0 < len(tag) <= MAX_HASHTAG_CHARS or "#" in tag or clean_text(tag) != tag:
        raise UsageError(f"A hashtag is one word of up to {MAX_HASHTAG_CHARS} characters, such as nostr or '#nostr'.")
    return tag


def _feed_address(text: str) -> str:
    url = re.sub(r"(?i)^feed:(//)?", "", text.strip().strip("<>\ufeff"))
    url = url if "://" in url else f"https://{url}"
    if len(url) > MAX_URL_CHARS or not is_url(url):
        raise UsageError("A feed's address is like https://example.com/feed.xml.")
    if "@" in urlsplit(url).netloc:
        raise UsageError("A feed's address cannot hold a user name or password.")
    return urldefrag(url).url


def _task(new: NewWatch) -> tuple[str, str]:
    instruction = clean_text(encodable(new.do or "").replace("\r\n", "\n")).strip()
    skill = encodable(plain_name(new.skill or ""))
    if bool(instruction) == bool(skill):
        raise UsageError("Say what to do with new items: either an instruction (--do) or a skill (--skill).")
    if len(instruction) > MAX_INSTRUCTION_CHARS:
        raise UsageError(f"An instruction has at most {MAX_INSTRUCTION_CHARS:,} characters.")
    return instruction, skill


def _timing(new: NewWatch, kind: Kind, zone: str, now: int) -> tuple[int, str]:
    if new.every is not None and new.schedule:
        raise UsageError("Give either the least time between batches (--every) or their times (--schedule).")
    if new.every is not None and not 1 <= new.every <= MAX_EVERY_SECONDS:
        raise UsageError(f"The time between batches is from 1 to {MAX_EVERY_SECONDS:,} seconds.")
    schedule = parse_schedule(new.schedule, zone, now) if new.schedule else None
    if isinstance(schedule, Once):
        raise UsageError('A watch needs a schedule that repeats, such as "daily at 08:00".')
    return new.every or EVERY_SECONDS[kind], str(schedule or "")


def _allowed(written: Sequence[str] | None, kind: Kind) -> tuple[str, ...]:
    possible = [word for word in ACTS if kind.brings_notes or word not in _ON_NOTES]
    if written is None:  # reading can carry a POST's words out in an address, so it has to be asked for
        return tuple(word for word in possible if word != "read")
    words = {word.lower() for word in _words(written)}
    if words != {"none"} and not (words and words <= set(possible)):
        why = "" if kind.brings_notes else f"A {kind} brings no notes to answer. "
        raise UsageError(f"{why}What you can allow: {', '.join(possible)}, or none.")
    return tuple(word for word in possible if word in words)
