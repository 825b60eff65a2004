"""The calls with which the operator acts as an agent's owner."""

from dataclasses import asdict
from typing import Any

import segno
from pydantic import BaseModel, Field, StrictInt
from starlette.requests import Request

from dormouse.agent.mind import approving
from dormouse.errors import DormouseError, NotFoundError
from dormouse.host import chatting
from dormouse.host.desk import Desk, parse_amount
from dormouse.host.status import settings_of
from dormouse.sandbox.wallet import PlayWallet
from dormouse.store import agents, approvals, goals
from dormouse.store.connection import Tx
from dormouse.web.console.api import Body, read_body, read_path
from dormouse.web.console.backend import Backend


class _Amount(Body):
    sats: StrictInt | str


class _Text(Body):
    text: str


class _Goal(_Text):
    schedule: str | None = None
    priority: goals.Priority = goals.Priority.NORMAL


class _GoalPath(BaseModel):
    agent: str
    id: int = Field(ge=1, le=2**53)


async def fund(backend: Backend, request: Request) -> object:
    sats = parse_amount(str((await read_body(request, _Amount)).sats))
    context = (await backend.running(request.path_params["agent"])).context
    invoice = await Desk(context).invoice(sats)
    if isinstance(context.wallet, PlayWallet):  # nobody could pay it
        await context.wallet.receive(invoice)
    # In capitals it takes a sparser code, which a camera reads more easily.
    code = await backend.in_thread(lambda: segno.make(f"lightning:{invoice.bolt11}".upper(), error="L"))
    return {
        "sats": sats,
        "play_money": context.settings.play_money,
        "bolt11": invoice.bolt11,
        "payment_hash": invoice.payment_hash,
        "network": invoice.network,
        "expires_at": invoice.expires_at,
        "qr": ["".join(map(str, row)) for row in code.matrix],
    }


async def pause(backend: Backend, request: Request) -> object:
    await backend.in_thread(lambda: backend.registry.set_paused(request.path_params["agent"], True))
    return {"paused": True}


async def resume(backend: Backend, request: Request) -> object:
    await backend.in_thread(lambda: backend.registry.set_paused(request.path_params["agent"], False))
    return {"paused": False}


async def say(backend: Backend, request: Request) -> object:
    text = (await read_body(request, _Text)).text
    said = await backend.change(request.path_params["agent"], lambda tx: chatting.say(tx, text, backend.now()))
    return {"seq": said.seq}


async def add_goal(backend: Backend, request: Request) -> object:
    asked = await read_body(request, _Goal)

    def add(tx: Tx) -> dict[str, Any]:
        settings, _ = settings_of(backend.home, agents.load(tx))
        written = goals.NewGoal(asked.text, asked.priority, asked.schedule or "")
        return asdict(goals.add_written(tx, written, settings.schedule.timezone, backend.now()))

    return await backend.change(request.path_params["agent"], add)


async def remove_goal(backend: Backend, request: Request) -> object:
    path = read_path(request, _GoalPath)
    await backend.change(path.agent, lambda tx: goals.remove(tx, path.id))
    return {"removed": path.id}


async def approve(backend: Backend, request: Request) -> object:
    """As the owner's /approve, so that it goes through the inbox: it outlasts a crash, and runs once."""
    name = (await backend.running(request.path_params["agent"])).context.name
    code = approving.clean_code(request.path_params["id"])

    def state_of(tx: Tx) -> str:
        if approval := approvals.get(tx, code):
            return approval.state
        raise NotFoundError("No approval has that ID.")

    if (state := await backend.read(name, state_of)) in (approvals.DONE, approvals.DENIED):
        raise DormouseError(f"{code} has been {state} already.")
    answer = "\n".join(await chatting.ask(backend.registry, name, f"/approve {code}"))
    if await backend.read(name, state_of) != approvals.DONE:
        raise DormouseError(answer or f"{code} was not done. `dormouse status {name}` may say why.")
    return {"result": answer}


async def deny(backend: Backend, request: Request) -> object:
    code = approving.clean_code(request.path_params["id"])
    await backend.change(request.path_params["agent"], lambda tx: approving.deny(tx, code))
    return {"denied": code}
