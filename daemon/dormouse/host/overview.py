"""The console's list of agents. It loads none of them, and a page of it stays cheap with ten thousand."""

import math
from collections.abc import Callable
from typing import Any, Literal

from dormouse.host import census, handover
from dormouse.host.census import Costs, Glance
from dormouse.host.host import Host
from dormouse.store import agents
from dormouse.store.agents import AgentRow
from dormouse.store.connection import Tx, transaction

Order = Literal["name", "sleep", "approvals"]


def overview(host: Host) -> list[dict[str, Any]]:
    """It blocks. The fields mean what they do in `status`."""
    costs = Costs()
    with transaction(host.services.home.database, write=False) as db:
        glances = census.glances(db, host.run_id, int(host.services.clock()))
        return [_line(agent, glance, costs) for agent, glance in zip(agents.every(db), glances, strict=True)]


def page(host: Host, matches: Callable[[str], bool] | None, order: Order, part: slice) -> dict[str, Any]:
    """It blocks. `matches` is given each agent's name and standing."""
    costs = Costs()
    with transaction(host.services.home.database, write=False) as db:
        everyone = census.glances(db, host.run_id, int(host.services.clock()))
        found = [each for each in everyone if not matches or matches(f"{each.name} {_standing(each)}")]
        if order == "sleep":
            days = {agent.id: _days_to_sleep(agent, costs) for agent in agents.every(db)}
            found.sort(key=lambda each: days[each.id])
        elif order == "approvals":
            found.sort(key=_answerable, reverse=True)
        lines = [_line(agents.load(Tx(db, each.id)), each, costs) for each in found[part]]
    waiting = [each for each in everyone if each.approvals and _answerable(each)]
    return {
        "agents": lines,
        "found": len(found),
        "total": len(everyone),
        "approvals": sum(map(_answerable, waiting)),
        "most_approvals": max(waiting, key=_answerable).name if waiting else None,
    }


def _line(agent: AgentRow, glance: Glance, costs: Costs) -> dict[str, Any]:
    settings, lifecycle = costs.of(agent)
    balance_sats = agent.balance_sats
    return {
        "name": agent.name,
        "state": agent.state.value,
        "balance_sats": balance_sats,
        "days_remaining": lifecycle.analyze_runway(balance_sats).to_json()["days_remaining"],
        "days_to_sleep": lifecycle.days_to_sleep(balance_sats),
        "play_money": settings.play_money,
        "paused": bool(glance.is_paused),
        "running": bool(glance.is_running),
        "stood_down": agent.stood_down,
        "handed_over": handover.was_the_reason(agent.stood_down),
        "approvals": glance.approvals,
    }


def _standing(glance: Glance) -> str:
    """As the list words it."""
    if glance.stood_down:
        return "handed over" if handover.was_the_reason(glance.stood_down) else "stood down"
    remark = ", stopped" if not glance.is_running else ", paused" if glance.is_paused else ""
    return glance.state.replace("_", " ") + remark


def _answerable(glance: Glance) -> int:
    """The approvals of an agent that has left cannot be answered here."""
    return 0 if glance.stood_down else glance.approvals


def _days_to_sleep(agent: AgentRow, costs: Costs) -> float:
    days = None if agent.stood_down else costs.of(agent)[1].days_to_sleep(agent.balance_sats)
    return math.inf if days is None else days
