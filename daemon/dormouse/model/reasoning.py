"""Separates a model's answer from the reasoning and markup that servers leave in the same text."""

import re

_TAG = "(?:think|thinking|thought|reasoning)"
_OPENING = rf"<{_TAG}\s*>|\[THINK\]|<\|channel\|>analysis"
_CLOSING = rf"</{_TAG}\s*>|\[/THINK\]|<\|channel\|>final<\|message\|>"
_MARK = re.compile(f"(?P<opening>{_OPENING})|{_CLOSING}", re.IGNORECASE)
_CALL_OPENINGS = ("<tool_call>", "[TOOL_CALLS]", "<function=", "<|python_tag|>")
_WRITTEN_CALL = re.compile(f"^(?:{'|'.join(map(re.escape, _CALL_OPENINGS))})", re.MULTILINE)


def without_reasoning(text: str) -> str:
    """A block that is never closed runs to the end; one that is never opened began at the start."""
    kept: list[str] = []
    inside = False
    position = 0
    for mark in _MARK.finditer(text):
        if not inside and mark["opening"]:
            kept.append(text[position : mark.start()])
        elif not inside:
            kept.clear()
        inside = bool(mark["opening"])
        position = mark.end()
    if not inside:
        kept.append(text[position:])
    return "".join(kept).strip()


def starts_inside_reasoning(text: str) -> bool:
    """Whether the first mark is a closing one, as when the chat template writes the opening tag itself."""
    mark = _MARK.search(text)
    return mark is not None and not mark["opening"]


def has_reasoning_marks(text: str) -> bool:
    return _MARK.search(text) is not None


def without_written_call(text: str) -> str:
    """A server that was offered no tools, or cannot parse its model's calls, passes one on as text."""
    return _WRITTEN_CALL.split(text, maxsplit=1)[0]


def without_unfinished_call(text: str) -> str:
    """A server passes a tool call on as text when it was cut off too early to be recognised."""
    for opening in _CALL_OPENINGS:
        text = text.partition(opening)[0]
        start = text.rfind(opening[0])
        if start >= 0 and opening.startswith(text[start:]):
            text = text[:start]
    return text.rstrip()
