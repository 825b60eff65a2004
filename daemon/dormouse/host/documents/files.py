"""Finds and reads the files that the operator names."""

import os
import re
import stat
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from dormouse.base.errors import NotFoundError, UsageError
from dormouse.base.text import encodable, printable
from dormouse.tools.document_text import is_known_kind

MAX_FILE_BYTES = 100 * 2**20
MAX_NAME_CHARS = 255
# Past these, the folder is rather a mistake, such as a home or the root.
MAX_ENTRIES = 100_000

OTHER_KIND = "It is not Markdown, text, HTML or PDF."
TOO_LARGE = f"It is larger than {MAX_FILE_BYTES // 2**20} MiB. Split it into several files."


class Skipped(NamedTuple):
    file: str
    reason: str


@dataclass(frozen=True, slots=True, repr=False)
class File:
    name: str
    path: str  # an upload has none
    content: bytes
    digest: str

    @classmethod
    def of(cls, name: str, content: bytes, path: str = "") -> "File":
        return cls(clean_name(name), path, content, sha256(content).hexdigest())

    @property
    def label(self) -> str:
        return self.path or self.name


@dataclass(slots=True)
class Found:
    files: list[Path] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)  # those that were named
    skipped: list[Skipped] = field(default_factory=list)


def clean_name(name: str) -> str:
    """The same name on every system, and safe to show."""
    return printable(unicodedata.normalize("NFC", encodable(name))).strip()[-MAX_NAME_CHARS:]


def full_path(typed: str | Path) -> Path:
    """Links stay as they are, so a path is the same after its link has moved on to a new version."""
    return Path(os.path.abspath(os.path.expanduser(typed)))


def stored(path: Path) -> str:
    """As the database holds it. A name in another encoding than UTF-8 keeps its bytes as escapes."""
    return os.fsencode(path).decode(errors="backslashreplace")


def on_disk(path: str) -> bytes:
    return re.sub(rb"\\x([89a-f][0-9a-f])", lambda found: bytes([int(found[1], 16)]), path.encode())


def find(paths: Sequence[str | Path]) -> Found:
    """Each file once, however many links lead to it."""
    found, seen = Found(), set[tuple[int, int]]()
    for typed in paths:
        if "://" in str(typed):
            raise UsageError("A document is a file on this machine. Download the page, and add that file.")
        if not str(typed).strip() or not os.path.lexists(full_path(typed)):
            raise NotFoundError(f"There is no file or folder {str(typed)!r}. Nothing was added.")
    for path in map(full_path, paths):
        if os.path.isdir(path):
            found.folders.append(path)
        for each in _walk(path, seen, found.skipped):
            if is_known_kind(each.name) or (each == path and not each.suffix):
                found.files.append(each)
            else:
                found.skipped.append(Skipped(stored(each), OTHER_KIND))
    return found


def _walk(top: Path, seen: set[tuple[int, int]], skipped: list[Skipped]) -> Iterator[Path]:
    waiting, links = [top], list[Path]()
    while waiting or links:
        path = (waiting or links).pop()  # links come last, so that a file goes by its own name
        try:
            status = path.stat()
            if (status.st_dev, status.st_ino) in seen:
                continue
            seen.add((status.st_dev, status.st_ino))
            if stat.S_ISDIR(status.st_mode):
                for entry in sorted(path.iterdir(), reverse=True):
                    if not entry.name.startswith("."):
                        (links if entry.is_symlink() else waiting).append(entry)
            elif stat.S_ISREG(status.st_mode):
                yield path
            else:
                skipped.append(Skipped(stored(path), "It is not a regular file."))
        except OSError as error:
            skipped.append(Skipped(stored(path), _cannot_read(error)))
        if len(seen) + len(waiting) > MAX_ENTRIES:
            raise UsageError(f"{top} holds more than {MAX_ENTRIES:,} files and folders. Name the ones that you mean.")


def read(path: Path) -> File | Skipped:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            return Skipped(stored(path), TOO_LARGE)
        return File.of(path.name, path.read_bytes(), stored(path))
    except OSError as error:
        return Skipped(stored(path), _cannot_read(error))


def _cannot_read(error: OSError) -> str:
    return f"It cannot be read: {error.strerror}."


def has_vanished(path: str, folders: Sequence[Path]) -> bool:
    return any(is_within(path, folder) for folder in folders) and not os.path.lexists(on_disk(path))


def is_within(path: str, folder: Path) -> bool:
    return path.startswith(stored(folder).rstrip("/") + "/")
