"""Measures one Dormouse agent beside its first release, agentstr-sdk and an echo loop, and times quick commands."""

import argparse
import sys
import time
from collections import defaultdict
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from benchmarks import released
from benchmarks.homes import make_home
from benchmarks.rig import DORMOUSE, Subject, parser_for, positive, print_table, stage
from benchmarks.traffic import burst, reply_seconds
from dormouse.nostr import kinds
from dormouse.nostr.keys import Keys

HERE = Path(__file__).resolve().parent
PEER_PYTHON = HERE.parent / ".tools/agentstr/bin/python"
OURS, PEER, FLOOR = "Dormouse", "agentstr-sdk", "Echo loop"
DM_KINDS = {"NIP-04": kinds.LEGACY_DM, "NIP-17": kinds.CHAT}
QUICK_COMMANDS = (["--help"], ["list"], ["status", "agent-0"])
SETTLE_SECONDS = 1.5  # for the work that follows start-up

Results = dict[str, tuple[float, str]]
"""Each measure's figure, and the format that shows it."""


@dataclass
class Runner:
    subject: Subject
    pubkey: str
    dm_kinds: dict[str, int]
    samples: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))


def measure(runners: Collection[Runner], url: str, options: argparse.Namespace) -> None:
    """The programs take turns in each round, so that a slow spell of the machine falls on all of them."""
    for _ in range(1 + options.starts):
        for runner in runners:
            with runner.subject:
                runner.samples["start"].append(runner.subject.start_seconds)
    with ExitStack() as running:
        for runner in runners:
            running.enter_context(runner.subject)
            time.sleep(SETTLE_SECONDS)
            runner.samples["memory"].append(runner.subject.resident_mib())
        for _ in range(options.rounds):
            for runner in runners:
                for name, kind in runner.dm_kinds.items():
                    runner.samples[f"{name} reply"] += reply_seconds(url, runner.pubkey, kind, options.pings)
                    wall_seconds, cpu_seconds = burst(runner.subject, url, runner.pubkey, kind, options.burst)
                    runner.samples[f"{name} wall"].append(wall_seconds)
                    runner.samples[f"{name} CPU"].append(cpu_seconds)
        for runner in runners:
            runner.samples["memory"].append(runner.subject.resident_mib())


def results_of(runner: Runner, burst_size: int) -> Results:
    samples = runner.samples
    results = {
        "Start to listening": (median(samples["start"][1:]), "{:.2f} s"),  # the first may have compiled modules
        "Memory, idle": (samples["memory"][0], "{:.1f} MiB"),
    }
    for name in runner.dm_kinds:
        seconds = sorted(samples[f"{name} reply"])
        results[f"{name} reply, median"] = median(seconds) * 1000, "{:.1f} ms"
        results[f"{name} reply, p95"] = seconds[len(seconds) * 95 // 100] * 1000, "{:.1f} ms"
        for clock in ("CPU", "wall"):
            results[f"{name} burst of {burst_size}, {clock}"] = median(samples[f"{name} {clock}"]), "{:.2f} s"
    return results | {"Memory, after the bursts": (samples["memory"][-1], "{:.1f} MiB")}


def shown(results: Results) -> dict[str, str]:
    return {name: form.format(figure) for name, (figure, form) in results.items()}


def ratios(above: Results, below: Results) -> dict[str, str]:
    return {name: f"{above[name][0] / below[name][0]:.2f}" for name in above if name in below}


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--starts", type=positive, default=5, help="how often each program and command is started")
    parser.add_argument("--rounds", type=positive, default=5, help="how often each program gets pings and a burst")
    parser.add_argument("--pings", type=positive, default=40, help="pings sent one at a time, for each kind of DM")
    parser.add_argument("--burst", type=positive, default=300, help="pings sent at once, for each kind of DM")
    parser.add_argument("--no-peer", action="store_true", help="leave agentstr-sdk out")
    parser.add_argument("--no-release", action="store_true", help=f"leave {released.COMMIT} out")
    options = parser.parse_args()
    if not (options.no_peer or PEER_PYTHON.exists()):
        parser.error("agentstr-sdk is not installed: use `make bench`, or pass --no-peer")

    with stage() as (folder, relay):
        url = relay.url

        def echo(python: object, script: str, dm_kinds: dict[str, int]) -> Runner:
            keys = Keys.generate()
            subject = Subject(folder / script, [python, HERE / script, url], DORMOUSE_NSEC=keys.nsec())
            return Runner(subject, keys.pubkey, dm_kinds)

        [keys] = make_home(folder / "dormouse/home", 1, url)
        runners = {OURS: Runner(Subject(folder / "dormouse", [DORMOUSE, "run"]), keys.pubkey, DM_KINDS)}
        if not options.no_release:
            [keys] = released.make_home(folder / "released/home", 1, url)
            runners[released.COMMIT] = Runner(released.daemon(folder / "released"), keys.pubkey, DM_KINDS)
        if not options.no_peer:
            runners[PEER] = echo(PEER_PYTHON, "agentstr_echo.py", {"NIP-04": kinds.LEGACY_DM})
        runners[FLOOR] = echo(sys.executable, "echo_loop.py", DM_KINDS)
        measure(runners.values(), url, options)
        results = {name: results_of(runner, options.burst) for name, runner in runners.items()}
        for name in runners.keys() & {OURS, released.COMMIT}:
            for arguments in QUICK_COMMANDS:
                seconds = runners[name].subject.command_seconds(arguments, options.starts)
                results[name][f"`dormouse {arguments[0]}`"] = seconds, "{:.2f} s"

    columns = {name: shown(figures) for name, figures in results.items()}
    if PEER in results:
        columns["Times better than agentstr"] = ratios(results[PEER], results[OURS])
    print_table("Measure", columns | {"Times the loop's": ratios(results[OURS], results[FLOOR])})


if __name__ == "__main__":
    main()
