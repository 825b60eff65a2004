"""The tools of the configured MCP servers, kept up to date while servers come and go."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from dormouse.base.network import HttpClients, NetworkPolicy
from dormouse.base.retry import STABLE_SECONDS
from dormouse.base.scheduler import Tasks, keep_connected
from dormouse.base.waiting import Changes, loop_time
from dormouse.config.mcp import McpServer
from dormouse.tools.base import OutsideTool, ToolError
from dormouse.tools.mcp_catalog import Catalog, Listed, catalog_of, merged

if TYPE_CHECKING:
    from dormouse.tools.mcp_session import Session

log = logging.getLogger(__name__)

NO_SDK = (
    "MCP servers need the mcp extra. In Dormouse's source folder, run pip install '.[mcp]', then restart the daemon."
)


class McpTools:
    def __init__(self, servers: Sequence[McpServer], http: HttpClients, policy: NetworkPolicy) -> None:
        self._changes = Changes()
        self._on_change: Callable[[], None] = lambda: None
        self._links = [_Link(server, self._note_change) for server in servers]
        self._http = http
        self._policy = policy
        self._has_sdk = True

    @property
    def tools(self) -> list[OutsideTool]:
        """Of the servers that are connected now. Their descriptions, results and errors are untrusted text."""
        return merged([link.catalog for link in self._links]).tools

    @property
    def problems(self) -> list[str]:
        return merged([link.catalog for link in self._links]).problems if self._has_sdk else [NO_SDK]

    @property
    def are_connected(self) -> bool:
        return all(link.is_connected for link in self._links)

    @property
    def silent_servers(self) -> set[str]:
        """Those that are not connected, so that nothing is known of their tools."""
        return {link.name for link in self._links if not link.is_connected}

    def observe(self, on_change: Callable[[], None]) -> None:
        """It is called whenever a server has listed its tools, or has failed."""
        self._on_change = on_change

    def _note_change(self) -> None:
        self._changes.notify()
        self._on_change()

    def start(self, tasks: Tasks) -> None:
        """Closing `tasks` stops the servers that this starts. A server has tasks only while it is connected."""
        if self._links and not _load_sdk():
            log.warning(NO_SDK)
            self._has_sdk = False
            self._changes.notify()
            return
        for link in self._links:
            keep_connected(tasks, partial(link.connect, self._http, self._policy))

    async def ready(self, seconds: float) -> None:
        """Returns once each server has given its tools or failed, or after `seconds`."""
        await self._changes.wait_until(lambda: not self._has_sdk or all(link.tried for link in self._links), seconds)


def _load_sdk() -> bool:
    try:
        import dormouse.tools.mcp_session  # noqa: F401
    except ImportError:  # also with a version of the SDK that is too old
        return False
    return True


class _Link:
    """Outlives connections, so that a tool handed out before a reconnection works after it."""

    def __init__(self, server: McpServer, on_change: Callable[[], None]) -> None:
        self.name = server.name
        self._server = server
        self._on_change = on_change
        self._session: Session | None = None
        self._connected_at = math.inf
        self.catalog = Catalog([], [f"The MCP server {server.name} has not answered yet."])
        self.tried = False

    @property
    def is_connected(self) -> bool:
        return self._session is not None

    async def connect(self, http: HttpClients, policy: NetworkPolicy) -> bool:
        """Returns when the connection has ended, and tells whether it was stable."""
        from dormouse.tools.mcp_session import Session

        session = Session(self._server, http, policy)

        def offer(listed: list[Listed]) -> None:
            if self._session is None:
                self._session, self._connected_at = session, loop_time()
            self._show(catalog_of(self._server, listed, self._call))

        self._connected_at = math.inf
        fault = await session.run(offer, self._withdraw)
        self._show(Catalog([], [f"The MCP server {self._server.name} {fault}."]))
        return loop_time() - self._connected_at >= STABLE_SECONDS

    def _withdraw(self) -> None:
        """At once, since stopping a server can take seconds."""
        if self._session is not None:
            self._session = None
            self.catalog = Catalog([], [self._not_connected])

    def _show(self, catalog: Catalog) -> None:
        for problem in catalog.problems:
            if problem not in self.catalog.problems:
                log.warning("%s", problem)
        self.catalog, self.tried = catalog, True
        self._on_change()

    @property
    def _not_connected(self) -> str:
        return f"The MCP server {self._server.name} is not connected."

    async def _call(self, tool: str, arguments: Mapping[str, Any]) -> str:
        if self._session is None:
            raise ToolError(self._not_connected, reason="the MCP server is not connected")
        return await self._session.call(tool, arguments)
