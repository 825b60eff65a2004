"""Which stored document a file is a version of, and what becomes of that document."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from operator import eq

from dormouse.host.documents.files import File, on_disk
from dormouse.work.documents import Document


@dataclass(frozen=True, slots=True)
class Terms:
    """What the operator has asked for. None leaves a document as it is, and makes a new one private and untrusted."""

    public: bool | None = None
    trusted: bool | None = None


def earlier_version(file: File, namesakes: Sequence[Document]) -> Document | None:
    """The one from the same file, or else the likeliest of those whose own file is gone: it may have moved."""
    if same := next((each for each in namesakes if each.path == file.path), None):
        return same
    if same := next((each for each in namesakes if _is_same_file(each.path, file.path)), None):
        return same
    moved = [
        each
        for each in namesakes
        if not os.path.exists(on_disk(each.path)) or (each.missing and each.digest == file.digest)
    ]
    return max(moved, key=lambda each: (each.digest == file.digest, _shared_ending(each.path, file.path)), default=None)


def _is_same_file(one: str, other: str) -> bool:
    try:
        return os.path.samefile(on_disk(one), on_disk(other))
    except OSError:
        return False


def _shared_ending(one: str, other: str) -> int:
    return len(list(takewhile(bool, map(eq, reversed(one.split("/")), reversed(other.split("/"))))))


def is_surely(file: File, earlier: Document) -> bool:
    """A name alone proves too little to make a file public or trusted."""
    is_same_path = bool(file.path) and (earlier.path == file.path or _is_same_file(earlier.path, file.path))
    return is_same_path or earlier.digest == file.digest


def document_for(file: File, source: str, earlier: Document | None, terms: Terms, passages: int, now: int) -> Document:
    kept = earlier if earlier and is_surely(file, earlier) else None
    public = bool(kept and kept.public) if terms.public is None else terms.public
    trusted = bool(kept and not kept.untrusted) if terms.trusted is None else terms.trusted
    added_at = earlier.added_at if earlier and earlier.digest == file.digest else now
    return Document(source, file.name, file.path, file.digest, public, not trusted, passages, added_at)
