"""Runs a fleet under steady traffic and change, and samples its memory, tasks and file descriptors."""

import os
import random
import re
import signal
import sys
import time
from itertools import count
from pathlib import Path

from benchmarks.homes import make_home
from benchmarks.rig import Subject, descriptors, parser_for, positive, print_table, stage
from benchmarks.traffic import crowd
from dormouse.config.secrets import Secrets
from dormouse.host.registry import Registry
from dormouse.nostr import kinds
from dormouse.nostr.keys import Keys

SAMPLES = 6
GAP_SECONDS = 0.5
TALKERS = 50  # agents that get messages, each from one person, so that no cache is still filling
PINGS_BETWEEN_CHANGES = 30


def count_tasks_and_blocks(subject: Subject) -> tuple[int, int]:
    def counts() -> list[tuple[str, str]]:
        return re.findall(r"Tasks: (\d+), blocks: (\d+)", subject.server.log())

    known = len(counts())
    os.kill(subject.pid, signal.SIGUSR1)
    while len(counts()) == known and subject.server.process.poll() is None:
        time.sleep(0.1)
    tasks, blocks = counts()[known]
    return int(tasks), int(blocks)


def change_the_fleet(registry: Registry, relay_url: str, turn: int) -> None:
    """One agent comes, one is changed and one goes."""
    registry.spawn(f"guest-{turn}", {"nostr.relays": [relay_url], "wallet.kind": "play"}, Secrets())
    registry.change_settings("agent-0", {"profile.about": f"change {turn}"})
    if turn:
        registry.delete(f"guest-{turn - 1}")


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--agents", type=positive, default=1000, help="the size of the fleet")
    parser.add_argument("--seconds", type=positive, default=1800, help="how long it runs")
    options = parser.parse_args()

    columns, answered, turns = {}, 0, count()
    with stage() as (folder, relay):
        everyone = make_home(folder / "home", options.agents, relay.url)
        registry = Registry(folder / "home")
        pairs = [(keys.pubkey, Keys.generate()) for keys in everyone[:TALKERS]]
        command = [sys.executable, Path(__file__).with_name("counted.py"), "run"]
        with Subject(folder, command, listeners=options.agents) as subject:
            began = cpu_at = time.monotonic()
            cpu_seconds = subject.cpu_seconds()
            for sample in range(1, SAMPLES + 1):
                relay.stop()  # every agent must subscribe and catch up again
                relay.start()
                while time.monotonic() - began < options.seconds * sample / SAMPLES:
                    if answered % PINGS_BETWEEN_CHANGES == 0:
                        change_the_fleet(registry, relay.url, next(turns))
                    pubkey, person = random.choice(pairs)
                    with crowd(relay.url, [person], pubkey, random.choice([kinds.LEGACY_DM, kinds.CHAT])) as people:
                        people.exchange(people.pings(1))
                    answered += 1
                    time.sleep(GAP_SECONDS)
                now, cpu_now = time.monotonic(), subject.cpu_seconds()
                tasks, blocks = count_tasks_and_blocks(subject)
                columns[f"{options.seconds * sample / SAMPLES / 60:.3g}"] = {
                    "Memory, MiB": f"{subject.resident_mib():.1f}",
                    "Python's memory blocks": f"{blocks:,}",
                    "Tasks": f"{tasks:,}",
                    "File descriptors": f"{descriptors(subject.pid)}",
                    "CPU since the last": f"{(cpu_now - cpu_seconds) / (now - cpu_at):.1%}",
                    "Pings answered": f"{answered:,}",
                }
                cpu_at, cpu_seconds = now, cpu_now
                print(f"Sample {sample} of {SAMPLES}: {list(columns.values())[-1]}", file=sys.stderr, flush=True)
    print_table("Minutes", columns)


if __name__ == "__main__":
    main()
