"""`GET /skills/AGENT` and `POST /skills/AGENT/SKILL`: the sale to programs over HTTP, paid for by L402."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from dormouse.base.errors import StorageError
from dormouse.base.token_buckets import Rates, TokenBuckets
from dormouse.books import credit
from dormouse.config.parsing import in_force
from dormouse.config.settings import Settings
from dormouse.host.host import Host
from dormouse.jobs.job import Channel
from dormouse.nostr.keys import Keys, npub_of
from dormouse.store import agents, program_calls
from dormouse.store.agents import MSAT_PER_SAT, AgentRow
from dormouse.store.connection import Tx
from dormouse.store.database import AgentStore
from dormouse.web import bodies
from dormouse.web.clients import client_of
from dormouse.work.selling import offers, tickets
from dormouse.work.selling.calls import Call, State
from dormouse.work.selling.checking import FORBIDDEN
from dormouse.work.selling.refusing import NotSoldError, Reason, too_many, unavailable
from dormouse.work.selling.tickets import Ticket
from dormouse.work.skills import skills

MAX_BODY_BYTES = 1024 * 1024  # the longest inputs, with every character escaped
RUN_SECONDS = 240  # L402 clients do not ask again by themselves, and Node's fetch gives up at 300
# Without a token, for all agents together.
REQUESTS_PER_MINUTE_EACH = 300
REQUESTS_PER_MINUTE = 3000
# Of the port's connections. Those for which nothing has been paid have as many again.
WAITING = 64
WAITING_EACH = 32

_STATUSES = {
    Reason.BAD_INPUTS: 400,
    Reason.FORBIDDEN: 403,
    Reason.NO_SUCH_SKILL: 404,
    Reason.USED_UP: 410,
    Reason.BUSY: 429,
    Reason.UNAVAILABLE: 503,
}
_NO_SELLER = "Nobody of that name sells skills here."


class SkillRoutes:
    def __init__(self, host: Host, public_url: str | None) -> None:
        self._host = host
        self._public_url = public_url or ""
        self._requests = TokenBuckets()
        self._waiting: Counter[tuple[bool, str]] = Counter()

    async def catalogue(self, request: Request) -> Response:
        with _refusals():
            self._admit(request)
            store, agent, settings = await self._shop(request)
            if settings.access.who != "anyone":
                raise NotSoldError(Reason.FORBIDDEN, FORBIDDEN)
            on_sale = offers.catalogue(await store.read(skills.library))
        root = f"{self._public_url}/skills/{agent.name}"
        return JSONResponse(
            {
                "name": agent.name,
                "npub": npub_of(agent.pubkey),
                "about": settings.profile.about,
                "play_money": settings.play_money,
                "skills": [asdict(offer) | {"url": f"{root}/{offer.name}"} for offer in on_sale],
            }
        )

    async def call(self, request: Request) -> Response:
        with _refusals():
            token, preimage = _credential(request)
            if not token:
                self._admit(request)
            _, row, settings = await self._shop(request, has_token=bool(token))
            async with self._host.loaded(row.name) as agent:
                if agent is None:
                    raise unavailable("the agent is not running")
                keys, sells = agent.identity.keys, _sells(settings)
                ticket = tickets.unseal(keys, token) if token else None
                if token and not ticket:
                    self._admit(request)
                if not (sells or ticket):
                    raise HTTPException(404, _NO_SELLER)
                seller, skill = agent.ensure_seller(), request.path_params["skill"]
                inputs = _inputs(await bodies.text_of(request, MAX_BODY_BYTES))
                if ticket:
                    with self._place(request, has_paid=await seller.has_paid(ticket, preimage)):
                        redeemed = await seller.redeem(Channel.HTTP, ticket, skill, inputs, preimage)
                        if isinstance(redeemed, Call):
                            return _result(await seller.result(redeemed, RUN_SECONDS))
                    if not sells:
                        raise HTTPException(404, _NO_SELLER)
                    if redeemed:
                        return _challenge(keys, redeemed, "The wallet shows no payment of this invoice. ")
                    self._admit(request)
                with self._place(request, has_paid=False):
                    key = bodies.idempotency_key(request)
                    found = await seller.quote(Channel.HTTP, _client(request), skill, inputs, key=key)
                    if isinstance(found, Call):
                        return _result(await seller.result(found, RUN_SECONDS))
                # Not 401: clients keep a token and send it with their next request, which they are ready to pay for.
                return _challenge(keys, found, "That token does not pay for this request. " if token else "")

    async def _shop(self, request: Request, *, has_token: bool = False) -> tuple[AgentStore, AgentRow, Settings]:
        """From its rows alone, so that a request for nothing loads no agent. One that has stopped selling may owe."""
        if (agent_id := self._host.id_of(request.path_params["agent"])) is not None:
            store = self._host.services.store_of(agent_id)
            agent = await store.read(agents.load)
            settings = in_force(json.loads(agent.settings))
            if _sells(settings) or (has_token and await store.read(_may_owe)):
                return store, agent, settings
        if has_token:
            self._admit(request)
        raise HTTPException(404, _NO_SELLER)

    def _admit(self, request: Request) -> None:
        rates: Rates = {None: REQUESTS_PER_MINUTE, _client(request): REQUESTS_PER_MINUTE_EACH}
        if seconds := self._requests.take_or_wait_seconds(rates):
            raise too_many("requests", seconds)

    @contextmanager
    def _place(self, request: Request, *, has_paid: bool) -> Iterator[None]:
        taken = Counter([(has_paid, ""), (has_paid, _client(request))])
        if self._waiting[has_paid, ""] >= WAITING or self._waiting[has_paid, _client(request)] >= WAITING_EACH:
            raise too_many("requests wait", 5)
        self._waiting += taken
        try:
            yield
        finally:
            self._waiting -= taken


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except NotSoldError as error:
        later = {"Retry-After": str(error.retry_seconds)} if error.retry_seconds else None
        raise HTTPException(_STATUSES[error.reason], str(error), later) from None
    except (StorageError, TimeoutError):
        raise HTTPException(503, "It cannot be done just now. Try again later.", {"Retry-After": "60"}) from None


def _sells(settings: Settings) -> bool:
    return "http" in settings.market.sell


def _may_owe(tx: Tx) -> bool:
    return bool(program_calls.has_any(tx) or credit.prepaid_msat(tx))


def _client(request: Request) -> str:
    return client_of(request.client.host if request.client else "", request.headers.getlist("x-forwarded-for"))


def _credential(request: Request) -> tuple[str, str]:
    """The token and the preimage. Either may be empty."""
    for header in request.headers.getlist("authorization"):
        scheme, _, rest = header.strip().partition(" ")
        if scheme.lower() in ("l402", "lsat"):
            token, _, preimage = rest.partition(":")
            return token.strip().strip('"'), preimage.strip()
    return "", ""


def _inputs(text: str) -> object:
    try:
        return json.loads(text.removeprefix("\ufeff").strip() or "{}")
    except (ValueError, RecursionError):
        raise HTTPException(400, 'The body is not JSON. Send the inputs as {"name": "value"}.') from None


def _challenge(keys: Keys, ticket: Ticket, why: str) -> Response:
    token, sats = tickets.seal(keys, ticket), ticket.price_msat // MSAT_PER_SAT
    # Some clients know only `macaroon`, and only with `invoice` straight after it.
    header = f'L402 macaroon="{token}", invoice="{ticket.invoice}", version="0", token="{token}"'
    reason = f"{why}Pay the invoice, and send the same request with: Authorization: L402 TOKEN:PREIMAGE"
    return _error(402, reason, {"WWW-Authenticate": header}, price_sats=sats, invoice=ticket.invoice, token=token)


def _result(call: Call) -> Response:
    if call.state is State.DONE:
        return JSONResponse({"outputs": call.outputs})
    tries = {"tries_left": call.tries_left} if call.price_msat else {}
    if not call.retry_seconds:
        return _error(422, call.error, {}, **tries)  # which clients do not repeat
    status = 503 if call.state is State.REFUSED else 500
    return _error(status, call.error, {"Retry-After": str(call.retry_seconds)}, **tries)


def _error(status: int, reason: str, headers: dict[str, str], **more: Any) -> Response:
    return JSONResponse({"status": "ERROR", "reason": reason, **more}, status, headers)
