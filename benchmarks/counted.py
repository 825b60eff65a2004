"""`dormouse`, which on SIGUSR1 logs the number of its tasks, and of the memory blocks that Python has in use."""

import asyncio
import os
import signal
import sys

from dormouse.cli.main import main


def log_counts(*_: object) -> None:
    os.write(2, f"Tasks: {len(asyncio.all_tasks())}, blocks: {sys.getallocatedblocks()}\n".encode())


if __name__ == "__main__":
    signal.signal(signal.SIGUSR1, log_counts)
    main()
