"""Measures the installed `dormouse` beside a bare echo loop, and prints a Markdown table. See docs/benchmarks.md."""

import argparse
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from benchmarks.traffic import crowd  # noqa: E402
from dormouse.nostr import kinds  # noqa: E402
from dormouse.nostr.keys import Keys  # noqa: E402
from tests.support.real.relays import Relay  # noqa: E402
from tests.support.real.server import Server  # noqa: E402
from tests.support.real.tools import bare_environment  # noqa: E402

DM_KINDS = {"NIP-04": kinds.LEGACY_DM, "NIP-17": kinds.CHAT}
BURST_SENDERS = 30
WARM_UP_PINGS = 5
GAP_SECONDS = 0.06  # longer than a delayed TCP acknowledgement, which the relay would wait for
SETTLE_SECONDS = 1.5  # for the work that follows start-up or the last answer
# The defaults would refuse this much traffic from strangers.
LIFTED_LIMITS = ("limits.sender_messages_per_minute=1000000", "limits.replies_per_minute=1000000")


class Subject:
    """A program under measurement, with a key of its own. It is listening within each `with` block."""

    def __init__(self, folder: Path) -> None:
        self.keys = Keys.generate()
        self.server = Server(folder)
        self.server.environment = bare_environment(folder, DORMOUSE_HOME=str(folder / "home"))
        self.server.is_ready = lambda: True
        self.start_seconds = 0.0

    def __enter__(self) -> "Subject":
        (self.server.folder / "server.log").unlink(missing_ok=True)
        began = time.perf_counter()
        self.server.start()
        while "Listening on" not in self.server.log():
            if self.server.process.poll() is not None or time.perf_counter() - began > 30:
                self.server.stop()
                raise RuntimeError(f"It did not start to listen:\n{self.server.log()}")
            time.sleep(0.005)
        self.start_seconds = time.perf_counter() - began
        return self

    def __exit__(self, *_: object) -> None:
        self.server.stop()

    def resident_mib(self) -> float:
        pages = int(Path(f"/proc/{self.server.process.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 2**20

    def cpu_seconds(self) -> float:
        """User and system time of all its threads."""
        fields = Path(f"/proc/{self.server.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def dormouse(folder: Path, url: str) -> Subject:
    subject = Subject(folder)
    command = Path(sys.executable).with_name("dormouse")
    settings = [word for limit in LIFTED_LIMITS for word in ("--set", limit)]
    for arguments in (["spawn", "pip", "--relay", url, "--play-money", *settings], ["fund", "pip", "100000"]):
        environment = subject.server.environment | {"DORMOUSE_NSEC": subject.keys.nsec()}
        subprocess.run(
            [command, *arguments], env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, check=True
        )
    subject.server.command = [command, "run"]
    return subject


def echo_loop(folder: Path, url: str) -> Subject:
    subject = Subject(folder)
    subject.server.command = [sys.executable, ROOT / "benchmarks" / "echo_loop.py", url]
    subject.server.environment["DORMOUSE_NSEC"] = subject.keys.nsec()
    return subject


def measure(subject: Subject, url: str, options: argparse.Namespace) -> dict[str, str]:
    starts = []
    for _ in range(options.starts):
        with subject:
            starts.append(subject.start_seconds)
    results = {f"Time to listening, median of {options.starts}": f"{statistics.median(starts):.2f} s"}
    with subject:
        time.sleep(SETTLE_SECONDS)
        results["Memory, idle"] = f"{subject.resident_mib():.1f} MiB"
        for name, kind in DM_KINDS.items():
            with crowd(url, 1, subject.keys.pubkey, kind) as person:
                seconds = []
                for ping in person.pings(WARM_UP_PINGS + options.pings):
                    time.sleep(GAP_SECONDS)
                    seconds.append(person.exchange([ping]))
            percentiles = statistics.quantiles(seconds[WARM_UP_PINGS:], n=100, method="inclusive")
            results[f"{name} reply, median of {options.pings}"] = f"{percentiles[49] * 1000:.1f} ms"
            results[f"{name} reply, p95"] = f"{percentiles[94] * 1000:.1f} ms"
        for name, kind in DM_KINDS.items():
            with crowd(url, BURST_SENDERS, subject.keys.pubkey, kind) as people:
                pings = people.pings(options.burst)
                cpu_before = subject.cpu_seconds()
                results[f"{name} burst of {options.burst}, wall"] = f"{people.exchange(pings):.2f} s"
                time.sleep(SETTLE_SECONDS)
                results[f"{name} burst of {options.burst}, CPU"] = f"{subject.cpu_seconds() - cpu_before:.2f} s"
        results["Memory, after the bursts"] = f"{subject.resident_mib():.1f} MiB"
    return results


def describe_machine() -> str:
    named = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return (
        f"{named[1] if named else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
        f"Python {platform.python_version()}. Load average before the run: {os.getloadavg()[0]:.2f}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--starts", type=int, default=5, help="how often each program is started")
    parser.add_argument("--pings", type=int, default=100, help="pings sent one at a time, for each kind of DM")
    parser.add_argument("--burst", type=int, default=300, help="pings sent at once, for each kind of DM")
    options = parser.parse_args()
    if options.starts < 1 or options.pings < 2 or options.burst < 1:
        parser.error("it takes at least one start, two pings and a burst of one")
    if sys.platform != "linux":
        parser.error("memory and CPU time are read from /proc, so this runs only on Linux")

    machine = describe_machine()
    with (
        tempfile.TemporaryDirectory(prefix="dormouse-bench-") as folder,
        tempfile.TemporaryDirectory(dir="/dev/shm") as in_memory,  # so that the relay's disk is not what is timed
        Relay(Path(in_memory), "rust-nostr", fast=True) as relay,
    ):
        ours, floor = (
            measure(make(Path(folder, make.__name__), relay.url), relay.url, options) for make in (dormouse, echo_loop)
        )
    print("| Measure | Dormouse | Echo loop |\n|---|--:|--:|")
    for name in ours:
        print(f"| {name} | {ours[name]} | {floor[name]} |")
    print(f"\n{machine}")


if __name__ == "__main__":
    main()
