"""The outside tools that this process can call now, and keeping their stored descriptions true."""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

from dormouse.plugins.base import Plugins
from dormouse.skills.graph import Library, Skill
from dormouse.skills.tool_info import ToolInfo
from dormouse.store.database import AgentStore
from dormouse.tools.base import OutsideTool
from dormouse.work.skills import known_tools, skills

if TYPE_CHECKING:
    from dormouse.tools.mcp_client import McpTools

MCP_PATIENCE_SECONDS = 15


def absence_of(tool: ToolInfo) -> str:
    if tool.server:
        return f"{tool.source} is not connected, or no longer has that tool."
    return f"{tool.source} is not loaded." if tool.plugin else f"only {tool.source} can call it."


class OutsideTools:
    def __init__(self, plugins: Callable[[], Plugins], mcp: "McpTools | None") -> None:
        self._plugins = plugins
        self._mcp = mcp
        self._stored: object = None  # a server lists its tools again every two minutes
        self._remarks: list[str] = []

    def every(self) -> list[OutsideTool]:
        return [*self._plugins().tools, *(self._mcp.tools if self._mcp else ())]

    def find(self, info: ToolInfo) -> OutsideTool | None:
        return next((tool for tool in self.every() if (tool.name, tool.server) == (info.name, info.server)), None)

    async def wait_for_servers(self) -> None:
        if self._mcp:
            await self._mcp.ready(MCP_PATIENCE_SECONDS)

    async def first_absent(self, skill: Skill, library: Library) -> ToolInfo | None:
        """Of the tools that a run may call. One whose code is missing comes before one of an MCP server."""
        from dormouse.skills.nesting import tools_within

        needed = sorted(tools_within(skill, library), key=lambda info: info.server)
        if any(info.server and not self.find(info) for info in needed):
            await self.wait_for_servers()
        return next((info for info in needed if not self.find(info)), None)

    async def store_descriptions(self, store: AgentStore, log: logging.Logger) -> None:
        if not self.every() and not await store.read(known_tools.every):
            self._stored, self._remarks = None, []
            return
        from dormouse.work.skills.describing import described
        from dormouse.work.skills.offering import hidden_commands

        present, remarks = described(self.every())
        # A program has no name, so any tool that it gives shows that it is there.
        plugins = {*self._plugins().names, *(tool.plugin for tool in self._plugins().tools)}
        state = present, plugins, self._mcp.silent_servers if self._mcp else set()
        if state == self._stored:
            return
        self._stored = state
        await store.write(known_tools.update, *state)
        remarks += hidden_commands(await store.read(skills.library))
        for remark in remarks:
            if remark not in self._remarks:
                log.warning("%s", remark)
        self._remarks = remarks
