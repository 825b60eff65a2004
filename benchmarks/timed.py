"""`dormouse`, which notes when each step of a reply begins and ends, and writes that to STEPS_FILE as it exits."""

import atexit
import inspect
import json
import os
import pkgutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dormouse.cli.main import main

READ, VERIFY, DECRYPT, STORE = "Parse the frame", "Verify", "Decrypt", "Store the job"
FIND, RUN, SIGN, COMMIT = "Find the job and the answer", "Run the job", "Encrypt and sign", "Commit, with its sync"
SEND = "Send"
STEPS = (READ, VERIFY, DECRYPT, STORE, FIND, RUN, SIGN, COMMIT, SEND)

FUNCTIONS = {
    READ: "dormouse.relays.frames:parse_frame",
    VERIFY: "dormouse.relays.subscription:parse_event",
    DECRYPT: "dormouse.channels.intake:read_event",
    STORE: "dormouse.store.database:_Writer.transact",  # or COMMIT, if it syncs
    FIND: "dormouse.store.database:Database._read_now",
    RUN: "dormouse.work.commands:Commands.run",
    SIGN: "dormouse.channels.replies:Replies.answer",
    SEND: "dormouse.relays.transport:_WebSocket.send",
}

Span = tuple[str, float, float]


def timed(step: str, function: Callable[..., Any], spans: list[Span], clock: Callable[[], float]) -> Callable[..., Any]:
    def plain(*arguments: Any) -> Any:
        began = clock()
        result = function(*arguments)
        spans.append((step, began, clock()))
        return result

    async def waiting(*arguments: Any) -> Any:
        began = clock()
        result = await function(*arguments)
        spans.append((COMMIT if step == STORE and arguments[-1] else step, began, clock()))
        return result

    return waiting if inspect.iscoroutinefunction(function) else plain


if __name__ == "__main__":
    noted: list[Span] = []
    for label, name in FUNCTIONS.items():
        owner_name, _, attribute = name.rpartition(":" if "." not in name.partition(":")[2] else ".")
        owner = pkgutil.resolve_name(owner_name)
        setattr(owner, attribute, timed(label, getattr(owner, attribute), noted, getattr(time, os.environ["CLOCK"])))
    atexit.register(lambda: Path(os.environ["STEPS_FILE"]).write_text(json.dumps(noted)))
    main()
