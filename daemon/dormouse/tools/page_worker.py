"""The process that parses one page: a line of JSON and the body come in, JSON goes out."""

import json
import resource
import sys
from contextlib import suppress

from dormouse.tools.base import ToolError
from dormouse.tools.page_text import Document, readable

# Several times what the largest page that we fetch needs.
CPU_SECONDS = 10
MEMORY_BYTES = 384 * 2**20


def main() -> None:
    for limit, most in ((resource.RLIMIT_CPU, CPU_SECONDS), (resource.RLIMIT_AS, MEMORY_BYTES)):
        with suppress(OSError, ValueError):  # it is lower already, or, as with memory on macOS, cannot be set
            resource.setrlimit(limit, (most, most))
    document = Document(*json.loads(sys.stdin.buffer.readline()))
    try:
        answer = {"text": readable(document, sys.stdin.buffer.read())}
    except ToolError as error:
        answer = {"refusal": str(error)}
    json.dump(answer, sys.stdout)


if __name__ == "__main__":
    main()
