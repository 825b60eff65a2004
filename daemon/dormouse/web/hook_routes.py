"""`POST /hooks/AGENT/NAME`. The token is checked before the body is read, and only its holder is counted."""

import math

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from dormouse.base.errors import StorageError
from dormouse.base.rates import PerMinuteEach
from dormouse.base.waiting import loop_time
from dormouse.channels.watching import hooks
from dormouse.channels.watching.hooks import Taken
from dormouse.host.host import Host
from dormouse.managed import AgentState
from dormouse.store import history
from dormouse.store.database import AgentStore
from dormouse.store.history import HistoryEntry
from dormouse.web import bodies
from dormouse.work.watches import watches
from dormouse.work.watches.watch import Watch

MAX_BODY_BYTES = 256 * 1024  # ten times a usual event of a code host's
POSTS_PER_MINUTE = 60  # to one hook

_NO_HOOK = "There is no such hook."
_ENDING = (AgentState.SHUTTING_DOWN, AgentState.TERMINATED)
_LATER = {"Retry-After": "60"}


class HookRoutes:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._posts = PerMinuteEach(POSTS_PER_MINUTE)
        self._noted = PerMinuteEach(1)

    async def post(self, request: Request) -> Response:
        if (agent_id := self._host.id_of(request.path_params["agent"])) is None:
            raise HTTPException(404, _NO_HOOK)
        store = self._host.services.store_of(agent_id)
        try:
            if (hook := await store.read(watches.find_hook, request.path_params["name"])) is None:
                raise HTTPException(404, _NO_HOOK)
            try:
                taken = await self._take(request, hook)
            except HTTPException as refusal:
                await self._note(store, hook, refusal)
                raise
        except StorageError:
            raise HTTPException(503, "It cannot be stored just now. Try again later.", _LATER) from None
        return JSONResponse({"status": "OK", "duplicate": taken is Taken.REPEATED}, 202)

    async def _note(self, store: AgentStore, hook: Watch, refusal: HTTPException) -> None:
        """In the history, but each reason only once a minute, since anyone can cause one."""
        key, now = f"{store.agent_id} {hook.id} {refusal.detail}", loop_time()
        if not self._noted.wait_seconds(key, now):
            self._noted.take(key, now)
            detail = f"{hook.label}, HTTP {refusal.status_code}: {refusal.detail}"
            await store.write_unsynced(
                history.add_refusal, HistoryEntry(store.now(), "watch", hook.sender, "refused", detail)
            )

    async def _take(self, request: Request, hook: Watch) -> Taken:
        name = request.path_params["agent"]
        scheme, _, token = request.headers.get("authorization", "").strip().partition(" ")
        if not (hooks.is_token_of(hook, token.strip()) and scheme.lower() == "bearer"):
            raise HTTPException(
                401,
                "The token is wrong or missing. Send it as: Authorization: Bearer TOKEN",
                {"WWW-Authenticate": "Bearer"},
            )
        sender, now = f"{name} {hook.id}", loop_time()
        if seconds := self._posts.wait_seconds(sender, now):
            wait = {"Retry-After": str(math.ceil(seconds))}
            raise HTTPException(429, f"A hook takes {POSTS_PER_MINUTE} POSTs a minute.", wait)
        self._posts.take(sender, now)
        key = bodies.idempotency_key(request)
        body = await bodies.text_of(request, MAX_BODY_BYTES)
        async with self._host.loaded(name) as agent:
            # It may be moving to another machine, and would never see this.
            if agent is None or agent.get_state() in _ENDING:
                raise HTTPException(503, "The agent is not running. Try again later.", _LATER)
            store = agent.store
            taken = await store.write(hooks.take, hook.id, hooks.item_of(body, key, store.now()), store.now())
        if taken is Taken.GONE:
            raise HTTPException(404, _NO_HOOK)
        if taken is Taken.FULL:
            raise HTTPException(429, "Too many POSTs wait to be handled. Try again later.", _LATER)
        return taken
