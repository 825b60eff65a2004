"""`/memory`: the owner lists, searches, adds, corrects and deletes notes by DM."""

import re

from dormouse.base.errors import UsageError
from dormouse.base.text import quoted, shortened
from dormouse.config.settings import Settings
from dormouse.store.connection import Effect
from dormouse.store.database import AgentStore
from dormouse.work.mind import note_keeping, notes
from dormouse.work.mind.note_keeping import KeptNote, Reach
from dormouse.work.search.searcher import Searcher

PAGE_NOTES = 20
SHOWN_CHARS = 2 * notes.MAX_NOTE_CHARS  # quoting makes an invisible character ten, and a longer page would be cut off

_LISTING = re.compile(r"(?:list|ls|show)?\s*(all)?\s*(?:page)?\s*([1-9][0-9]{0,3})?[.!?]*", re.IGNORECASE)
_ORDER = re.compile(r"([a-z]+)[:\s]+(\S.*)", re.IGNORECASE | re.DOTALL)
_ID_AND_TEXT = re.compile(r"([^\s:]+)[:\s]+(\S.*)", re.DOTALL)

USAGE = """\
Nothing has changed. Write one of:
/memory - my notes and their ids; /memory all has those on other people too
/memory search WORDS
/memory add TEXT
/memory edit ID TEXT
/memory remove ID"""


async def obey(argument: str, settings: Settings, store: AgentStore, searcher: Searcher) -> tuple[str, Effect | None]:
    """The answer, and the change that makes it true. It only reads."""
    now, argument = store.now(), " ".join(argument.split())
    if listing := _LISTING.fullmatch(argument):
        reach = Reach(settings, with_strangers=bool(listing[1]))
        return _page(await store.read(note_keeping.every, reach, now), reach, int(listing[2] or 1)), None
    order = _ORDER.fullmatch(argument)
    verb, rest = (order[1].lower(), order[2]) if order else ("", "")
    if verb in ("search", "find"):
        found = await searcher.notes(rest, Reach(settings, with_strangers=False), limit=PAGE_NOTES // 2)
        kept = await store.read(note_keeping.of, found, now)
        return "\n".join(_line(each, settings) for each in kept) or "No note matches.", None
    if verb == "add":
        return "Noted.", lambda tx: note_keeping.add(tx, rest, settings, now)
    if verb in ("edit", "correct") and (parts := _ID_AND_TEXT.fullmatch(rest)):
        return "Corrected.", lambda tx: note_keeping.edit(tx, parts[1], parts[2], now)
    if verb in ("remove", "rm", "delete", "del", "forget") and (ids := rest.replace(",", " ").split()):
        return "Deleted.", lambda tx: note_keeping.remove(tx, ids, now)
    raise UsageError(USAGE)


def _page(every: list[KeptNote], reach: Reach, page: int) -> str:
    if not every:
        return "I have no notes. Add one with: /memory add TEXT"
    last = -(-len(every) // PAGE_NOTES)
    page = min(page, last)
    lines = [_line(kept, reach.settings) for kept in every[::-1][(page - 1) * PAGE_NOTES : page * PAGE_NOTES]]
    if page < last:
        lines.append(f"Older ones: /memory {'all ' * reach.with_strangers}{page + 1}")
    return "\n".join([*lines, "", "To change one: /memory edit ID TEXT, or /memory remove ID"])


def _line(kept: KeptNote, settings: Settings) -> str:
    note, whose = kept.note, kept.whose(settings)
    marks = [
        notes.day_of(note, settings.schedule.timezone),
        *[whose] * (whose != "owner"),
        *["public"] * kept.scope.public,
        *["untrusted"] * note.untrusted,
    ]
    return f"{note.id} ({', '.join(marks)}): {shortened(quoted(note.text), SHOWN_CHARS)}"
