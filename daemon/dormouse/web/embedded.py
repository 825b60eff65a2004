"""uvicorn as a guest: it leaves signals and logging to the daemon, and strangers cannot use up its sockets."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import anyio
import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

MAX_CONNECTIONS = 256  # a quarter of the usual limit on open files, which the relays and the database share
MAX_HEAD_BYTES = 65_536  # the largest zap request with every byte percent-encoded, and headers
IDLE_SECONDS = 15  # to send a request, over Tor if need be
STOP_SECONDS = 1


class _BoundedProtocol(H11Protocol):
    """uvicorn by itself waits for ever on any number of clients that never finish a request."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._watchdog = self.loop.call_later(IDLE_SECONDS, self._drop_if_idle, None)
        if len(self.connections) > MAX_CONNECTIONS:
            transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._watchdog.cancel()
        super().connection_lost(exc)

    def _drop_if_idle(self, seen_last: object) -> None:
        answering = self.cycle is not None and not self.cycle.response_complete and not self.flow.write_paused
        if self.cycle is seen_last and not answering:
            self.transport.abort()
        else:
            self._watchdog = self.loop.call_later(IDLE_SECONDS, self._drop_if_idle, self.cycle)


class EmbeddedServer(uvicorn.Server):
    def __init__(self, app: ASGIApp) -> None:
        config = uvicorn.Config(
            app,
            http=_BoundedProtocol,
            ws="none",
            lifespan="off",
            interface="asgi3",
            log_config=None,
            log_level="critical",
            access_log=False,  # a request's address holds the payer's key and comment
            proxy_headers=False,
            h11_max_incomplete_event_size=MAX_HEAD_BYTES,
            timeout_keep_alive=IDLE_SECONDS,
            timeout_graceful_shutdown=STOP_SECONDS,
        )
        super().__init__(config)
        self._stopping = anyio.Event()

    def stop(self) -> None:
        self._stopping.set()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def main_loop(self) -> None:
        """In place of uvicorn's, which would wake an idle daemon ten times a second."""
        await self._stopping.wait()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await super().shutdown(sockets)
        # uvicorn cancels the stragglers but expects the process to end, so it neither waits for them nor hangs up.
        if self.server_state.tasks:
            await asyncio.wait(self.server_state.tasks, timeout=STOP_SECONDS)
        for connection in list(self.server_state.connections):
            connection.transport.abort()
