"""Measures one `dormouse run` with many agents: start, memory, idle CPU, replies, waking and stop."""

import argparse
import random
import sqlite3
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from benchmarks import released
from benchmarks.copies import add_copies, folders_in_memory
from benchmarks.fleet_traffic import busy_reply_seconds, first_reply_seconds, zap_seconds
from benchmarks.homes import add_history, make_home, mark_wallets_read
from benchmarks.rig import DORMOUSE, Subject, descriptors, parser_for, positive, print_table, strict_stage
from benchmarks.traffic import reply_seconds
from dormouse.base.scheduler import CHORES_PER_SECOND
from dormouse.config.secrets import read_secrets
from dormouse.config.settings import StateSection
from dormouse.host.home import Home
from dormouse.host.room import Room
from dormouse.nostr import kinds
from dormouse.nostr.keys import Keys
from dormouse.wallets.lnbits import PING_SECONDS
from tests.support.real.lnbits import Lnbits, Wallet

COPIED_FROM = 20_000  # agents, past which most are copies
SPARE_ORIGINALS = 100  # beside those that are kept busy
CHORES_EACH = 2  # after a start, every agent that stays loaded takes a turn to save and one to prune
AUDITS_EACH = 2  # a state with a history is read back in turn too, and again if the relay hung up
LATE_SECONDS = 900
QUIET_SECONDS = 5
QUIET_SHARE = 0.04  # of a core; a daemon that waits for a slow relay takes little more
AGENTS_PINGED = 5
PINGS_EACH = 6
FIRST_REPLIES = 11
DORMANT = 3
BUSY_SHARE = 0.01


@dataclass(frozen=True, slots=True)
class Scene:
    folder: Path
    agents_url: str
    url: str  # the same relay without its limits, for people
    lnbits: Lnbits | None
    options: argparse.Namespace
    is_release: bool

    @property
    def home(self) -> Path:
        return self.folder / "home"

    def puts_away(self, count: int) -> bool:
        return count > Room().few and not self.is_release

    def value(self, sql: str, *values: object) -> int:
        with closing(sqlite3.connect(Home(self.home).database, timeout=60)) as db:
            return int(db.execute(sql, values).fetchone()[0])

    def daemon(self, count: int) -> Subject:
        return (
            released.daemon(self.folder, count) if self.is_release else Subject(self.folder, [DORMOUSE, "run"], count)
        )


@contextmanager
def scene(options: argparse.Namespace, *, is_release: bool) -> Iterator[Scene]:
    with (
        strict_stage(auth=options.auth) as (folder, relay),
        Lnbits(folder / "lnbits") if options.lnbits else nullcontext() as lnbits,
    ):
        # Behind the limits, the release had a quarter of 10,000 agents listening after twelve minutes.
        agents_url = relay.open_url if is_release and not options.auth else relay.url
        yield Scene(folder, agents_url, relay.open_url, lnbits, options, is_release)


def seconds_until(condition: Callable[[], object], every: float = 0.2) -> float:
    began = time.perf_counter()
    while not condition():
        if time.perf_counter() - began > LATE_SECONDS:
            raise RuntimeError("The daemon did not get there in time.")
        time.sleep(every)
    return time.perf_counter() - began


def seconds_until_quiet(subject: Subject) -> float:
    return seconds_until(lambda: subject.cpu_share(QUIET_SECONDS) < QUIET_SHARE, 0) - QUIET_SECONDS


def settling_seconds(count: int, window_seconds: float, *, has_history: bool) -> float:
    """For agents that stay loaded: how long after a start the work is done that it leaves behind.

    One `state.save_seconds` on, each agent takes a last turn, to see whether anything changed during its first save.
    A small fleet is measured before that, and a large one after.
    """
    round_seconds, save_seconds = count / CHORES_PER_SECOND, StateSection().save_seconds
    seconds = 3 + round_seconds * (CHORES_EACH + (AUDITS_EACH if has_history else 0))
    return seconds if seconds + window_seconds < save_seconds else max(seconds, save_seconds) + round_seconds


def idle_share(at: Scene, subject: Subject, count: int) -> float:
    # Each wallet's socket is pinged once in that time, and a shorter one would leave the pings out.
    seconds = PING_SECONDS if at.lnbits else min(at.options.idle_seconds, max(10, count // 10))
    if not at.puts_away(count):
        time.sleep(settling_seconds(count, seconds, has_history=bool(at.options.history)))
    return subject.cpu_share(seconds)


def peak_mib(subject: Subject) -> str:
    status = dict(line.split(":") for line in Path(f"/proc/{subject.pid}/status").read_text().splitlines())
    return f"{int(status['VmHWM'].split()[0]) / 1024:.0f} MiB"


def median_ms(seconds: Sequence[float]) -> str:
    return f"{statistics.median(seconds) * 1000:.1f} ms"


def first_start(at: Scene, count: int) -> dict[str, str]:
    with at.daemon(count) as subject:
        results = {"First start: all listening": f"{subject.start_seconds:.1f} s"}
        if at.puts_away(count):
            seconds = seconds_until(lambda: at.value("SELECT count(*) FROM away") >= count * 0.99)
            results["First start: all saved and put away"] = f"{subject.start_seconds + seconds:.1f} s"
        results["First start: CPU"] = f"{subject.cpu_seconds():.1f} s"
        results["First start: most memory"] = peak_mib(subject)
        results["First start: sockets lost"] = str(subject.server.log().count(f"Relay {at.agents_url}: "))
    return results | {"Stop after it": f"{subject.stop_seconds:.1f} s"}


def payment_seconds(at: Scene, agent: Keys) -> float:
    """From asking LNbits to pay an agent that has no money, until the daemon has stored that it is awake."""
    assert at.lnbits
    number = at.value("SELECT id - 1 FROM agents WHERE pubkey = ?", agent.pubkey)
    key = read_secrets(Home(at.home).secrets_file(f"agent-{number}")).lnbits_key
    payer = at.lnbits.new_wallet()
    at.lnbits.credit(payer, 200_000)
    invoice = at.lnbits.invoice(Wallet("", key, key), 100_000)
    began = time.perf_counter()
    at.lnbits.pay(payer, invoice)
    seconds_until(lambda: at.value("SELECT state = 'active' FROM agents WHERE pubkey = ?", agent.pubkey), 0.01)
    return time.perf_counter() - began


def replies(at: Scene, subject: Subject, count: int, funded: list[Keys], dormant: list[Keys]) -> dict[str, str]:
    results = {}
    some = random.sample(funded, min(len(funded), FIRST_REPLIES))
    if at.puts_away(count):
        results["First reply, put away"] = median_ms([first_reply_seconds(at.url, keys.pubkey) for keys in some])
    results["First reply, loaded"] = median_ms([first_reply_seconds(at.url, keys.pubkey) for keys in some])
    pinged = [reply_seconds(at.url, keys.pubkey, kinds.LEGACY_DM, PINGS_EACH) for keys in some[:AGENTS_PINGED]]
    results["Later replies"] = median_ms([each for seconds in pinged for each in seconds])
    if at.lnbits:
        results["Woken by a payment"] = median_ms([payment_seconds(at, keys) for keys in dormant])
    elif not at.is_release:
        results["Woken by a zap, to its thanks"] = median_ms([zap_seconds(at.url, at.home, keys) for keys in dormant])
    busy, cpu_before = random.sample(funded, max(1, int(count * BUSY_SHARE))), subject.cpu_seconds()
    seconds = sorted(busy_reply_seconds(at.url, busy, at.options.busy_seconds))
    results["1% busy: reply, median"] = median_ms(seconds)
    results["1% busy: reply, p95"] = median_ms([seconds[len(seconds) * 95 // 100]])
    results["1% busy: CPU"] = f"{(subject.cpu_seconds() - cpu_before) / at.options.busy_seconds:.1%}"
    return results | {"1% busy: most memory": peak_mib(subject)}


def measure(count: int, options: argparse.Namespace, *, is_release: bool = False) -> dict[str, str]:
    made = int(count * BUSY_SHARE) + SPARE_ORIGINALS if count > COPIED_FROM else count
    with scene(options, is_release=is_release) as at, folders_in_memory(at.home) if made < count else nullcontext():
        dormant = min(DORMANT, made - 1)
        if is_release:
            everyone = released.make_home(at.home, made, at.agents_url, at.lnbits)
        else:
            everyone = make_home(at.home, made, at.agents_url, at.lnbits, dormant=dormant)
            add_history(at.home, options.history)
            if at.lnbits:
                mark_wallets_read(at.home)
        results = first_start(at, made)
        if made < count:
            add_copies(at.home, everyone[-1], count - made, at.url)
            results = {}
        with at.daemon(count) as subject:
            results["Restart: all listening"] = f"{subject.start_seconds:.1f} s"
            results["Restart: CPU"] = f"{subject.cpu_seconds():.1f} s"
            if at.puts_away(count):  # it goes on to compare their snapshots with the relay's, and to write reports
                results["Restart: all checked"] = f"{subject.start_seconds + seconds_until_quiet(subject):.0f} s"
                results["Restart: CPU until then"] = f"{subject.cpu_seconds():.1f} s"
            if not options.no_idle:
                results["Idle: CPU"] = f"{idle_share(at, subject, count):.2%}"
            results["Idle: memory"] = f"{subject.resident_mib():.0f} MiB"
            results["Idle: file descriptors"] = f"{descriptors(subject.pid)}"
            results |= replies(at, subject, count, everyone[dormant:], everyone[:dormant])
        return results | {"Stop": f"{subject.stop_seconds:.1f} s"}


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--agents", type=positive, nargs="+", default=[10, 100, 1000], help="the sizes of fleet")
    parser.add_argument("--idle-seconds", type=positive, default=60, help="the longest that idle CPU is watched")
    parser.add_argument("--busy-seconds", type=positive, default=60, help="how long 1%% of the agents are kept busy")
    parser.add_argument("--history", type=int, default=0, help="answered messages that each agent has stored")
    parser.add_argument("--no-idle", action="store_true", help="do not measure idle CPU")
    parser.add_argument("--lnbits", action="store_true", help="give each agent a wallet on one real LNbits")
    parser.add_argument("--auth", action="store_true", help="have the relay demand AUTH for gift wraps")
    parser.add_argument("--release", action="store_true", help=f"add a column for {released.COMMIT} beside each")
    options = parser.parse_args()
    if min(options.agents) < 2:
        parser.error("a fleet has 2 agents or more")
    if max(options.agents) > COPIED_FROM and (options.lnbits or options.auth or options.release or options.history):
        parser.error(f"above {COPIED_FROM:,} agents, --lnbits, --auth, --release and --history are not offered")
    columns = {}
    for count in options.agents:
        for is_release in (False, True) if options.release else (False,):
            name = f"{count:,} at {released.COMMIT}" if is_release else f"{count:,}"
            columns[name] = measure(count, options, is_release=is_release)
            print(f"{name}: {columns[name]}", file=sys.stderr, flush=True)  # a later column may take long, or fail
    print_table("Agents", columns)


if __name__ == "__main__":
    main()
