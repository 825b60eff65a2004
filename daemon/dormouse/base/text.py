"""Small rules for text that every layer needs: making it safe to show, cutting it, and telling its form. Pure."""

import json
from collections.abc import Collection
from typing import Any
from urllib.parse import urlsplit

_JOINERS = "\u200c\u200d"  # invisible, but emoji and Persian are spelt with them


def printable(text: str) -> str:
    """Others' words can neither start a line of their own nor command the terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() or char in _JOINERS else " " for char in text)


def as_cell(text: str) -> str:
    """For CSV. A spreadsheet would run some text as a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def printable_line(text: str, max_chars: int) -> str:
    """The start of a server's words, for an error or a log. Takes no longer for a long text."""
    return " ".join(printable(text[:max_chars]).split())


def shortened(text: str, max_chars: int) -> str:
    """At most `max_chars` characters, ending in an ellipsis if some were cut."""
    return text if len(text) <= max_chars else (text[: max(max_chars - 1, 0)] + "…")[:max_chars]


def one_line(text: str, max_chars: int) -> str:
    return shortened(" ".join(text.split()), max_chars)


def cut_to_bytes(text: str, max_bytes: int) -> str:
    """Never within a character."""
    return text.encode(errors="replace")[:max_bytes].decode(errors="ignore")


def encodable(text: str) -> str:
    """JSON and the command line can carry half of a surrogate pair, which UTF-8, and so the database, cannot."""
    return text.encode(errors="replace").decode()


def is_token(text: str) -> bool:
    """One word of visible ASCII, as a key in a header must be."""
    return bool(text) and text.isascii() and text.isprintable() and " " not in text


def is_url(text: str, schemes: Collection[str] = ("http", "https")) -> bool:
    """By its form alone: a host, a possible port, and no space or control character."""
    try:
        parts = urlsplit(text)
        is_whole = parts.scheme in schemes and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return is_whole and text.isprintable() and " " not in text


def json_object(text: str) -> dict[str, Any] | None:
    """None for broken JSON, and for any other value than an object."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def quoted(text: str) -> str:
    """On one line and in quotes, so that others' words cannot pass for ours."""
    return "".join(map(_visible, json.dumps(text, ensure_ascii=False)))


def _visible(char: str) -> str:
    """A model can read orders in characters that a screen does not show. Emoji and some scripts need the joiners."""
    is_selector = "\ufe00" <= char <= "\ufe0d" or "\U000e0100" <= char <= "\U000e01ef"
    return char if (char.isprintable() and not is_selector) or char in "\u200c\u200d" else ascii(char)[1:-1]
