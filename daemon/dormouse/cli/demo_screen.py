"""The demo's two audiences: a terminal, and a record for --json."""

import re
from typing import Any

import anyio
from rich.console import Console
from rich.text import Text

from dormouse.base.text import printable
from dormouse.cli.cards import runway_text, sats_text
from dormouse.lifecycle import LifecycleState
from dormouse.sandbox.stage import NAME, NEIGHBOUR, Status

MAX_WIDTH = 100  # longer lines are hard to read
MARGIN = len("lose the disk") + 2
PAUSE_SECONDS = 0.9  # before each step, so that a person can follow

_COLOURS = {
    LifecycleState.SPAWNING: "cyan",
    LifecycleState.ACTIVE: "green",
    LifecycleState.LOW_BALANCE: "yellow",
    LifecycleState.HIBERNATING: "magenta",
    LifecycleState.DORMANT: "red",
}
# An offer goes on about `dormouse fund`, which does not reach the demo's agent.
_HOW_TO_PAY = re.compile(r"\s*Here is an invoice .*\blnbcrt\w+$", re.DOTALL)


class Screen:
    def __init__(self, *, paced: bool) -> None:
        self.paced = paced
        self._console = Console(highlight=False)
        self._console.width = max(2 * MARGIN, min(self._console.width, MAX_WIDTH))

    def opening(self, model: str | None) -> None:
        replies = (
            f"Replies come from the model {printable(model)}."
            if model
            else "The built-in model is rule-based, not an AI; --model-url connects a real one."
        )
        self._print(Text.assemble(("Dormouse", "bold"), ": the life of an agent that pays its own way"))
        self._print(Text("This is the real daemon, on a relay of its own. All sats are play money.", "dim"))
        self._print(Text(replies, "dim"))

    def closing(self) -> None:
        self._print(
            Text.assemble("\nNothing was kept. For an agent of your own: ", ("dormouse spawn NAME", "bold")),
        )

    async def step(self, name: str, text: str) -> None:
        await anyio.sleep(PAUSE_SECONDS if self.paced else 0)
        self._print(Text())
        self._row(Text(name, "bold"), Text(text))

    def act(self, text: str) -> None:
        self._row(Text(), Text(text))

    def link(self, url: str) -> None:
        """Not wrapped or indented, so that a terminal can make one link of it."""
        print(url, flush=True)

    def message(self, speaker: str, text: str) -> None:
        text, invoices = _HOW_TO_PAY.subn("", text)
        words = Text("\n".join(map(printable, text.split("\n"))))
        if invoices:
            words.append(" [and an invoice]", "dim")
        self._row(Text(), words, _speaker(speaker))

    def status(self, status: Status) -> None:
        state = LifecycleState(status["state"])
        figures = f"{sats_text(status, 'balance_sats')}, {runway_text(status)} of runway"
        if waiting := status["waiting"]:
            figures += f", {waiting} waiting"
        label = (f"{state.icon} {state.label}", f"bold {_COLOURS[state]}")
        self._row(Text(), Text.assemble(label, "  ", (figures, _COLOURS[state])))

    def prompt(self) -> None:
        self._print(Text.assemble(" " * MARGIN, _speaker("you")), end="")

    def _row(self, heading: Text, body: Text, lead: Text | None = None) -> None:
        """`body` wraps within its own column."""
        lead = lead or Text()
        heading.align("left", MARGIN)
        first, indent = heading + lead, Text(" " * (MARGIN + len(lead)))
        for number, line in enumerate(body.wrap(self._console, self._console.width - len(indent))):
            line.rstrip()
            self._print(Text.assemble(indent if number else first, line))

    def _print(self, text: Text, end: str = "\n") -> None:
        # Rich would answer a closed pipe with SystemExit, which a task group does not pass on as itself.
        with self._console.capture() as rendered:
            self._console.print(text, end=end)
        print(rendered.get(), end="", flush=True)


def _speaker(name: str) -> Text:
    return Text(f"{name}> ", "bold yellow" if name in (NAME, NEIGHBOUR) else "bold blue")


class Record:
    def __init__(self) -> None:
        self._steps: list[dict[str, Any]] = []
        self._states: list[str] = []

    async def step(self, name: str, text: str) -> None:
        self._steps.append({"step": name, "text": text, "events": []})

    def act(self, text: str) -> None:
        self._steps[-1]["events"].append({"act": text})

    def message(self, speaker: str, text: str) -> None:
        self._steps[-1]["events"].append({"from": speaker, "text": text})

    def status(self, status: Status) -> None:
        shown = ("state", "balance_sats", "days_remaining", "waiting")
        self._steps[-1]["events"].append({key: status[key] for key in shown})
        if self._states[-1:] != [status["state"]]:
            self._states.append(status["state"])

    def to_json(self, status: Status) -> dict[str, Any]:
        facts = {key: status[key] for key in ("name", "npub", "model", "play_money", "tick_count", "epoch")}
        return facts | {"states": self._states, "steps": self._steps}
