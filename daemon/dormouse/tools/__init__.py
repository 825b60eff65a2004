"""Tools from outside the agent: Python functions, web pages and MCP servers."""
