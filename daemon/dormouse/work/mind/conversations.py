"""Each person's conversation with the agent: its latest turns, and a summary of the rest."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from dormouse.base.clock import HOUR
from dormouse.config.senders import OPERATOR
from dormouse.config.settings import Settings
from dormouse.store.connection import Tx
from dormouse.work.mind.notes import purge_index

TURNS_KEPT = 40  # for each person, in private and in public
MAX_UNASKED_CHARS = 2000
PAUSE_SECONDS = 6 * HOUR  # longer than a break in a day's talk, shorter than a night
LEFT_OUT = "(Left out, because it drew on outside text.)"


@dataclass(frozen=True, slots=True, repr=False)
class Turn:
    role: str
    text: str
    untrusted: bool = True
    at: int = 0  # once it is stored
    expires_at: int | None = None  # with the message that it is, or answers
    pictures: str = ""  # where those that were seen can be fetched again, as JSON


def turns(tx: Tx, person: str, *, public: bool, now: int = 0) -> list[Turn]:
    """Public and private conversations are kept apart, so that private words never shape a public reply."""
    rows = tx.rows(
        "SELECT role, text, untrusted, at, expires_at, pictures FROM turns WHERE agent = :agent AND person = :person "
        "AND public = :public AND (expires_at IS NULL OR expires_at > :now) ORDER BY seq",
        person=person,
        public=public,
        now=now,
    )
    return [Turn(*row) for row in rows]


def add_turns(tx: Tx, person: str, new: list[Turn], *, public: bool, now: int) -> None:
    for turn in new:
        tx.append("turns", {"person": person, "public": public, **asdict(turn), "at": now})
    tx.execute(
        "DELETE FROM turns WHERE agent = :agent AND seq IN (SELECT seq FROM turns WHERE agent = :agent "
        "AND person = :person AND public = :public ORDER BY seq DESC LIMIT -1 OFFSET :keep)",
        person=person,
        public=public,
        keep=TURNS_KEPT,
    )


def add_unasked(tx: Tx, person: str, text: str, *, untrusted: bool, now: int) -> None:
    """What the agent has sent them of its own accord, so that their answer to it makes sense."""
    add_turns(tx, person, [Turn("assistant", text[:MAX_UNASKED_CHARS], untrusted)], public=False, now=now)


def summary(tx: Tx, person: str, *, public: bool) -> Turn | None:
    rows = tx.rows(
        "SELECT 'summary', text, untrusted FROM summaries "
        "WHERE agent = :agent AND person = :person AND public = :public",
        person=person,
        public=public,
    )
    return Turn(*rows[0]) if rows else None


def fold_into_summary(tx: Tx, person: str, new: Turn, count: int, *, public: bool) -> None:
    """The new summary takes the place of the old one, of the `count` oldest lasting turns, and of any among them."""
    row = {"person": person, "public": public, "untrusted": new.untrusted, "text": new.text}
    tx.insert("summaries", row, on_conflict="REPLACE")
    mine = "agent = :agent AND person = :person AND public = :public"
    tx.execute(
        f"DELETE FROM turns WHERE {mine} AND seq <= "
        f"(SELECT max(seq) FROM (SELECT seq FROM turns WHERE {mine} AND expires_at IS NULL ORDER BY seq LIMIT :count))",
        person=person,
        public=public,
        count=count,
    )


def start_anew(tx: Tx, person: str) -> None:
    """Ends their private conversation, and with it any taint. Their notes stay."""
    for table in ("turns", "summaries"):
        tx.execute(f"DELETE FROM {table} WHERE agent = :agent AND person = :person AND NOT public", person=person)


def forget(tx: Tx, person: str) -> int:
    """Removes their turns, summaries and notes. Returns how many there were."""
    turns, summaries, notes = (
        tx.execute(f"DELETE FROM {table} WHERE agent = :agent AND person = :person", person=person).rowcount
        for table in ("turns", "summaries", "notes")
    )
    if notes:
        purge_index(tx)
    return turns + summaries + notes


def person_of(sender: str, settings: Settings) -> str:
    """The terminal and the owner's DMs are one conversation."""
    return (settings.owner.pubkey or OPERATOR) if sender == OPERATOR else sender


def without_outside_text(turn: Turn) -> Turn:
    return replace(turn, text=LEFT_OUT, untrusted=False) if turn.untrusted else turn


def after_a_pause(turns: Sequence[Turn], now: int) -> list[Turn]:
    """Each tainted answer taints the next, so one page would otherwise put the owner behind approvals for good."""
    start, later = len(turns), now
    while start and later - turns[start - 1].at < PAUSE_SECONDS:
        start -= 1
        if turns[start].role == "user" or turns[start].untrusted:  # a reminder or an alert does not end a pause
            later = turns[start].at
    return [*map(without_outside_text, turns[:start]), *turns[start:]]
