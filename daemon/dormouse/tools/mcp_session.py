"""One connection to an MCP server, from the handshake until it fails. Needs the `mcp` extra."""

import logging
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import anyio
import httpx2
from mcp import Client, MCPError, types
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError
from pydantic import ValidationError
from pydantic_core import PydanticSerializationError, to_json
from socksio import SOCKSError

from dormouse.base.errors import describe, first_error
from dormouse.base.network import HttpClients, NetworkPolicy
from dormouse.base.text import shortened
from dormouse.base.waiting import Signal, loop_time
from dormouse.config.mcp import McpServer
from dormouse.tools.base import MAX_RESULT_CHARS, ToolError
from dormouse.tools.mcp_catalog import Listed
from dormouse.tools.mcp_transport import ServerFaultError, transport

# On its first run, `npx` or `uvx` downloads the server.
ANSWER_SECONDS = 60
# Finds a server that hangs, and changes that it did not announce.
RELIST_SECONDS = 120
# However often a server announces changes.
RELIST_GAP_SECONDS = 1
RELISTEN_SECONDS = 30
# Ends a list that never ends. The largest servers have a few hundred tools.
MAX_LISTED = 1000
MAX_LIST_PAGES = 100
MAX_ERROR_CHARS = 1000

# The SDK logs what servers send, such as each line of output that is not JSON.
for _logger in map(logging.getLogger, ("mcp", "client")):
    _logger.setLevel(_logger.level or logging.CRITICAL)


class Session:
    def __init__(self, server: McpServer, http: HttpClients, policy: NetworkPolicy) -> None:
        self._server = server
        self._stale = Signal()
        self._client = Client(
            transport(server, http, policy),
            message_handler=self._notice,
            cache=None,
            # The model gets text, and a server's schema can hold patterns that take for ever to match.
            validate_tool_results=False,
        )

    async def run(self, on_tools: Callable[[list[Listed]], None], on_end: Callable[[], None]) -> str:
        """Reports each list of tools. Returns why the connection failed, to follow the server's name."""
        seconds = max(ANSWER_SECONDS, self._server.timeout_seconds)
        try:
            with anyio.CancelScope(deadline=loop_time() + seconds) as patience:
                async with self._client, anyio.create_task_group() as tasks:
                    tasks.start_soon(self._listen)
                    try:
                        while True:
                            on_tools(await self._list())
                            patience.deadline = math.inf
                            await anyio.sleep(RELIST_GAP_SECONDS)
                            await self._stale.wait(RELIST_SECONDS)
                            patience.deadline = loop_time() + seconds
                    finally:
                        on_end()
        except Exception as error:  # the SDK passes on whatever its transports raise
            return _fault(first_error(error))
        return "did not answer in time"

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> str:
        """Never repeats a call, since a tool may act on the world."""
        name, seconds = self._server.name, self._server.timeout_seconds
        try:
            to_json(dict(arguments))  # inside the SDK this failure would end the connection
        except PydanticSerializationError:
            raise ToolError("Wrong arguments. They are not valid JSON text.", reason="wrong arguments") from None
        try:
            with anyio.fail_after(seconds):
                result = await self._client.call_tool(tool, dict(arguments))
        except Exception as error:
            self._stale.set()
            if isinstance(error, TimeoutError):
                fault = f"took more than {seconds:g} seconds"
            elif isinstance(error, MCPError) and not isinstance(error, ConnectionClosedError):
                words = shortened(error.message, MAX_ERROR_CHARS)
                raise ToolError(f"The MCP server {name} refused: {words}", reason="the MCP server refused") from None
            else:
                fault = "broke off, or gave an answer that cannot be used"
            raise ToolError(
                f"The MCP server {name} {fault}. The call may still have had its effect.",
                reason="the MCP server failed or took too long",
            ) from None
        if result.is_error:
            raise ToolError(f"The tool failed: {shortened(_text_of(result), MAX_ERROR_CHARS)}")
        return shortened(_text_of(result), MAX_RESULT_CHARS)

    async def _list(self) -> list[Listed]:
        listed: list[Listed] = []
        cursor = None
        for _ in range(MAX_LIST_PAGES):
            page = await self._client.list_tools(cursor=cursor)
            listed += (Listed(tool.name, tool.description or "", tool.input_schema) for tool in page.tools)
            if len(listed) > MAX_LISTED:
                break
            if not (cursor := page.next_cursor):
                return listed
        raise ServerFaultError(f"lists more than {MAX_LISTED:,} tools, or {MAX_LIST_PAGES} pages of them")

    async def _notice(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._stale.set()

    async def _listen(self) -> None:
        """Since the protocol of July 2026, changes are announced only to those who ask."""
        with suppress(ListenNotSupportedError, MCPError):
            while True:
                with suppress(SubscriptionLost, ConnectionClosedError):
                    async with self._client.listen(tools_list_changed=True) as changes:
                        self._stale.set()  # for a change just before we listened
                        async for _ in changes:
                            self._stale.set()
                self._stale.set()
                await anyio.sleep(RELISTEN_SECONDS)


def _text_of(result: types.CallToolResult) -> str:
    if result.structured_content is not None and not any(block.type == "text" for block in result.content):
        return to_json(result.structured_content).decode()
    return "\n".join(map(_block_text, result.content))


def _block_text(block: types.ContentBlock) -> str:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        return f"{block.name} <{block.uri}>"
    if isinstance(block, types.EmbeddedResource) and isinstance(block.resource, types.TextResourceContents):
        return block.resource.text
    return f"[{block.type} left out]"


def _fault(error: Exception) -> str:
    """Never the error's own text, which may quote the server, the address or the token."""
    if isinstance(error, ServerFaultError):
        return str(error)
    if isinstance(error, httpx2.ProxyError | SOCKSError):
        return "cannot be reached through the proxy"
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return "has a TLS certificate that this machine does not trust"
    if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.InvalidURL):
        return "cannot be reached. Check its url, and that it is running"
    if isinstance(error, httpx2.HTTPError | ConnectionClosedError | anyio.BrokenResourceError):
        return "closed the connection"
    if isinstance(error, MCPError | ValidationError):
        return "refused to list its tools, or does not speak MCP over stdio or streamable HTTP. Check its settings"
    return f"failed with {describe(error)}"
