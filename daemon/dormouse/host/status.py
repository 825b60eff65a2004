"""How an agent stands, from what is stored. It needs no network."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any
from urllib.parse import urlsplit

from dormouse.base.clock import Clock, system_clock
from dormouse.base.errors import UsageError
from dormouse.base.network import is_loopback
from dormouse.books import wording
from dormouse.books.limits import lifecycle_of
from dormouse.config.parsing import in_force
from dormouse.config.settings import Settings
from dormouse.config.settings_file import read_sections, read_settings
from dormouse.host import census, handover, market_status, money_status, offers
from dormouse.host.home import Home
from dormouse.host.pulse import Pulse, read_pulse
from dormouse.jobs import inbox, outbox, parking
from dormouse.lifecycle import LifecycleConfig, LifecycleState
from dormouse.nostr.keys import npub_of
from dormouse.plugins.base import MissingPluginError
from dormouse.store import agents, watches
from dormouse.store.agents import MSAT_PER_SAT, AgentRow, sats_rounded_up
from dormouse.store.connection import Tx, transaction
from dormouse.work import documents
from dormouse.work.handlers import records
from dormouse.work.mind import approvals, goals
from dormouse.work.skills import known_tools


def settings_of(home: Home, agent: AgentRow) -> tuple[Settings, str | None]:
    """The settings, and what is wrong with the file if these are the last good ones instead."""
    try:
        return in_force(read_settings(home.settings_file(agent.name))), None
    except UsageError as error:
        return in_force(json.loads(agent.settings)), str(error)


def every_status(home: Home, state: LifecycleState | None = None) -> list[dict[str, Any]]:
    pulse, sections, now, statuses = read_pulse(home), census.CheckedSections(), int(system_clock()), []
    with transaction(home.database, write=False) as db:
        unedited = census.unedited(db, home)
        for agent in (each for each in agents.every(db) if state in (None, each.state)):
            settings = None
            with suppress(UsageError):
                is_stored = agent.id in unedited
                written = json.loads(agent.settings) if is_stored else read_sections(home.settings_file(agent.name))
                settings = sections.in_force(written)
            settings, problem = (settings, None) if settings else settings_of(home, agent)
            statuses.append(_status(Tx(db, agent.id), agent, settings, problem, home, pulse, now))
    return statuses


def every_summary(home: Home, state: LifecycleState | None = None) -> list[dict[str, Any]]:
    """The first few fields of each status. They cost the same however much an agent has stored."""
    pulse, costs, summaries = read_pulse(home), census.Costs(), []
    with transaction(home.database, write=False) as db:
        everyone = zip(agents.every(db), census.glances(db, pulse.run_id if pulse else None, 0), strict=True)
        unedited = set() if pulse else census.unedited(db, home)
    for agent, glance in everyone:
        if state in (None, agent.state):
            settings, lifecycle = costs.of(agent)
            is_stored = glance.is_running or agent.id in unedited  # a daemon stores what it runs on
            if not is_stored and _costs_were_edited(home, agent):
                settings, _ = settings_of(home, agent)
                lifecycle = lifecycle_of(agent, settings)
            summaries.append(_summary(agent, settings, lifecycle, bool(glance.is_running), bool(glance.is_paused)))
    return summaries


def _costs_were_edited(home: Home, agent: AgentRow) -> bool:
    with suppress(UsageError):
        written = read_sections(home.settings_file(agent.name))
        return census.cost_sections(written) != census.cost_sections(json.loads(agent.settings))
    return False


def _summary(
    agent: AgentRow, settings: Settings, lifecycle: LifecycleConfig, is_running: bool, is_paused: bool
) -> dict[str, Any]:
    runway = lifecycle.analyze_runway(agent.balance_sats).to_json()
    return {
        "name": agent.name,
        "npub": npub_of(agent.pubkey),
        "pubkey": agent.pubkey,
        "state": agent.state.value,
        "balance_sats": agent.balance_sats,
        "wallet_sats": agent.wallet_msat // MSAT_PER_SAT,
        "owed_sats": sats_rounded_up(agent.owed_msat),
        "daily_burn_sats": runway["daily_burn_sats"],
        "days_remaining": runway["days_remaining"],
        "days_to_sleep": lifecycle.days_to_sleep(agent.balance_sats),
        "can_tick": runway["can_tick"],
        "tick_count": agent.tick_count,
        "running": is_running,
        "paused": is_paused,
        "play_money": settings.play_money,
        "stood_down": agent.stood_down,
        "handed_over": handover.was_the_reason(agent.stood_down),
    }


def status_of(tx: Tx, home: Home, pulse: Pulse | None, clock: Clock = system_clock) -> dict[str, Any]:
    agent = agents.load(tx)
    return _status(tx, agent, *settings_of(home, agent), home, pulse, int(clock()))


def _status(
    tx: Tx, agent: AgentRow, settings: Settings, settings_problem: str | None, home: Home, pulse: Pulse | None, now: int
) -> dict[str, Any]:
    report = _report_of(agent, settings, pulse)
    status = {
        **_summary(agent, settings, lifecycle_of(agent, settings), bool(report.get("running")), agents.is_paused(tx)),
        "sats_to_wake": wording.sats_to_wake(agent, settings),
        "sats_to_active": wording.sats_to_active(agent, settings),
        "wallet_read_at": agent.wallet_read_at,
        "model": settings.model.label,
        "goals": len(goals.active(tx)),
        "approvals": len(approvals.waiting(tx, now)),
        "waiting": inbox.count_waiting(tx),
        "parked": inbox.parked(tx),
        "plugins": plugin_statuses(tx),
        "outbox": outbox.count(tx),
        "saved_at": agent.saved_at,
        "epoch": agent.epoch,
        "relays": report.get("relays") or [{"url": url, "state": "not running"} for url in settings.nostr.relays],
        "invalid_events": report.get("invalid_events", 0),
        **money_status.figures(tx, agent, settings, report, now),
    }
    problems = [agent.stood_down, pulse and pulse.trouble, *_live_problems(report)]
    problems += money_status.problems(tx, agent, settings, report, now)
    if status["approvals"]:
        problems.append(f"Waiting for approval: {status['approvals']}. See `dormouse approve {agent.name}`.")
    if settings.has_plugin_kind and not (pulse or home.plugins_file.exists()):  # a daemon says what it lacks
        kinds = " and ".join(each.kind or "" for each in (settings.wallet, settings.model) if each.plugin_kind)
        problems.append(f"It uses {kinds}, so start it with `dormouse run --plugin NAME`.")
    if settings_problem := settings_problem or report.get("refused_edit"):
        problems.append(f"{settings_problem} A running daemon keeps the last good settings; a new one will not start.")
    if stuck := outbox.last_problem(tx):
        problems.append(f"Events wait in the outbox. Last answer: {stuck}")
    problems += offers.problems(tx, settings, now)
    problems.append(" ".join(market_status.http_trouble(agent.name, settings, pulse) or ()))
    problems += records.problems(tx)
    problems.append(documents.lack(tx))
    if watches.has_any(tx):
        from dormouse.work.watches import listing

        problems += listing.problems(tx, now, is_listening=pulse.is_listening if pulse else None)
    held = {str(MissingPluginError(plugin["name"])) for plugin in status["plugins"]}
    if failed := [job for job in status["parked"] if job["error"] not in held]:
        problems.append(
            f"Parked after errors: {len(failed)} ({failed[-1]['error']}). Try again with `dormouse retry {agent.name}`."
        )
    status["warnings"] = [problem for problem in (*problems, *_advice(agent, settings)) if problem]
    return status


def plugin_statuses(tx: Tx) -> list[dict[str, Any]]:
    """As of the agent's last start."""
    lacking, tools = records.lacking(tx), known_tools.every(tx).values()
    return [
        {
            "name": record.name,
            "lacking": record.name in lacking,
            "held_jobs": len(parking.held_for(tx, record.name)),
            "tools": [tool.name for tool in tools if tool.plugin == record.name],
            "commands": {tool.name: tool.price_sats for tool in tools if tool.plugin == record.name and tool.command},
            "handlers": [asdict(handler) | {"due_at": handler.due_at or None} for handler in record.handlers],
        }
        for record in records.every(tx)
    ]


def _report_of(agent: AgentRow, settings: Settings, pulse: Pulse | None) -> dict[str, Any]:
    """What this daemon last wrote of the agent. If it hangs or cannot write, that tells nothing of its connections."""
    report: dict[str, Any] = json.loads(agent.report)
    if pulse is None or report.get("run_id") != pulse.run_id:
        return {}
    if pulse.trouble and report.get("running"):
        relays = [{"url": url, "state": "unknown"} for url in settings.nostr.relays]
        return {"running": True, "own_address": report.get("own_address"), "relays": relays}
    return report


def _live_problems(report: dict[str, Any]) -> Iterator[str | None]:
    yield report.get("failure")
    yield report.get("state_problem")
    yield from report.get("tool_problems", ())
    yield report.get("search_problem")
    if report.get("cleared") is False:
        yield "No relay has answered for this agent's state yet, so it sends and spends nothing."
    if problem := report.get("wallet_problem"):
        yield f"The wallet cannot be read, so paid work waits: {problem}"
    if problem := report.get("model_problem"):
        yield f"The model is unavailable, so messages wait: {problem}"
    for relay in report.get("relays", ()):
        if relay.get("state_problem"):
            yield f"{relay['url']} has not taken the state or profile: {relay['state_problem']}"
    yield from _dm_problems(report.get("relays", ()))


def _dm_problems(relays: Sequence[dict[str, Any]]) -> Iterator[str]:
    for relay in relays:
        if relay.get("dms") == "refused":
            yield f"{relay['url']} does not serve the agent's DMs, so it is not announced as a DM relay."
        elif relay.get("dms") == "doubtful":
            yield f"{relay['url']} turned down the agent's AUTH, so it may hide DMs."
    if relays and all(relay.get("dms") == "refused" for relay in relays):
        yield "No DM can reach the agent, not even its owner's. Add a relay that serves DMs to nostr.relays."


def _advice(agent: AgentRow, settings: Settings) -> Iterator[str]:
    if not agent.key_shown:
        yield f"The key has never been shown. Save it now: `dormouse key {agent.name}`. Nothing else revives the agent."
    if settings.wallet.kind == "lnbits" and _is_on_this_machine(settings.wallet.url or ""):
        yield "The wallet is on this machine and will not outlive it. Back up LNbits, or use one that runs elsewhere."
    if settings.model.name and not (settings.model.url or settings.model.kind):
        yield "model.name has no effect until model.url names its server. The built-in stand-in answers meanwhile."
    if lifecycle_of(agent, settings).cost_per_tick_sats > min(settings.limits.tick_sats, settings.limits.daily_sats):
        yield "No tick can run: runway.cost_per_tick_sats is above limits.tick_sats or limits.daily_sats."


def _is_on_this_machine(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    return is_loopback(host) or host == "host.docker.internal"
