"""How an agent's watches and hooks stand, for commands, the console and `status`."""

from collections.abc import Iterator
from typing import Any

from dormouse.books import ledger
from dormouse.books.limits import today
from dormouse.store import agents
from dormouse.store.agents import MSAT_PER_SAT, sats_rounded_up
from dormouse.store.connection import Tx
from dormouse.work.skills import skills
from dormouse.work.watches import items, watches
from dormouse.work.watches.watch import Kind, Watch


def path_of(agent_name: str, hook: Watch) -> str:
    return f"/hooks/{agent_name}/{hook.sources[0]}"


def of_watches(tx: Tx, now: int) -> list[dict[str, Any]]:
    return [described(tx, watch, now) for watch in watches.every(tx) if watch.kind is not Kind.HOOK]


def of_hooks(tx: Tx, now: int) -> list[dict[str, Any]]:
    return [described(tx, watch, now) for watch in watches.every(tx) if watch.kind is Kind.HOOK]


def described(tx: Tx, watch: Watch, now: int) -> dict[str, Any]:
    agent, waiting = agents.load(tx), items.count_waiting(tx, watch)
    if watch.kind is Kind.HOOK:
        source: dict[str, Any] = {"name": watch.sources[0], "path": path_of(agent.name, watch)}
    else:
        source = {
            "sources": watch.shown_sources,
            "every_seconds": None if watch.schedule else watch.every_seconds,
            "schedule": watch.schedule or None,
            "next_at": watch.next_at if watch.schedule else None,
        }
    return {
        "id": watch.id,
        "kind": watch.kind.value,
        **source,
        "do": watch.instruction or None,
        "skill": watch.skill or None,
        "allow": list(watch.allow),
        "daily_sats": watch.daily_msat // MSAT_PER_SAT,
        "spent_today_sats": sats_rounded_up(ledger.spent(tx, today(agent, now), watch.sender).msat),
        "made_at": watch.made_at,
        "waiting": waiting,
        "handled": watch.handled,
        "skipped": watch.received - watch.handled - waiting,
        "last_skip": watch.last_skip or None,
        "problem": problem_of(tx, watch, now),
    }


def problem_of(tx: Tx, watch: Watch, now: int) -> str | None:
    """What is wrong at present."""
    if watch.source_problem:
        return f"The feed cannot be read. {watch.source_problem}"
    if watch.skill and skills.library(tx).called(watch.skill) is None:
        return f"The agent no longer has the skill /{watch.skill}, so what comes is skipped."
    if watch.is_spent(now):
        return f"New notes are skipped for now: {watch.last_skip}."
    sql = "SELECT max(skipped) FROM inbox WHERE agent = :agent AND sender = :sender AND stage = 'received'"
    reason = tx.value(sql, sender=watch.sender)
    return f"Its items wait: {reason}." if reason else None


def problems(tx: Tx, now: int, *, is_listening: bool | None) -> Iterator[str]:
    """`is_listening` is None if no daemon runs."""
    every = watches.every(tx)
    if is_listening is False and any(watch.kind is Kind.HOOK for watch in every):
        yield "No POST can reach its hooks. Start the daemon with --listen, such as --listen 127.0.0.1:8080."
    for watch in every:
        if problem := problem_of(tx, watch, now):
            yield f"{watch.label.capitalize()}: {problem}"
