"""The lock that allows one daemon for a home, and the pulse by which others see that it is alive.

The kernel drops the lock when the process ends, however it ends. The pulse is written in place, at a fixed
size, so that it can still report a full disk.
"""

import json
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field

from dormouse.base.errors import AlreadyExistsError
from dormouse.base.file_locks import is_locked, try_lock
from dormouse.host.home import Home
from dormouse.store.connection import connect

STALE_SECONDS = 30
_PULSE_BYTES = 2048
_LOCK_ATTEMPTS = 10  # a command that is only looking holds the lock for an instant


@dataclass(frozen=True, slots=True)
class Pulse:
    pid: int = 0
    run_id: str = ""
    at: float = field(default_factory=time.monotonic)  # on the machine's monotonic clock, which every process shares
    problem: str | None = None
    is_listening: bool | None = None  # on a public port, if that is known

    @property
    def is_fresh(self) -> bool:
        return time.monotonic() - self.at < STALE_SECONDS

    @property
    def trouble(self) -> str | None:
        return self.problem if self.is_fresh else f"The daemon (process {self.pid}) has stopped responding. Restart it."


class DaemonLock:
    def __init__(self, descriptor: int, *, is_listening: bool) -> None:
        self._descriptor = descriptor
        self._is_listening = is_listening
        self.run_id = secrets.token_hex(8)

    def beat(self, problem: str | None = None) -> None:
        pulse = Pulse(os.getpid(), self.run_id, time.monotonic(), problem and problem[:300], self._is_listening)
        with suppress(OSError):  # a pulse that cannot be written goes stale, which says as much
            os.pwrite(self._descriptor, json.dumps(asdict(pulse)).encode().ljust(_PULSE_BYTES), 0)


@contextmanager
def hold_home(home: Home, *, is_listening: bool = False) -> Iterator[DaemonLock]:
    connect(home.database).close()  # first, since a database is not migrated while its home is held
    descriptor = os.open(home.lock_file, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        for _ in range(_LOCK_ATTEMPTS):
            if try_lock(descriptor):
                break
            time.sleep(0.02)
        else:
            pid = (read_pulse(home) or Pulse()).pid
            raise AlreadyExistsError(
                f"A daemon is already running on {home.path} (process {pid}). Stop it, or use another --home."
            )
        lock = DaemonLock(descriptor, is_listening=is_listening)
        lock.beat()
        yield lock
    finally:
        os.close(descriptor)


def read_pulse(home: Home) -> Pulse | None:
    """None if no daemon holds the home."""
    try:
        return Pulse(**json.loads(home.lock_file.read_bytes())) if is_locked(home.lock_file) else None
    except (ValueError, TypeError):
        return Pulse(at=0)
