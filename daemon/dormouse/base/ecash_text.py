"""Takes ecash out of what people write. A damaged token goes too, since its whole coins can still be spent.

It stands apart from `cashu/`, which an agent on another wallet never loads.
"""

import base64
import re
from collections.abc import Callable, Iterator
from urllib.parse import unquote

MIN_TOKEN_CHARS = 80  # one signature and the names of the fields take more
MAX_LINK_CHARS = 300  # of a web wallet's address, before the token
NOT_TAKEN = "[ecash, not taken]"

_DIGIT = "(?:[A-Za-z0-9+/_=-]|%(?i:2B|2F|3D))"
# As every wallet's tokens begin, or else too long for a word such as cashuBalance.
_SURE_START = "(?i:cashu(?:Aey[JA]|B[o-v][GW2m]F))"
_START = f"(?:{_SURE_START}|(?i:cashu)[A-Z](?={_DIGIT}{{40}}))"
_BODY = f"(?:(?!{_SURE_START}){_DIGIT})"
# Mail and terminals wrap and quote lines, and some apps put invisible breaks into long words.
_BREAK = r"[\s>\u00ad\u200b-\u200d\u2060]{1,20}+"

_TOKEN = re.compile(f"{_START}{_BODY}*+")
_LONG_LINES = re.compile(f"(?:{_BREAK}(?:{_BODY}{{20,}}+|{_BODY}{{2,}}+(?<=-)))*+")  # a hyphen ends a line early
_LAST_LINE = re.compile(f"{_BREAK}{_BODY}++")
_PREFIX = re.compile(r"(?:https?://[^\s<>()\[\]\"']*[=#/:]|)(?:(?:web\+)?cashu(?::|%3A)/{0,2})?\Z", re.IGNORECASE)
_BASE64 = re.compile(f"{_DIGIT}{{40,}}+(?:{_BREAK}{_DIGIT}{{40,}}+)*+")
_COIN = re.compile(rb'asx.(?:[0-9a-f]{32}|\["P2PK")|"secret": ?"[^"]+", ?"C"|"C": ?"0[23][0-9a-f]{64}"', re.DOTALL)
# Some wallets hide a token behind an emoji, one variation selector for each byte.
_SELECTORS = re.compile("[\ufe00-\ufe0f\U000e0100-\U000e01ef]{40,}")


def take_tokens(text: str, placeholder: str, is_whole: Callable[[str], bool] | None = None) -> tuple[str, list[str]]:
    """The text with `placeholder` for each token or link to one, and each token once, damaged ones too.

    Without `is_whole`, long words after a token are taken for its next lines, and a short last line is left.
    """
    if "cashu" not in text.lower() and max(map(len, text.split()), default=0) < 40:  # nearly every message
        return text, []
    text = _SELECTORS.sub(_revealed, text)
    kept: list[str] = []
    found: list[str] = []
    position = 0
    for start, end in _spans(text, is_whole or (lambda _: False)):
        before = text[position:start]
        prefix = _PREFIX.search(before, max(len(before) - MAX_LINK_CHARS, 0))
        kept += [before[: prefix.start()] if prefix else before, placeholder]
        found.append(_joined(text[start:end]))
        position = end
    return "".join(kept) + text[position:], list(dict.fromkeys(found))


def without_tokens(text: str) -> str:
    """For text that is no private message to the agent. A token there may be meant for any reader, so is not taken."""
    return take_tokens(text, NOT_TAKEN)[0][: len(text) + len(NOT_TAKEN)]  # a stub of a token is shorter than its mark


def from_base64(text: str) -> bytes:
    """In either alphabet, padded or not, as far as it is base64."""
    digits = re.split("[^A-Za-z0-9+/_-]", text, maxsplit=1)[0]
    return base64.urlsafe_b64decode((digits[:-1] if len(digits) % 4 == 1 else digits) + "==")


def _spans(text: str, is_whole: Callable[[str], bool]) -> Iterator[tuple[int, int]]:
    position = 0
    while token := _TOKEN.search(text, position):
        yield from _headless(text, position, token.start())
        position = _end(
            text, token, lambda candidate: len(candidate) >= MIN_TOKEN_CHARS and is_whole(_joined(candidate))
        )
        yield token.start(), position
    yield from _headless(text, position, len(text))


def _end(text: str, token: re.Match[str], is_whole: Callable[[str], bool]) -> int:
    """A token that is not whole may go on in the next lines. A short last line counts only if it makes it whole."""
    if is_whole(token[0]):
        return token.end()
    lines = _LONG_LINES.match(text, token.end())
    end = lines.end() if lines else token.end()
    last = _LAST_LINE.match(text, end)
    if last and not is_whole(text[token.start() : end]) and is_whole(text[token.start() : last.end()]):
        return last.end()
    return end


def _headless(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Base64 with a coin in it: a token that has lost its beginning, as when it was sent in two messages."""
    for run in _BASE64.finditer(text, start, end):
        digits = _joined(run[0]).rstrip("=").rpartition("=")[2]
        if any(_COIN.search(from_base64(digits[shift:])) for shift in range(4)):
            yield run.span()


def _joined(text: str) -> str:
    return unquote(re.sub(_BREAK, "", text))


def _revealed(selectors: re.Match[str]) -> str:
    hidden = "".join(chr(code - 0xFE00 if code <= 0xFE0F else code - 0xE0100 + 16) for code in map(ord, selectors[0]))
    token = _TOKEN.search(hidden)
    return f"{token[0]} " if token else selectors[0]
