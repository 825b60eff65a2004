"""Times `list`, the dashboard's list, the metrics and a backup, on a running home whose agents' settings all differ."""

import json
import statistics
import time
from functools import partial
from pathlib import Path

import httpx

from benchmarks.homes import make_home
from benchmarks.rig import DORMOUSE, Subject, parser_for, positive, print_table, stage
from dormouse.host.home import Home
from dormouse.store import agents
from dormouse.store.connection import Tx, transaction
from dormouse.web.console.login import read_login
from tests.support.command import wait_until
from tests.support.real.server import free_port

CALLS = {
    "Dashboard: a page of the list": "/api/roster?limit=100",
    "Dashboard: a search": "/api/roster?limit=100&words=agent-1",
    "Dashboard: sorted by sleep": "/api/roster?limit=100&order=sleep",
    "Dashboard: one agent": "/api/agents/agent-0",
    "`GET /api/agents`": "/api/agents",
}


def tell_apart(path: Path) -> None:
    """Or a cache of whole settings would look better than it is."""
    home = Home(path)
    with transaction(home.database) as db:
        for agent in agents.every(db):
            written = json.loads(agent.settings) | {"profile": {"about": agent.name}}
            agents.update(Tx(db, agent.id), settings=json.dumps(written))
            with home.settings_file(agent.name).open("a") as file:
                file.write(f'\n[profile]\nabout = "{agent.name}"\n')


def fetch_ms(web: httpx.Client, url: str, runs: int) -> str:
    seconds = []
    for _ in range(runs):
        began = time.perf_counter()
        web.get(url).raise_for_status()
        seconds.append(time.perf_counter() - began)
    return f"{statistics.median(seconds) * 1000:,.0f} ms"


def measure(count: int, runs: int) -> dict[str, str]:
    with stage() as (folder, relay):
        make_home(folder / "home", count, relay.url)
        tell_apart(folder / "home")
        console, metrics = free_port(), free_port()
        subject = Subject(folder, [DORMOUSE, "run", "--console", str(console), "--metrics", str(metrics)], listeners=1)
        command = partial(subject.command_seconds, runs=runs)
        with subject:
            login = wait_until(partial(read_login, Home(folder / "home")))
            with httpx.Client(headers={"Authorization": f"Bearer {login.token}"}, timeout=120, trust_env=False) as web:
                stopped = f"{login.url}/api/roster?limit=0&words=stopped"
                wait_until(lambda: not web.get(stopped).json()["found"], "every agent to run", seconds=1800, every=1)
                subject.wait_until_quiet()
                results = {name: fetch_ms(web, login.url + path, runs) for name, path in CALLS.items()}
                results["Metrics"] = fetch_ms(web, f"http://127.0.0.1:{metrics}/metrics", runs)
            results["Memory after those"] = f"{subject.resident_mib():.0f} MiB"
            results["`list`"] = f"{command(['list']):.2f} s"
            results["`list --json --brief`"] = f"{command(['list', '--json', '--brief']):.2f} s"
            results["`list --json`"] = f"{command(['list', '--json']):.2f} s"
            results["`backup`"] = f"{command(['backup', str(folder / 'backup'), '--no-password', '--force']):.2f} s"
        results["`list`, with no daemon"] = f"{command(['list']):.2f} s"
    return results


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--agents", type=positive, nargs="+", default=[1000, 10_000], help="the sizes of fleet")
    parser.add_argument("--runs", type=positive, default=3, help="of each, whose median is shown")
    options = parser.parse_args()
    print_table("Agents", {f"{count:,}": measure(count, options.runs) for count in options.agents})


if __name__ == "__main__":
    main()
