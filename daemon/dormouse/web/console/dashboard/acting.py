"""The calls with which the operator acts as an agent's owner."""

from dataclasses import asdict

import segno
from pydantic import StrictInt
from starlette.requests import Request
from starlette.responses import JSONResponse

from dormouse.host import chatting, deciding
from dormouse.host.operations import Operations, parse_amount
from dormouse.host.play_wallet import PlayWallet, play_wallet
from dormouse.managed import PAUSED_KEY
from dormouse.store import agents
from dormouse.store.agents import MSAT_PER_SAT
from dormouse.web.console.api import Body, Text, about, read_body, read_query
from dormouse.web.console.backend import Backend
from dormouse.work.mind import approving


class _Amount(Body):
    sats: StrictInt | str


class _Invoice(Body):
    invoice: str


class _Patience(Body):
    wait: bool = True


async def fund(backend: Backend, request: Request) -> object:
    with about("sats"):
        sats = parse_amount(str((await read_body(request, _Amount)).sats))
    async with backend.running(request.path_params["agent"]) as agent:
        invoice = await Operations(agent).invoice(sats)
        if isinstance(agent.wallet, PlayWallet):  # nobody could pay it
            await agent.wallet.receive(invoice)
    # In capitals it takes a sparser code, which a camera reads more easily.
    code = await backend.in_thread(lambda: segno.make(f"lightning:{invoice.bolt11}".upper(), error="L"))
    return {
        "sats": sats,
        "play_money": agent.identity.settings.play_money,
        "bolt11": invoice.bolt11,
        "payment_hash": invoice.payment_hash,
        "network": invoice.network,
        "expires_at": invoice.expires_at,
        "qr": ["".join(map(str, row)) for row in code.matrix],
    }


async def pay_as_buyer(backend: Backend, request: Request) -> object:
    text = (await read_body(request, _Invoice)).invoice
    async with backend.running(request.path_params["agent"]) as agent:
        wallet = play_wallet(agent.wallet)
        with about("invoice"):
            invoice = await wallet.pay_as_buyer(text)
    return {"sats": (invoice.amount_msat or 0) // MSAT_PER_SAT, "payment_hash": invoice.payment_hash}


async def pause(backend: Backend, request: Request) -> object:
    await backend.change(request.path_params["agent"], lambda tx: agents.set_value(tx, PAUSED_KEY, True))
    return {"paused": True}


async def resume(backend: Backend, request: Request) -> object:
    await backend.change(request.path_params["agent"], lambda tx: agents.set_value(tx, PAUSED_KEY, False))
    return {"paused": False}


async def say(backend: Backend, request: Request) -> object:
    agent, text = request.path_params["agent"], (await read_body(request, Text)).text
    with about("text"):
        said = await backend.change(agent, lambda tx: chatting.say(tx, text, backend.now()))
    return {"seq": said.seq}


async def approve(backend: Backend, request: Request) -> object:
    patient = read_query(request, _Patience).wait
    async with backend.running(request.path_params["agent"]) as agent:
        identity, code = agent.identity, request.path_params["id"]
        fate = await deciding.approve(backend.registry, identity.name, code, identity.settings, patient=patient)
    return JSONResponse(asdict(fate), 202 if fate.outcome == "queued" else 200)


async def deny(backend: Backend, request: Request) -> object:
    code = approving.clean_code(request.path_params["id"])
    await backend.change(request.path_params["agent"], lambda tx: deciding.deny(tx, code, backend.now()))
    return {"denied": code}
