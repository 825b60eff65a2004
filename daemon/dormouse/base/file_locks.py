"""Locks on files, which the kernel drops when their process ends, however it ends."""

import fcntl
from pathlib import Path

DAEMON_LOCK = "daemon.lock"
"""A daemon holds it, beside its database."""


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_locked(path: Path) -> bool:
    """Asking takes the lock for an instant."""
    try:
        with path.open("rb") as file:
            return not try_lock(file.fileno(), shared=True)
    except FileNotFoundError:
        return False
