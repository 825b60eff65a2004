"""`dormouse`, which logs the number of its tasks on SIGUSR1."""

import asyncio
import os
import signal

from dormouse.cli.main import main

if __name__ == "__main__":
    signal.signal(signal.SIGUSR1, lambda *_: os.write(2, f"Tasks: {len(asyncio.all_tasks())}\n".encode()))
    main()
