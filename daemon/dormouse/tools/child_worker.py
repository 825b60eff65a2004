"""The process that parses for `child.py`: a line of JSON and the body come in, JSON goes out."""

import json
import resource
import sys
from contextlib import suppress
from importlib import import_module

from dormouse.tools.base import ToolError


def main() -> None:
    module, name, arguments, cpu_seconds, memory_bytes = json.loads(sys.stdin.buffer.readline())
    # A core file would hold the text.
    limits = {resource.RLIMIT_CPU: cpu_seconds, resource.RLIMIT_AS: memory_bytes, resource.RLIMIT_CORE: 0}
    for limit, most in limits.items():
        with suppress(OSError, ValueError):  # it is lower already, or, as with memory on macOS, cannot be set
            resource.setrlimit(limit, (most, most))
    try:
        answer = {"result": getattr(import_module(module), name)(arguments, sys.stdin.buffer.read())}
    except ToolError as error:
        answer = {"refusal": str(error)}
    sys.stdout.write(json.dumps(answer))


if __name__ == "__main__":
    main()
