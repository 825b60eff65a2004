"""The calls that change nothing."""

import json
from dataclasses import asdict
from typing import Any

from pydantic import Field
from starlette.requests import Request

from dormouse.base.clock import HOUR
from dormouse.books import ledger
from dormouse.host import deciding
from dormouse.host.chart import Span, chart_of
from dormouse.host.overview import Order, overview, page
from dormouse.host.pulse import Pulse
from dormouse.host.status import status_of
from dormouse.nostr.keys import npub_if_key
from dormouse.store import history
from dormouse.store.connection import Tx
from dormouse.web.console.api import MAX_ROWS, Body, Page, read_query
from dormouse.web.console.backend import Backend
from dormouse.work import chat_log
from dormouse.work.mind import approvals, goals
from dormouse.work.tracing import reading
from dormouse.work.watches import watches

DECISIONS = 10


class _Rows(Body):
    history: int = Field(50, ge=0, le=MAX_ROWS)
    ledger: int = Field(50, ge=0, le=MAX_ROWS)
    chat: int = Field(100, ge=0, le=MAX_ROWS)


class _Roster(Page):
    order: Order = "name"


class _Window(Body):
    span: Span | None = None
    utc_offset: int = Field(0, ge=-24 * HOUR, le=24 * HOUR)


async def every_agent(backend: Backend, request: Request) -> object:
    return await backend.in_thread(lambda: overview(backend.host))


async def roster(backend: Backend, request: Request) -> object:
    asked = read_query(request, _Roster)
    matches, part = asked.matches if asked.words.strip() else None, slice(asked.offset, asked.offset + asked.limit)
    return await backend.in_thread(lambda: page(backend.host, matches, asked.order, part))


async def one_agent(backend: Backend, request: Request) -> object:
    """All from one transaction, so that the parts of the page agree."""
    rows, host = read_query(request, _Rows), backend.host
    failure = host.services.database.failure
    pulse = Pulse(run_id=host.run_id, problem=str(failure) if failure else None)

    def look(tx: Tx) -> dict[str, Any]:
        settings = backend.settings(tx)
        return {
            "status": status_of(tx, backend.home, pulse, host.services.clock),
            "approvals": [
                _request(each) | {"queued": deciding.is_queued(tx, each)}
                for each in approvals.waiting(tx, backend.now())
            ],
            "decisions": _decisions(tx, backend),
            "goals": [goals.as_json(goal, settings.schedule.timezone, backend.now()) for goal in goals.every(tx)],
            "history": _history(tx, rows.history, backend.now()),
            "traces": settings.log.traces,
            "watch_labels": {watch.sender: watch.label for watch in watches.every(tx)},
            "ledger": [
                asdict(each) | {"who": npub_if_key(each.who)}
                for each in ledger.recent(tx, rows.ledger, moves_only=True)
            ],
            "chat": [asdict(line) for line in chat_log.after(tx, 0, rows.chat)],
        }

    return await backend.read(request.path_params["agent"], look)


def _history(tx: Tx, limit: int, now: int) -> list[dict[str, Any]]:
    lines = history.recent(tx, limit)
    traced = reading.kept(tx, [each.job_id for each in lines], now)
    return [
        asdict(each)
        | {"sender": npub_if_key(each.sender), "tools": json.loads(each.tools), "has_trace": each.job_id in traced}
        for each in lines
    ]


def _request(approval: approvals.Approval) -> dict[str, Any]:
    return {name: getattr(approval, name) for name in ("id", "description", "created_at", "expires_at")}


def _decisions(tx: Tx, backend: Backend) -> list[dict[str, Any]]:
    if not (decided := approvals.decided(tx, backend.now(), DECISIONS)):
        return []
    settings = backend.settings(tx)
    return [_request(each) | asdict(deciding.fate_of(tx, each, settings)) for each in decided]


async def chart(backend: Backend, request: Request) -> object:
    window = read_query(request, _Window)

    def look(tx: Tx) -> dict[str, Any]:
        return chart_of(tx, backend.settings(tx), backend.now(), window.span, window.utc_offset)

    return await backend.read(request.path_params["agent"], look)


async def trace(backend: Backend, request: Request) -> object:
    agent, wanted = request.path_params["agent"], request.path_params["id"]
    return await backend.read(agent, lambda tx: reading.find(tx, wanted, backend.settings(tx), backend.now()))


async def invoice(backend: Backend, request: Request) -> object:
    payment_hash = request.path_params["hash"].lower()
    entry = await backend.read(
        request.path_params["agent"], lambda tx: ledger.payment(tx, ledger.EntryKind.INCOME, payment_hash)
    )
    return {"paid": entry is not None}
