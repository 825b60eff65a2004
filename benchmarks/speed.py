"""Measures one Dormouse agent beside agentstr-sdk and a bare echo loop, and times the quick commands."""

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.homes import make_home
from benchmarks.rig import DORMOUSE, Subject, parser_for, positive, print_table, stage
from benchmarks.traffic import burst, reply_seconds
from dormouse.nostr import kinds
from dormouse.nostr.keys import Keys

HERE = Path(__file__).resolve().parent
PEER_PYTHON = HERE.parent / ".tools/agentstr/bin/python"
DM_KINDS = {"NIP-04": kinds.LEGACY_DM, "NIP-17": kinds.CHAT}
QUICK_COMMANDS = (["--help"], ["list"], ["status", "agent-0"])
SETTLE_SECONDS = 1.5  # for the work that follows start-up

Results = dict[str, tuple[float, str]]
"""Each measure's figure, and the format that shows it."""


def measure(subject: Subject, pubkey: str, url: str, dm_kinds: dict[str, int], options: argparse.Namespace) -> Results:
    starts = []
    for _ in range(1 + options.starts):  # the first may have to compile its modules
        with subject:
            starts.append(subject.start_seconds)
    results = {"Start to listening": (statistics.median(starts[1:]), "{:.2f} s")}
    with subject:
        time.sleep(SETTLE_SECONDS)
        results["Memory, idle"] = subject.resident_mib(), "{:.1f} MiB"
        for name, kind in dm_kinds.items():
            seconds = sorted(reply_seconds(url, pubkey, kind, options.pings))
            results[f"{name} reply, median"] = statistics.median(seconds) * 1000, "{:.1f} ms"
            results[f"{name} reply, p95"] = seconds[len(seconds) * 95 // 100] * 1000, "{:.1f} ms"
            wall_seconds, cpu_seconds = burst(subject, url, pubkey, kind, options.burst)
            results[f"{name} burst of {options.burst}, CPU"] = cpu_seconds, "{:.2f} s"
            results[f"{name} burst of {options.burst}, wall"] = wall_seconds, "{:.2f} s"
        results["Memory, after the bursts"] = subject.resident_mib(), "{:.1f} MiB"
    return results


def time_commands(subject: Subject, runs: int) -> Results:
    results = {}
    for arguments in QUICK_COMMANDS:
        seconds = []
        for _ in range(1 + runs):
            began = time.perf_counter()
            subprocess.run([DORMOUSE, *arguments], env=subject.server.environment, capture_output=True, check=True)
            seconds.append(time.perf_counter() - began)
        results[f"`dormouse {arguments[0]}`"] = statistics.median(seconds[1:]), "{:.2f} s"
    return results


def shown(results: Results) -> dict[str, str]:
    return {name: form.format(figure) for name, (figure, form) in results.items()}


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--starts", type=positive, default=5, help="how often each program and command is started")
    parser.add_argument("--pings", type=positive, default=100, help="pings sent one at a time, for each kind of DM")
    parser.add_argument("--burst", type=positive, default=300, help="pings sent at once, for each kind of DM")
    parser.add_argument("--no-peer", action="store_true", help="leave agentstr-sdk out")
    options = parser.parse_args()
    if not (options.no_peer or PEER_PYTHON.exists()):
        parser.error("agentstr-sdk is not installed: use `make bench`, or pass --no-peer")

    with stage() as (folder, relay):
        url = relay.url

        def measure_echo(python: object, script: str, dm_kinds: dict[str, int]) -> Results:
            keys = Keys.generate()
            subject = Subject(folder / script, [python, HERE / script, url], DORMOUSE_NSEC=keys.nsec())
            return measure(subject, keys.pubkey, url, dm_kinds, options)

        [keys] = make_home(folder / "dormouse/home", 1, url)
        dormouse = Subject(folder / "dormouse", [DORMOUSE, "run"])
        ours = measure(dormouse, keys.pubkey, url, DM_KINDS, options) | time_commands(dormouse, options.starts)
        columns = {"Dormouse": shown(ours)}
        if not options.no_peer:
            theirs = measure_echo(PEER_PYTHON, "agentstr_echo.py", {"NIP-04": kinds.LEGACY_DM})
            columns["agentstr-sdk"] = shown(theirs)
            columns["Times better"] = {name: f"{figure / ours[name][0]:.1f}" for name, (figure, _) in theirs.items()}
        columns["Echo loop"] = shown(measure_echo(sys.executable, "echo_loop.py", DM_KINDS))
    print_table("Measure", columns)


if __name__ == "__main__":
    main()
