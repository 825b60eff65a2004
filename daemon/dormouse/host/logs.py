"""One line for each record, with the agent's name and the trace id of the tick that wrote it."""

import logging
import os
import sys
from typing import TextIO

from dormouse.managed import current_trace_id

_AGENT_LOGGERS = "dormouse.agents."
_JOINERS = "\u200c\u200d"  # invisible, but emoji and Persian are spelt with them


def printable(text: str) -> str:
    """Others' words can neither start a line of their own nor command the terminal."""
    return (
        text
        if text.isprintable()
        else "".join(char if char.isprintable() or char in _JOINERS else " " for char in text)
    )


class LineFormatter(logging.Formatter):
    def __init__(self, *, with_time: bool) -> None:
        super().__init__(datefmt="%Y-%m-%d %H:%M:%S")
        self._with_time = with_time

    def format(self, record: logging.LogRecord) -> str:
        """Tracebacks are left out: an exception's text may quote a message or a key."""
        fields = [self.formatTime(record, self.datefmt)] if self._with_time else []
        fields.append(f"{record.levelname:<7}")
        if record.name.startswith(_AGENT_LOGGERS):
            fields.append(f"{record.name.removeprefix(_AGENT_LOGGERS)}:")
        fields.append(printable(record.getMessage()))
        if trace_id := current_trace_id():
            fields.append(f"[trace {trace_id}]")
        return " ".join(fields)


def start_logging(level: int = logging.INFO, stream: TextIO | None = None, *, quiet: bool = False) -> None:
    """`quiet` is for commands that say what matters themselves."""
    handler = logging.StreamHandler(stream or sys.stderr)
    handler.setFormatter(LineFormatter(with_time="JOURNAL_STREAM" not in os.environ))
    # Libraries stay quiet: at lower levels they log URLs and frames, which can hold keys.
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.getLogger("dormouse").setLevel(logging.ERROR if quiet else level)
