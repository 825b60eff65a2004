"""Runs many seeds and prints their totals, replays one, or shows that planted faults are caught."""

import argparse
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product

from tests.simulation import excuses
from tests.simulation.ecash import excuses as ecash_excuses
from tests.simulation.ecash.planted import FAULTS as ECASH_FAULTS
from tests.simulation.planted import FAULTS as LIGHTNING_FAULTS
from tests.simulation.prices import PRICINGS
from tests.simulation.run import CASHU, DISKS, KEPT, LIGHTNING, WALLETS, Case, run, sweep
from tests.simulation.stories import STORIES
from tests.simulation.trade import excuses as trade_excuses
from tests.simulation.trade.planted import FAULTS as TRADE_FAULTS
from tests.simulation.trade.scenario import STORIES as TRADE_STORIES

FAULTS = LIGHTNING_FAULTS | ECASH_FAULTS | TRADE_FAULTS


def _arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, default=1, help="how many to run")
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    parser.add_argument("--days", type=int, default=3, help="virtual days before the calm")
    parser.add_argument("--real-timers", action="store_true", help="leave the idle timers as they ship")
    parser.add_argument("--pricing", choices=PRICINGS, help="how thinking is paid for; else the seed decides")
    parser.add_argument("--wallet", choices=WALLETS, default=LIGHTNING, help="cashu runs shorter lives, on a mint")
    parser.add_argument("--market", action="store_true", help="two agents trade for a day, among cheats")
    parser.add_argument("--trace", action="store_true", help="print all that happens")
    parser.add_argument("--story", choices=STORIES | TRADE_STORIES, help="run this short story instead")
    parser.add_argument("--step", type=int, default=0, help="crash the story after this step")
    parser.add_argument("--disk", choices=DISKS, help="what becomes of the disk in that crash")
    parser.add_argument("--sweep", action="store_true", help="crash the stories after each step in turn")
    parser.add_argument("--planted", action="store_true", help="plant each fault in turn, and find a run that fails")
    parser.add_argument("--plant", choices=FAULTS, metavar="FAULT", help="run with this fault, as --planted names it")
    arguments = parser.parse_args()
    if min(arguments.seeds, arguments.jobs, arguments.days) < 1:
        parser.error("--seeds, --jobs and --days must be 1 or more")
    if arguments.wallet == CASHU and (arguments.story or arguments.sweep or arguments.pricing):
        parser.error("--wallet cashu has no stories, and thinks at the flat rate")
    arguments.market |= arguments.story in TRADE_STORIES
    if arguments.market and (arguments.wallet == CASHU or arguments.pricing or arguments.story in STORIES):
        parser.error("the market has stories of its own, pays by Lightning, and thinks at the flat rate")
    return arguments


def _timed(case, *, trace, plant):
    began = time.process_time()
    report = FAULTS[plant].run(case) if plant else run(case)
    if not trace:
        report.trace.clear()
    return report, time.process_time() - began


def _catch_planted(names):
    missed = 0
    for name in names:
        rule = FAULTS[name].rule
        if case := FAULTS[name].catch():
            print(f"caught  {name}, as {rule!r}\n        {case.command} --plant {name}", flush=True)
        else:
            print(f"MISSED  {name}: no run breaks {rule!r} with it and passes without it", flush=True)
            missed += 1
    print(f"{len(names) - missed} caught, {missed} missed")
    return 1 if missed else 0


def main():
    asked = _arguments()
    if asked.planted:
        faults = ECASH_FAULTS if asked.wallet == CASHU else TRADE_FAULTS if asked.market else FAULTS
        return _catch_planted([asked.plant] if asked.plant else faults)
    seeds = range(asked.seed, asked.seed + asked.seeds)
    if asked.sweep:
        stories = [asked.story] if asked.story else TRADE_STORIES if asked.market else STORIES
        disks = [asked.disk] if asked.disk else DISKS
        cases = [case for choice in product(stories, disks, seeds) for case in sweep(*choice, asked.pricing)]
    elif asked.wallet == CASHU:
        cases = [Case(seed, real_timers=asked.real_timers, wallet=CASHU) for seed in seeds]
    elif asked.market and not asked.story:
        cases = [Case(seed, real_timers=asked.real_timers, market=True) for seed in seeds]
    else:
        cases = [
            Case(seed, asked.days, asked.real_timers, asked.story, asked.step, asked.disk or KEPT, asked.pricing)
            for seed in seeds
        ]
    totals, excused, failed, cpu_seconds = Counter(), Counter(), 0, 0
    with ProcessPoolExecutor(asked.jobs) as pool:
        results = (pool.map if asked.jobs > 1 else map)(partial(_timed, trace=asked.trace, plant=asked.plant), cases)
        for case, (report, seconds) in zip(cases, results, strict=True):
            for at, words in report.trace:
                print(f"{at:12.3f}  {words}")
            if report.failures:
                failed += 1
                print(case.explain(report) + (f" --plant {asked.plant}" if asked.plant else ""), flush=True)
            totals.update(report.counts)
            excused.update(report.excuses)
            cpu_seconds += seconds
    for what in sorted(+totals):
        print(f"{totals[what]:>10,}  {what}")
    print("Excused:")
    own = ecash_excuses.ALL if asked.wallet == CASHU else trade_excuses.ALL if asked.market else []
    for excuse in [*excuses.ALL, *own]:
        if own and excuse in excuses.ALL and not excused[excuse]:
            continue
        print(f"{excused[excuse]:>10,}  {excuse}")
    print(f"{len(cases) - failed:,} passed, {failed:,} failed; {cpu_seconds / len(cases):.2f} CPU seconds a run")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
