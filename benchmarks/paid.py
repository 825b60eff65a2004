"""Measures the whole paid path, on real LNbits and a stand-in model: replies by DM, and sales over HTTP."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks import released
from benchmarks.buyers import PRICE_SATS, Person, Program, Shop, Visit, person, program
from benchmarks.rig import DORMOUSE, Subject, cpu_seconds, parser_for, positive, print_table, stage
from benchmarks.stand_in_model import NO_QUESTION
from benchmarks.traffic import AFTERMATH_SECONDS
from dormouse.nostr.keys import parse_pubkey
from dormouse.skills.file_format import dump_skill
from tests.skills.graphs import ask
from tests.support.real.lnbits import Lnbits, Wallet
from tests.support.real.server import Server, free_port

LOAD_FACTOR = 10
FUNDS_SATS = 1_000_000
SETTLE_SECONDS = 1.5  # for the work that follows start-up
SETTINGS = {
    "pricing.reply_sats": PRICE_SATS,
    "runway.cost_per_tick_sats": 1,
    "limits.sender_ticks_per_day": 0,  # no reply is free
    # The only limits that are lifted. LNbits's own rate limit is lifted to match.
    "wallet.requests_per_minute": 1_000_000,
    "limits.sender_messages_per_minute": 1_000_000,
}

Buyer = Callable[[Shop], AbstractContextManager[Person | Program]]


@dataclass(frozen=True, slots=True)
class Town:
    """What all the runs share."""

    folder: Path
    relay_url: str
    lnbits: Lnbits
    model: Server
    purse: Wallet


def command(daemon: Subject, *arguments: str, given: str = "") -> str:
    """Runs in the daemon's home, and is of its version."""
    words = list(map(str, daemon.server.command))
    words[words.index("run") :] = arguments
    done = subprocess.run(
        words, env=daemon.server.environment, input=given, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise RuntimeError(f"`dormouse {arguments[0]}` failed: {done.stderr}")
    return done.stdout


def open_shop(town: Town, daemon: Subject, wallet: Wallet, port: int | None) -> Shop:
    """With a port, it sells a skill that asks the model once."""
    daemon.server.environment["DORMOUSE_LNBITS_KEY"] = wallet.admin_key
    settings = SETTINGS | ({"market.sell": "http"} if port else {})
    options = [f"--relay={town.relay_url}", f"--lnbits={town.lnbits.url}", "--model=stand-in", "--json"]
    options += [f"--model-url=http://127.0.0.1:{town.model.port}/v1"]
    made = command(daemon, "spawn", "pip", *options, *(f"--set={key}={value}" for key, value in settings.items()))
    if port:
        command(daemon, "skill", "add", "pip", "-", given=dump_skill(ask(price_sats=PRICE_SATS)))
    return Shop(
        town.relay_url,
        parse_pubkey(json.loads(made)["npub"]),
        f"http://127.0.0.1:{port}/skills/pip/ask",
        pay=lambda invoice: town.lnbits.pay(town.purse, invoice)["preimage"],
    )


def check_answers(visits: Sequence[Visit], model_calls: Sequence[str]) -> None:
    if any(visit.answered != visit.asked for visit in visits):
        raise RuntimeError("Not every job got its own answer, once.")
    asked = sorted(mark for visit in visits for mark in visit.asked)
    if sorted(mark for mark in model_calls if mark != NO_QUESTION) != asked:
        raise RuntimeError("The model was not asked once for each job.")


def check_money(jobs: int, found_msat: dict[str, int]) -> None:
    if set(found_msat.values()) != {(due_msat := jobs * PRICE_SATS * 1000)}:
        raise RuntimeError(f"The jobs were worth {due_msat} msat, but these differ: {found_msat}")


def measure(town: Town, buyer: Buyer, buyers: int, jobs_each: int, *, is_release: bool = False) -> dict[str, str]:
    """On a new agent, home and wallet."""
    lnbits, wallet, jobs = town.lnbits, town.lnbits.new_wallet(), buyers * jobs_each
    lnbits.credit(wallet, FUNDS_SATS)
    folder, port = town.folder / wallet.id, free_port() if buyer is program else None
    listen = [f"--listen=127.0.0.1:{port}"] if port else []
    daemon = released.daemon(folder) if is_release else Subject(folder, [DORMOUSE, "run", *listen])
    shop = open_shop(town, daemon, wallet, port)
    purse_msat, earlier_calls = lnbits.balance_msat(town.purse), len(town.model.log().split())
    with daemon, ExitStack() as stack:
        everyone = [stack.enter_context(buyer(shop)) for _ in range(buyers)]
        time.sleep(SETTLE_SECONDS)
        pids = {"the daemon": daemon.pid, "LNbits": lnbits.process.pid}
        before, began = {name: cpu_seconds(pid) for name, pid in pids.items()}, time.perf_counter()
        with ThreadPoolExecutor(buyers) as threads:
            list(threads.map(lambda each: each.buy(jobs_each), everyone))
        wall_seconds = time.perf_counter() - began
        time.sleep(AFTERMATH_SECONDS)
        spent = {name: cpu_seconds(pid) - before[name] for name, pid in pids.items()}
        for each in everyone:
            each.hear_the_rest()
        model_calls = town.model.log().split()[earlier_calls:]
        check_answers([each.visit for each in everyone], model_calls)
    found_msat = {
        "paid": purse_msat - lnbits.balance_msat(town.purse),
        "received": lnbits.balance_msat(wallet) - FUNDS_SATS * 1000,
    }
    if not is_release:  # which has no report
        found_msat["revenue"] = json.loads(command(daemon, "report", "pip", "--from=2020-01", "--json"))["revenue_msat"]
    check_money(jobs, found_msat)
    seconds = sorted(each for one in everyone for each in one.visit.seconds)
    return {
        "Buyers at once": f"{buyers}",
        "Jobs": f"{jobs:,}",
        "Calls of the model": f"{len(model_calls):,}",
        "Jobs a second": f"{jobs / wall_seconds:.1f}",
        "A job, median": f"{median(seconds) * 1000:,.0f} ms",
        "A job, p95": f"{seconds[len(seconds) * 95 // 100] * 1000:,.0f} ms",
    } | {f"CPU of {name}, a job": f"{total / jobs * 1000:.1f} ms" for name, total in spent.items()}


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--buyers", type=int, choices=(1, 2), default=2, help="at once, and then ten times as many")
    parser.add_argument("--replies", type=positive, default=10, help="that each person buys, with one invoice")
    parser.add_argument("--sales", type=positive, default=5, help="that each program buys, with an invoice each")
    parser.add_argument("--no-release", action="store_true", help=f"leave {released.COMMIT} out")
    options = parser.parse_args()

    loads = {"": options.buyers, f", {LOAD_FACTOR} times the load": options.buyers * LOAD_FACTOR}
    with stage() as (folder, relay), Lnbits(folder / "lnbits") as lnbits:
        model = Server(folder / "model")
        model.command = [sys.executable, Path(__file__).with_name("stand_in_model.py"), model.port]
        town, columns = Town(folder, relay.url, lnbits, model, lnbits.new_wallet()), {}
        lnbits.credit(town.purse, FUNDS_SATS)
        with model:
            for load, buyers in loads.items():
                columns[f"Paid reply{load}"] = measure(town, person, buyers, options.replies)
                if not options.no_release:
                    old = measure(town, person, buyers, options.replies, is_release=True)
                    columns[f"The same at {released.COMMIT}{load}"] = old
            for load, buyers in loads.items():
                columns[f"Sale over HTTP{load}"] = measure(town, program, buyers, options.sales)
    print_table("The paid path", columns)


if __name__ == "__main__":
    main()
