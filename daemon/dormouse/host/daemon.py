"""The host as a process: signals, the pulse, and what systemd is told."""

import logging
import os
import resource
import signal
import socket
from asyncio.sslproto import SSLProtocol
from contextlib import suppress

import anyio

from dormouse.base.waiting import loop_time, owned_tasks
from dormouse.host.host import Host
from dormouse.host.pulse import DaemonLock
from dormouse.store.database import Database

log = logging.getLogger(__name__)

PULSE_SECONDS = 2
TLS_BUFFER_BYTES = 8192


async def serve(host: Host, database: Database, lock: DaemonLock, *, once: bool) -> None:
    _fit_process()
    last_pulse: float | None = None

    def on_pulse() -> None:
        nonlocal last_pulse
        if last_pulse is None or loop_time() - last_pulse >= PULSE_SECONDS:
            lock.beat(str(database.failure) if database.failure else None)
            notify_systemd("READY=1" if last_pulse is None else "WATCHDOG=1")
            last_pulse = loop_time()

    async def stop_on_signal() -> None:
        await anext(signals)
        log.info("Stopping: finishing what runs and saving. A second signal stops at once, and loses nothing")
        notify_systemd("STOPPING=1")
        host.stop()
        await anext(signals)
        tasks.cancel_scope.cancel()

    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        async with owned_tasks() as tasks:
            tasks.start_soon(stop_on_signal)
            await host.run(on_pulse, once=once)


def _fit_process() -> None:
    # Each LNbits wallet, and each agent on a relay that demands AUTH, has a socket; the usual soft limit is 1,024.
    with suppress(ValueError, OSError):
        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    # asyncio gives each TLS socket a buffer of 256 KiB, which is more than an agent takes.
    SSLProtocol.max_size = TLS_BUFFER_BYTES


def notify_systemd(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notifier, suppress(OSError):
            notifier.setblocking(False)
            notifier.sendto(message.encode(), f"\0{address[1:]}" if address.startswith("@") else address)
