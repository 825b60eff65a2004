"""Which agents a move is about."""

import re
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from dormouse.base.errors import DormouseError, NotFoundError, UsageError
from dormouse.host import handover
from dormouse.host.handover import Stage
from dormouse.host.registry import find_agent


@dataclass(frozen=True, slots=True)
class Wanted:
    """Names, npubs and patterns such as `shop-*`. With a count, only so many of those, or of all if none is given."""

    agents: Sequence[str] = ()
    count: int | None = None


@dataclass(frozen=True, slots=True)
class Mover:
    id: int
    name: str
    pubkey: str
    stood_down: str | None
    stage: str | None
    other_home: str | None

    @property
    def is_here(self) -> bool:
        """Whether this home's copy is the agent."""
        return not self.stood_down or (self.stage == Stage.STOPPED and handover.is_for_a_move(self.stood_down))


@dataclass(slots=True)
class Choice:
    movers: list[Mover] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # copies that no longer run here, and why


def everyone(db: sqlite3.Connection, among: Iterable[Mover] | None = None) -> list[Mover]:
    """As this home has them, oldest first. `among` may be another home's."""
    sql = "SELECT id, name, pubkey, stood_down, stage, other_home FROM agents LEFT JOIN moves ON agent = id"
    keys = [] if among is None else [each.pubkey for each in among]
    condition = "" if among is None else f"WHERE pubkey IN ({', '.join('?' * len(keys))})"
    return [Mover(*row) for row in db.execute(f"{sql} {condition} ORDER BY id", keys)]


def choose(source: sqlite3.Connection, target: sqlite3.Connection, to: str, wanted: Wanted) -> Choice:
    """What a move to that home left half done is always among them, so that running it again finishes it."""
    present = everyone(source)
    words = [word for text in wanted.agents for word in re.split(r"[\s,]+", text.lower()) if word]
    if wanted.agents and not words:
        raise UsageError("Name an agent, or a pattern such as 'shop-*'.")
    matched: set[int] = set() if words else {each.id for each in present}
    by_id = {each.id: each for each in present}
    for word in words:
        matched |= _matches(source, target, by_id, word, to)
    choice = Choice()
    unfinished = [each for each in present if each.other_home == to and _is_leaving(each)]
    begun = [each for each in unfinished if each.stage != Stage.CHOSEN]
    if wanted.count and unfinished:
        candidates = [each for each in unfinished if each.id in matched]
    else:
        candidates = [each for each in present if each.id in matched]
    taken = {each.id for each in begun}
    for each in candidates:
        if each.id in taken:
            continue
        if each.is_here:
            choice.movers.append(each)
        elif not wanted.count:
            choice.skipped[each.name] = each.stood_down or ""
    if wanted.count and not unfinished and wanted.count > len(choice.movers):
        raise UsageError(f"Only {len(choice.movers):,} agents can be moved, so --count is too high.")
    choice.movers = begun + choice.movers[: wanted.count and max(0, wanted.count - len(begun))]
    return choice


def _is_leaving(mover: Mover) -> bool:
    return mover.stage == Stage.SENT or mover.is_here


def _matches(
    source: sqlite3.Connection, target: sqlite3.Connection, present: Mapping[int, Mover], word: str, to: str
) -> set[int]:
    """None, and no error, if they have all been moved already."""
    if re.search(r"[*?\[]", word):
        found = {each.id for each in present.values() if fnmatchcase(each.name, word)}
        if not (found or any(fnmatchcase(each.name, word) for each in everyone(target))):
            raise NotFoundError(f"No agent's name matches {word[:60]!r}. `dormouse list` shows the names.")
        return found
    try:
        agent_id = find_agent(source, word).id
    except NotFoundError as missing:
        try:
            find_agent(target, word)
        except NotFoundError:
            raise missing from None
        return set()
    mover = present[agent_id]
    if not (mover.is_here or (mover.stage, mover.other_home) == (Stage.SENT, to)):
        raise DormouseError(f"{mover.name} cannot be moved from here. {mover.stood_down}")
    return {agent_id}
