"""All that strangers can reach over HTTP: Lightning addresses, NIP-05 names, hooks, skills and a health check.

Every failure has LNURL's form, and none quotes the wallet, whose errors may name its address.
"""

import logging
from collections.abc import Mapping
from functools import cache, partial
from typing import TYPE_CHECKING

import anyio
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Match, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from dormouse.base.clock import Clock, system_clock
from dormouse.base.errors import NotFoundError, WalletError, describe
from dormouse.host.storefront_types import BusyError, Storefront
from dormouse.lightning.lnurl_links import parse_public_url
from dormouse.lightning.zaps import MAX_REQUEST_BYTES
from dormouse.web.pay_routes import PayRoutes

if TYPE_CHECKING:
    from dormouse.host.host import Host
    from dormouse.web.hook_routes import HookRoutes
    from dormouse.web.skill_routes import SkillRoutes

log = logging.getLogger(__name__)

MAX_TARGET_BYTES = 3 * MAX_REQUEST_BYTES + 8192  # a zap request, percent-encoded, and the other parameters
ANSWER_SECONDS = 25  # payers' wallets tend to give up at 30
SALE_SECONDS = 290  # its buyer waits for the run

_HEADERS = {
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Expose-Headers": "WWW-Authenticate, Retry-After",
    "Cache-Control": "no-store",  # a cached invoice would be handed to a second payer
    "X-Content-Type-Options": "nosniff",
}
_PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET, OPTIONS",
    "Access-Control-Allow-Headers": "*",
    "Access-Control-Max-Age": "86400",
}
_SALE_PREFLIGHT = _PREFLIGHT | {
    "Access-Control-Allow-Methods": "POST, OPTIONS",
    "Access-Control-Allow-Headers": "Authorization, Content-Type, *",  # the star leaves out the first
}
_SALE = "sale"


def public_app(
    storefront: Storefront, public_url: str | None, clock: Clock = system_clock, *, host: "Host | None" = None
) -> ASGIApp:
    """Without a public URL there is no address to offer, and only the health check, hooks and skills answer."""
    routes = [Route("/healthz", partial(_health, storefront))]
    if host:
        routes += [_hook_route(host), *_skill_routes(host, public_url and parse_public_url(public_url))]
    if public_url:
        routes.append(Route("/.well-known/nostr.json", partial(_names, storefront)))
        routes += PayRoutes(storefront, parse_public_url(public_url), clock).routes

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            response = await _answer(routes, scope, receive)
            response.headers.update(_HEADERS)
            await response(scope, receive, send)

    return app


def _hook_route(host: "Host") -> Route:
    @cache
    def hook_routes() -> "HookRoutes":
        from dormouse.web.hook_routes import HookRoutes

        return HookRoutes(host)

    async def post(request: Request) -> Response:
        return await hook_routes().post(request)

    return Route("/hooks/{agent}/{name}", post, methods=["POST"])


def _skill_routes(host: "Host", public_url: str | None) -> list[Route]:
    @cache
    def skill_routes() -> "SkillRoutes":
        from dormouse.web.skill_routes import SkillRoutes

        return SkillRoutes(host, public_url)

    async def catalogue(request: Request) -> Response:
        return await skill_routes().catalogue(request)

    async def call(request: Request) -> Response:
        return await skill_routes().call(request)

    return [Route("/skills/{agent}", catalogue), Route("/skills/{agent}/{skill}", call, methods=["POST"], name=_SALE)]


async def _answer(routes: list[Route], scope: Scope, receive: Receive) -> Response:
    try:
        return await _dispatch(routes, scope, receive)
    except HTTPException as refusal:
        return _error(refusal.status_code, refusal.detail, refusal.headers)
    except NotFoundError:
        return _error(404, "Nobody has that name here.")
    except BusyError:
        return _error(429, "The wallet is busy. Try again in a minute.", {"Retry-After": "60"})
    except (WalletError, TimeoutError) as error:
        log.warning("A payer was turned away. %s", str(error) or "The wallet did not answer in time.")
        return _error(503, "The wallet cannot be reached. Try again later.")
    except Exception as error:
        log.error("A public request failed: %s", describe(error))
        return _error(500, "Something went wrong here. Try again later.")


async def _dispatch(routes: list[Route], scope: Scope, receive: Receive) -> Response:
    """Starlette's own router would redirect a trailing slash to whatever the Host header says."""
    if len(scope["path"]) + len(scope["query_string"]) > MAX_TARGET_BYTES:
        raise HTTPException(414, "The request is too long.")
    scope = {**scope, "path": scope["path"].lower().rstrip("/")}
    for route in routes:
        match, found = route.matches(scope)
        if match is Match.FULL:
            with anyio.fail_after(SALE_SECONDS if route.name == _SALE else ANSWER_SECONDS):
                response: Response = await route.endpoint(Request({**scope, **found}, receive))
            return response
        if match is Match.PARTIAL:
            if route.name == _SALE and scope["method"] == "OPTIONS":
                return Response(status_code=204, headers=_SALE_PREFLIGHT)
            if route.methods == {"POST"}:  # no preflight is granted: a page that called it would give its token away
                raise HTTPException(405, "Only POST is served here.", {"Allow": "POST"})
            if scope["method"] == "OPTIONS":
                return Response(status_code=204, headers=_PREFLIGHT)
            raise HTTPException(405, "Only GET is served here.", {"Allow": "GET, OPTIONS"})
    raise HTTPException(404, "Not found")


async def _health(storefront: Storefront, request: Request) -> Response:
    return JSONResponse({"status": "OK"}) if storefront.is_healthy() else _error(503, "The daemon is not healthy.")


async def _names(storefront: Storefront, request: Request) -> Response:
    """Only the name that is asked for: the list of a host's agents is not public."""
    asked = request.query_params.get("name", "")
    payee = storefront.payee(asked.strip().lower())
    if payee is None:
        return JSONResponse({"names": {}})
    # Some clients look the answer up as the user spelt it, others in lower case.
    names = dict.fromkeys((payee.name, asked), payee.pubkey)
    return JSONResponse({"names": names, "relays": {payee.pubkey: payee.relays}})


def _error(status: int, reason: str, headers: Mapping[str, str] | None = None) -> Response:
    return JSONResponse({"status": "ERROR", "reason": reason}, status, headers)
