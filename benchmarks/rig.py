"""What every benchmark needs: a relay, a program under measurement, and a table to print."""

import argparse
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from tests.support.real.relays import Relay
from tests.support.real.server import Server
from tests.support.real.strict_relay import StrictRelay
from tests.support.real.tools import bare_environment

DORMOUSE = Path(sys.executable).with_name("dormouse")
START_SECONDS = 900
STOP_SECONDS = 600
QUIET_SECONDS = 2
QUIET_SHARE = 0.05  # of a core, below which the snapshots that follow a start are taken to be done


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    if sys.platform != "linux":
        parser.error("memory and CPU time are read from /proc, so this runs only on Linux")
    return parser


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be 1 or more")
    return int(text)


@contextmanager
def stage() -> Iterator[tuple[Path, Relay]]:
    """A folder on the disk, and a running relay."""
    with (
        tempfile.TemporaryDirectory(prefix="dormouse-bench-") as folder,
        tempfile.TemporaryDirectory(dir="/dev/shm") as in_memory,  # so that the relay's disk is not what is timed
        Relay(Path(in_memory), "rust-nostr", fast=True) as relay,
    ):
        yield Path(folder), relay


@contextmanager
def strict_stage(*, auth: bool = False) -> Iterator[tuple[Path, StrictRelay]]:
    """The same, with strfry's default limits. Their front adds a hop, so `stage` is the one for timing a reply."""
    with (
        tempfile.TemporaryDirectory(prefix="dormouse-bench-") as folder,
        tempfile.TemporaryDirectory(dir="/dev/shm") as in_memory,
        StrictRelay(Path(in_memory), auth=auth) as relay,
    ):
        yield Path(folder), relay


class Subject:
    """A program under measurement. Within each `with` block it has said "Listening on" of so many `listeners`."""

    def __init__(self, folder: Path, command: Sequence[object], listeners: int = 1, **variables: str) -> None:
        self.server = Server(folder)
        self.server.command = command
        self.server.environment = bare_environment(folder, DORMOUSE_HOME=str(folder / "home"), **variables)
        self.server.is_ready = lambda: True
        self.start_seconds = self.stop_seconds = 0.0
        self._listeners = listeners

    def __enter__(self) -> "Subject":
        path = self.server.folder / "server.log"
        path.unlink(missing_ok=True)
        began = time.perf_counter()
        self.server.start()
        heard, unfinished = set(), b""
        with path.open("rb") as log:
            while len(heard) < self._listeners:
                if self.server.process.poll() is not None or time.perf_counter() - began > START_SECONDS:
                    self.server.stop()
                    raise RuntimeError(f"It did not start to listen:\n{self.server.log()[-4000:]}")
                time.sleep(0.005)
                lines, _, unfinished = (unfinished + log.read()).rpartition(b"\n")
                heard.update(re.findall(rb"(\S*) ?Listening on", lines))
        self.start_seconds = time.perf_counter() - began
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure:
            with tempfile.NamedTemporaryFile("w", prefix="dormouse-bench-", suffix=".log", delete=False) as kept:
                kept.write(self.server.log())
            print(f"The program's log is kept in {kept.name}", file=sys.stderr)
        began = time.perf_counter()
        try:
            self.server.process.terminate()
            self.server.process.wait(STOP_SECONDS)
        finally:
            self.stop_seconds = time.perf_counter() - began
            self.server.stop()

    @property
    def pid(self) -> int:
        return self.server.process.pid

    def resident_mib(self) -> float:
        return resident_mib(self.pid)

    def command_seconds(self, arguments: Sequence[str], runs: int) -> float:
        """The median time of a `dormouse` command in its home, after one run that may have compiled modules."""
        seconds = []
        for _ in range(1 + runs):
            began = time.perf_counter()
            subprocess.run([DORMOUSE, *arguments], env=self.server.environment, capture_output=True, check=True)
            seconds.append(time.perf_counter() - began)
        return statistics.median(seconds[1:])

    def wait_until_quiet(self) -> None:
        while self.cpu_share(QUIET_SECONDS) >= QUIET_SHARE:
            pass

    def cpu_share(self, seconds: float) -> float:
        """Of one core, over the next so many seconds."""
        before = self.cpu_seconds()
        time.sleep(seconds)
        return (self.cpu_seconds() - before) / seconds

    def cpu_seconds(self) -> float:
        return cpu_seconds(self.pid)


def cpu_seconds(pid: int) -> float:
    """User and system time of all its threads. The number is Linux's id for another process's CPU clock."""
    return time.clock_gettime(~pid << 3 | 2)


def resident_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def descriptors(pid: int) -> int:
    return len(os.listdir(f"/proc/{pid}/fd"))


def print_table(corner: str, columns: Mapping[str, Mapping[str, str]]) -> None:
    """Each column maps a row's name to its cell. The machine and its load follow."""
    print(f"| {corner} | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name in dict.fromkeys(name for column in columns.values() for name in column):
        print(f"| {name} | {' | '.join(column.get(name, '') for column in columns.values())} |")
    named = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    print(
        f"\n{named[1] if named else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
        f"Python {platform.python_version()}. Load average over the last five minutes: {os.getloadavg()[1]:.1f}."
    )
