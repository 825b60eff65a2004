"""Runs many seeds and prints their totals, or replays one."""

import argparse
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product

from tests.simulation.run import DISKS, KEPT, Case, run, sweep
from tests.simulation.stories import STORIES


def _arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, default=1, help="how many to run")
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    parser.add_argument("--days", type=int, default=3, help="virtual days before the calm")
    parser.add_argument("--real-timers", action="store_true", help="leave the idle timers as they ship")
    parser.add_argument("--trace", action="store_true", help="print all that happens")
    parser.add_argument("--story", choices=STORIES, help="run this short story instead")
    parser.add_argument("--step", type=int, default=0, help="crash the story after this step")
    parser.add_argument("--disk", choices=DISKS, help="what becomes of the disk in that crash")
    parser.add_argument("--sweep", action="store_true", help="crash the stories after each step in turn")
    arguments = parser.parse_args()
    if min(arguments.seeds, arguments.jobs, arguments.days) < 1:
        parser.error("--seeds, --jobs and --days must be 1 or more")
    return arguments


def _timed(case, *, trace):
    began = time.process_time()
    report = run(case)
    if not trace:
        report.trace.clear()
    return report, time.process_time() - began


def main():
    asked = _arguments()
    seeds = range(asked.seed, asked.seed + asked.seeds)
    if asked.sweep:
        stories, disks = [asked.story] if asked.story else STORIES, [asked.disk] if asked.disk else DISKS
        cases = [case for choice in product(stories, disks, seeds) for case in sweep(*choice)]
    else:
        cases = [
            Case(seed, asked.days, asked.real_timers, asked.story, asked.step, asked.disk or KEPT) for seed in seeds
        ]
    totals, failed, cpu_seconds = Counter(), 0, 0
    with ProcessPoolExecutor(asked.jobs) as pool:
        results = (pool.map if asked.jobs > 1 else map)(partial(_timed, trace=asked.trace), cases)
        for case, (report, seconds) in zip(cases, results, strict=True):
            for at, words in report.trace:
                print(f"{at:12.3f}  {words}")
            if report.failures:
                failed += 1
                print(case.explain(report), flush=True)
            totals.update(report.counts)
            cpu_seconds += seconds
    for what in sorted(+totals, key=lambda what: (what.startswith("excused"), what)):
        print(f"{totals[what]:>10,}  {what}")
    print(f"{len(cases) - failed:,} passed, {failed:,} failed; {cpu_seconds / len(cases):.2f} CPU seconds a run")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
