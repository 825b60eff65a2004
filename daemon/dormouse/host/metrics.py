"""The figures that Prometheus is given. Labels hold agents' names and their own relays: no key, sender or text."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, get_args
from urllib.parse import urlsplit

from dormouse.base.clock import DAY
from dormouse.host import census
from dormouse.host.home import Home
from dormouse.lifecycle import LifecycleState
from dormouse.relays.relay_types import RelayState
from dormouse.store import agents
from dormouse.store.agents import MSAT_PER_SAT, AgentRow
from dormouse.store.connection import transaction

PREFIX = "dormouse_"
# A name that ends in _total is a counter; the others are gauges.
DESCRIPTIONS = {
    "healthy": "1 unless the daemon is stopping or cannot write its database.",
    "agents": "Agents in each state of the funding lifecycle.",
    "agent_state": "1, with the agent's state as a label.",
    "agent_running": "1 if the agent runs; 0 after a failure, wrong settings or standing down.",
    "agent_paused": "1 if the operator or the owner has paused it.",
    "agent_problem": "1, with the part that does not work as a label.",
    "balance_sats": "What the lifecycle sees: the wallet and credit, less what is owed and reserved.",
    "wallet_sats": "The wallet, as last read.",
    "owed_sats": "Owed to the operator for thinking.",
    "runway_seconds": "How long the balance lasts at the planned burn; +Inf if ticks cost nothing.",
    "ticks_total": "Ticks that called the model.",
    "spent_today_sats": "What counts against limits.daily_sats, since midnight UTC.",
    "daily_limit_sats": "limits.daily_sats.",
    "queue_depth": "Items that wait, by queue.",
    "snapshot_pending": "1 while no relay has taken the latest snapshot.",
    "snapshot_timestamp_seconds": "The date of the newest snapshot that a relay has taken.",
    "invalid_events_total": "Events dropped as forged or broken.",
    "relay_agents": "Agents by the state of their connection to a relay.",
    "agent_relays_listening": "How many of its relays the agent is listening on.",
}
_PROBLEMS = {
    "wallet": "wallet_problem",
    "model": "model_problem",
    "state": "state_problem",
    "address": "zap_problem",
    "top_up": "top_up_problem",
    "tools": "tool_problems",
    "settings": "refused_edit",
}

Sample = tuple[str, Mapping[str, str], float]
Column = tuple[str, Mapping[str, str], Sequence[float | None]]
"""A value for each agent, or None where it has no such series. A fleet has too many series to make them one by one."""
Report = Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Figures:
    samples: list[Sample]  # of the whole home
    agents: list[str]
    columns: list[Column]


def figures(home: Home, reports: Mapping[int, Report], now: int) -> Figures:
    """Of the agents that have a report. Blocks, on a connection of its own, so that a scrape holds up no commit."""
    with transaction(home.database, write=False) as db:
        rows, counts = [row for row in agents.every(db) if row.id in reports], census.take(db, now)
    reported = [reports[row.id] for row in rows]
    by_state = Counter(row.state for row in rows)
    samples: list[Sample] = [("agents", {"state": state.value}, by_state[state]) for state in LifecycleState]
    by_url = Counter((relay["url"], relay["state"]) for report in reported for relay in report.get("relays", ()))
    by_relay: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for (url, state), count in by_url.items():
        by_relay[_label_of(url)][state] += count
    for relay, states in by_relay.items():
        samples += [("relay_agents", {"relay": relay, "state": state}, states[state]) for state in get_args(RelayState)]
    columns = [*_stored(rows, [counts[row.id] for row in rows]), *_reported(reported)]
    return Figures(samples, [row.name for row in rows], columns)


def _stored(rows: Sequence[AgentRow], counts: Sequence[census.Counts]) -> Iterator[Column]:
    costs = list(map(census.Costs().of, rows))
    for state in LifecycleState:
        yield "agent_state", {"state": state.value}, [1 if row.state is state else None for row in rows]
    yield "agent_paused", {}, [each.is_paused for each in counts]
    yield "balance_sats", {}, [row.balance_msat / MSAT_PER_SAT for row in rows]
    yield "wallet_sats", {}, [row.wallet_msat / MSAT_PER_SAT for row in rows]
    yield "owed_sats", {}, [row.owed_msat / MSAT_PER_SAT for row in rows]
    yield "ticks_total", {}, [row.tick_count for row in rows]
    yield "spent_today_sats", {}, [each.spent_today_msat / MSAT_PER_SAT for each in counts]
    runways = (lifecycle.analyze_runway(row.balance_sats) for row, (_, lifecycle) in zip(rows, costs, strict=True))
    days = (each.days_remaining for each in runways)
    yield "runway_seconds", {}, [each if math.isinf(each) else round(each * DAY) for each in days]
    yield "daily_limit_sats", {}, [settings.limits.daily_sats for settings, _ in costs]
    for queue in ("inbox", "outbox", "parked", "approvals", "payments"):
        yield "queue_depth", {"queue": queue}, list(map(attrgetter(queue), counts))
    yield "snapshot_pending", {}, [not each.is_saved for each in counts]
    yield "snapshot_timestamp_seconds", {}, [row.saved_at for row in rows]


def _reported(reports: Sequence[Report]) -> Iterator[Column]:
    yield "agent_running", {}, [bool(each.get("running")) for each in reports]
    yield "agent_relays_listening", {}, [_listening(each) if each.get("running") else None for each in reports]
    yield "invalid_events_total", {}, [each["invalid_events"] if each.get("running") else None for each in reports]
    for part, key in _PROBLEMS.items():
        yield "agent_problem", {"part": part}, [1 if each.get(key) else None for each in reports]


def _listening(report: Report) -> int:
    return sum(relay["state"] == "listening" for relay in report["relays"])


def _label_of(url: str) -> str:
    """Without path and query, where paid relays put a token."""
    return urlsplit(url).netloc.rpartition("@")[2]
