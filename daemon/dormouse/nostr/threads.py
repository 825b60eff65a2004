"""Threading of public replies: NIP-10 under a note, NIP-22 under anything else.

The parent is a stranger's, so whatever a reply inherits from it is checked and bounded.
"""

from dormouse.nostr import kinds
from dormouse.nostr.events import Event, compact_json
from dormouse.nostr.keys import is_hex_key

MAX_PEOPLE = 8  # a real conversation's worth; more would let a stranger make the agent notify a crowd
MAX_INHERITED_BYTES = 300  # for one address or URL; real ones are near 100
MAX_REPLY_TAG_BYTES = 2300  # the most that a reply's tags come to, given the above and the longest relay URL


def reply_to(parent: Event, relay_hint: str = "") -> tuple[int, list[list[str]]]:
    """The kind and tags of a reply. `relay_hint` is a normalised URL of a relay that holds the parent."""
    if parent.kind == kinds.NOTE:
        return kinds.NOTE, _note_tags(parent, relay_hint) + _people(parent)
    pointers = [["e", parent.id, relay_hint, parent.pubkey], ["k", str(parent.kind)]]
    if (address := parent.address) and _is_short(address):
        pointers.insert(0, ["a", address, relay_hint])
    author = ["p", parent.pubkey]
    scope = _inherited_scope(parent) or [[name.upper(), *rest] for name, *rest in (*pointers, author)]
    return kinds.COMMENT, [*scope, *pointers, author]


def parent_id(event: Event) -> str | None:
    """The event that this one answers directly."""
    if event.kind != kinds.NOTE:
        return next(filter(is_hex_key, event.tag_values("e")), None)
    references = _thread_references(event)
    return references[-1][1] if references else None


def parent_author(event: Event) -> str | None:
    """Whom the event says it answers, if it says."""
    if event.kind != kinds.NOTE:
        return next((tag[3] for tag in event.tags if len(tag) > 3 and tag[0] == "e" and is_hex_key(tag[3])), None)
    references = _thread_references(event)
    return next(filter(is_hex_key, references[-1][4:5]), None) if references else None


def root_id(event: Event) -> str | None:
    """The event that began this one's thread; None if it began one itself."""
    if event.kind != kinds.NOTE:
        return next(filter(is_hex_key, event.tag_values("E")), None)
    references = _thread_references(event)
    return references[0][1] if references else None


def _thread_references(note: Event) -> list[tuple[str, ...]]:
    """A note's `e` tags, root first and parent last, whether it marks them or goes by position."""
    references = [tag for tag in note.tags if len(tag) > 1 and tag[0] == "e" and is_hex_key(tag[1])]
    marked = [tag for marker in ("root", "reply") for tag in references if tag[3:4] == (marker,)]
    return marked or [tag for tag in references if tag[3:4] != ("mention",)]


def _note_tags(parent: Event, relay_hint: str) -> list[list[str]]:
    references = _thread_references(parent)
    if not references:
        return [["e", parent.id, relay_hint, "root", parent.pubkey]]
    root = references[0]
    return [
        ["e", root[1], "", "root", *filter(is_hex_key, root[4:5])],
        ["e", parent.id, relay_hint, "reply", parent.pubkey],
    ]


def _people(parent: Event) -> list[list[str]]:
    people = dict.fromkeys([parent.pubkey, *filter(is_hex_key, parent.tag_values("p"))])
    return [["p", pubkey] for pubkey in list(people)[:MAX_PEOPLE]]


def _inherited_scope(parent: Event) -> list[list[str]]:
    """A comment's root tags. Empty if they are unusable, and then the comment itself serves as the root."""
    if parent.kind != kinds.COMMENT:
        return []
    scope: dict[str, list[str]] = {}
    for tag in parent.tags:
        match tag:
            case ("A" | "I" | "K" as name, value, *_) if _is_short(value):
                scope.setdefault(name, [name, value])
            case ("E", value, _, author, *_) if is_hex_key(value) and is_hex_key(author):
                scope.setdefault("E", ["E", value, "", author])
            case ("E" | "P" as name, value, *_) if is_hex_key(value):
                scope.setdefault(name, [name, value])
    return list(scope.values()) if "K" in scope and scope.keys() & {"A", "E", "I"} else []


def _is_short(value: str) -> bool:
    return len(compact_json(value).encode()) <= MAX_INHERITED_BYTES
