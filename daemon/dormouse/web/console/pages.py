"""The pages and their files. They hold no data, so they need no token."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from string import Template

from dormouse.web.console.api import Section

_HERE = Path(__file__).parent
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


@dataclass(frozen=True, slots=True)
class File:
    content: bytes
    media_type: str


def load_files(sections: Sequence[Section]) -> dict[str, File]:
    """By path. Read once, so that no request names a file on disk, and an upgrade cannot mix two versions."""
    files = {
        f"/{path.relative_to(_HERE).as_posix()}": File(path.read_bytes(), _MEDIA_TYPES[path.suffix])
        for path in (_HERE / "static").rglob("*")
        if path.suffix in _MEDIA_TYPES
    }
    shell = Template((_HERE / "shell.html").read_text(encoding="utf-8"))
    for section in sections:
        links = "".join(_link(each, is_current=each is section) for each in sections)
        page = shell.substitute(title=escape(section.title), folder=section.folder, links=links)
        files[section.path] = File(page.encode(), "text/html")
    return files


def _link(section: Section, *, is_current: bool) -> str:
    return f'<a href="{section.path}" aria-current="{"page" if is_current else "false"}">{escape(section.title)}</a>'
