"""Parses in a process of its own, which can be killed and holds no key, and whose memory goes back to the system."""

import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from subprocess import DEVNULL
from typing import Any

import anyio
from anyio.lowlevel import RunVar

from dormouse.tools.base import ToolError
from dormouse.tools.page_text import TOO_COMPLEX


@dataclass(frozen=True, slots=True)
class Limits:
    cpu_seconds: int
    seconds: float  # allows for a busy machine and the queue
    memory_bytes: int
    at_once: int  # of the processes with these limits, which bounds the memory that they take together


# Several times what the largest page that we fetch needs.
PAGE_LIMITS = Limits(cpu_seconds=10, seconds=20, memory_bytes=384 * 2**20, at_once=2)

_places: RunVar[dict[Limits, anyio.Semaphore]] = RunVar("places for parsers")


class ChildFailedError(ToolError):
    """It crashed, or passed a limit."""


async def run_in_child(
    function: Callable[[Any, bytes], object], arguments: object, body: bytes, limits: Limits = PAGE_LIMITS
) -> Any:
    """What `function(arguments, body)` returns or, if it is a ToolError, raises.

    The function is at the top of its module. Its arguments and its result travel as JSON. Its errors quote nothing.
    """
    if (places := _places.get(None)) is None:
        _places.set(places := {})
    command = [sys.executable, "-P", "-m", "dormouse.tools.child_worker"]
    environment = {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "PYTHONHOME") if name in os.environ}
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
    order = [function.__module__, function.__name__, arguments, limits.cpu_seconds, limits.memory_bytes]
    request = json.dumps(order).encode() + b"\n" + body
    with anyio.move_on_after(limits.seconds), suppress(anyio.BrokenResourceError):
        try:
            async with places.setdefault(limits, anyio.Semaphore(limits.at_once)):
                done = await anyio.run_process(command, input=request, stderr=DEVNULL, env=environment, check=False)
        except OSError:
            raise ToolError.fixed("The parser could not be started on this machine.") from None
        if done.returncode == 0:
            answer = json.loads(done.stdout)
            if "refusal" in answer:
                raise ToolError.fixed(answer["refusal"])
            return answer["result"]
    raise ChildFailedError.fixed(TOO_COMPLEX)
