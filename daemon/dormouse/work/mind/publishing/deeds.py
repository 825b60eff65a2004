"""The record of what the agent has written. It is read off the signed events, so a revival can mend it from relays."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from enum import StrEnum

from dormouse.base.clock import DAY
from dormouse.base.text import one_line
from dormouse.nostr import kinds
from dormouse.nostr.events import Event
from dormouse.nostr.references import has_code
from dormouse.nostr.threads import parent_id
from dormouse.store.connection import Tx

KEPT_OF_EACH = 1000  # they travel in snapshots, and relays are asked about older ones
GIST_CHARS = 200
RECENT = 5
KINDS = (
    kinds.NOTE,
    kinds.COMMENT,
    kinds.DELETION,
    kinds.REPOST,
    kinds.REACTION,
    kinds.GENERIC_REPOST,
    kinds.ARTICLE,
)


class Verb(StrEnum):
    POST = "posted"
    ARTICLE = "published"
    REPLY = "replied to"
    QUOTE = "quoted"
    REPOST = "reposted"
    REACT = "reacted to"
    DELETE = "deleted"


TO_A_NOTE = (Verb.REPLY, Verb.QUOTE, Verb.REPOST, Verb.REACT)


@dataclass(frozen=True, slots=True, repr=False)
class Deed:
    verb: str
    target: str  # see `target_of`
    at: int
    text: str = ""  # a post's first words, or an article's title
    untrusted: bool = False  # outside text may have worded that
    published_at: int = 0  # of an article's first version


_SELECT = "SELECT verb, target, at, text, untrusted, published_at FROM deeds WHERE agent = :agent"
_STANDS = (
    "NOT EXISTS (SELECT 1 FROM deeds AS later WHERE later.agent = :agent "
    f"AND later.verb = '{Verb.DELETE}' AND later.target = deeds.target AND later.at >= deeds.at)"
)


def target_of(note: Event) -> str:
    """An article is one note through all its versions."""
    return note.address or note.id


def gist_of(text: str) -> str:
    return one_line(text, GIST_CHARS)


def deeds_of(event: Event, *, untrusted: bool = True, is_answer: bool = False) -> Iterator[Deed]:
    """What an event of the agent's own does. Of an answer to a mention, only the note that it answers is kept."""
    at = event.created_at
    match event.kind:
        case kinds.NOTE | kinds.COMMENT:
            if parent := (event.kind == kinds.COMMENT and event.tag("a")) or parent_id(event):
                yield Deed(Verb.REPLY, parent, at)
            if not is_answer:
                yield Deed(Verb.POST, event.id, at, gist_of(event.content), untrusted)
                yield from (Deed(Verb.QUOTE, target, at) for target in event.tag_values("q"))
        case kinds.ARTICLE if has_code(event):
            first = event.tag("published_at") or ""
            published_at = min(int(first[:20]), at) if first.isdecimal() else at
            yield Deed(Verb.ARTICLE, target_of(event), at, gist_of(event.tag("title") or ""), untrusted, published_at)
        case kinds.REACTION | kinds.REPOST | kinds.GENERIC_REPOST:
            verb = Verb.REACT if event.kind == kinds.REACTION else Verb.REPOST
            yield from (Deed(verb, target, at) for target in (event.tag_values("a") or event.tag_values("e"))[-1:])
        case kinds.DELETION:
            yield from (Deed(Verb.DELETE, target, at) for target in event.tag_values("a") + event.tag_values("e"))


def add(tx: Tx, new: Iterable[Deed]) -> None:
    """Of two with one verb and target, the later is kept."""
    for deed in new:
        if (known := get(tx, deed.verb, deed.target)) is None or known.at < deed.at:
            tx.execute(
                "INSERT INTO deeds VALUES (:agent, :verb, :target, :at, :text, :untrusted, :published_at) ON CONFLICT "
                "DO UPDATE SET at = :at, text = :text, untrusted = :untrusted, published_at = :published_at",
                **asdict(deed),
            )
            tx.save()


def get(tx: Tx, verb: str, target: str) -> Deed | None:
    rows = tx.rows(f"{_SELECT} AND verb = :verb AND target = :target", verb=verb, target=target)
    return Deed(*rows[0]) if rows else None


def done_to(tx: Tx, notes: Iterable[Event]) -> dict[str, list[Verb]]:
    """By each note's id."""
    return {note.id: [verb for verb in TO_A_NOTE if get(tx, verb, target_of(note))] for note in notes}


def latest(tx: Tx, verb: Verb, limit: int = KEPT_OF_EACH) -> list[Deed]:
    """Posts or articles that have not been deleted, newest first."""
    sql = f"{_SELECT} AND verb = :verb AND {_STANDS} ORDER BY at DESC, target LIMIT :limit"
    return [Deed(*row) for row in tx.rows(sql, verb=verb, limit=limit)]


def recent(tx: Tx) -> list[Deed]:
    """The few posts and articles that a prompt has room for, newest first."""
    both = latest(tx, Verb.POST, RECENT) + latest(tx, Verb.ARTICLE, RECENT)
    return sorted(both, key=lambda deed: -deed.at)[:RECENT]


def count_on_day(tx: Tx, verb: str, now: int) -> int:
    sql = "SELECT count(*) FROM deeds WHERE agent = :agent AND verb = :verb AND at / :day = :now / :day"
    return int(tx.value(sql, verb=verb, now=now, day=DAY))


def prune(tx: Tx, now: int) -> None:
    """Each verb has room of its own, so that a flood of mentions pushes out no reaction."""
    own = ", ".join(f"'{verb}'" for verb in Verb)
    tx.execute(f"DELETE FROM deeds WHERE agent = :agent AND verb NOT IN ({own}) AND at < :line", line=now - 2 * DAY)
    tx.execute(
        "DELETE FROM deeds WHERE agent = :agent AND (verb, target) IN (SELECT verb, target FROM "
        "(SELECT verb, target, row_number() OVER (PARTITION BY verb ORDER BY at DESC) AS place "
        f"FROM deeds WHERE agent = :agent AND verb IN ({own})) WHERE place > :keep)",
        keep=KEPT_OF_EACH,
    )
