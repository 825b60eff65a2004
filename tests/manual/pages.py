"""Reads a page's examples as steps. docs/internals/development.md describes the marks for those who write pages."""

import re
from dataclasses import dataclass

_ITEM = re.compile(
    r"(?ms)^ *<!-- (?P<mark>not run|first|exits|the reader pays)(?:: (?P<value>.+?))? -->$"
    r"|^(?P<indent> *)```(?P<language>\w*)(?: title=\"(?P<title>[^\"]+)\")?[^\n]*\n(?P<body>.*?)^(?P=indent)```$"
)
_COMMAND = re.compile(r"(?m)^(\w*)\$ ((?:.*\\\n)*.*)\n")
_SPEAKER = re.compile(r"(?m)^([\w-]+)> ")
_TIME = re.compile(r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun) )?\d{4}-\d\d-\d\d \d\d:\d\d(:\d\d)?")
_GAP = re.compile(r" ?(?:\.\.\.|…) ?")
INTERRUPT = "^C"
MIN_REASON_WORDS = 4


@dataclass(frozen=True)
class Run:
    command: str
    output: str | None = None  # None if the page does not show it
    machine: str = ""
    code: int = 0


@dataclass(frozen=True)
class Save:
    name: str
    text: str


@dataclass(frozen=True)
class Script:
    text: str


@dataclass(frozen=True)
class Talk:
    lines: tuple[tuple[str, str], ...]  # who speaks, and what they say


@dataclass(frozen=True)
class Pay:
    """The reader pays the latest invoice from a wallet of their own."""


def steps(markdown):
    found, reason, code = [], None, 0
    for item in _ITEM.finditer(markdown):
        match item["mark"]:
            case "not run":
                reason = item["value"] or ""
                assert len(reason.split()) >= MIN_REASON_WORDS, f"say why it is not run: {item[0]}"
            case "first":
                found += _commands(item["value"] + "\n") or [Run(item["value"])]
            case "exits":
                code = int(item["value"])
            case "the reader pays":
                found.append(Pay())
            case None:
                if reason is None:
                    body = re.sub(rf"(?m)^{item['indent']}", "", item["body"])
                    found += _block(item["language"], item["title"], body, code)
                reason, code = None, 0
    return found


def _block(language, title, body, code):
    if title:
        return [Save(title, body)]
    match language:
        case "console":
            assert _COMMAND.match(body), f"a console block begins with `$ `:\n{body}"
            *earlier, last = _commands(body, shows_output=True)
            return [*earlier, Run(last.command, last.output, last.machine, code)]
        case "sh":
            return [Run(line) for line in re.findall(r"(?m)^(?!#)(?=\S)(?:.*\\\n)*.*", body)]
        case "python":
            return [Script(body)]
        case "dm":
            _, *parts = _SPEAKER.split(body)
            return [Talk(tuple(zip(parts[::2], map(str.strip, parts[1::2]), strict=True)))]
    raise AssertionError(f'give this block a title="FILE", or put <!-- not run: REASON --> before it:\n{body}')


def _commands(text, shows_output=False):
    _, *parts = _COMMAND.split(text)
    return [
        Run(command, output if shows_output else None, machine)
        for machine, command, output in zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    ]


def shows(shown, printed):
    """Whether the page shows what was printed. Dots stand for any text; spacing and times of day may differ."""
    shown, printed = (" ".join(_TIME.sub("TIME", text).split()) for text in (shown, printed))
    return re.fullmatch(".*".join(map(re.escape, _GAP.split(shown))), printed) is not None
